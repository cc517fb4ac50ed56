//! When an agent evaluates, and which policy it saves.

use super::{
    Agent, Goal, Run,
    evaluator::{Evaluator, Measure, Round, STUCK_FACTOR},
    no_environment,
    recovery::is_fault,
};
use crate::{
    Monitor, Policy, Result,
    base::monitor::Poller,
    evaluation::{Episode, Limits, Player},
};

/// No evaluation episode is given up sooner than this.
const MIN_CUTOFF_STEPS: u64 = 10_000;

impl Agent {
    /// The policy that a save writes as `policy.safetensors`: the current one, unless the latest
    /// comparison showed an earlier one to be better beyond noise.
    pub fn saved_policy(&self) -> Policy {
        let saved = self.run.evaluator.saved(self.steps());
        saved.map_or_else(|| self.policy(), |saved| Policy::clone(&saved.policy))
    }

    /// Compares the current policy with the best earlier one, as [`train`](Self::train) does when
    /// it stops. It changes nothing that is learned or logged.
    pub fn conclude(&mut self, monitor: &mut dyn Monitor) -> Result<()> {
        self.planned.asked_at = None;
        let evaluates = self.run.running.eval_every > 0 && self.envs.is_some();
        let Some(budget) = self.run.evaluator.budget_at_stop(self.steps()).filter(|_| evaluates)
        else {
            return Ok(());
        };
        match self.play_round(self.policy(), budget, monitor, Evaluator::conclude) {
            // Training has reached its goal, and calling it again would meet the same fault.
            Err(error) if is_fault(&error) => {
                monitor.warn(&format!("{error}; the closing comparison of policies is left out"));
                Ok(())
            }
            result => result,
        }
    }

    pub(super) fn evaluate_now(&mut self, goal: Goal, monitor: &mut dyn Monitor) -> Result<()> {
        let (steps, Run { evaluator, stats, config, .. }) = (self.steps(), &self.run);
        let cap = config.settings.eval_max_steps;
        let budget = match config.settings.eval_every {
            Some(_) => Some(u64::MAX),
            // Until an episode has ended in training, one is unlikely to in an evaluation.
            None if stats.episodes == 0 && goal.target_return.is_none() && cap.is_none() => None,
            None => evaluator.budget(
                steps,
                config.settings.eval_episodes,
                (steps / stats.episodes.max(1)).min(cap.unwrap_or(u64::MAX)),
            ),
        };
        if let Some(budget) = budget {
            let evaluate = |evaluator: &mut Evaluator, round: Round| {
                evaluator.evaluate(round, goal.target_return)
            };
            if let Some(evaluation) =
                self.play_round(self.run.learner.acting_policy(), budget, monitor, evaluate)?
            {
                self.store.logs.evaluation(steps, &evaluation);
            }
        }
        self.run.evaluator.evaluated_at = steps;
        Ok(())
    }

    fn play_round<T>(
        &mut self,
        latest: Policy,
        budget: u64,
        monitor: &mut dyn Monitor,
        work: impl FnOnce(&mut Evaluator, Round) -> Result<T>,
    ) -> Result<T> {
        let (progress, latest) = (self.progress(), latest.into());
        self.guarded(|learner| learner.synchronize())?;
        let Run { evaluator, stats, config, learner, .. } = &mut self.run;
        let early_cutoff = stats.worst_return.map(|total_reward| Episode {
            length: MIN_CUTOFF_STEPS.max(STUCK_FACTOR * stats.longest),
            total_reward,
        });
        let max_steps = config.settings.eval_max_steps;
        let player = Player {
            runner: self.envs.as_mut().ok_or_else(no_environment)?.for_evaluation()?,
            needs_mask: learner.metadata.masked,
            limits: Limits { max_steps, budget, endless_episodes: 1, early_cutoff },
            reports_steps: false,
            poller: Poller::new(monitor),
            progress,
        };
        let measure = match learner.stats.0.is_judged_by_rate() {
            true => Measure::Rates,
            false => Measure::Returns { worst: stats.worst_return.unwrap_or(f64::INFINITY) },
        };
        work(evaluator, Round { player, latest, episodes: config.settings.eval_episodes, measure })
    }
}
