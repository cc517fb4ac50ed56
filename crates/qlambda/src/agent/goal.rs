//! When training ends, and why.

use super::Agent;
use crate::{Result, base::error::ensure};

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
    /// [`Monitor::callback`](crate::Monitor::callback) said so.
    Callback,
    /// [`Monitor::poll`](crate::Monitor::poll) said so.
    Interrupted,
}

impl Agent {
    /// The goal of this many more steps, counted from the last goal where that was only passed
    /// to finish a batch of environments.
    pub fn goal_after(&self, steps: u64) -> Goal {
        let lanes = self.run.journal.as_ref().map_or(1, super::Journal::lanes) as u64;
        let rounded_from = self
            .run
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
            threshold.filter(|_| steps.is_none() && self.run.running.eval_every > 0);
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
                self.run.running.eval_every > 0,
                "a target return is confirmed by evaluation, but `eval_every` is 0"
            );
        }
        (self.run.config.steps, self.run.config.target_return) =
            (Some(goal.steps), goal.target_return);
        Ok(())
    }

    /// Whether evaluation has confirmed the latest goal's target; `None` if it has none.
    pub fn is_solved(&self) -> Option<bool> {
        let target = self.run.config.target_return;
        target.map(|_| self.run.evaluator.has_confirmed(self.steps(), target))
    }
}
