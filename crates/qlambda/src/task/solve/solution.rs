//! What solving gives, and what follows from it.

use std::{path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Counter, NO_CHOICE, Problem, StatePolicy, average,
    backup::{action_value, expected},
    durations::with_one_discount,
    shares,
};
use crate::{Mdp, Monitor, Result, TableWriter, base::error::ensure};

/// Values and a policy. With a horizon, both run through all states for each period in turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Solution {
    /// Each state's value; for a model of costs, its expected cost. For the average these are the
    /// relative values.
    pub values: Vec<f64>,
    /// No value is further than this from the true one, rounding included; for the average, no
    /// gain. `None` if no bound could be proved.
    pub error_bound: Option<f64>,
    /// How many times the values were improved.
    pub iterations: u64,
    /// The chosen action of each state.
    pub(super) actions: Vec<u32>,
    pub(super) gamma: f64,
    pub(super) has_horizon: bool,
    pub(super) mdp: Arc<Mdp>,
    /// For the average, each state's reward or cost for a unit of time in the long run.
    #[serde(default)]
    pub gain: Option<Vec<f64>>,
    /// The policy that was evaluated, if it is random.
    #[serde(default)]
    pub(super) random_policy: Option<StatePolicy>,
}

impl Solution {
    /// The model that was solved.
    pub fn mdp(&self) -> &Mdp {
        &self.mdp
    }

    /// The index of each state's action; `None` where it is terminal. For a random policy that
    /// was given, it is the likeliest action.
    pub fn policy(&self) -> impl ExactSizeIterator<Item = Option<usize>> {
        self.actions.iter().map(|&action| (action != NO_CHOICE).then_some(action as usize))
    }

    /// The value of each action in each state. One that is not offered is infinitely bad, and so
    /// for the average is one that leads to a worse gain.
    pub fn q_values(&self) -> Result<Vec<f64>> {
        let (actions, sign) = (self.mdp.actions(), self.sign());
        ensure!(
            self.values.len() * actions <= 1 << 30,
            "a table of every action's value in every state would take over 8 GiB"
        );
        let mut q = vec![sign * f64::NEG_INFINITY; self.values.len() * actions];
        self.for_each_q(|row, action, value| q[row * actions + action] = sign * value + 0.0);
        Ok(q)
    }

    /// By how much each state's action is better than the best other one: infinite if there is no
    /// other, and NaN in a terminal state. Where a given policy can be improved it is negative.
    pub fn margins(&self) -> Vec<f64> {
        let mut pairs = vec![[f64::NAN, f64::NEG_INFINITY]; self.values.len()];
        self.for_each_q(|row, action, value| {
            let slot = &mut pairs[row][usize::from(action != self.actions[row] as usize)];
            *slot = value.max(*slot);
        });
        pairs.into_iter().map(|[chosen, other]| chosen - other).collect()
    }

    /// The share of time that the policy spends in each state in the long run. Episodes begin in
    /// the model's start states, or else in its first state, and again whenever one ends.
    pub fn shares(&self, monitor: &mut dyn Monitor) -> Result<Vec<f64>> {
        ensure!(!self.has_horizon, "with a horizon there is no long run, and so no shares of time");
        let chain = match &self.random_policy {
            Some(policy) => policy.follow(&self.mdp),
            None => StatePolicy::Actions(self.policy().collect()).follow(&self.mdp),
        }?;
        let counter = &mut Counter::new(&chain, &Problem::new(1.0), monitor)?;
        shares::of(&chain, &self.mdp.starts_or_first(), counter)
    }

    /// For the average, the gain of episodes that begin as they do for [`shares`](Self::shares).
    pub fn start_gain(&self) -> Option<f64> {
        let gain = self.gain.as_ref()?;
        Some(self.mdp.starts_or_first().iter().map(|&(state, chance)| chance * gain[state]).sum())
    }

    /// The columns `margin`, and `share` unless there is a horizon.
    pub fn details(&self, monitor: &mut dyn Monitor) -> Result<Vec<(&'static str, Vec<f64>)>> {
        let shares = (!self.has_horizon).then(|| self.shares(monitor)).transpose()?;
        Ok([("margin", self.margins())].into_iter().chain(Some("share").zip(shares)).collect())
    }

    /// Writes `state`, `value` and `action`, after `period` if there is a horizon, and before
    /// `gain` for the average. The format follows from the name.
    pub fn write(&self, path: &Path) -> Result<()> {
        self.write_with(path, &[])
    }

    /// The same with more columns, such as the [`details`](Self::details).
    pub fn write_with(&self, path: &Path, columns: &[(&str, Vec<f64>)]) -> Result<()> {
        ensure!(
            columns.iter().all(|column| column.1.len() == self.values.len()),
            "each column must be as long as the values"
        );
        let (mut table, mdp, skipped) =
            (TableWriter::create(path)?, &self.mdp, usize::from(!self.has_horizon));
        let gain = self.gain.iter().map(|gain| ("gain", gain));
        let more = Vec::from_iter(gain.chain(columns.iter().map(|(name, cells)| (*name, cells))));
        let names = ["period", "state", "value", "action"];
        table.row(names[skipped..].iter().chain(more.iter().map(|column| &column.0)))?;
        // A spreadsheet has no number for these.
        let number = |x: f64| if x.is_finite() { format!("{x:?}") } else { String::new() };
        for (row, (&value, action)) in self.values.iter().zip(self.policy()).enumerate() {
            let cells = [
                (row / mdp.states()).to_string().into(),
                mdp.state_name(row % mdp.states()),
                number(value).into(),
                action.map(|action| mdp.action_labels.text(action)).unwrap_or_default(),
            ];
            let more = more.iter().map(|column| number(column.1[row]).into());
            table.row(cells.into_iter().skip(skipped).chain(more))?;
        }
        table.finish()
    }

    fn sign(&self) -> f64 {
        if self.mdp.has_costs { -1.0 } else { 1.0 }
    }

    /// Calls `visit` with the index of a value, an action, and that action's value as a reward.
    fn for_each_q(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let ((mdp, gamma), states) = (with_one_discount(&self.mdp, self.gamma), self.mdp.states());
        let as_rewards = |numbers: &[f64]| {
            let mut padded: Vec<f64> =
                numbers.iter().take(states).map(|x| self.sign() * x).collect();
            padded.resize(2 * states, 0.0);
            padded
        };
        let gains = self
            .gain
            .as_deref()
            .map(|gains| (as_rewards(gains), average::resolution(gains, self.error_bound)));
        for first in (0..self.values.len()).step_by(states) {
            let next = as_rewards(&self.values[first + usize::from(self.has_horizon) * states..]);
            for state in 0..states {
                for choice in mdp.choices(state) {
                    let action = mdp.choice_action[choice];
                    let mut value = action_value(&mdp, choice, gamma, &next);
                    if let Some((gains, resolution)) = &gains {
                        let change = expected(&mdp, choice, gains) - gains[state];
                        let is_followed =
                            self.random_policy.is_none() && action == self.actions[state];
                        value = match is_followed {
                            false if change > *resolution => f64::INFINITY,
                            false
                                if average::loses_gain(&mdp, state, choice, gains, *resolution) =>
                            {
                                f64::NEG_INFINITY
                            }
                            _ => value - gains[state] * mdp.duration(choice),
                        };
                    }
                    visit(first + state, action as usize, value);
                }
            }
        }
    }
}
