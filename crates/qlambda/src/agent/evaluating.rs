//! When an agent evaluates, and which policy it saves.

use super::{
    Agent, Goal, State,
    evaluator::{Evaluator, Round, STUCK_FACTOR},
    no_environment,
    recovery::is_fault,
};
use crate::{
    Monitor, Policy, Result,
    evaluation::{Episode, Limits, Player},
    monitor::Pulse,
};

/// No evaluation episode is given up sooner than this.
const MIN_HOPELESS_STEPS: u64 = 10_000;

impl Agent {
    /// The policy that a save writes as `policy.safetensors`: the current one, unless the latest
    /// comparison showed an earlier one to be better beyond noise.
    pub fn saved_policy(&self) -> Policy {
        let saved = self.state.judge.saved(self.steps());
        saved.map_or_else(|| self.policy(), |saved| Policy::clone(&saved.policy))
    }

    /// Compares the current policy with the best earlier one, as [`train`](Self::train) does when
    /// it stops. It changes nothing that is learned or logged.
    pub fn conclude(&mut self, monitor: &mut dyn Monitor) -> Result<()> {
        self.planned.asked_at = None;
        let evaluates = self.state.running.eval_every > 0 && self.envs.is_some();
        let Some(budget) = self.state.judge.budget_at_stop(self.steps()).filter(|_| evaluates)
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
        let (steps, State { judge, tally, config, .. }) = (self.steps(), &self.state);
        let budget = match config.settings.eval_every {
            Some(_) => Some(u64::MAX),
            // Until an episode has ended in training, one is unlikely to in an evaluation.
            None if tally.episodes == 0 && goal.target_return.is_none() => None,
            None => {
                judge.budget(steps, config.settings.eval_episodes, steps / tally.episodes.max(1))
            }
        };
        if let Some(budget) = budget {
            let evaluate =
                |judge: &mut Evaluator, round: Round| judge.evaluate(round, goal.target_return);
            if let Some(evaluation) =
                self.play_round(self.state.learner.acting_policy(), budget, monitor, evaluate)?
            {
                self.store.logs.evaluation(steps, &evaluation);
            }
        }
        self.state.judge.evaluated_at = steps;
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
        self.guarded(|learner| learner.settle())?;
        let State { judge, tally, config, learner, .. } = &mut self.state;
        let hopeless = tally.worst_return.map(|total_reward| Episode {
            length: MIN_HOPELESS_STEPS.max(STUCK_FACTOR * tally.longest),
            total_reward,
        });
        let max_steps = config.settings.eval_max_steps;
        let player = Player {
            runner: self.envs.as_mut().ok_or_else(no_environment)?.for_evaluation()?,
            needs_mask: learner.masked,
            limits: Limits { max_steps, budget, endless_episodes: 1, hopeless },
            reports_steps: false,
            pulse: Pulse::new(monitor),
            progress,
        };
        let (episodes, worst_return) =
            (config.settings.eval_episodes, tally.worst_return.unwrap_or(f64::INFINITY));
        work(judge, Round { player, latest, episodes, worst_return })
    }
}
