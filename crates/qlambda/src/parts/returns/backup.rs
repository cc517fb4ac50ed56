//! What the next state is worth.

use super::{Link, correction::NextAction, expectation};
use crate::{
    base::{
        actions::{Mask, best_value, greedy, sole_best_action, unrolled},
        need::Need,
        settings::Correction,
    },
    parts::replay::Transitions,
};

/// A batch of next states. Each array is `[row, action]`.
pub(crate) struct NextStates<'a> {
    pub rows: &'a Transitions,
    pub values: &'a [f64],
    /// The values that pick actions. They differ from `values` in double learning.
    pub selection_values: &'a [f64],
    /// The weight of each action's value. With [`Need::NextPolicy`] it comes holding the explorer's policy.
    pub policy: &'a mut [f64],
}

/// One row of [`NextStates`].
pub(crate) struct NextState<'a> {
    pub values: &'a [f64],
    pub selection_values: &'a [f64],
    pub mask: Mask<'a>,
    /// Only with [`Need::NextAction`].
    pub action: usize,
}

pub(crate) trait Backup: Send {
    fn needs(&self) -> &'static [Need] {
        &[]
    }

    /// Gives the state's value, and writes the weight of each action in it.
    fn value(&self, next: NextState, policy: &mut [f64]) -> f64;

    /// With [`Need::CurrentValues`], what is added to the target of `action` in a state of these values.
    fn bonus(&self, _values: &[f64], _mask: Mask, _action: usize) -> f64 {
        0.0
    }

    /// How far its values can lie below and above those of the rewards alone.
    fn overshoot(&self, _discount: f64, _actions: usize) -> [f64; 2] {
        [0.0; 2]
    }

    /// Writes each row's link in the recursion of returns.
    fn evaluate(&self, next: NextStates, correction: Correction, links: &mut Vec<Link>) {
        let NextStates { rows, values, selection_values, policy } = next;
        links.resize(rows.len(), Link::default());
        unrolled(
            values.len() / rows.len(),
            #[inline(always)]
            |actions| {
                for (row, record) in rows.records.iter().enumerate() {
                    let first = row * actions;
                    let (policy, values) =
                        (&mut policy[first..][..actions], &values[first..][..actions]);
                    let (action, mask) = (usize::from(record.next_action), rows.backup_mask(row));
                    let value = if record.discount == 0.0 {
                        policy.fill(0.0);
                        0.0
                    } else {
                        self.value(
                            NextState {
                                values,
                                selection_values: &selection_values[first..][..actions],
                                mask,
                                action,
                            },
                            policy,
                        )
                    };
                    let mut link = Link {
                        reward: record.reward,
                        discount: record.discount,
                        value,
                        ..Link::default()
                    };
                    if !record.last {
                        let next = NextAction {
                            value: values[action],
                            target_probability: policy[action],
                            behaviour_probability: record.next_probability,
                        };
                        link = link.continued(correction, next);
                    }
                    links[row] = link;
                }
            },
        )
    }
}

/// The value of the action that looks best, as in Q-learning.
pub(crate) struct Max {
    /// Without double learning, a correction or a distribution, nothing reads the weights, and
    /// finding them takes branches.
    pub needs_weights: bool,
}

impl Backup for Max {
    #[inline(always)]
    fn value(&self, next: NextState, policy: &mut [f64]) -> f64 {
        if !self.needs_weights {
            return best_value(next.values, next.mask);
        }
        if let Some(best) = sole_best_action(next.selection_values, next.mask) {
            policy.fill(0.0);
            policy[best] = 1.0;
            return next.values[best];
        }
        greedy(next.selection_values, next.mask, policy);
        expectation(policy, next.values)
    }
}

/// The value of the action that was taken next.
pub(crate) struct Sarsa;

impl Backup for Sarsa {
    fn needs(&self) -> &'static [Need] {
        &[Need::NextAction]
    }

    fn value(&self, next: NextState, policy: &mut [f64]) -> f64 {
        policy.fill(0.0);
        policy[next.action] = 1.0;
        next.values[next.action]
    }
}

/// The mean under the explorer's policy, as in Expected Sarsa.
pub(crate) struct Expected;

impl Backup for Expected {
    fn needs(&self) -> &'static [Need] {
        &[Need::NextPolicy]
    }

    fn value(&self, next: NextState, policy: &mut [f64]) -> f64 {
        expectation(policy, next.values)
    }
}

/// The one value that a learner of state values has.
pub(crate) struct StateValue;

impl Backup for StateValue {
    fn value(&self, next: NextState, policy: &mut [f64]) -> f64 {
        policy[0] = 1.0;
        next.values[0]
    }
}
