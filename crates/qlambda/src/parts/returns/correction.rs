//! How far a return is carried past an action that the valued policy might not have taken.

use super::Link;
use crate::{
    base::{
        actions::{best_value, unrolled},
        settings::Correction,
    },
    parts::replay::Transitions,
};

/// The action that followed a transition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NextAction {
    pub value: f64,
    /// Its probability under the policy that is being valued.
    pub target_probability: f64,
    /// Its probability when it was taken.
    pub behaviour_probability: f64,
}

impl Link {
    /// With its return going on past `next`, as far as `correction` allows.
    #[inline]
    pub(super) fn continued(self, correction: Correction, next: NextAction) -> Self {
        let (trace_coefficient, baseline) = match correction {
            Correction::None => (1.0, self.value),
            Correction::Watkins | Correction::Adaptive => {
                (f64::from(next.target_probability > 0.0), self.value)
            }
            Correction::Tree => (next.target_probability, next.value),
            Correction::Retrace => {
                ((next.target_probability / next.behaviour_probability).min(1.0), next.value)
            }
        };
        Self { trace_coefficient, baseline, ..self }
    }
}

/// Undoes Watkins's cuts before actions that are nearly the best by `values`, which are `[row, action]` of
/// the next states. Such a gap is mostly error, and to bootstrap from the larger value at every step would add
/// those errors up over the whole horizon. A gap is small if it is below the mean one and twice the mean TD error.
pub(crate) fn rejoin_near_ties(links: &mut [Link], rows: &Transitions, values: &[f64]) {
    let largest_tolerance = 2.0 * mean_error(links, rows, values);
    unrolled(
        values.len() / rows.len(),
        #[inline(always)]
        |actions| {
            // Which returns are cut cannot be predicted, so nothing branches on it.
            let (mut total, mut cuts) = (0.0, 0);
            for row in continued(rows) {
                let is_cut = u32::from(links[row].trace_coefficient == 0.0);
                (total, cuts) =
                    (total + f64::from(is_cut) * gap(rows, values, actions, row), cuts + is_cut);
            }
            let tolerance = (total / f64::from(cuts)).min(largest_tolerance);
            for row in continued(rows) {
                let rejoins = (links[row].trace_coefficient == 0.0)
                    & (gap(rows, values, actions, row) < tolerance);
                links[row].trace_coefficient += f64::from(rejoins);
            }
        },
    )
}

/// How far the next action's value lies below the best.
#[inline(always)]
fn gap(rows: &Transitions, values: &[f64], actions: usize, row: usize) -> f64 {
    let values = &values[row * actions..][..actions];
    best_value(values, rows.backup_mask(row)) - values[usize::from(rows.records[row].next_action)]
}

/// Lets a share of each return go on past Watkins's cuts. Where many entries explore, nearly every return is
/// cut at once, and values then travel too slowly. But further rewards only help if they are not mostly noise.
/// The change from one reward to the next bounds that noise, and the share is what it leaves of the TD errors.
pub(crate) fn cut_by_noise(links: &mut [Link], rows: &Transitions, values: &[f64]) {
    let change = mean(continued(rows).map(|row| (links[row + 1].reward - links[row].reward).abs()));
    let ratio = change / mean_error(links, rows, values);
    let share = (1.0 - 0.5 * ratio * ratio).max(0.0);
    continued(rows)
        .for_each(|row| links[row].trace_coefficient = links[row].trace_coefficient.max(share));
}

/// The rows that the next one continues.
fn continued(rows: &Transitions) -> impl Iterator<Item = usize> {
    (0..rows.len()).filter(|&row| !rows.records[row].last)
}

fn mean(sizes: impl Iterator<Item = f64>) -> f64 {
    let (total, count) = sizes.fold((0.0, 0.0), |(total, count), size| (total + size, count + 1.0));
    total / count
}

/// The mean size of the TD errors of the rows that continue another.
fn mean_error(links: &[Link], rows: &Transitions, values: &[f64]) -> f64 {
    let actions = values.len() / rows.len();
    let taken = |row: usize| values[row * actions + usize::from(rows.records[row].next_action)];
    mean(continued(rows).map(|row| (links[row + 1].one_step() - taken(row)).abs()))
}
