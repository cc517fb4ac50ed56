//! A finite Markov decision process, stored sparsely.

mod build;

use std::ops::Range;

pub(crate) use build::SUM_TOLERANCE;

use crate::{Space, Spaces};

/// One outcome of one action in one state, as it is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MdpRow {
    /// The index of the state.
    pub state: usize,
    /// The index of the action.
    pub action: usize,
    /// The index of the state that it leads to.
    pub next_state: usize,
    /// The chance of this outcome.
    pub probability: f64,
    /// Its reward.
    pub reward: f64,
    /// Whether it ends the episode.
    pub terminated: bool,
}

/// One outcome of an action, as it is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// The chance of this outcome.
    pub probability: f64,
    /// Its reward.
    pub reward: f64,
    /// The index of the state that it leads to.
    pub next_state: u32,
    /// Whether it ends the episode.
    pub terminated: bool,
}

/// Transition probabilities and rewards. Memory is in proportion to the outcomes.
///
/// A *choice* is an action that a state offers. Choices are numbered through all states.
#[derive(Clone, Debug, PartialEq)]
pub struct Mdp {
    actions: usize,
    /// Each state's first choice, and one past the last.
    first_choice: Vec<u32>,
    choice_action: Vec<u32>,
    /// Each choice's first outcome, and one past the last.
    first_outcome: Vec<u32>,
    outcomes: Vec<Outcome>,
    restricts_actions: bool,
}

impl Mdp {
    /// How many states there are.
    pub fn states(&self) -> usize {
        self.first_choice.len() - 1
    }

    /// How many actions there are, over all states.
    pub fn actions(&self) -> usize {
        self.actions
    }

    /// The spaces of an environment whose observations are the states' indices.
    pub fn spaces(&self) -> Spaces {
        Spaces::new(Space::discrete(self.states()), self.actions)
    }

    /// Whether some state offers some of the actions but not all.
    pub fn restricts_actions(&self) -> bool {
        self.restricts_actions
    }

    /// Each action that a state offers, in ascending order, with its outcomes.
    pub fn choices(&self, state: usize) -> impl ExactSizeIterator<Item = (usize, &[Outcome])> {
        self.choice_range(state)
            .map(|choice| (self.choice_action[choice] as usize, self.outcomes_of(choice)))
    }

    /// The outcomes of an action, if the state offers it.
    pub fn outcomes(&self, state: usize, action: usize) -> Option<&[Outcome]> {
        let choices = self.choice_range(state);
        let offset =
            self.choice_action[choices.clone()].binary_search(&u32::try_from(action).ok()?).ok()?;
        Some(self.outcomes_of(choices.start + offset))
    }

    pub(crate) fn write_mask(&self, state: usize, mask: &mut [bool]) {
        mask.fill(false);
        self.choices(state).for_each(|(action, _)| mask[action] = true);
    }

    fn choice_range(&self, state: usize) -> Range<usize> {
        self.first_choice[state] as usize..self.first_choice[state + 1] as usize
    }

    fn outcomes_of(&self, choice: usize) -> &[Outcome] {
        &self.outcomes[self.first_outcome[choice] as usize..self.first_outcome[choice + 1] as usize]
    }
}
