//! Asks a policy about the steps of a log, each after those that came before it.

use super::{Log, gain::Opinion};
use crate::{
    Error, Policy, Result,
    parts::replay::Transition,
    policy::{Memory, PolicyScratch},
};

/// What `policy` makes of each step of `log`.
pub(super) fn opinions(policy: &Policy, log: &Log) -> Result<Vec<Opinion>> {
    let (mut follower, mut known) = (Follower::new(policy), None);
    let opinion = |step: Transition| {
        let (action, value) =
            known.take().map_or_else(|| follower.best(step.observation.numbers), Ok)?;
        follower.advance(step)?;
        let goes_on = step.record.discount > 0.0;
        let next = goes_on.then(|| follower.best(step.next_observation.numbers)).transpose()?;
        known = next.filter(|_| !step.record.last);
        follower.restart_after(step);
        let next_value = next.map_or(0.0, |(_, value)| value);
        Ok(Opinion {
            takes_same_action: action == usize::from(step.record.action),
            value,
            next_value,
        })
    };
    log.transitions().map(opinion).collect()
}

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
    pub fn best(&mut self, observation: &[f32]) -> Result<(usize, f64)> {
        let mask = self.policy.metadata.known_mask(observation);
        let best = self.policy.choose(observation, mask, &self.memory, &mut self.scratch);
        best.map(|best| (best, self.scratch.values[best])).map_err(Error::user("predicting"))
    }

    /// Goes on to a transition's next observation, by the action that was logged.
    pub fn advance(&mut self, Transition { observation, record, .. }: Transition) -> Result<()> {
        if self.policy.has_memory() {
            self.best(observation.numbers)?;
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
