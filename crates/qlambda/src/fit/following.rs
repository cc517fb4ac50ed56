//! Asks a policy about the steps of a log, each after those that came before it.

use crate::{
    Error, Policy, Result,
    base::actions::Mask,
    parts::replay::Transition,
    policy::{Memory, PolicyScratch},
};

pub(super) struct Follower<'a> {
    policy: &'a Policy,
    memory: Memory,
    scratch: PolicyScratch,
}

impl<'a> Follower<'a> {
    /// At the start of an episode.
    pub fn new(policy: &'a Policy) -> Self {
        Self { policy, memory: Memory::default(), scratch: PolicyScratch::default() }
    }

    /// The index of the best allowed action where the episode stands, and its value.
    pub fn best(&mut self, observation: &[f32], mask: Mask) -> Result<(usize, f64)> {
        let best = self.policy.choose(observation, mask, &self.memory, &mut self.scratch);
        best.map(|best| (best, self.scratch.values[best])).map_err(Error::user("predicting"))
    }

    /// Goes on to a transition's next observation, by the action that was logged.
    pub fn advance(&mut self, Transition { observation, record, .. }: Transition) -> Result<()> {
        if self.policy.has_memory() {
            self.best(observation.numbers, None)?;
            self.policy.remember(
                observation.numbers,
                &[record.action.into()],
                &mut self.memory,
                &mut self.scratch,
            );
            self.policy.note_reward(record.reward, &mut self.memory);
        }
        Ok(())
    }

    /// Begins a new episode if this transition has ended one.
    pub fn restart_after(&mut self, transition: Transition) {
        if transition.record.last {
            self.memory.numbers.clear();
        }
    }
}
