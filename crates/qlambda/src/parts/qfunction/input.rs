//! From packed observations to a network's inputs.

use qlambda_nn::{Inputs, Standardization};
use serde::{Deserialize, Serialize};

use super::{
    embeddings::{EMBEDDING_WIDTH, Lookup, Slot},
    list_input::Rows,
    pixel_moments::PixelMoments,
};
use crate::{
    Discrete, Result, Space,
    base::{
        moments::{Moments, WinsorizedMoments},
        space::{ListField, MemorySpec, Observed, Packing},
        state::{List, Part, State, Stateful, join},
    },
};

/// A number that was constant so far must not arrive as a huge input when it first moves.
pub(crate) const MAX_STANDARD_SCORE: f64 = 10.0;

pub(crate) const FAINT_SWITCH: f32 = 0.2;

/// Larger sets are more likely names than amounts.
const MAX_THERMOMETER: usize = 256;
/// Up to here, a switch for each member costs little more than the rest of a small network.
const MAX_ONE_HOT: usize = 512;

/// The most codes that a number can have.
const MAX_CODES: f32 = 32.0;
/// Bytes that may be up to 255 are codes below this, as in MiniGrid, and amounts from there on.
const BYTE_CODES: usize = 12;

/// How the numbers of an observation are prepared.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct InputSpec {
    /// Whether they are standardised by their running moments.
    pub normalizes: bool,
    /// Whether those moments resist outliers.
    #[serde(default)]
    pub winsorizes: bool,
    /// Where the fields begin whose numbers are codes.
    #[serde(default)]
    pub coded: Vec<usize>,
    /// Whether small whole numbers, other than those of maps, are [`Column::Graded`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub grades: bool,
    /// Whether large sets are [`Column::Embedded`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub embeds: bool,
    /// The index of the field whose rows are the actions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidates: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemorySpec>,
}

/// The column for each number of a field, if the numbers can be taken as codes.
pub(crate) fn codes_of(field: &Space) -> Option<Vec<Column>> {
    let column = |(&low, &high): (&f32, &f32)| match field {
        Space::MultiDiscrete { .. } => {
            Some(Column::OneHot(Discrete { n: (high - low) as usize + 1, start: low as i64 }))
        }
        Space::Bytes { .. } if high >= MAX_CODES => {
            Some(Column::Coded { set: Discrete::new(BYTE_CODES), scale: 1.0 / high })
        }
        _ => {
            let (set, range) =
                (Discrete { n: (high - low + 1.0) as usize, start: low as i64 }, high - low);
            let is_whole = low.fract() == 0.0 && high.fract() == 0.0;
            (is_whole && (2.0..MAX_CODES).contains(&range))
                .then_some(Column::Coded { set, scale: 1.0 / range })
        }
    };
    let [low, high] = field.bounds();
    low.iter().zip(&high).map(column).collect()
}

#[derive(Clone)]
pub(crate) struct Input {
    pub packing: Packing,
    pub spec: InputSpec,
    /// One for each packed number; none if all are passed on as they are.
    pub columns: Vec<Column>,
    /// The network's plain inputs, not counting those of lists.
    pub width: usize,
    pub pixels: Option<PixelMoments>,
    /// What prepares the rows of each list.
    pub lists: List<Input>,
    /// With memory, what prepares the last action and reward.
    pub previous: Option<Box<Input>>,
    /// Where there are lists, the lowest and the highest that each plain number and then each list's size has been.
    pub seen: [Vec<f32>; 2],
}

/// Inputs that were prepared for a network.
#[derive(Clone, Debug, Default)]
pub(super) struct Prepared {
    /// `[row, input]`, unless those are the observations' own numbers.
    pub numbers: Vec<f32>,
    pub rows: Rows,
    /// With memory, `[step, input]` of the previous numbers, and `[row, input]` of all.
    pub previous: Vec<f32>,
    pub joined: Vec<f32>,
    pub lookups: Vec<Lookup>,
}

#[derive(Clone, Copy)]
pub(crate) enum Column {
    Scaled(f32),
    OneHot(Discrete),
    /// A [`Slot`] for a learned row.
    Embedded(Discrete),
    /// A switch for each number of the set, which is on for all up to the observed one. It can
    /// tell apart whatever a one-hot code can, and carries what is learned over to neighbours.
    Thermometer(Discrete),
    /// A number that may be a code or an amount: how far it lies above the set's first, times `scale`,
    /// and then a switch for each other number of the set.
    Coded {
        set: Discrete,
        scale: f32,
    },
    /// A number of the set as an amount, and then a faint thermometer. With noisy targets, full switches would
    /// fit the noise before the amount is learned.
    Graded(Discrete),
    Standardized(Moments),
    Winsorized(WinsorizedMoments),
}

