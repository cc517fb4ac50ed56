//! From packed observations to a network's inputs.

use qlambda_nn::{Inputs, Standardization};

use super::pixel_moments::PixelMoments;
use crate::{
    Discrete, Result, Space,
    base::{
        moments::Moments,
        space::{Observed, Packing},
        state::{State, Stateful, join},
    },
};

/// A number that was constant so far must not arrive as a huge input when it first moves.
pub(crate) const MAX_STANDARD_SCORE: f64 = 10.0;

/// Larger sets are more likely names than amounts.
const MAX_THERMOMETER: usize = 256;

#[derive(Clone)]
pub(crate) struct Input {
    pub packing: Packing,
    pub normalizes: bool,
    /// One for each packed number; none if all are passed on as they are.
    pub columns: Vec<Column>,
    /// The network's plain inputs.
    pub width: usize,
    pub pixels: Option<PixelMoments>,
}

#[derive(Clone, Copy)]
pub(crate) enum Column {
    Scaled(f32),
    OneHot(Discrete),
    /// A switch for each number of the set, which is on for all up to the observed one. It can
    /// tell apart whatever a one-hot code can, and carries what is learned over to neighbours.
    Thermometer(Discrete),
    Standardized(Moments),
}

impl Column {
    /// Its inputs to the network.
    pub fn width(&self) -> usize {
        if let Self::OneHot(set) | Self::Thermometer(set) = self { set.n } else { 1 }
    }
}

impl Input {
    pub fn new(space: &Space, packing: &Packing, normalize: bool) -> Self {
        // The numbers of a task's states say nothing of how alike those are.
        let is_one_state = matches!(space.frames().0, Space::Discrete(_));
        let code = |&set: &Discrete| match is_one_state || set.n > MAX_THERMOMETER {
            true => Column::OneHot(set),
            false => Column::Thermometer(set),
        };
        let mut frame = Vec::new();
        for field in space.fields() {
            let column = match field.space {
                _ if packing.spans.iter().all(|span| span.start != field.start) => continue,
                space if !space.categories().is_empty() => {
                    frame.extend(space.categories().iter().map(code));
                    continue;
                }
                _ if normalize => Column::Standardized(Moments::default()),
                Space::Bytes { max, .. } => Column::Scaled(1.0 / f32::from(*max.max(&1))),
                _ => Column::Scaled(1.0),
            };
            frame.resize(frame.len() + field.space.width(), column);
        }
        let columns = frame.repeat(packing.frames);
        let is_raw = columns.iter().all(|column| matches!(column, Column::Scaled(1.0)));
        Self {
            packing: packing.clone(),
            normalizes: normalize,
            width: columns.iter().map(Column::width).sum(),
            columns: if is_raw { Vec::new() } else { columns },
            pixels: (normalize && packing.pixel_bytes > 0)
                .then(|| PixelMoments::new(&packing.pictures)),
        }
    }

    pub fn update_moments(&mut self, observation: Observed) {
        for (column, &number) in self.columns.iter_mut().zip(observation.numbers) {
            if let Column::Standardized(moments) = column {
                moments.add(number.into());
            }
        }
        if let Some(moments) = &mut self.pixels {
            moments.add(&self.packing.pictures, observation.pixels);
        }
    }

    pub fn apply<'a>(&'a self, observations: Observed<'a>, buffer: &'a mut Vec<f32>) -> Inputs<'a> {
        if self.columns.is_empty() {
            return self.with_numbers(observations, observations.numbers);
        }
        buffer.clear();
        buffer.resize(observations.numbers.len() / self.columns.len() * self.width, 0.0);
        let mut first = 0;
        for (index, column) in self.columns.iter().enumerate() {
            let rows = observations.numbers.chunks_exact(self.columns.len());
            let pairs = buffer.chunks_exact_mut(self.width).zip(rows.map(|row| row[index]));
            match column {
                Column::Scaled(scale) => pairs.for_each(|(row, x)| row[first] = x * scale),
                Column::OneHot(set) => {
                    pairs.for_each(|(row, x)| row[first + set.observed(x)] = 1.0)
                }
                Column::Thermometer(set) => {
                    pairs.for_each(|(row, x)| row[first..=first + set.observed(x)].fill(1.0))
                }
                Column::Standardized(moments) => {
                    let per_deviation = 1.0 / moments.scale();
                    for (row, x) in pairs {
                        let score = (f64::from(x) - moments.mean) * per_deviation;
                        row[first] = score.clamp(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE) as f32;
                    }
                }
            }
            first += column.width();
        }
        self.with_numbers(observations, buffer)
    }

    /// The inputs of `observations`, given what [`apply`](Self::apply) made of their numbers.
    pub fn with_numbers<'a>(
        &'a self,
        observations: Observed<'a>,
        numbers: &'a [f32],
    ) -> Inputs<'a> {
        let standardization = self.pixels.as_ref().map(|PixelMoments { means, scales, .. }| {
            Standardization { means, scales, limit: MAX_STANDARD_SCORE as f32 }
        });
        Inputs { vectors: numbers, pixels: observations.pixels, standardization }
    }
}

/// The moments are `[standardised column, 3]`: the count, the mean and the sum of squared deviations.
impl Stateful for Input {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        let rows = self.columns.iter().filter_map(|column| match column {
            Column::Standardized(moments) => {
                Some([moments.count as f64, moments.mean, moments.squared_deviations])
            }
            _ => None,
        });
        let moments = Vec::from_iter(rows.flatten());
        state.put(&join(name, "moments"), &[moments.len() / 3, 3], moments);
        self.pixels.save(&join(name, "pixels"), state);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let columns =
            self.columns.iter_mut().filter(|column| matches!(column, Column::Standardized(_)));
        let columns = Vec::from_iter(columns);
        let rows = state.take::<f64>(&join(name, "moments"), &[columns.len(), 3])?;
        for (column, &[count, mean, squared_deviations]) in
            columns.into_iter().zip(rows.as_chunks().0)
        {
            *column =
                Column::Standardized(Moments { count: count as u64, mean, squared_deviations });
        }
        self.pixels.load(&join(name, "pixels"), state)
    }
}
