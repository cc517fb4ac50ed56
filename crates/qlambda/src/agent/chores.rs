//! What training does now and then: logging, evaluating, saving and calling back.

use super::{Agent, Goal, State, Stop};
use crate::{Result, monitor::Pulse, settings::Interval};

const STEPS_PER_DIAGNOSIS: u64 = 1_000;

/// The first multiple of `every` after `last`; never, if `every` is 0.
fn next_multiple(last: u64, every: u64) -> u64 {
    last.checked_div(every).map_or(u64::MAX, |done| (done + 1).saturating_mul(every))
}

pub(super) struct Chores {
    goal: Goal,
    /// The first step at which any is due.
    pub due_at: u64,
    callback_at: u64,
}

impl Chores {
    pub fn new(agent: &Agent, goal: Goal) -> Self {
        let callback_at = next_multiple(agent.steps(), agent.state.running.callback_every);
        Self { goal, due_at: 0, callback_at }
    }

    fn has_episodes(&self, agent: &Agent) -> bool {
        self.goal.episodes.is_some_and(|total| agent.state.tally.episodes >= total)
    }

    #[inline]
    pub fn are_due(&self, agent: &Agent) -> bool {
        agent.steps() >= self.due_at || self.has_episodes(agent)
    }

    /// Does those that are due, and says if training should stop.
    pub fn work(&mut self, agent: &mut Agent, pulse: &mut Pulse) -> Result<Option<Stop>> {
        agent.log_diagnostics_if_due()?;
        agent.take_warning().inspect(|warning| pulse.monitor.warn(warning));
        let State { running, judge, .. } = &agent.state;
        if agent.steps() >= next_multiple(judge.evaluated_at, running.eval_every) {
            agent.evaluate_now(self.goal, pulse.monitor)?;
        }
        agent.save_if_due()?;
        if agent.steps() >= self.callback_at {
            self.callback_at = next_multiple(agent.steps(), agent.state.running.callback_every);
            if pulse.monitor.callback(&agent.progress()).is_break() {
                return Ok(Some(Stop::Callback));
            }
        }
        if agent.state.judge.has_confirmed(agent.steps(), self.goal.target_return) {
            return Ok(Some(Stop::Solved));
        }
        self.due_at = agent.next_chore().min(self.callback_at).min(self.goal.steps);
        Ok((agent.steps() >= self.goal.steps || self.has_episodes(agent)).then_some(Stop::Budget))
    }
}

impl Agent {
    #[inline]
    pub(super) fn poll_if_due(&mut self, pulse: &mut Pulse) -> Result<()> {
        if pulse.is_due() {
            self.store.flush(true)?;
            if let Interval::Seconds(_) = self.state.running.checkpoint_every {
                self.save_if_due()?;
            }
            pulse.poll(&self.progress())?;
        }
        Ok(())
    }

    /// Something that the user should know about learning. Training hands it to its monitor; in
    /// a loop of your own, ask now and then.
    pub fn take_warning(&mut self) -> Option<String> {
        self.store.warnings.pop_front().or_else(|| self.state.learner.take_warning())
    }

    fn next_chore(&self) -> u64 {
        let State { running, judge, diagnosed_at, .. } = &self.state;
        let save_every =
            if let Interval::Steps(every) = running.checkpoint_every { every } else { 0 };
        next_multiple(*diagnosed_at, STEPS_PER_DIAGNOSIS)
            .min(next_multiple(judge.evaluated_at, running.eval_every))
            .min(next_multiple(self.timers.saved_steps, save_every))
    }

    pub(super) fn log_diagnostics_if_due(&mut self) -> Result<()> {
        let steps = self.steps();
        if steps < next_multiple(self.state.diagnosed_at, STEPS_PER_DIAGNOSIS)
            || self.reported_episodes.is_some()
        {
            return Ok(());
        }
        self.guarded(|learner| learner.settle())?;
        let (state, logs) = (&mut self.state, &mut self.store.logs);
        state.diagnosed_at = steps;
        if let Some(diagnostics) = state.learner.take_diagnostics() {
            diagnostics.for_each(|tag, value| logs.scalar(tag, steps, value));
            state.diagnostics = Some(diagnostics);
        }
        if let Some(epsilon) = state.learner.epsilon() {
            logs.scalar("learner/epsilon", steps, epsilon);
        }
        logs.scalar("time/seconds", steps, self.timers.seconds());
        Ok(())
    }
}
