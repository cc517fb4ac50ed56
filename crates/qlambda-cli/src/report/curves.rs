//! Learning curves: the interquartile mean over a variant's runs, with its interval as a band.

use itertools::Itertools;
use rayon::prelude::*;

use super::{
    comparison::{Row, Task},
    runs::{Run, Status},
    statistics::interquartile_mean,
};
use crate::plot::{Axis, Line, Plot, colour};

const POINTS: usize = 80;
const RESAMPLES: usize = 400;

type Points = Vec<(f64, f64)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Against {
    Steps,
    Time,
}

impl Against {
    pub const BOTH: [Self; 2] = [Self::Steps, Self::Time];

    pub fn name(self) -> &'static str {
        if self == Self::Steps { "steps" } else { "time" }
    }
}

/// The straight line between the points on each side of `x`, or the nearest end.
fn interpolate(points: &[(f64, f64)], x: f64) -> f64 {
    let after = points.partition_point(|point| point.0 < x);
    let [(x0, y0), (x1, y1)] =
        [after.saturating_sub(1), after.min(points.len() - 1)].map(|at| points[at]);
    if x1 > x0 { y0 + (y1 - y0) * (x - x0) / (x1 - x0) } else { y1 }
}

impl Task {
    /// Evaluations are the better measure, if all runs that are under way have a few.
    fn is_evaluated(&self) -> bool {
        let runs = || self.groups.iter().flatten();
        let has_curve = |run: &Run| run.history.evaluations.points().len() >= 3;
        runs().any(has_curve) && runs().filter(|run| run.status == Status::Finished).all(has_curve)
    }

    pub fn curves(&self, against: Against) -> Option<Plot<'_>> {
        let is_evaluated = self.is_evaluated();
        let points = |run: &Run| {
            let history = &run.history;
            let mut points =
                if is_evaluated { &history.evaluations } else { &history.episodes }.points();
            if against == Against::Time {
                let (steps, seconds) = history.seconds.last()?;
                let ends = [(0.0, 0.0), (steps as f64, seconds)];
                let clock = [&ends[..1], &history.seconds.points(), &ends[1..]].concat();
                points.iter_mut().for_each(|point| point.0 = interpolate(&clock, point.0));
            }
            (!points.is_empty()).then_some((points, run.status == Status::Finished))
        };
        let groups = self.ranking.featured().par_iter().zip(&self.groups);
        let mut lines: Vec<_> = groups
            .map(|(row, runs)| line(row, &runs.iter().filter_map(points).collect_vec()))
            .collect();

        let end = lines.iter().filter_map(|line| Some(line.points.last()?.0)).reduce(f64::max)?;
        let (label, unit) = match end {
            _ if against == Against::Steps => ("Steps", 1.0),
            ..300.0 => ("Seconds of training", 1.0),
            ..18_000.0 => ("Minutes of training", 60.0),
            _ => ("Hours of training", 3600.0),
        };
        lines.iter_mut().flat_map(|line| &mut line.points).for_each(|point| point.0 /= unit);
        let heights = lines.iter().flat_map(|line| line.band.as_flattened()).copied();
        Some(Plot {
            title: &self.name,
            x: Axis::around(label, [0.0, end / unit].into_iter(), 0.0),
            y: Axis::around(
                if is_evaluated { "Evaluation return" } else { "Training return" },
                heights,
                0.04,
            ),
            lines,
        })
    }
}

/// A finished run keeps its last value, or those that were solved early would drop out of the
/// mean. An unfinished one counts only as far as it has come.
fn line<'a>(row: &'a Row, runs: &[(Points, bool)]) -> Line<'a> {
    let start = runs.iter().map(|(points, _)| points[0].0).fold(f64::INFINITY, f64::min);
    let ends = runs.iter().map(|(points, _)| points[points.len() - 1].0);
    let (end, count) = (ends.fold(0.0, f64::max), runs.iter().map(|run| run.0.len()).max());
    let count = count.unwrap_or(0).min(POINTS);
    let at = |index: usize| {
        let x = end - (end - start) * (count - 1 - index) as f64 / (count - 1).max(1) as f64;
        let present = runs
            .iter()
            .filter(|(points, is_finished)| *is_finished || x <= points[points.len() - 1].0);
        let values = present.map(|(points, _)| interpolate(points, x)).collect();
        let estimate = interquartile_mean(&[values], RESAMPLES)?;
        Some(((x, Some(estimate.value)), [estimate.low, estimate.high]))
    };
    let (points, band) = (0..count).filter_map(at).unzip();
    Line { label: &row.variant, colour: colour(row.colour.unwrap_or(0)), points, band }
}
