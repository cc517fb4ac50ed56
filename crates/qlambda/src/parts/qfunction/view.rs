//! From a network's values for several objectives to those of its policy.

use super::{Levels, Offer};
use crate::base::{
    actions::{Mask, best_action, best_value},
    state::stateful,
};

/// Which of several objectives give the values.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct View {
    pub objective: usize,
    /// What was taken from each reward. It is added again for each step that the objective `length` says is left.
    pub center: f64,
    pub length: usize,
    pub gamma: f64,
}

stateful!(View = View::default; "objective": objective, "center": center, "length": length, "gamma": gamma);

impl View {
    /// 1 + γ + γ² and so on, for this many steps.
    fn discounted(self, steps: f64) -> f64 {
        let steps = steps.max(1.0);
        if self.gamma == 1.0 {
            steps
        } else {
            (1.0 - libm::pow(self.gamma, steps)) / (1.0 - self.gamma)
        }
    }

    /// What centring has taken from the values of a state with this many steps left.
    fn taken(self, steps: impl FnOnce() -> f64) -> f64 {
        if self.center == 0.0 { 0.0 } else { self.center * self.discounted(steps()) }
    }

    /// Decides each entry for the best, and writes the values along that way: `[row, action]`, with this
    /// many `actions`. `decide` runs a network.
    pub fn decide_best(
        self,
        masks: Mask,
        [rows, actions]: [usize; 2],
        values: &mut Vec<f64>,
        decide: impl FnOnce(Levels),
    ) {
        values.clear();
        values.resize(rows * actions, f64::NEG_INFINITY);
        let mut choose = |Offer { row, entry, first, values: offered, mask }: Offer| {
            let of = |objective: usize| &offered[objective * mask.len()..][..mask.len()];
            let taken =
                self.taken(|| best_value(of(self.length), Some(mask).filter(|_| entry.is_some())));
            let values = &mut values[row * actions + first..][..mask.len()];
            values
                .iter_mut()
                .zip(of(self.objective))
                .for_each(|(value, offered)| *value = offered + taken);
            best_action(values, Some(mask))
        };
        decide(Levels::Chosen(masks, &mut choose));
    }

    /// From `[row, objective, action]` to `[row, action]`.
    pub fn apply(self, values: &mut Vec<f64>, objectives: usize, actions: usize) {
        let rows = values.len() / (objectives * actions);
        for row in 0..rows {
            let first = |objective| (row * objectives + objective) * actions;
            let taken = self.taken(|| values[first(self.length)]);
            (0..actions).for_each(|action| {
                values[row * actions + action] = values[first(self.objective) + action] + taken
            });
        }
        values.truncate(rows * actions);
    }
}
