//! Learning in a loop that the user writes.

use super::Agent;
use crate::{
    Result, Step,
    env::push_frame,
    error::{ensure, invalid},
    learner::Outcome,
    policy::check_choice,
    settings::Source,
};

const MAX_STREAMS: usize = 1 << 16;

impl Agent {
    /// Begins a step: chooses an action, exploring as the settings say. Trajectories that are
    /// interleaved use different streams, numbered from 0.
    ///
    /// An observation other than the one that the stream's last step led to begins a new episode.
    /// With `frame_stack`, this and [`observe`](Self::observe) take single frames and stack them.
    pub fn explore(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<i64> {
        let stream = self.own_stream(stream)?;
        let (frame, masked) = (self.spaces().observations.frames().0, self.state.learner.masked);
        frame.check(observation).map_err(|problem| invalid!("{problem}"))?;
        check_choice(self.spaces(), masked, mask)?;
        self.bounds.check(observation, &mut self.store.warnings)?;
        let is_new =
            !self.state.stacks.get(stream).is_some_and(|stack| stack.ends_with(observation));
        self.stacked(stream, observation, is_new.then_some(true), |agent, observation| {
            agent.begin_step(observation, mask, stream)
        })
    }

    fn begin_step(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        stream: usize,
    ) -> Result<i64> {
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
            .and(learner.spaces.observations.frames().0.check(next_observation))
            .map_err(|problem| invalid!("step {number}: {problem}"))?;
        ensure!(step.reward.is_finite(), "step {number}: the reward is {}", step.reward);

        self.stacked(own_stream, next_observation, Some(false), |agent, observation| {
            let outcome = Outcome { step, observation, mask: next_mask };
            agent.guarded(|learner| {
                learner.observe(own_stream, outcome).and_then(|()| learner.catch_up())
            })
        })?;
        if let Some(stack) =
            self.state.stacks.get_mut(own_stream).filter(|_| step.ending.ends_episode())
        {
            stack.clear();
        }
        self.state.count(own_stream, step, &mut self.store, &mut None);
        self.log_diagnostics_if_due()?;
        self.store.flush(false)?;
        self.save_if_due()
    }

    /// Does `work` with the stream's stack. `is_first` says whether `frame` begins an episode,
    /// unless the stack already ends with it.
    fn stacked<T>(
        &mut self,
        stream: usize,
        frame: &[f32],
        is_first: Option<bool>,
        work: impl FnOnce(&mut Self, &[f32]) -> T,
    ) -> T {
        let (depth, stacks) = (self.spaces().observations.frames().1, &mut self.state.stacks);
        if depth == 1 {
            return work(self, frame);
        }
        stacks.resize(stacks.len().max(stream + 1), Vec::new());
        let mut stack = std::mem::take(&mut stacks[stream]);
        stack.resize(depth * frame.len(), 0.0);
        if let Some(is_first) = is_first {
            push_frame(&mut stack, frame, is_first);
        }
        let result = work(self, &stack);
        self.state.stacks[stream] = stack;
        result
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
