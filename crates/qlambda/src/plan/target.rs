//! Plans the target: how far returns reach, and how they bootstrap.

use super::{Feed, Planner, take};
use crate::{
    Result,
    error::ensure,
    features::Encoder,
    learner::{Rule, TargetUpdates},
    mdp::SUM_TOLERANCE,
    schedule::Schedule,
    settings::{
        Backup, Clock, Correction, Double, Estimate, Exploration, Gradient, Loss, NSteps,
        Optimizer, Source, Traces,
    },
    target::Horizon,
};

const MAX_COMPOUND_STEPS: usize = 10_000;

/// The three choices that depend on each other most.
pub(super) struct Returns {
    pub horizon: Horizon,
    pub traces: Traces,
    pub source: Source,
}

impl Returns {
    /// Whether targets are computed once for many updates.
    pub fn are_cached(&self) -> bool {
        match self.source {
            Source::Online | Source::Model => false,
            Source::Episode | Source::Rollout => true,
            Source::Replay | Source::Dataset => self.horizon.length().is_none(),
        }
    }
}

impl Planner<'_> {
    pub(super) fn returns(&mut self, encoder: Option<&Encoder>) -> Result<Returns> {
        if let Feed::Dataset { .. } = self.task.feed {
            self.wanted.source = Some(self.user.source.unwrap_or(Source::Dataset));
        }
        let horizon = self.horizon()?;
        let unbounded = horizon.length().is_none();
        let binary = encoder.is_some_and(Encoder::is_binary);
        let online = self.wanted.source.is_none_or(|source| source == Source::Online);
        let traces = take!(
            self.traces,
            match unbounded && online && self.in_effect.td_lambda.is_some() {
                false => Traces::None,
                true if binary && self.wanted.estimate != Some(Estimate::StateValues) =>
                    Traces::Replacing,
                true => Traces::Accumulating,
            }
        );
        let source = take!(
            self.source,
            if unbounded && traces == Traces::None { Source::Episode } else { Source::Online }
        );

        if traces == Traces::None {
            ensure!(
                !(unbounded && source == Source::Online),
                "a return over the whole episode cannot be learned online without traces; set `traces`, `n_steps` or source = \"episode\""
            );
        } else {
            ensure!(
                unbounded,
                "traces reach back over the whole episode, so they cannot be combined with a number of `n_steps` or with `compound`"
            );
            ensure!(
                source == Source::Online,
                "traces follow transitions in the order that they happen, so they need source = \"online\""
            );
        }
        ensure!(
            traces != Traces::Replacing || binary,
            "replacing traces need features of 0 and 1, as a table or tiles have; use \"accumulating\""
        );
        ensure!(
            traces != Traces::Dutch || encoder.is_some(),
            "dutch traces are derived for linear values, not for a network; use \"accumulating\""
        );
        Ok(Returns { horizon, traces, source })
    }

    fn horizon(&mut self) -> Result<Horizon> {
        if let Some(compound) = take!(self.compound) {
            let (weights, total) =
                (&compound.0, compound.0.iter().map(|(_, weight)| weight).sum::<f64>());
            let in_range =
                weights.iter().all(|(steps, _)| (1..=MAX_COMPOUND_STEPS).contains(steps));
            ensure!(in_range, "the steps in `compound` must be from 1 to {MAX_COMPOUND_STEPS}");
            ensure!(
                (total - 1.0).abs() <= SUM_TOLERANCE,
                "the weights in `compound` must sum to 1, not {total}"
            );
            return Ok(Horizon::compound(weights));
        }
        if self.wanted.traces.is_some_and(|traces| traces != Traces::None)
            && self.wanted.n_steps != Some(NSteps::Episode)
        {
            self.wanted.td_lambda.get_or_insert(0.9);
        }
        let default =
            if self.wanted.td_lambda.is_some() { NSteps::Episode } else { NSteps::Steps(1) };
        Ok(match take!(self.n_steps, default) {
            NSteps::Steps(1) => Horizon::steps(1, 1.0),
            NSteps::Steps(steps) => Horizon::steps(steps, take!(self.td_lambda).unwrap_or(1.0)),
            NSteps::Episode => Horizon::Unbounded(take!(self.td_lambda).unwrap_or(1.0)),
        })
    }

    pub(super) fn rule(&mut self, returns: &Returns, encoder: Option<&Encoder>) -> Result<Rule> {
        let backup = self.backup()?;
        let one_step = returns.horizon.length() == Some(1);
        let backward_view = returns.traces != Traces::None;
        let residual = take!(self.gradient, Gradient::Semi) == Gradient::Residual;
        let double = take!(self.double, Double::Off);
        let replays =
            matches!(returns.source, Source::Replay | Source::Dataset) && !returns.are_cached();
        let mut rule = Rule {
            cuts_from: None,
            gamma: self.gamma(),
            backup,
            horizon: returns.horizon.clone(),
            correction: self.correction(backup, one_step)?,
            backward_view,
            double,
            use_model: take!(self.use_model, false),
            residual,
            longest_hold: 1,
            seeks_novelty: false,
            clips_rewards: returns.source != Source::Dataset && take!(self.clip_rewards, false),
            distributional: self.is_distributional(),
            loss: if backward_view || self.is_distributional() {
                Loss::Mse
            } else {
                take!(self.loss, Loss::Mse)
            },
            learning_rate: self.learning_rate(returns, encoder),
            target_updates: self
                .target_updates(double == Double::Target || (replays && !residual))?,
            max_value: take!(self.max_value),
            random_steps: self
                .in_effect
                .learning_starts
                .filter(|_| take!(self.random_starts, true))
                .unwrap_or(0),
        };

        let is_uncorrected =
            backup == Some(Backup::Max) && !one_step && rule.correction == Correction::None;
        if is_uncorrected && replays && returns.source == Source::Replay {
            rule.cuts_from = take!(self.cut_returns_from);
        }

        let frozen = rule.target_updates.is_some();
        ensure!(
            !(backward_view && frozen && double == Double::Off),
            "traces need the prediction and the target to come from the same weights, so they take no target network"
        );
        ensure!(
            !(backward_view && double != Double::Off),
            "traces need the prediction and the target to come from the same weights, so they take no `double`"
        );
        ensure!(
            double != Double::Target || frozen,
            "double = true lets the target network value the action, so it needs target_network = true"
        );
        ensure!(
            double != Double::Target
                || (matches!(backup, Some(Backup::Max | Backup::Expected))
                    && self.wanted.policy.is_none()),
            "double = true would have no effect here: no action is picked by its value"
        );
        ensure!(
            !rule.use_model || one_step,
            "`use_model` takes the expectation over one step, so it cannot be combined with longer returns or traces"
        );
        ensure!(
            !rule.use_model || matches!(self.task.feed, Feed::Environments(_)),
            "`use_model` needs an environment with a model"
        );
        if residual {
            ensure!(
                !frozen && double == Double::Off,
                "the residual gradient goes through the target, which must then come from the same weights: no target network and no `double`"
            );
            ensure!(
                rule.has_single_bootstrap() && !returns.are_cached(),
                "the residual gradient needs a fresh target with one bootstrap: one step or plain `n_steps`, learned online or from replay"
            );
        }
        let is_plain = backup == Some(Backup::Max)
            && one_step
            && double == Double::Off
            && !(frozen || residual || rule.use_model);
        ensure!(
            returns.source != Source::Model
                || (is_plain && self.wanted.count_bonus.is_none_or(|bonus| bonus == 0.0)),
            "source = \"model\" plans the best values exactly, so it takes no other `backup`, longer returns, `double`, target network, `use_model` or `count_bonus`; set source = \"online\", or name an agent such as q-learning"
        );
        if returns.source == Source::Dataset {
            ensure!(
                backup != Some(Backup::Sarsa) && rule.correction == Correction::None,
                "a dataset does not hold the next actions and their probabilities, which backup = \"sarsa\" and `correction` need"
            );
        }
        Ok(rule)
    }

    pub(super) fn gamma(&mut self) -> f64 {
        take!(self.gamma, 0.99)
    }

    fn backup(&mut self) -> Result<Option<Backup>> {
        if take!(self.estimate, Estimate::ActionValues) == Estimate::StateValues {
            return Ok(None);
        }
        let backup = take!(self.backup, Backup::Max);
        let follows_policy = self.wanted.policy.is_some() || self.extensions.has_policy();
        ensure!(
            !(follows_policy && backup == Backup::Max),
            "backup = \"max\" seeks the best policy, so it cannot estimate the values of `policy`; use the agent sarsa or expected-sarsa"
        );
        Ok(Some(backup))
    }

    fn correction(&mut self, backup: Option<Backup>, one_step: bool) -> Result<Correction> {
        if (one_step || backup.is_none()) && self.user.correction != Some(Correction::None) {
            return Ok(Correction::None);
        }
        let correction = take!(self.correction, Correction::None);
        ensure!(
            correction != Correction::Watkins || backup == Some(Backup::Max),
            "correction = \"watkins\" cuts returns where the greedy policy is left, so it needs backup = \"max\""
        );
        ensure!(
            correction == Correction::None || backup != Some(Backup::Sarsa),
            "backup = \"sarsa\" values the policy that acts, so there is nothing to correct; use backup = \"expected\" or \"max\""
        );
        Ok(correction)
    }

    fn target_updates(&mut self, default: bool) -> Result<Option<TargetUpdates>> {
        if !take!(self.target_network, default) {
            return Ok(None);
        }
        let tau = take!(self.tau, 1.0);
        ensure!(tau > 0.0, "`tau` must be above 0, or the target network would never move");
        // News of a state worth visiting travels back one step for each copy.
        let seeks_states = self.explores_by(Exploration::Thompson)
            || self.wanted.count_bonus.is_some_and(|bonus| bonus > 0.0);
        let between_copies = if seeks_states { 200 } else { 500 };
        let every = take!(self.target_update_interval, if tau < 1.0 { 1 } else { between_copies });
        let clock = take!(self.target_clock, Clock::Steps);
        // As in Stable-Baselines3, a step of the whole batch moves the target at most once.
        let least = if clock == Clock::Steps { self.in_effect.n_envs.unwrap_or(1) } else { 1 };
        Ok(Some(TargetUpdates { clock, every: every.max(least as u64), tau }))
    }

    fn learning_rate(&mut self, returns: &Returns, encoder: Option<&Encoder>) -> Schedule {
        let length =
            encoder.map_or(1.0, |encoder| encoder.squared_length(&self.task.spaces.observations));
        let predicts = self.wanted.policy.is_some()
            || self.extensions.has_policy()
            || self.in_effect.backup.is_none();
        let batched = self
            .in_effect
            .batch_size
            .is_some_and(|size| size != crate::settings::BatchSize::Samples(1));
        let first = take!(
            self.learning_rate,
            match self.wanted.optimizer {
                Some(Optimizer::Obgd) => 1.0,
                _ if returns.source == Source::Model => 1.0,
                _ if self.is_network() && returns.source == Source::Online => 2.5e-4,
                // Larger steps would drown the small differences that these explore by.
                _ if self.is_network() && self.explores_by(Exploration::Noisy) => 5e-4,
                _ if self.is_network() && self.explores_by(Exploration::Thompson) => 3e-4,
                _ if self.is_network() => 1e-3,
                _ if batched => 0.5 / length,
                // A state is updated at each visit, so a long episode's one return would swamp all others.
                _ if returns.horizon == Horizon::Unbounded(1.0) =>
                    (if predicts { 0.002 } else { 0.02 }) / length,
                // Here the values are the result, so their noise matters more than speed.
                _ if predicts => 0.02 / length,
                _ => 0.1 / length,
            }
        );
        match take!(self.learning_rate_steps, 0) {
            0 => Schedule::constant(first),
            steps => Schedule { first, last: take!(self.final_learning_rate, 0.0), steps },
        }
    }
}
