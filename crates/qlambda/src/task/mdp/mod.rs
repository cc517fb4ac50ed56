//! A finite Markov decision process, stored sparsely.

mod build;
mod derive;
mod function;
mod states;
mod table;

use std::{ops::Range, path::Path, sync::Arc};

pub use function::{Branch, Dynamics, FunctionOptions, Reached};
use serde::{Deserialize, Serialize};
pub use states::StateNumbers;

use crate::{DataTable, Labels, Result};

/// The columns by which the header of an MDP file is found.
pub const MDP_COLUMNS: &[&str] = &["state", "action", "next_state", "probability"];

/// One outcome of one action in one state, as it is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MdpRow {
    /// The number of the state.
    pub state: usize,
    /// The number of the action.
    pub action: usize,
    /// The number of the state that it leads to.
    pub next_state: usize,
    /// The chance of this outcome.
    pub probability: f64,
    /// Its reward.
    pub reward: f64,
    /// Whether it ends the episode.
    pub terminated: bool,
}

/// One outcome of an action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// The chance of this outcome.
    pub probability: f64,
    /// Its reward; for a model of costs, the cost with its sign turned.
    pub reward: f64,
    /// The index of the state that it leads to.
    pub next_state: usize,
    /// Whether it ends the episode.
    pub terminated: bool,
}

/// Transition probabilities and rewards. Memory is in proportion to the outcomes.
///
/// States and actions are indices into their [`Labels`]. A *choice* is an action that a state
/// offers, and choices are numbered through all states. A state with none is terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mdp {
    pub(crate) state_labels: Labels,
    pub(crate) action_labels: Labels,
    pub(crate) has_costs: bool,
    /// The states that episodes begin in, with their probabilities. Empty if unknown.
    pub(crate) starts: Vec<(usize, f64)>,
    /// Each state's first choice, and one past the last.
    pub(crate) first_choice: Vec<u32>,
    pub(crate) choice_action: Vec<u32>,
    pub(crate) choice_reward: Vec<f64>,
    /// Each choice's first outcome, and one past the last.
    pub(crate) first_outcome: Vec<u32>,
    /// The next state, plus the count of states if the episode ends. A vector of values followed
    /// by as many zeros then needs no branch.
    pub(crate) successors: Vec<u32>,
    pub(crate) probabilities: Vec<f64>,
    /// Each outcome's reward. Empty if all of a choice's are the same.
    rewards: Vec<f64>,
    pub(crate) can_end: bool,
    restricts_actions: bool,
    /// Each choice's mean duration. Empty if every step takes one unit of time.
    #[serde(default)]
    pub(crate) choice_duration: Vec<f64>,
    /// Each outcome's. Empty if all of a choice's are the same.
    #[serde(default)]
    durations: Vec<f64>,
    /// Whether durations are exponential, and rewards come during a step and at its end.
    #[serde(default)]
    pub(crate) is_continuous: bool,
    /// For states that are tuples of numbers, whose labels then only count them.
    #[serde(default)]
    vectors: Option<Arc<StateNumbers>>,
}

impl Mdp {
    /// Reads a table's file with one row for each outcome. `terminal` names states in
    /// which everything ends.
    pub fn read(path: impl AsRef<Path>, terminal: &[String]) -> Result<Self> {
        Self::read_timed(path, terminal, None)
    }

    /// The same, where the column `duration` says how long each outcome takes.
    pub fn read_timed(
        path: impl AsRef<Path>,
        terminal: &[String],
        duration: Option<&str>,
    ) -> Result<Self> {
        Self::from_timed_table(DataTable::read(path.as_ref(), MDP_COLUMNS)?, terminal, duration)
    }

    /// How many states there are.
    pub fn states(&self) -> usize {
        self.first_choice.len() - 1
    }

    /// How many actions there are, over all states.
    pub fn actions(&self) -> usize {
        self.action_labels.count()
    }

