//! Completes the steps whose next state the log does not show.
//!
//! An episode's last row counts if it is terminated. Were it dropped otherwise, endings would seem
//! more likely than they are. So it goes on as the most similar step that went on did: its donor.

use crate::parts::replay::Transitions;

/// Rows are halved along one feature after another until this few donors are left to compare.
const MAX_COMPARED: usize = 32;

/// Writes the next observation of each of the `censored` rows. Its reward is written too if it is
/// NaN, or if the donor's state is the same and it may be a filler.
pub(super) fn complete(rows: &mut Transitions, censored: &[usize], are_rewards_real: bool) {
    let mut is_donor: Vec<bool> = rows.records.iter().map(|record| record.discount > 0.0).collect();
    censored.iter().for_each(|&row| is_donor[row] = false);
    let mut donors: Vec<usize> = (0..rows.len()).filter(|&row| is_donor[row]).collect();
    // In this order donors that are evenly spaced are a fair sample, whatever the file's order.
    donors.sort_by(|&a, &b| {
        let key = |row| (rows.get(row).next_observation.numbers, rows.records[row].reward);
        key(a).partial_cmp(&key(b)).expect("the numbers are finite")
    });
    // A policy's own actions may be followed by one for all that it does not know.
    for action in 0..=rows.layout.actions {
        let took = |row: &usize| usize::from(rows.records[*row].action) == action;
        let takers: Vec<usize> = censored.iter().copied().filter(took).collect();
        let alike: Vec<usize> = donors.iter().copied().filter(took).collect();
        if takers.is_empty() {
            continue;
        }
        let givers = if alike.is_empty() { donors.clone() } else { alike };
        let trends: Vec<_> =
            (0..rows.layout.width).map(|at| Trend::of(rows, &givers, at)).collect();
        let mut pairs = Vec::new();
        pair(rows, &trends, takers, givers, &mut pairs);
        for (row, donor) in pairs {
            let (taker, other) = (rows.get(row), rows.get(donor));
            let (here, there) = (taker.observation.numbers, other.observation.numbers);
            let next = |(at, trend): (usize, &Trend)| {
                let moved =
                    other.next_observation.numbers[at] + trend.slope * (here[at] - there[at]);
                moved.clamp(trend.low.min(here[at]), trend.high.max(here[at]))
            };
            let next: Vec<f32> = trends.iter().enumerate().map(next).collect();
            if (here == there && !are_rewards_real) || !taker.record.reward.is_finite() {
                rows.records[row].reward = other.record.reward;
            }
            if rows.records[row].duration.is_nan() {
                rows.records[row].duration = rows.records[donor].duration;
            }
            rows.next_observations.numbers[row * next.len()..][..next.len()].copy_from_slice(&next);
        }
    }
}

/// How one number of the observation behaves among the donors.
struct Trend {
    /// One over its interquartile range, or over its range.
    scale: f32,
    /// The share of a difference that is still there a step later.
    slope: f32,
    /// Its range a step later.
    low: f32,
    high: f32,
}

impl Trend {
    fn of(rows: &Transitions, donors: &[usize], at: usize) -> Self {
        let steps = donors.iter().map(|&row| rows.get(row));
        let mut steps: Vec<(f32, f32)> = steps
            .map(|step| (step.observation.numbers[at], step.next_observation.numbers[at]))
            .collect();
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (count, later) = (steps.len(), steps.iter().map(|step| step.1));
        let (low, high) = (later.clone().fold(f32::MAX, f32::min), later.fold(f32::MIN, f32::max));
        let span = |skipped: usize| steps[count - 1 - skipped].0 - steps[skipped].0;
        let spread = if span(count / 4) > 0.0 { span(count / 4) } else { span(0) };
        // The median slope between steps half of the donors apart, which outliers do not move.
        let apart = steps.iter().zip(&steps[count / 2..]).filter(|(a, b)| a.0 < b.0);
        let mut slopes: Vec<f32> = apart.map(|(a, b)| (b.1 - a.1) / (b.0 - a.0)).collect();
        slopes.sort_by(f32::total_cmp);
        let slope = slopes.get(slopes.len() / 2).filter(|slope| slope.is_finite());
        let slope = slope.map_or(1.0, |slope| slope.clamp(0.0, 1.0));
        Self { scale: if spread > 0.0 { 1.0 / spread } else { 0.0 }, slope, low, high }
    }
}

/// Gives each of `takers` the nearest of `donors` in its cell of a k-d tree.
fn pair(
    rows: &Transitions,
    trends: &[Trend],
    takers: Vec<usize>,
    donors: Vec<usize>,
    pairs: &mut Vec<(usize, usize)>,
) {
    let place = |row: usize, at: usize| rows.observations.numbers[row * trends.len() + at];
    let mut cells = vec![(takers, donors, 0)];
    while let Some((takers, donors, depth)) = cells.pop() {
        let varies = |&at: &usize| donors.iter().any(|&row| place(row, at) != place(donors[0], at));
        match (depth..depth + trends.len()).map(|at| at % trends.len()).find(varies) {
            _ if takers.is_empty() => {}
            Some(at) if donors.len() > MAX_COMPARED => {
                let mut sorted: Vec<f32> = donors.iter().map(|&row| place(row, at)).collect();
                sorted.sort_unstable_by(f32::total_cmp);
                let median = sorted[sorted.len() / 2];
                let is_low = |&row: &usize| place(row, at) < median || place(row, at) <= sorted[0];
                let [(low_takers, high_takers), (low, high)] =
                    [&takers, &donors].map(|group| group.iter().copied().partition(is_low));
                cells.extend([(low_takers, low, at + 1), (high_takers, high, at + 1)]);
            }
            Some(_) => {
                for (turn, &row) in takers.iter().enumerate() {
                    let distance = |&donor: &usize| -> f32 {
                        let part = |(at, trend): (usize, &Trend)| {
                            (place(row, at) - place(donor, at)).abs() * trend.scale
                        };
                        trends.iter().enumerate().map(part).sum()
                    };
                    let least = donors.iter().map(distance).fold(f32::INFINITY, f32::min);
                    let mut nearest = donors.clone();
                    nearest.retain(|donor| distance(donor).total_cmp(&least).is_le());
                    let nearest = if nearest.is_empty() { &donors } else { &nearest };
                    pairs.push((row, nearest[turn % nearest.len()]));
                }
            }
            None => {
                let spaced = |turn| donors[(2 * turn + 1) * donors.len() / (2 * takers.len())];
                pairs.extend(takers.iter().copied().zip((0..takers.len()).map(spaced)));
            }
        }
    }
}
