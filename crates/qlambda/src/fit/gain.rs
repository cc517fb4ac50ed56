//! A policy's value less the log's own, doubly robust and with an interval.
//!
//! The policy's own values V are the first guess. Each logged step that took the policy's action shows their error,
//! `δ = r + γ V(s′) − V(s)`, and the true value is the guess plus the errors that the policy would meet on its way:
//!
//! `value = mean V(start) + Σ weight × δ`
//!
//! A step's weight is the policy's discounted visits to its cell of states, shared among the cell's steps in proportion
//! to one over their propensities. The visits come from a Markov chain on the cells, so no product of ratios grows
//! with the horizon (Kallus and Uehara, 2020). The result is right if either the weights or the values are. The log's own
//! value is found in the same way from all steps, so that errors which the two share cancel.

use std::ops::Range;

use super::{Log, strata::Strata};
use crate::{
    Estimate, Gain,
    base::{duration::discount_over, moments::Moments},
    parts::replay::Transition,
};

/// A cell has at least this many steps that took the policy's action, and more where their weights are uneven.
const MIN_STEPS: usize = 12;
const STEPS_PER_BIAS: f64 = 2.5;
/// The cells are cut on at most this many numbers.
const MAX_SAMPLED_NUMBERS: usize = 1 << 22;
/// In cutting them, a state's value counts as this many features.
const VALUE_IMPORTANCE: f64 = 2.0;
/// The chain is followed for up to 2 to this power steps.
const DOUBLINGS: usize = 20;
/// The log overlaps the policy enough if the weights are worth this many equal ones, and if the steps that have them
/// stand for this share of the policy's visits, give or take their noise.
const MIN_EFFECTIVE_STEPS: f64 = 5.0;
const MIN_COVERED_SHARE: f64 = 0.9;
/// And at most this share of the visits may be to regions with no such step, where the log's usual rate would give this many.
const MAX_UNTRIED_SHARE: f64 = 0.01;
const EXPECTED_IN_REGION: usize = 25;

/// What a policy makes of one logged step.
#[derive(Clone, Copy)]
pub(super) struct Opinion {
    pub takes_same_action: bool,
    pub value: f64,
    pub next_value: f64,
}

struct Step {
    value: f64,
    td_error: f64,
    discount: f64,
    cell: usize,
    next_cell: usize,
    is_start: bool,
    is_untried: bool,
}

/// One policy's value.
struct Valuation {
    value: f64,
    /// For each episode, how far it moves that.
    influences: Vec<f64>,
    /// For each cell, what is added to the guessed values.
    corrections: Vec<f64>,
    effective_steps: f64,
    covered_share: f64,
    untried_share: f64,
}

/// `ratios` has one over the propensity for each step that took the policy's action, and 0 for the others.
pub(super) fn estimate(
    log: &Log,
    gamma: f64,
    opinions: &[Opinion],
    ratios: &[f64],
) -> (Estimate, Gain) {
    let (strata, episodes, rows) = (strata(log, opinions, ratios), log.episodes(), &log.rows);
    let untried = untried(log, opinions);
    let step = |(row, &Opinion { value, next_value, .. }): (usize, &Opinion)| {
        let transition = rows.get(row);
        let discount =
            transition.record.discount * discount_over(gamma, transition.record.duration);
        Step {
            value,
            td_error: transition.record.reward + discount * next_value - value,
            discount,
            cell: cell(&strata, transition.observation.numbers, value),
            next_cell: cell(&strata, transition.next_observation.numbers, next_value),
            // With no discount, each step is a case of its own.
            is_start: gamma == 0.0 || row == 0 || rows.records[row - 1].last,
            is_untried: untried[row],
        }
    };
    let steps = Vec::from_iter(opinions.iter().enumerate().map(step));
    let of_policy = Valuation::new(&steps, &episodes, strata.cells, ratios);
    let of_log = Valuation::new(&steps, &episodes, strata.cells, &vec![1.0; steps.len()]);

    // What the log earned from each start, and the value of where a truncation left it.
    let (mut returns, mut later) = (Vec::new(), 0.0);
    for (row, step) in steps.iter().enumerate().rev() {
        if rows.records[row].last {
            later = opinions[row].next_value + of_log.corrections[step.next_cell];
        }
        later = rows.records[row].reward + step.discount * later;
        returns.extend(step.is_start.then_some(later));
    }
    let (log_value, gain) =
        (returns.iter().sum::<f64>() / returns.len() as f64, of_policy.value - of_log.value);

    let Valuation { effective_steps, covered_share, untried_share, .. } = of_policy;
    let has_overlap = effective_steps >= MIN_EFFECTIVE_STEPS
        && covered_share * (1.0 + 3.0 / effective_steps.sqrt()) >= MIN_COVERED_SHARE
        && untried_share <= MAX_UNTRIED_SHARE
        && episodes.len() > 1;
    let influences =
        of_policy.influences.iter().zip(&of_log.influences).map(|(own, logged)| own - logged);
    // Rounding alone must not show a gain.
    let rounding = 1e-9 * log_value.abs();
    let [least, most] =
        [f64::min, f64::max].map(|pick| returns.iter().copied().fold(log_value, pick));
    let margin = rounding
        + if has_overlap { margin(influences) } else { (most - least).max(2.0 * gain.abs()) };
    let sign = if log.schema.has_costs { -1.0 } else { 1.0 };
    (
        Estimate {
            episodes: episodes.len(),
            policy_value: sign * (log_value + gain),
            log_value: sign * log_value,
        },
        Gain {
            estimate: gain,
            low: gain - margin,
            high: gain + margin,
            has_overlap,
            has_propensities: log.has_propensities,
        },
    )
}

