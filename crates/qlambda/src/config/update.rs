//! Plans the update: its backup, its targets, its step size and its target network.

use super::{Feed, Planner, method::Method, needs::written, take};
use crate::{
    Result, Space,
    base::{
        error::{ensure, invalid},
        need::Need,
        schedule::Schedule,
        settings::{
            Backup, BatchSize, Clock, Correction, Double, Exploration, Gradient, Optimizer, Source,
            Traces,
        },
    },
    learner::{self, Outcomes, Planning, TargetSpec, Targets, TdUpdate, Unrolling, Update},
    parts::{
        features::Encoder,
        qfunction::TargetUpdates,
        replay::{Batch, Sampler},
        returns::{self, Horizon},
    },
};

impl Planner<'_> {
    /// With no `sampler`, the update is planning.
    pub(super) fn update(
        &mut self,
        method: &Method,
        sampler: Option<Box<dyn Sampler>>,
        head_needs: &[Need],
        learning_rate: Schedule,
    ) -> Result<Box<dyn Update>> {
        let (layout, needs_atoms) = (self.layout(), head_needs.contains(&Need::NextAtoms));
        let backup = self.backup_part(method, needs_atoms)?;
        let Some(sampler) = sampler else {
            ensure!(
                (method.backup, method.double, method.gradient)
                    == (Some(Backup::Max), Double::Off, Gradient::Semi)
                    && method.is_one_step()
                    && !(method.uses_model || self.in_effect.target_network == Some(true)),
                "source = \"model\" plans the best values exactly, so it takes no other `backup`, longer returns, `double`, target network or `use_model`; set source = \"online\", or name an agent such as q-learning"
            );
            return Ok(Box::new(Planning::new(self.replanning(method), learning_rate)));
        };
        ensure!(
            !needs_atoms || self.memory.is_none() || method.is_one_step(),
            "with `memory`, a head that learns distributions needs n_steps = 1"
        );
        let gradient = match (method.traces, &method.horizon, method.gradient) {
            (_, _, Gradient::Residual) => {
                self.require(
                    "the residual gradient",
                    &[Need::SingleBootstrap, Need::FreshTargets],
                    method,
                )?;
                learner::Gradient::Residual
            }
            (Traces::None, ..) | (_, Horizon::Window(_), _) => learner::Gradient::Semi,
            (_, &Horizon::Unbounded(lambda), _) => learner::Gradient::Trace { lambda },
        };
        let spec = TargetSpec {
            backup,
            horizon: method.horizon.clone(),
            correction: method.correction,
            double: method.double,
            outputs: self.outputs(method),
            objectives: self.objective_count(),
            has_action_values: method.backup.is_some(),
            decides: self.decides(),
            gamma: method.gamma,
            is_backward_view: method.traces != Traces::None,
            needs_atoms,
            unrolling: self
                .memory
                .clone()
                .map(|spec| Unrolling::new(spec, self.task.spaces.candidates)),
            outcomes: method.uses_model.then(|| self.outcomes(method)).transpose()?,
        };
        // Each objective sums a window with its own discount.
        let merges_windows = method.has_single_bootstrap() && self.objective_count() == 1;
        let batch = Batch::new(layout, merges_windows, self.rng("sampling"));
        let targets = Targets::new(spec, self.rng("targets"));
        Ok(Box::new(TdUpdate::new(sampler, batch, targets, gradient, learning_rate)))
    }

    fn backup_part(
        &mut self,
        method: &Method,
        needs_atoms: bool,
    ) -> Result<Box<dyn returns::Backup>> {
        let Method { correction, double, gradient, .. } = *method;
        ensure!(
            double != Double::Target
                || self.task.resumed.is_some()
                || (matches!(method.backup, Some(Backup::Max | Backup::Expected))
                    && self.in_effect.policy.is_none()),
            "double = true would have no effect here: no action is picked by its value"
        );
        if correction != Correction::None {
            self.require("`correction`", &[Need::NextAction], method)?;
        }
        let Some(choice) = method.backup else { return Ok(Box::new(returns::StateValue)) };
        if let Some(scale) = take!(self.munchausen).and_then(|share| share.scale()) {
            ensure!(choice == Backup::Max, "`munchausen` needs backup = \"max\"");
            let backup = returns::Munchausen {
                scale,
                temperature: take!(self.munchausen_temperature, 0.03),
            };
            self.require("`munchausen`", returns::Backup::needs(&backup), method)?;
            return Ok(Box::new(backup));
        }
        let backup: Box<dyn returns::Backup> = match choice {
            Backup::Max => {
                let is_plain = (correction, double, gradient)
                    == (Correction::None, Double::Off, Gradient::Semi);
                Box::new(returns::Max { needs_weights: needs_atoms || !is_plain })
            }
            Backup::Sarsa => Box::new(returns::Sarsa),
            Backup::Expected => Box::new(returns::Expected),
        };
        self.require(&written("backup", choice), backup.needs(), method).map(|()| backup)
    }

    fn outcomes(&self, method: &Method) -> Result<Outcomes> {
        ensure!(
            method.is_one_step(),
            "`use_model` takes the expectation over one step, so it cannot be combined with longer returns or traces"
        );
        match (self.task.feed, &self.task.spaces.observations) {
            (Feed::Environments(_), &Space::Discrete(states)) => {
                Ok(Outcomes::new(states, method.gamma))
            }
            _ => Err(invalid!(
                "`use_model` needs an environment with a model of its observations, and this one has none"
            )),
        }
    }

    pub(super) fn target_updates(&mut self, method: &Method) -> Result<Option<TargetUpdates>> {
        let Method { double, gradient, traces, .. } = *method;
        let replays =
            matches!(method.source, Source::Replay | Source::Dataset) && !method.caches_targets();
        let has_target = take!(
            self.target_network,
            double == Double::Target || (replays && gradient == Gradient::Semi)
        );
        for (part, is_used) in [
            ("traces need", traces != Traces::None),
            ("the residual gradient needs", gradient == Gradient::Residual),
        ] {
            ensure!(
                !is_used || !(has_target || double != Double::Off),
                "{part} the prediction and the target to come from the same weights: no target network and no `double`"
            );
        }
        ensure!(
            double != Double::Target || has_target,
            "double = true lets the target network value the action, so it needs target_network = true"
        );
        if !has_target {
            return Ok(None);
        }
        let tau = take!(self.tau, 1.0);
        ensure!(tau > 0.0, "`tau` must be above 0, or the target network would never move");
        // An exploration bonus propagates one step for each target update.
        let seeks_states = self.explores_by(Exploration::Thompson)
            || self.wanted.count_bonus.is_some_and(|bonus| bonus > 0.0);
        let between_copies = if seeks_states { 200 } else { 500 };
        let every = take!(self.target_update_interval, if tau < 1.0 { 1 } else { between_copies });
        let clock = take!(self.target_clock, Clock::Steps);
        // As in Stable-Baselines3, a step of the whole batch moves the target at most once.
        let least = if clock == Clock::Steps { self.in_effect.n_envs.unwrap_or(1) } else { 1 };
        Ok(Some(TargetUpdates { clock, every: every.max(least as u64), tau }))
    }

    pub(super) fn learning_rate(&mut self, method: &Method, encoder: Option<&Encoder>) -> Schedule {
        let length =
            encoder.map_or(1.0, |encoder| encoder.squared_length(&self.task.spaces.observations));
        let predicts = self.wanted.policy.is_some()
            || self.extensions.has_policy()
            || self.in_effect.backup.is_none();
        let batched = self.in_effect.batch_size.is_some_and(|size| size != BatchSize::Samples(1));
        let first = take!(
            self.learning_rate,
            match self.wanted.optimizer {
                Some(Optimizer::Obgd) => 1.0,
                _ if method.source == Source::Model => 1.0,
                _ if self.is_network() && method.source == Source::Online => 2.5e-4,
                // Larger steps would drown the small differences that these explore by.
                _ if self.is_network() && self.explores_by(Exploration::Noisy) => 5e-4,
                _ if self.is_network() && self.explores_by(Exploration::Thompson) => 3e-4,
                _ if self.is_network()
                    && method.source == Source::Replay
                    && method.caches_targets() =>
                {
                    1e-3 * self.crowding().map_or(1.0, |crowding| crowding.min(3.0))
                }
                _ if self.is_network() => 1e-3,
                _ if batched => 0.5 / length,
                // A state is updated at each visit, so a long episode's one return would swamp all others.
                _ if method.horizon == Horizon::Unbounded(1.0) =>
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
