//! Learning in a loop that the user writes.

use super::Agent;
use crate::{
    Result, Step,
    error::{ensure, invalid},
    learner::Outcome,
    policy::check_situation,
    settings::Source,
};

const MAX_STREAMS: usize = 1 << 16;

impl Agent {
    /// Begins a step: chooses an action, exploring as the settings say. Trajectories that are
    /// interleaved use different streams, numbered from 0.
    ///
    /// An observation other than the one that the stream's last step led to begins a new episode.
    pub fn explore(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<i64> {
        let stream = self.own_stream(stream)?;
        check_situation(self.spaces(), self.state.learner.masked, observation, mask)?;
        if self.state.learner.breaks_episode(stream, observation) {
            self.state.tally.abandon(stream);
        }
        let mut action = [0];
        self.guarded(|learner| {
            learner.catch_up()?;
            learner.explore(&[Some(stream)], observation, mask, &mut action)
        })?;
        Ok(self.spaces().actions.number(action[0]))
    }

    /// Completes the step that [`explore`](Self::explore) began, and learns what falls due.
    /// After an ending, `next_observation` is the episode's true last one.
    pub fn observe(
        &mut self,
        step: Step,
        next_observation: &[f32],
        next_mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<()> {
        let (own_stream, learner) = (self.own_stream(stream)?, &self.state.learner);
        ensure!(
            learner.awaits_outcome(own_stream),
            "`observe` completes a step, but `explore` has begun none on stream {stream}"
        );
        let bootstraps = step.ending.discount(1.0) > 0.0;
        let mask_check = match next_mask {
            None if learner.masked && bootstraps => {
                Err("this agent acts with masks, so its target needs `next_mask`".into())
            }
            None => Ok(()),
            Some(mask) if step.ending.ends_episode() => learner.spaces.check_mask_length(mask),
            Some(mask) => learner.spaces.check_mask(mask),
        };
        let number = learner.steps + 1;
        mask_check
            .and(learner.spaces.observations.check(next_observation))
            .map_err(|problem| invalid!("step {number}: {problem}"))?;
        ensure!(step.reward.is_finite(), "step {number}: the reward is {}", step.reward);

        let outcome = Outcome { step, observation: next_observation, mask: next_mask };
        self.guarded(|learner| {
            learner.observe(own_stream, outcome).and_then(|()| learner.catch_up())
        })?;
        self.state.count(own_stream, step, &mut self.store, &mut None);
        self.log_diagnostics_if_due();
        self.store.flush(false)?;
        self.save_if_due()
    }

    /// The user's streams come after those of the agent's own environments.
    fn own_stream(&self, stream: usize) -> Result<usize> {
        self.require_unbroken()?;
        ensure!(stream < MAX_STREAMS, "`stream` must be below {MAX_STREAMS}, not {stream}");
        ensure!(
            self.settings().source != Some(Source::Dataset),
            "this agent learns from its dataset only"
        );
        Ok(stream + self.state.journal.as_ref().map_or(0, super::Journal::lanes))
    }
}