impl Column {
    /// Its inputs to the network.
    pub fn width(&self) -> usize {
        match self {
            Self::OneHot(set)
            | Self::Thermometer(set)
            | Self::Graded(set)
            | Self::Coded { set, .. } => set.n,
            Self::Embedded(_) => EMBEDDING_WIDTH,
            _ => 1,
        }
    }

    /// What is subtracted and what divides, if it gives a standard score.
    pub fn center_and_scale(&self) -> Option<(f64, f64)> {
        match self {
            Self::Graded(set) => {
                Some((set.start as f64 + (set.n - 1) as f64 / 2.0, set.n as f64 / 12f64.sqrt()))
            }
            Self::Standardized(moments) => Some((moments.mean, moments.scale())),
            Self::Winsorized(moments) => Some(moments.center_and_scale()),
            _ => None,
        }
    }
}

impl Input {
    pub fn new(space: &Space, packing: &Packing, spec: &InputSpec) -> Self {
        let normalize = spec.normalizes;
        // The numbers of a task's states say nothing of how alike those are.
        let is_one_state = matches!(space.frames().0, Space::Discrete(_));
        let code = |&set: &Discrete| match is_one_state || set.n > MAX_THERMOMETER {
            true if spec.embeds && set.n > MAX_ONE_HOT => Column::Embedded(set),
            true => Column::OneHot(set),
            false => Column::Thermometer(set),
        };
        let mut frame = Vec::new();
        for field in space.fields() {
            let grade = |column| match column {
                Column::Thermometer(set) | Column::Coded { set, .. }
                    if spec.grades && field.space.shape().len() < 2 =>
                {
                    Column::Graded(set)
                }
                _ => column,
            };
            let column = match field.space {
                _ if packing.spans.iter().all(|span| span.start != field.start) => continue,
                space if spec.coded.contains(&field.start) && codes_of(space).is_some() => {
                    frame.extend(codes_of(space).into_iter().flatten().map(grade));
                    continue;
                }
                space if !space.categories().is_empty() => {
                    frame.extend(space.categories().iter().map(code).map(grade));
                    continue;
                }
                _ if normalize && spec.winsorizes => {
                    Column::Winsorized(WinsorizedMoments::default())
                }
                _ if normalize => Column::Standardized(Moments::default()),
                Space::Bytes { max, .. } => Column::Scaled(1.0 / f32::from(*max.max(&1))),
                _ => Column::Scaled(1.0),
            };
            frame.resize(frame.len() + field.space.width(), column);
        }
        let columns = frame.repeat(packing.frames);
        let list = |list: &ListField| {
            let (row, _) = space.fields()[list.field].space.as_list().expect("it is a list");
            let mut input = Self::new(
                &row,
                &Packing::new(&row, Vec::new(), None),
                &InputSpec { candidates: None, memory: None, ..spec.clone() },
            );
            input.columns.resize(list.width, Column::Scaled(1.0));
            input
        };
        let is_raw = packing.lists.is_empty()
            && columns.iter().all(|column| matches!(column, Column::Scaled(1.0)));
        Self {
            packing: packing.clone(),
            spec: spec.clone(),
            width: columns.iter().map(Column::width).sum(),
            columns: if is_raw { Vec::new() } else { columns },
            pixels: (normalize && packing.pixel_bytes > 0)
                .then(|| PixelMoments::new(&packing.pictures)),
            seen: [f32::MAX, f32::MIN].map(|end| {
                vec![
                    end;
                    if packing.lists.is_empty() { 0 } else { packing.numbers + packing.lists.len() }
                ]
            }),
            lists: List(packing.lists.iter().map(list).collect()),
            previous: spec
                .memory
                .as_ref()
                .map(|memory| Box::new(Self::for_previous(memory, spec.grades))),
        }
    }

    pub fn update_moments(&mut self, observation: Observed) {
        for (column, &number) in self.columns.iter_mut().zip(observation.numbers) {
            match column {
                Column::Standardized(moments) => moments.add(number.into()),
                Column::Winsorized(moments) => moments.add(number.into()),
                _ => {}
            }
        }
        if let Some(moments) = &mut self.pixels {
            moments.add(&self.packing.pictures, observation.pixels);
        }
        if !self.lists.is_empty() {
            self.update_lists(observation.numbers);
        }
        if let (Some(input), Some(past)) = (&mut self.previous, observation.past) {
            input.update_moments(past.previous[..].into());
        }
    }