    /// The user's names for the actions.
    pub fn action_labels(&self) -> &Labels {
        &self.action_labels
    }

    /// Whether it was given with costs, which are minimised and reported as costs.
    pub fn has_costs(&self) -> bool {
        self.has_costs
    }

    /// The states that episodes begin in, with their probabilities. Empty if unknown.
    pub fn starts(&self) -> &[(usize, f64)] {
        &self.starts
    }

    /// Where episodes begin if nothing else is said.
    pub(crate) fn starts_or_first(&self) -> Vec<(usize, f64)> {
        let first = (0..self.states()).find(|&state| !self.choices(state).is_empty());
        if self.starts.is_empty() {
            Vec::from_iter(first.zip(Some(1.0)))
        } else {
            self.starts.clone()
        }
    }

    /// Whether its steps have durations, given or from rates.
    pub fn has_durations(&self) -> bool {
        !self.choice_duration.is_empty()
    }

    pub(crate) fn has_instant_choices(&self) -> bool {
        self.choice_duration.contains(&0.0)
    }

    /// The mean over a choice's outcomes.
    #[inline(always)]
    pub(crate) fn duration(&self, choice: usize) -> f64 {
        self.choice_duration.get(choice).copied().unwrap_or(1.0)
    }

    pub(crate) fn outcome_duration(&self, choice: usize, outcome: usize) -> f64 {
        self.durations.get(outcome).copied().unwrap_or(self.duration(choice))
    }

    /// Whether some state offers some of the actions but not all.
    pub fn restricts_actions(&self) -> bool {
        self.restricts_actions
    }

    /// The actions that a state offers, in ascending order.
    pub fn offered(&self, state: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.choice_action[self.choices(state)].iter().map(|&action| action as usize)
    }

    /// The outcomes of an action, if the state offers it.
    pub fn outcomes(
        &self,
        state: usize,
        action: usize,
    ) -> Option<impl Iterator<Item = Outcome> + Clone> {
        let choice = self.choice(state, action)?;
        Some(self.outcome_range(choice).map(move |index| self.outcome(choice, index)))
    }

    pub(crate) fn outcome(&self, choice: usize, index: usize) -> Outcome {
        let (successor, states) = (self.successors[index] as usize, self.states());
        Outcome {
            probability: self.probabilities[index],
            reward: self.rewards.get(index).copied().unwrap_or(self.choice_reward[choice]),
            next_state: if successor < states { successor } else { successor - states },
            terminated: successor >= states,
        }
    }

    pub(crate) fn write_mask(&self, state: usize, mask: &mut [bool]) {
        mask.fill(false);
        self.offered(state).for_each(|action| mask[action] = true);
    }

    pub(crate) fn choice(&self, state: usize, action: usize) -> Option<usize> {
        let choices = self.choices(state);
        Some(
            choices.start
                + self.choice_action[choices].binary_search(&u32::try_from(action).ok()?).ok()?,
        )
    }

    #[inline(always)]
    pub(crate) fn choices(&self, state: usize) -> Range<usize> {
        self.first_choice[state] as usize..self.first_choice[state + 1] as usize
    }

    #[inline(always)]
    pub(crate) fn outcome_range(&self, choice: usize) -> Range<usize> {
        self.first_outcome[choice] as usize..self.first_outcome[choice + 1] as usize
    }

    /// Each successor of a choice, with its probability.
    pub(crate) fn moves(&self, choice: usize) -> impl Iterator<Item = (u32, f64)> {
        self.outcome_range(choice).map(|at| (self.successors[at], self.probabilities[at]))
    }

    /// The states that a choice can go on to, with `None` for an ending.
    pub(crate) fn next_states(&self, choice: usize) -> impl Iterator<Item = Option<usize>> + Clone {
        self.successors[self.outcome_range(choice)]
            .iter()
            .map(|&next| Some(next as usize).filter(|&next| next < self.states()))
    }
}
