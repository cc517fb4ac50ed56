//! How far a return is carried past an action that the valued policy might not have taken.

use super::Link;
use crate::{
    base::{actions::best_value, settings::Correction},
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
            Correction::Watkins => (f64::from(next.target_probability > 0.0), self.value),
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
    let actions = values.len() / rows.len();
    let taken = |row: usize| values[row * actions + usize::from(rows.records[row].next_action)];
    let gap = |row: usize| {
        best_value(&values[row * actions..][..actions], rows.next_mask(row)) - taken(row)
    };
    let continued = || (0..rows.len()).filter(|&row| !rows.records[row].last);
    let mean = |sizes: &mut dyn Iterator<Item = f64>| {
        let (total, count) =
            sizes.fold((0.0, 0.0), |(total, count), size| (total + size, count + 1.0));
        total / count
    };
    let mean_gap =
        mean(&mut continued().filter(|&row| links[row].trace_coefficient == 0.0).map(gap));
    let mean_error =
        mean(&mut continued().map(|row| (links[row + 1].one_step() - taken(row)).abs()));
    let tolerance = mean_gap.min(2.0 * mean_error);
    for row in continued() {
        if links[row].trace_coefficient == 0.0 && gap(row) < tolerance {
            links[row].trace_coefficient = 1.0;
        }
    }
}
