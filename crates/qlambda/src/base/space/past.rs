//! What a network with memory is told of an episode so far.
//!
//! A *memory* is one row of numbers: the recurrence's state, the last action, and the last reward if that is
//! observed. The last two are the *previous* numbers. Zeros begin an episode.

use serde::{Deserialize, Serialize};

use super::{Discrete, Space, Spaces};

/// The layout of a memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemorySpec {
    pub state_width: usize,
    /// The levels of each entry of an action. An entry's number is its index plus one. A candidate's index
    /// means nothing, so that has one level, and its row follows.
    pub levels: Vec<usize>,
    /// The numbers in a candidate's row, or 0.
    pub row_width: usize,
    pub observes_reward: bool,
    pub clips_reward: bool,
}

/// The memories of observations that follow each other in sequences.
#[derive(Clone, Debug, Default)]
pub(crate) struct Past {
    /// The steps of each sequence.
    pub lengths: Vec<usize>,
    /// `[sequence, state]`, from before each.
    pub states: Vec<f32>,
    /// `[step, previous]`
    pub previous: Vec<f32>,
}

impl MemorySpec {
    pub fn new(
        spaces: &Spaces,
        state_width: usize,
        observes_reward: bool,
        clips_reward: bool,
    ) -> Self {
        let (levels, row_width) = match spaces.candidates {
            Some(list) => (vec![1], list.width),
            None => (spaces.entry_spans().map(|span| span.len()).collect(), 0),
        };
        Self { state_width, levels, row_width, observes_reward, clips_reward }
    }

    pub fn fits(&self, spaces: &Spaces) -> bool {
        *self == Self::new(spaces, self.state_width, self.observes_reward, self.clips_reward)
    }

    /// The numbers before the reward. These are all that users carry from step to step.
    pub fn carried_width(&self) -> usize {
        self.state_width + self.levels.len() + self.row_width
    }

    pub fn width(&self) -> usize {
        self.carried_width() + usize::from(self.observes_reward)
    }

    /// That of the previous numbers.
    pub fn previous_space(&self) -> Space {
        let sets = Vec::from_iter(self.levels.iter().map(|levels| Discrete::new(levels + 1)));
        let count = self.row_width + usize::from(self.observes_reward);
        let amounts = Space::Box {
            shape: vec![count],
            low: vec![f32::MIN; count],
            high: vec![f32::MAX; count],
        };
        let action = ("action".into(), Space::MultiDiscrete { shape: vec![sets.len()], sets });
        Space::Parts(
            [action].into_iter().chain((count > 0).then(|| ("amounts".into(), amounts))).collect(),
        )
    }

    /// Whether these are whole memories that steps could have led to.
    pub fn are_valid(&self, memories: &[f32]) -> bool {
        let space = self.previous_space();
        let is_valid = |memory: &[f32]| space.check(&memory[self.state_width..]).is_ok();
        memories.len().is_multiple_of(self.width()) && memories.chunks(self.width()).all(is_valid)
    }

    /// Appends the previous numbers after a step. `row` is that of a candidate, and otherwise empty.
    pub fn push_previous(
        &self,
        indices: impl IntoIterator<Item = usize>,
        row: &[f32],
        reward: f64,
        previous: &mut Vec<f32>,
    ) {
        let numbers = indices
            .into_iter()
            .zip(&self.levels)
            .map(|(index, &levels)| (index + 1).min(levels) as f32);
        previous.extend(numbers.chain(row.iter().copied()).chain(self.reward_number(reward)));
    }

    /// The reward as it is observed, if it is.
    pub fn reward_number(&self, reward: f64) -> Option<f32> {
        let limit = if self.clips_reward { 1.0 } else { f32::MAX };
        self.observes_reward.then(|| (reward as f32).clamp(-limit, limit))
    }
}

impl Past {
    pub fn clear(&mut self) {
        self.lengths.clear();
        self.states.clear();
        self.previous.clear();
    }

    /// Adds a sequence of one step. An empty `memory` begins an episode.
    pub fn push(&mut self, spec: &MemorySpec, memory: &[f32]) {
        let mut numbers = memory.iter().copied().chain(std::iter::repeat(0.0)).take(spec.width());
        self.lengths.push(1);
        self.states.extend(numbers.by_ref().take(spec.state_width));
        self.previous.extend(numbers);
    }
}
