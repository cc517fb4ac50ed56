//! Carries a policy with memory from one step of an episode to the next.

use super::{Policy, PolicyScratch, Turn};
use crate::{
    Result,
    base::{error::ensure, space::MemorySpec},
};

/// What a policy remembers of one episode. The default begins one, and a policy with no memory leaves it so.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {
    /// Laid out as a [`MemorySpec`] says, or empty.
    pub numbers: Vec<f32>,
}

pub(crate) fn require_no_memory(has_memory: bool) -> Result<()> {
    ensure!(
        !has_memory,
        "this policy has `memory`, so one observation is not enough; follow an episode with `policy.start()` or `predict` in Python, or with `Policy::actor` in Rust"
    );
    Ok(())
}

impl Policy {
    /// Whether it acts on the whole episode so far, and so needs an [`Actor`](super::Actor).
    pub fn has_memory(&self) -> bool {
        self.memory().is_some()
    }

    /// Refuses, with the remedy, to act on observations that are not one episode's if it has memory.
    pub fn require_no_memory(&self) -> Result<()> {
        require_no_memory(self.has_memory())
    }

    /// Whether its memory is also fed each reward.
    pub fn observes_reward(&self) -> bool {
        self.memory().is_some_and(|spec| spec.observes_reward)
    }

    /// The numbers in [`Actor::state`](super::Actor::state); 0 with no memory.
    pub fn state_width(&self) -> usize {
        self.memory().map_or(0, MemorySpec::carried_width)
    }

    pub(crate) fn memory(&self) -> Option<&MemorySpec> {
        self.models[0].memory()
    }

    /// As [`choose_indices`](Self::choose_indices), in an environment with the policy's own spaces.
    pub(crate) fn take_turn(
        &self,
        turn: Turn,
        scratch: &mut PolicyScratch,
        indices: &mut [usize],
    ) -> Result<()> {
        self.note_reward(turn.reward, turn.memory);
        self.choose_indices(turn.observation, Some(turn.mask), turn.memory, scratch, indices)
    }

    /// Takes in the observation that was valued last in `scratch`, and the action that was taken there.
    pub(crate) fn remember(
        &self,
        observation: &[f32],
        indices: &[usize],
        memory: &mut Memory,
        scratch: &mut PolicyScratch,
    ) {
        if self.has_memory() {
            self.models[0].last_states(&mut scratch.model, &mut memory.numbers);
            self.note_action(observation, indices, memory);
        }
    }

    /// Replaces the action that it remembers to have taken in `observation`.
    pub(crate) fn note_action(&self, observation: &[f32], indices: &[usize], memory: &mut Memory) {
        let Some(spec) = self.memory() else { return };
        let row =
            self.spaces().candidates.map_or(&[][..], |list| list.row(observation, indices[0]));
        memory.numbers.resize(spec.state_width, 0.0);
        spec.push_previous(indices.iter().copied(), row, 0.0, &mut memory.numbers);
    }

    /// Gives the action that it remembers its reward. Before an episode's first there is none.
    pub(crate) fn note_reward(&self, reward: f64, memory: &mut Memory) {
        let number = self.memory().and_then(|spec| spec.reward_number(reward));
        memory.numbers.last_mut().into_iter().zip(number).for_each(|(slot, number)| *slot = number);
    }
}
