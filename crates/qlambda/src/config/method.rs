//! Plans the method: how far returns reach, how they bootstrap, and where their data comes from.

use super::{Feed, Planner, needs::written, take};
use crate::{
    Result, Settings,
    base::{
        actions::SUM_TOLERANCE,
        error::ensure,
        settings::{Backup, Correction, Double, Estimate, Gradient, NSteps, Source, Traces},
    },
    parts::{
        features::Encoder,
        qfunction::Perturbation,
        returns::{FIRST_DISCOUNT, Horizon},
    },
};

const MAX_COMPOUND_STEPS: usize = 10_000;

/// The choices that the parts' needs are checked against.
pub(super) struct Method {
    /// Where the agent `chooses_gamma`, the one that it starts with.
    pub gamma: f64,
    pub chooses_gamma: bool,
    pub clips_rewards: bool,
    pub horizon: Horizon,
    pub traces: Traces,
    pub source: Source,
    /// `None` for state values.
    pub backup: Option<Backup>,
    pub correction: Correction,
    pub double: Double,
    pub gradient: Gradient,
    pub uses_model: bool,
}

impl Method {
    /// Whether targets are computed once for many updates.
    pub fn caches_targets(&self) -> bool {
        match self.source {
            Source::Online | Source::Model => false,
            Source::Episode | Source::Rollout => true,
            Source::Replay | Source::Dataset => self.horizon.length().is_none(),
        }
    }

    pub fn is_one_step(&self) -> bool {
        self.horizon.length() == Some(1)
    }

    /// Whether each return is a sum of rewards plus one discounted value.
    pub fn has_single_bootstrap(&self) -> bool {
        self.correction == Correction::None
            && matches!(&self.horizon, Horizon::Window(lambdas) if lambdas.iter().all(|&lambda| lambda == 1.0))
    }

    /// How many value functions learn.
    pub fn members(&self, perturbation: Perturbation) -> Result<usize> {
        let Perturbation::Priors { members, .. } = perturbation else {
            return Ok(if self.double == Double::Twin { 2 } else { 1 });
        };
        ensure!(
            self.double != Double::Twin,
            "an ensemble's members learn apart, so they cannot be twins; use double = true"
        );
        Ok(members)
    }
}

impl Planner<'_> {
    pub(super) fn method(&mut self, encoder: Option<&Encoder>) -> Result<Method> {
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
        let backup = self.backup()?;
        let gamma = take!(self.gamma, 0.99);
        let chooses_gamma = gamma == Settings::AUTO_GAMMA;
        Ok(Method {
            gamma: if chooses_gamma { FIRST_DISCOUNT } else { gamma },
            chooses_gamma,
            clips_rewards: source != Source::Dataset && take!(self.clip_rewards, false),
            correction: self.correction(backup, horizon.length() == Some(1))?,
            double: take!(self.double, Double::Off),
            gradient: take!(self.gradient, Gradient::Semi),
            uses_model: take!(self.use_model, false),
            horizon,
            traces,
            source,
            backup,
        })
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
            !matches!(correction, Correction::Watkins | Correction::Adaptive)
                || backup == Some(Backup::Max),
            "{} cuts returns where the greedy policy is left, so it needs backup = \"max\"",
            written("correction", correction)
        );
        ensure!(
            correction == Correction::None || backup != Some(Backup::Sarsa),
            "backup = \"sarsa\" values the policy that acts, so there is nothing to correct; use backup = \"expected\" or \"max\""
        );
        Ok(correction)
    }
}
