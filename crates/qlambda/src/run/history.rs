//! Reads a run's logs back, in bounded memory, even while they are being written.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use super::tensorboard::read_scalars;
use crate::base::layout::LOG_FILES;

const MAX_POINTS: usize = 256;

/// A figure against steps. In a long one, each point is the mean of several entries of the log.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Sums of steps and of values, and how many entries they hold.
    sums: Vec<[f64; 3]>,
    /// How often neighbours have been merged.
    halvings: u32,
    last: Option<(u64, f64)>,
}

impl Series {
    fn push(&mut self, step: u64, value: f64) {
        let room = f64::from(self.halvings).exp2();
        if self.sums.last().is_none_or(|sum| sum[2] >= room) {
            if self.sums.len() == MAX_POINTS {
                let pairs = self.sums.as_chunks().0.iter();
                self.sums = pairs.map(|[a, b]| std::array::from_fn(|at| a[at] + b[at])).collect();
                self.halvings += 1;
            }
            self.sums.push([0.0; 3]);
        }
        if let Some(sum) = self.sums.last_mut() {
            *sum = [sum[0] + step as f64, sum[1] + value, sum[2] + 1.0];
        }
        self.last = Some((step, value));
    }

    /// At most 256 pairs of a step and a value.
    pub fn points(&self) -> Vec<(f64, f64)> {
        self.sums.iter().map(|[steps, values, count]| (steps / count, values / count)).collect()
    }

    /// The log's last entry.
    pub fn last(&self) -> Option<(u64, f64)> {
        self.last
    }
}

/// What a run has logged so far.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct History {
    /// The returns of training episodes.
    pub episodes: Series,
    /// The mean returns of evaluations.
    pub evaluations: Series,
    /// Whether the last evaluation counts episodes that were stopped before their end.
    pub is_capped: bool,
    /// The time spent in training.
    pub seconds: Series,
    /// The learner's figures, under the names that they have in [`Diagnostics`](crate::Diagnostics).
    pub diagnostics: BTreeMap<String, Series>,
}

impl History {
    /// Reads a run folder. A log that is missing gives no points, and a row that is cut off or
    /// damaged gives none.
    pub fn read(run: &Path) -> Self {
        let [episodes, evaluations, events] =
            LOG_FILES.map(|name| File::open(run.join(name)).map(BufReader::new));
        let [(episodes, _), (evaluations, is_capped)] =
            [episodes, evaluations].map(|file| file.map(read_returns).unwrap_or_default());
        let mut history = Self { episodes, evaluations, is_capped, ..Self::default() };
        if let Ok(events) = events {
            read_scalars(events, |tag, step, value| match tag.split_once('/') {
                _ if !value.is_finite() => {}
                Some(("time", "seconds")) => history.seconds.push(step, value),
                Some(("learner", name)) => {
                    history.diagnostics.entry(name.to_owned()).or_default().push(step, value);
                }
                _ => {}
            });
        }
        history
    }
}

/// Also says whether the last row has a count of capped episodes above 0.
fn read_returns(file: impl BufRead) -> (Series, bool) {
    let entry = |line: &str| {
        let mut cells = line.split(',');
        // A third cell shows that the second is whole.
        let (step, value, _) = (cells.next()?, cells.next()?, cells.next()?);
        let is_capped = cells.nth(1).is_some_and(|capped| capped != "0");
        Some((step.parse().ok()?, value.parse().ok().filter(|x: &f64| x.is_finite())?, is_capped))
    };
    let (mut series, mut last_is_capped) = (Series::default(), false);
    for (step, value, is_capped) in
        file.lines().map_while(Result::ok).filter_map(|line| entry(&line))
    {
        series.push(step, value);
        last_is_capped = is_capped;
    }
    (series, last_is_capped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_stays_a_line_of_few_points() {
        let mut series = Series::default();
        (0..100_003).for_each(|step| series.push(step, 3.0 * step as f64));
        let points = series.points();
        assert!((MAX_POINTS / 2..=MAX_POINTS).contains(&points.len()));
        assert!(points.iter().all(|(step, value)| (value - 3.0 * step).abs() < 1e-6));
        assert_eq!(series.last(), Some((100_002, 300_006.0)));
    }

    #[test]
    fn a_row_that_is_being_written_is_left_out() {
        let (series, _) = read_returns(&b"step,return,length\n10,1.5,10\n30,25"[..]);
        assert_eq!(series.points(), [(10.0, 1.5)]);
    }
}
