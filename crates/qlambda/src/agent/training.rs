//! The training loop.

use super::{Agent, State, no_environment};
use crate::{
    Error, Monitor, Result,
    behaviour::best_action,
    error::ensure,
    evaluation::Player,
    monitor::Pulse,
    settings::{Interval, Source},
};

const STEPS_PER_DIAGNOSIS: u64 = 1_000;

/// When training ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    /// The total of steps. It is rounded up to a whole batch of environments.
    pub steps: u64,
    /// Training ends sooner if evaluation confirms this mean return beyond luck.
    pub target_return: Option<f64>,
    /// Training ends sooner if this many training episodes have ended in all.
    pub episodes: Option<u64>,
}

impl Goal {
    /// The budget where none is given.
    pub const DEFAULT_STEPS: u64 = 1_000_000;

    /// This total of steps, and no other reason to stop.
    pub fn steps(steps: u64) -> Self {
        Self { steps, target_return: None, episodes: None }
    }
}

/// Why training ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The goal's steps or episodes are done.
    Budget,
    /// The goal's return is confirmed.
    Solved,
    /// [`Monitor::callback`] said so.
    Callback,
    /// [`Monitor::poll`] said so.
    Interrupted,
}

/// The first multiple of `every` after `last`; never, if `every` is 0.
fn next_multiple(last: u64, every: u64) -> u64 {
    last.checked_div(every).map_or(u64::MAX, |done| (done + 1).saturating_mul(every))
}

impl Agent {
    /// Trains for this many more steps. `learn(a)` then `learn(b)` equals `learn(a + b)`.
    pub fn learn(&mut self, steps: u64) -> Result<&mut Self> {
        self.train(self.goal_after(steps), &mut ())?;
        Ok(self)
    }

    /// The goal of this many more steps, counted from the last goal where that was only passed
    /// to finish a batch of environments.
    pub fn goal_after(&self, steps: u64) -> Goal {
        let lanes = self.state.journal.as_ref().map_or(1, super::Journal::lanes) as u64;
        let rounded_from = self
            .state
            .config
            .steps
            .filter(|&goal| (goal..goal.saturating_add(lanes)).contains(&self.steps()));
        Goal::steps(rounded_from.unwrap_or(self.steps()).saturating_add(steps))
    }

    /// The command line's goal. Steps alone are run exactly. Otherwise the target is by default
    /// the environment's threshold, and the budget a million steps.
    pub fn goal(&self, steps: Option<u64>, target_return: Option<f64>) -> Goal {
        let threshold = self.envs.as_ref().and_then(|envs| envs.training.spec.reward_threshold);
        let default_target =
            threshold.filter(|_| steps.is_none() && self.state.running.eval_every > 0);
        Goal {
            target_return: target_return.or(default_target),
            ..Goal::steps(steps.unwrap_or(Goal::DEFAULT_STEPS))
        }
    }

    /// Makes `goal` the one that saves record, if it can be pursued.
    pub fn set_goal(&mut self, goal: Goal) -> Result<()> {
        if let Some(target) = goal.target_return {
            ensure!(target.is_finite(), "the target return must be finite, not {target}");
            let can_evaluate = self.envs.as_ref().is_none_or(|envs| envs.source.can_evaluate());
            ensure!(
                can_evaluate,
                "a target return is confirmed by evaluation, which needs `eval_env`"
            );
            ensure!(
                self.state.running.eval_every > 0,
                "a target return is confirmed by evaluation, but `eval_every` is 0"
            );
        }
        (self.state.config.steps, self.state.config.target_return) =
            (Some(goal.steps), goal.target_return);
        Ok(())
    }

    /// Whether evaluation has confirmed the latest goal's target; `None` if it has none.
    pub fn is_solved(&self) -> Option<bool> {
        let target = self.state.config.target_return;
        target.map(|_| self.state.judge.has_confirmed(target))
    }

    /// Trains toward `goal`, then saves if the agent has a folder. After an error nothing is
    /// saved, so the last good save stays as it is.
    pub fn train(&mut self, goal: Goal, monitor: &mut dyn Monitor) -> Result<Stop> {
        let stop = self.advance(goal, monitor)?;
        self.checkpoint()?;
        Ok(stop)
    }