    /// The inputs that might be noise, and for each its variance as a share of a standard score's or a
    /// fair coin's. A switch that is seldom on gets few gradients with which to prove itself.
    pub fn varying(&self) -> impl Iterator<Item = (usize, f32)> + Clone {
        let share = |(first, column): (usize, &Column)| {
            let Column::Winsorized(WinsorizedMoments { moments, is_switch, .. }) = column else {
                return None;
            };
            let share = if *is_switch { 4.0 * moments.mean * (1.0 - moments.mean) } else { 1.0 };
            (share > 0.5 && moments.squared_deviations > 0.0).then_some((first, share as f32))
        };
        self.placed_columns().filter_map(share)
    }

    /// Each column, after the index of its first input.
    fn placed_columns(&self) -> impl Iterator<Item = (usize, &Column)> + Clone {
        let place =
            |next: &mut usize, column: &Column| std::mem::replace(next, *next + column.width());
        self.columns.iter().scan(0, move |next, column| Some((place(next, column), column)))
    }

    /// Those of its own columns, and then of its lists'.
    pub fn slots(&self) -> Vec<Slot> {
        let slots =
            [(0, self)].into_iter().chain(self.placed_lists()).flat_map(|(start, input)| {
                input.placed_columns().filter_map(move |(first, column)| match column {
                    Column::Embedded(set) => {
                        Some(Slot { first_input: start + first, members: set.n })
                    }
                    _ => None,
                })
            });
        slots.collect()
    }

    pub(super) fn apply(&self, observations: Observed, prepared: &mut Prepared) {
        if !self.lists.is_empty() {
            self.prepare_rows(observations.numbers, prepared);
        } else if !self.columns.is_empty() {
            self.prepare(observations.numbers, &mut prepared.numbers);
        }
        if let Some(past) = observations.past {
            self.join_previous(
                self.is_raw().then_some(observations.numbers),
                &past.previous,
                prepared,
            );
        }
    }

    fn is_raw(&self) -> bool {
        self.columns.is_empty() && self.lists.is_empty()
    }

    /// The inputs of `observations`, given what [`apply`](Self::apply) made of them.
    pub(super) fn inputs<'a>(
        &'a self,
        observations: Observed<'a>,
        prepared: &'a Prepared,
    ) -> Inputs<'a> {
        let (vectors, sequences, states) = match observations.past {
            Some(past) => (&prepared.joined[..], &past.lengths[..], &past.states[..]),
            None if self.is_raw() => (observations.numbers, &[][..], &[][..]),
            None => (&prepared.numbers[..], &[][..], &[][..]),
        };
        let standardization = self.pixels.as_ref().map(|PixelMoments { means, scales, .. }| {
            Standardization { means, scales, limit: MAX_STANDARD_SCORE as f32 }
        });
        Inputs {
            vectors,
            pixels: observations.pixels,
            groups: &prepared.rows.groups,
            sequences,
            states,
            wanted: None,
            standardization,
        }
    }
}

impl Part for Input {}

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
        let winsorized = self.columns.iter().filter_map(|column| match column {
            Column::Winsorized(moments) => Some(*moments),
            _ => None,
        });
        WinsorizedMoments::put(winsorized, &join(name, "winsorized"), state);
        self.seen[0].save(&join(name, "lowest"), state);
        self.seen[1].save(&join(name, "highest"), state);
        self.lists.save(&join(name, "lists"), state);
        self.previous.save(&join(name, "previous"), state);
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
        let columns = Vec::from_iter(
            self.columns.iter_mut().filter(|column| matches!(column, Column::Winsorized(_))),
        );
        let loaded = WinsorizedMoments::take(columns.len(), &join(name, "winsorized"), state)?;
        columns
            .into_iter()
            .zip(loaded)
            .for_each(|(column, moments)| *column = Column::Winsorized(moments));
        self.seen[0].load(&join(name, "lowest"), state)?;
        self.seen[1].load(&join(name, "highest"), state)?;
        self.lists.load(&join(name, "lists"), state)?;
        self.previous.load(&join(name, "previous"), state)?;
        self.pixels.load(&join(name, "pixels"), state)
    }
}
