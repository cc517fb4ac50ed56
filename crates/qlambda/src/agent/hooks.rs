//! What training does now and then: logging, evaluating, saving and calling back.

use super::{Agent, Goal, Run, Stop};
use crate::{
    Result,
    base::{monitor::Poller, settings::Interval},
};

const STEPS_PER_DIAGNOSIS: u64 = 1_000;

/// The first multiple of `every` after `last`; never, if `every` is 0.
fn next_multiple(last: u64, every: u64) -> u64 {
    last.checked_div(every).map_or(u64::MAX, |done| (done + 1).saturating_mul(every))
}

pub(super) struct Hooks {
    goal: Goal,
    /// The first step at which any is due.
    pub due_at: u64,
    callback_at: u64,
}

impl Hooks {
    pub fn new(agent: &Agent, goal: Goal) -> Self {
        let callback_at = next_multiple(agent.steps(), agent.run.running.callback_every);
        Self { goal, due_at: 0, callback_at }
    }

    fn has_episodes(&self, agent: &Agent) -> bool {
        self.goal.episodes.is_some_and(|total| agent.run.stats.episodes >= total)
    }

    #[inline]
    pub fn are_due(&self, agent: &Agent) -> bool {
        agent.steps() >= self.due_at || self.has_episodes(agent)
    }

    /// Does those that are due, and says if training should stop.
    pub fn work(&mut self, agent: &mut Agent, poller: &mut Poller) -> Result<Option<Stop>> {
        agent.log_diagnostics_if_due()?;
        agent.take_warning().inspect(|warning| poller.monitor.warn(warning));
        let Run { running, evaluator, .. } = &agent.run;
        if agent.steps() >= next_multiple(evaluator.evaluated_at, running.eval_every) {
            agent.evaluate_now(self.goal, poller.monitor)?;
        }
        agent.save_if_due()?;
        if agent.steps() >= self.callback_at {
            self.callback_at = next_multiple(agent.steps(), agent.run.running.callback_every);
            if poller.monitor.callback(&agent.progress()).is_break() {
                return Ok(Some(Stop::Callback));
            }
        }
        if agent.run.evaluator.has_confirmed(agent.steps(), self.goal.target_return) {
            return Ok(Some(Stop::Solved));
        }
        self.due_at = agent.next_hook().min(self.callback_at).min(self.goal.steps);
        Ok((agent.steps() >= self.goal.steps || self.has_episodes(agent)).then_some(Stop::Budget))
    }
}

impl Agent {
    #[inline]
    pub(super) fn poll_if_due(&mut self, poller: &mut Poller) -> Result<()> {
        if poller.is_due() {
            self.store.flush(true)?;
            if let Interval::Seconds(_) = self.run.running.checkpoint_every {
                self.save_if_due()?;
            }
            poller.poll(&self.progress())?;
        }
        Ok(())
    }

    /// Something that the user should know about learning. Training hands it to its monitor; in
    /// a loop of your own, ask now and then.
    pub fn take_warning(&mut self) -> Option<String> {
        self.store.warnings.pop_front().or_else(|| self.run.learner.recorder.take_warning())
    }

    pub(crate) fn warn(&mut self, warning: String) {
        self.store.warnings.push_back(warning);
    }

    fn next_hook(&self) -> u64 {
        let Run { running, evaluator, diagnosed_at, .. } = &self.run;
        let save_every =
            if let Interval::Steps(every) = running.checkpoint_every { every } else { 0 };
        next_multiple(*diagnosed_at, STEPS_PER_DIAGNOSIS)
            .min(next_multiple(evaluator.evaluated_at, running.eval_every))
            .min(next_multiple(self.timers.saved_steps, save_every))
    }

    pub(super) fn log_diagnostics_if_due(&mut self) -> Result<()> {
        let steps = self.steps();
        if steps < next_multiple(self.run.diagnosed_at, STEPS_PER_DIAGNOSIS)
            || self.reported_episodes.is_some()
        {
            return Ok(());
        }
        self.guarded(|learner| learner.synchronize())?;
        let (run, logs) = (&mut self.run, &mut self.store.logs);
        run.diagnosed_at = steps;
        if let Some(diagnostics) = run.learner.recorder.take_diagnostics() {
            diagnostics.for_each(|tag, value| logs.scalar(tag, steps, value));
            run.diagnostics = Some(diagnostics);
        }
        if let Some(epsilon) = run.learner.epsilon() {
            logs.scalar("learner/epsilon", steps, epsilon);
        }
        logs.scalar("time/seconds", steps, self.timers.seconds());
        Ok(())
    }
}