    /// As [`train`](Self::train), but leaves the closing [`checkpoint`](Self::checkpoint) to the
    /// caller, so that pausing costs nothing.
    pub fn advance(&mut self, goal: Goal, monitor: &mut dyn Monitor) -> Result<Stop> {
        self.require_unbroken()?;
        if self.settings().source != Some(Source::Dataset) {
            let envs = self.envs.as_mut().ok_or_else(no_environment)?;
            if self.state.running.eval_every > 0 {
                envs.for_evaluation()?;
            }
        }
        self.set_goal(goal)?;
        self.store.acquire()?;
        self.store.logs.warnings.drain(..).for_each(|warning| monitor.warn(&warning));
        self.timers.set_running(true);
        let result = self.run(goal, &mut Pulse::new(monitor));
        self.timers.set_running(false);
        match result {
            Err(Error::Interrupted) => Ok(Stop::Interrupted),
            result => result.inspect_err(|_| self.store.release()),
        }
    }

    /// Every pause leaves a state from which the same loop goes on as if it had not paused.
    fn run(&mut self, goal: Goal, pulse: &mut Pulse) -> Result<Stop> {
        let mut callback_at = next_multiple(self.steps(), self.state.running.callback_every);
        let mut chores_at = 0;
        loop {
            let has_episodes =
                goal.episodes.is_some_and(|total| self.state.tally.episodes >= total);
            let has_chores = self.steps() >= chores_at || has_episodes;
            if self.state.running.overlap {
                self.choose_actions(pulse)?;
                if !has_chores {
                    self.send_actions()?;
                }
            }
            while self.guarded(|learner| learner.update())? {
                self.poll_if_due(pulse)?;
            }
            if has_chores {
                self.log_diagnostics_if_due()?;
                self.take_warning().inspect(|warning| pulse.monitor.warn(warning));
                self.evaluate_if_due(goal, pulse)?;
                self.save_if_due()?;
                if self.steps() >= callback_at {
                    callback_at = next_multiple(self.steps(), self.state.running.callback_every);
                    if pulse.monitor.callback(&self.progress()).is_break() {
                        return Ok(Stop::Callback);
                    }
                }
                if self.state.judge.has_confirmed(goal.target_return) {
                    return Ok(Stop::Solved);
                }
                if self.steps() >= goal.steps || has_episodes {
                    return Ok(Stop::Budget);
                }
                chores_at = self.next_chore().min(callback_at).min(goal.steps);
            }
            if self.settings().actors > Some(1) {
                self.run_actors(chores_at.saturating_sub(self.steps()).max(1))?;
            } else {
                self.choose_actions(pulse)?;
                self.finish_step()?;
            }
            self.store.flush(false)?;
            self.poll_if_due(pulse)?;
        }
    }

    fn poll_if_due(&mut self, pulse: &mut Pulse) -> Result<()> {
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
        self.state.learner.take_warning()
    }

    fn next_chore(&self) -> u64 {
        let State { running, judge, diagnosed_at, .. } = &self.state;
        let save_every =
            if let Interval::Steps(every) = running.checkpoint_every { every } else { 0 };
        next_multiple(*diagnosed_at, STEPS_PER_DIAGNOSIS)
            .min(next_multiple(judge.evaluated_at, running.eval_every))
            .min(next_multiple(self.timers.saved_steps, save_every))
    }

    fn evaluate_if_due(&mut self, goal: Goal, pulse: &mut Pulse) -> Result<()> {
        let (steps, running) = (self.steps(), self.state.running);
        if steps < next_multiple(self.state.judge.evaluated_at, running.eval_every) {
            return Ok(());
        }
        let progress = self.progress();
        let State { learner, judge, .. } = &mut self.state;
        let mut player = Player {
            runner: self.envs.as_mut().ok_or_else(no_environment)?.for_evaluation()?,
            needs_mask: learner.masked,
            choose: &mut |observation, mask| {
                Ok(best_action(learner.values(observation)?, Some(mask)))
            },
            reports_steps: false,
            max_steps: running.eval_max_steps,
            pulse: Pulse::new(pulse.monitor),
            progress,
        };
        let verdict =
            judge.examine(&mut player, steps, running.eval_episodes, goal.target_return)?;
        judge.record(&verdict, steps, || learner.policy());
        self.store.logs.evaluation(steps, &verdict.evaluation);
        Ok(())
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
