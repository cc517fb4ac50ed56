//! The training loop.

use super::{Agent, Goal, Stop, hooks::Hooks, no_environment};
use crate::{
    Error, Monitor, Result,
    base::{
        error::ensure,
        monitor::Poller,
        settings::{Approximator, Source},
    },
};

impl Agent {
    /// Trains for this many more steps. `learn(a)` then `learn(b)` equals `learn(a + b)`.
    pub fn learn(&mut self, steps: u64) -> Result<&mut Self> {
        self.train(self.goal_after(steps), &mut ())?;
        Ok(self)
    }

    /// Trains toward `goal`, then saves if the agent has a folder. It also saves when an
    /// environment fails, and can then be called again. Any other error leaves the last save as it is.
    pub fn train(&mut self, goal: Goal, monitor: &mut dyn Monitor) -> Result<Stop> {
        let stop = self.advance(goal, monitor)?;
        let concluded = if stop == Stop::Interrupted { Ok(()) } else { self.conclude(monitor) };
        self.checkpoint()?;
        match concluded {
            Err(Error::Interrupted) => Ok(Stop::Interrupted),
            concluded => concluded.map(|()| stop),
        }
    }

    /// As [`train`](Self::train), but leaves [`conclude`](Self::conclude) and
    /// [`checkpoint`](Self::checkpoint) to the caller, so that pausing costs nothing.
    pub fn advance(&mut self, goal: Goal, monitor: &mut dyn Monitor) -> Result<Stop> {
        self.require_unbroken()?;
        ensure!(
            self.settings().approximator != Some(Approximator::Trees),
            "trees stop growing by themselves, so they cannot be fitted further"
        );
        if self.settings().source != Some(Source::Dataset) {
            let envs = self.envs.as_mut().ok_or_else(no_environment)?;
            if self.run.running.eval_every > 0 {
                envs.for_evaluation()?;
            }
            if std::mem::take(&mut envs.may_differ) {
                self.run.evaluator.forget_scores();
            }
        }
        self.set_goal(goal)?;
        self.store.acquire()?;
        self.store.warnings.drain(..).for_each(|warning| monitor.warn(&warning));
        self.timers.set_running(true);
        let result = self.run_and_recover(goal, monitor);
        let result =
            result.and_then(|stop| self.guarded(|learner| learner.synchronize()).map(|()| stop));
        self.timers.set_running(false);
        match result {
            Err(Error::Interrupted) => Ok(Stop::Interrupted),
            result => result.inspect_err(|_| self.store.release()),
        }
    }

    fn run_and_recover(&mut self, goal: Goal, monitor: &mut dyn Monitor) -> Result<Stop> {
        loop {
            match self.run_loop(goal, &mut Poller::new(monitor)) {
                Ok(stop) => return Ok(stop),
                Err(error) => self.recover(error, monitor)?,
            }
        }
    }

    /// Every pause leaves a state from which the same loop goes on as if it had not paused.
    fn run_loop(&mut self, goal: Goal, poller: &mut Poller) -> Result<Stop> {
        let mut hooks = Hooks::new(self, goal);
        loop {
            let has_hooks = hooks.are_due(self);
            if self.run.running.overlap {
                self.choose_actions(poller)?;
                if !has_hooks {
                    self.send_actions()?;
                }
            }
            while self.guarded(|learner| learner.update())? {
                self.poll_if_due(poller)?;
            }
            if has_hooks && let Some(stop) = hooks.work(self, poller)? {
                return Ok(stop);
            }
            if self.settings().actors > Some(1) {
                self.run_actors(hooks.due_at.saturating_sub(self.steps()).max(1))?;
            } else {
                self.choose_actions(poller)?;
                self.finish_step()?;
            }
            self.store.flush(false)?;
            self.poll_if_due(poller)?;
        }
    }
}