/// The cell of an observation and its value.
fn cell(strata: &Strata, numbers: &[f32], value: f64) -> usize {
    strata.cell(|axis| numbers.get(axis).copied().unwrap_or(value as f32))
}

/// Cells that each hold at least about `least` of these `rows`.
fn cut(log: &Log, opinions: &[Opinion], rows: &[usize], least: usize) -> Strata {
    let (width, mut points) = (log.rows.layout.width, Vec::new());
    let stride = (rows.len() * width).div_ceil(MAX_SAMPLED_NUMBERS).max(1);
    for &row in rows.iter().step_by(stride) {
        points.extend(log.rows.get(row).observation.numbers);
        points.push(opinions[row].value as f32);
    }
    Strata::new(
        &points,
        &[vec![1.0; width], vec![VALUE_IMPORTANCE]].concat(),
        (least / stride).max(MIN_STEPS),
    )
}

/// Whether each step is in a region where the log never took the policy's action, though it would have by chance.
fn untried(log: &Log, opinions: &[Opinion]) -> Vec<bool> {
    let matches = opinions.iter().filter(|opinion| opinion.takes_same_action).count();
    let least = EXPECTED_IN_REGION * opinions.len() / matches.max(1);
    let regions = cut(log, opinions, &Vec::from_iter(0..opinions.len()), least);
    let region = |(step, opinion): (Transition, &Opinion)| {
        cell(&regions, step.observation.numbers, opinion.value)
    };
    let (of_steps, mut is_tried) =
        (Vec::from_iter(log.transitions().zip(opinions).map(region)), vec![false; regions.cells]);
    of_steps
        .iter()
        .zip(opinions)
        .for_each(|(&region, opinion)| is_tried[region] |= opinion.takes_same_action);
    of_steps.iter().map(|&region| !is_tried[region]).collect()
}

/// Cells that each have enough steps which took the policy's action.
fn strata(log: &Log, opinions: &[Opinion], ratios: &[f64]) -> Strata {
    let matched =
        Vec::from_iter((0..opinions.len()).filter(|&row| opinions[row].takes_same_action));
    let fine = cut(log, opinions, &matched, MIN_STEPS);

    // Uneven weights that are normalised within a cell are biased by about their variance over the cell's steps. That
    // must stay well below the standard error.
    let mut spreads = vec![Moments::default(); fine.cells];
    for &row in &matched {
        spreads[cell(&fine, log.rows.get(row).observation.numbers, opinions[row].value)]
            .add(ratios[row]);
    }
    let unevenness: f64 =
        spreads.iter().map(|spread| spread.squared_deviations / spread.mean.powi(2)).sum();
    let least = (STEPS_PER_BIAS * unevenness / (matched.len() as f64).sqrt()) as usize;
    if least > MIN_STEPS { cut(log, opinions, &matched, least) } else { fine }
}

