//! Acting many times, and following an episode.

use super::{
    Memory, Metadata, Policy, PolicyScratch, check_situation, require_entries, require_one_number,
};
use crate::{
    Error, Result,
    base::error::{ensure, invalid},
    push_frame,
};

/// A [`Policy`] that acts without allocating, and follows one episode at a time. It holds the state of a policy
/// with memory, and it stacks the frames for one with `frame_stack` if it is given single ones.
#[derive(Clone, Debug)]
pub struct Actor<'a> {
    policy: &'a Policy,
    scratch: PolicyScratch,
    indices: Vec<usize>,
    entries: Vec<f64>,
    /// Empty at the start of an episode.
    stack: Vec<f32>,
    memory: Memory,
    awaits_reward: bool,
}

impl Policy {
    /// An [`Actor`] at the start of an episode.
    pub fn actor(&self) -> Actor<'_> {
        let (scratch, indices, entries, stack, memory, awaits_reward) = Default::default();
        Actor { policy: self, scratch, indices, entries, stack, memory, awaits_reward }
    }
}

impl Actor<'_> {
    /// Begins a new episode.
    pub fn reset(&mut self) {
        self.stack.clear();
        self.memory.numbers.clear();
        self.awaits_reward = false;
    }

    /// As [`Policy::act`]. After the first call it allocates nothing.
    pub fn act(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<i64> {
        require_one_number(self.policy.spaces(), "act")?;
        let mut index = [0];
        self.act_indices(observation, mask, &mut index)?;
        Ok(self.policy.spaces().actions.number(index[0]))
    }

    /// As [`Policy::act_entries`].
    pub fn act_entries(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<&[f64]> {
        let mut indices = std::mem::take(&mut self.indices);
        indices.resize(self.policy.spaces().entries(), 0);
        self.act_indices(observation, mask, &mut indices)?;
        self.policy.spaces().decode(&indices, &mut self.entries);
        self.indices = indices;
        Ok(&self.entries)
    }

    /// Writes the best allowed action as the indices that [`Spaces::decode`](crate::Spaces::decode) takes.
    pub fn act_indices(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        indices: &mut [usize],
    ) -> Result<()> {
        let Metadata { spaces, masked, .. } = &self.policy.metadata;
        self.policy.require_action_values()?;
        require_entries(spaces, indices)?;
        ensure!(
            !self.awaits_reward,
            "this policy was trained with `observe_reward`, so it needs the reward of its last action before it acts again"
        );
        let ((frame, frames), mut observation) = (spaces.observations.frames(), observation);
        if frames > 1 && observation.len() == frame.width() {
            // A refused frame must leave the stack as it was.
            frame.check(observation).map_err(|problem| invalid!("{problem}"))?;
            super::check_choice(spaces, *masked, observation, mask)?;
            let is_first = self.stack.is_empty();
            self.stack.resize(frames * observation.len(), 0.0);
            push_frame(&mut self.stack, observation, is_first);
            observation = &self.stack;
        }
        check_situation(spaces, *masked, observation, mask)?;
        self.policy.choose_indices(
            observation,
            mask,
            &mut self.memory,
            &mut self.scratch,
            indices,
        )?;
        self.awaits_reward = self.policy.observes_reward();
        Ok(())
    }

    /// Gives it the reward of the last action. Only a policy that [observes rewards](Policy::observes_reward) needs it.
    pub fn observe_reward(&mut self, reward: f64) -> Result<()> {
        ensure!(reward.is_finite() || !self.awaits_reward, "the reward is {reward}");
        self.policy.note_reward(reward, &mut self.memory);
        self.awaits_reward = false;
        Ok(())
    }

    /// Says that the action with these `indices` was taken in the last `observation`, and not the one that it chose.
    pub fn override_action(&mut self, observation: &[f32], indices: &[usize]) -> Result<()> {
        let spaces = self.policy.spaces();
        require_entries(spaces, indices)?;
        spaces
            .observations
            .frames()
            .0
            .check(observation)
            .map_err(|problem| invalid!("{problem}"))?;
        let exists = |(&index, span): (&usize, std::ops::Range<usize>)| {
            index < span.len() && spaces.allows(observation, None, span.start + index)
        };
        ensure!(
            indices.iter().zip(spaces.entry_spans()).all(exists),
            "there is no action with the indices {indices:?}"
        );
        ensure!(
            !self.policy.has_memory() || !self.memory.numbers.is_empty(),
            "no action has been chosen in this episode"
        );
        self.policy.note_action(observation, indices, &mut self.memory);
        self.awaits_reward = self.policy.observes_reward();
        Ok(())
    }

    /// The value of each action behind its last choice.
    pub fn values(&self) -> &[f64] {
        &self.scratch.values
    }

    /// What its memory holds after an action, as an exported model's `next_state` does. Before the first it is empty.
    pub fn state(&self) -> &[f32] {
        self.memory.numbers.get(..self.policy.state_width()).unwrap_or_default()
    }

    /// Goes on from a [`state`](Self::state). Zeros begin an episode.
    pub fn set_state(&mut self, state: &[f32]) -> Result<()> {
        let width = self.policy.state_width();
        ensure!(
            state.is_empty() || state.len() == width,
            "a state of this policy has {width} numbers, not {}",
            state.len()
        );
        let mut numbers = Vec::new();
        if let Some(spec) =
            self.policy.memory().filter(|_| state.iter().any(|&number| number != 0.0))
        {
            numbers.extend(state.iter().copied().chain(spec.reward_number(0.0)));
            ensure!(
                spec.are_valid(&numbers) && state.iter().all(|number| number.is_finite()),
                "this is no state that the policy gave"
            );
        }
        self.awaits_reward = self.policy.observes_reward() && !numbers.is_empty();
        self.memory = Memory { numbers };
        Ok(())
    }

    /// As [`Policy::q_values`].
    pub fn q_values(&mut self, observations: &[f32]) -> Result<&[f64]> {
        self.policy.require_action_values()?;
        self.policy.require_no_memory()?;
        self.policy.spaces().observations.check_batch(observations)?;
        self.policy.values(observations, None, &mut self.scratch).map_err(Error::user("predicting"))
    }
}