impl Valuation {
    fn new(steps: &[Step], episodes: &[Range<usize>], cells: usize, ratios: &[f64]) -> Self {
        let [mut totals, mut counts, mut starts, mut errors] = [(); 4].map(|()| vec![0.0; cells]);
        let start_share = 1.0 / steps.iter().filter(|step| step.is_start).count() as f64;
        for (step, ratio) in steps.iter().zip(ratios) {
            totals[step.cell] += ratio;
            counts[step.cell] += 1.0;
            starts[step.cell] += start_share * f64::from(step.is_start);
        }
        // Each step's share of its cell.
        let share = |row: usize| {
            if ratios[row] > 0.0 { ratios[row] / totals[steps[row].cell] } else { 0.0 }
        };
        let mut chain = vec![0.0; cells * cells];
        for (row, step) in steps.iter().enumerate() {
            errors[step.cell] += share(row) * step.td_error;
            chain[step.cell * cells + step.next_cell] += share(row) * step.discount;
        }
        let visits_from = sum_of_powers(chain, cells);
        let (corrections, visits) =
            (product(&visits_from, &errors, 1), product(&starts, &visits_from, cells));
        let corrected = |step: &Step| step.value + corrections[step.cell];
        let value =
            start_share * steps.iter().filter(|step| step.is_start).map(corrected).sum::<f64>();

        let weight = |row: usize| visits[steps[row].cell] * share(row);
        let influence = |row: usize| {
            let step = &steps[row];
            let residual = step.td_error + step.discount * corrections[step.next_cell]
                - corrections[step.cell];
            // A step has pulled its cell's correction toward itself, by its share.
            let of_error = weight(row) * residual / (1.0 - share(row)).max(0.1);
            of_error + if step.is_start { start_share * (corrected(step) - value) } else { 0.0 }
        };
        let (all_visits, squares): (f64, f64) =
            (visits.iter().sum(), (0..steps.len()).map(|row| weight(row).powi(2)).sum());
        let covered =
            (0..cells).map(|cell| visits[cell] * totals[cell] / f64::max(counts[cell], 1.0));
        let untried = steps
            .iter()
            .filter(|step| step.is_untried)
            .map(|step| visits[step.cell] / counts[step.cell]);
        Self {
            untried_share: untried.sum::<f64>() / all_visits,
            value,
            influences: episodes.iter().map(|rows| rows.clone().map(influence).sum()).collect(),
            effective_steps: if squares > 0.0 { all_visits * all_visits / squares } else { 0.0 },
            covered_share: covered.sum::<f64>() / all_visits,
            corrections,
        }
    }
}

/// Of two matrices in rows, the second with this many `columns`.
fn product(left: &[f64], right: &[f64], columns: usize) -> Vec<f64> {
    let depth = right.len() / columns;
    let mut sums = vec![0.0; left.len() / depth * columns];
    for (sums, left) in sums.chunks_mut(columns).zip(left.chunks(depth)) {
        for (factor, right) in left.iter().zip(right.chunks(columns)) {
            sums.iter_mut().zip(right).for_each(|(sum, number)| *sum += factor * number);
        }
    }
    sums
}

/// `I + A + A² + …`, as `(I + A)(I + A²)(I + A⁴)…`
fn sum_of_powers(mut power: Vec<f64>, size: usize) -> Vec<f64> {
    let mut total = Vec::from_iter((0..size * size).map(|at| f64::from(at % (size + 1) == 0)));
    for _ in 0..DOUBLINGS {
        if power.iter().all(|&number| number < 1e-15) {
            break;
        }
        let further = product(&total, &power, size);
        total.iter_mut().zip(further).for_each(|(total, further)| *total += further);
        power = product(&power, &power, size);
    }
    total
}

/// Half the width of a 95% interval for the sum of independent `influences`. Where a few of them carry most of the
/// variance, Student's t has few degrees of freedom (Satterthwaite, 1946).
fn margin(influences: impl Iterator<Item = f64> + Clone) -> f64 {
    const Z: f64 = 1.959_964;
    let count = influences.clone().count() as f64;
    let mean = influences.clone().sum::<f64>() / count;
    let squares = influences.map(|influence| (influence - mean).powi(2));
    let (variance, fourth): (f64, f64) =
        (squares.clone().sum(), squares.map(|square| square * square).sum());
    let freedom = (3.0 * variance * variance / fourth).min(count - 1.0);
    let t = Z
        + (Z.powi(3) + Z) / (4.0 * freedom)
        + (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / (96.0 * freedom * freedom);
    t * (variance * count / (count - 1.0)).sqrt()
}
