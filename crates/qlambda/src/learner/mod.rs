//! The one learner. It is handed observations and transitions, and never calls an environment.

mod acting;
mod choosing;
mod dataset;
mod distributions;
mod forecast;
mod hardware;
mod model;
mod rule;
mod sharing;
mod statistics;
mod targets;
mod update;

use std::sync::Arc;

pub(crate) use acting::Outcome;
pub use dataset::{Dataset, Sample};
pub(crate) use hardware::Workload;
use qlambda_nn::{Team, device::Device};
pub(crate) use rule::{Rule, TargetUpdates};
use serde::{Deserialize, Serialize};
pub use statistics::Diagnostics;

use crate::{
    Error, Extensions, Mdp, Policy, Result, Schema, Spaces, UserError,
    approximator::{ApproximatorPlan, Estimator, Model, Weights, predict_mean},
    behaviour::{Behaviour, Counts, Mask, Situation, best_value},
    policy::{Facts, KnownMasks, Support},
    random::{self, Rng},
    settings::Clock,
    source::{Batch, Layout, Source},
    space::{Observations, Observed, Packing},
    target::expectation,
};

/// Unless the user says otherwise, a value this many times the largest reward has diverged.
const DIVERGENCE_FACTOR: f64 = 1e12;

/// The parts of a learner, checked to fit together.
pub(crate) struct LearnerPlan {
    pub rule: Rule,
    pub approximator: ApproximatorPlan,
    pub behaviour: Behaviour,
    pub source: Source,
    pub counts: Option<Counts>,
    /// 1, or 2 for twins, or the size of an ensemble.
    pub estimators: usize,
    pub packing: Packing,
    pub layout: Layout,
    pub workload: Workload,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Learner {
    pub spaces: Spaces,
    pub steps: u64,
    pub updates: u64,
    pub target_updates: u64,
    /// Whether a mask was ever given. From then on one is required.
    pub masked: bool,
    known_masks: KnownMasks,
    /// The user's names, if the data or the model came from a table.
    pub schema: Option<Arc<Schema>>,
    /// The actions that a fitted policy keeps to.
    pub support: Option<Support>,
    packing: Packing,
    workload: Workload,
    rule: Rule,
    /// One, two twins, or an ensemble.
    estimators: Vec<Estimator>,
    behaviour: Behaviour,
    counts: Option<Counts>,
    clipped_target: Option<f64>,
    has_warned: bool,
    source: Source,
    streams: Vec<acting::Stream>,
    batch: Batch,
    /// The target of each of the batch's rows that is a sample.
    #[serde(with = "qlambda_nn::bulk")]
    targets: Vec<f64>,
    /// The estimator that the batch teaches.
    pupil: usize,
    acting_rng: Rng,
    target_rng: Rng,
    /// The size of the largest reward or initial value, and at least 1.
    scale: f64,
    statistics: statistics::Sums,
    #[serde(skip)]
    model: Option<Arc<Mdp>>,
    #[serde(skip)]
    team: Option<Arc<Team>>,
    #[serde(skip)]
    device: Option<Arc<dyn Device>>,
    #[serde(skip)]
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    values: Vec<f64>,
    spare: Vec<f64>,
    probabilities: Vec<f64>,
    /// The samples of an update, where they are not the batch's rows as they stand.
    observations: Observations,
    packed: Observations,
    unpacked: Vec<f32>,
    errors: Vec<f64>,
    /// Where each sample's value is in `values`.
    positions: Vec<usize>,
    td_errors: Vec<f64>,
    next: targets::NextStates,
}

impl Learner {
    pub fn new(plan: LearnerPlan, spaces: Spaces, seed: u64, initial_value: f64) -> Self {
        let LearnerPlan {
            rule,
            approximator,
            behaviour,
            source,
            counts,
            estimators: count,
            packing,
            layout,
            workload,
        } = plan;
        let mut weights_rng = random::stream(seed, "initial weights");
        Self {
            estimators: (0..count)
                .map(|_| Estimator::new(&approximator, &spaces.observations, &mut weights_rng))
                .collect(),
            batch: Batch::new(
                layout,
                rule.has_single_bootstrap(),
                random::stream(seed, "sampling"),
            ),
            spaces,
            steps: 0,
            updates: 0,
            target_updates: 0,
            masked: false,
            schema: None,
            support: None,
            known_masks: KnownMasks::default(),
            packing,
            workload,
            team: None,
            device: None,
            rule,
            behaviour,
            counts,
            clipped_target: None,
            has_warned: false,
            source,
            streams: Vec::new(),
            targets: Vec::new(),
            pupil: 0,
            acting_rng: random::stream(seed, "exploration"),
            target_rng: random::stream(seed, "targets"),
            scale: initial_value.abs().max(1.0),
            statistics: statistics::Sums::default(),
            model: None,
            scratch: Scratch::default(),
        }
    }

    /// Gives a new or loaded learner what no file holds: the user's functions, and memory.
    pub fn attach(&mut self, extensions: &Extensions) -> Result<()> {
        self.estimators.iter_mut().try_for_each(|estimator| estimator.attach(extensions))?;
        if let Behaviour::Given { policy, .. } = &mut self.behaviour {
            policy.attach(extensions)?;
        }
        self.source.reserve()
    }

    /// Does `work` with checked `observations` in their packed form.
    #[inline(always)]
    fn packed<T>(
        &mut self,
        observations: &[f32],
        work: impl FnOnce(&mut Self, Observed) -> T,
    ) -> T {
        if self.packing.pictures.is_empty() {
            return work(self, observations.into());
        }
        let mut room = std::mem::take(&mut self.scratch.packed);
        let packed = self.packing.pack(observations, &mut room);
        let result = work(self, packed);
        self.scratch.packed = room;
        result
    }

    /// Whether [`policy`](Self::policy) plans, and so knows more than the weights that act.
    pub fn plans(&self) -> bool {
        matches!(self.source, Source::Model(_))
    }

    pub fn needs_model(&self) -> bool {
        self.rule.use_model && self.model.is_none()
    }

    pub fn set_model(&mut self, model: Arc<Mdp>) {
        self.model = Some(model);
    }

    pub fn has_action_values(&self) -> bool {
        self.rule.backup.is_some()
    }

    /// Values in each row of a prediction.
    fn outputs(&self) -> usize {
        if self.has_action_values() { self.spaces.actions.n } else { 1 }
    }

    /// The current values of checked observations.
    pub fn values(&mut self, observations: &[f32]) -> Result<&[f64]> {
        self.packed(observations, |learner, packed| learner.predict(Weights::Mean, packed))?;
        Ok(&self.scratch.values)
    }

    fn predict(&mut self, weights: Weights, observations: Observed) -> Result<()> {
        let (Scratch { values, spare, .. }, estimators) = (&mut self.scratch, &mut self.estimators);
        predict_mean(estimators.len(), values, spare, |index, values| {
            estimators[index].predict(weights, observations, values)
        })
        .map_err(failure(self.steps))
    }

    /// The value of one checked observation: under the given policy, or else the best action's.
    pub fn state_value(&mut self, observation: &[f32], mask: Mask) -> Result<f64> {
        self.values(observation)?;
        self.predicted_state_value(observation, mask)
    }

    /// The same, from the last prediction.
    fn predicted_state_value(&mut self, observation: &[f32], mask: Mask) -> Result<f64> {
        let Scratch { values, probabilities, .. } = &mut self.scratch;
        if self.rule.backup.is_none() {
            return Ok(values[0]);
        }
        let mask = mask.or(self.known_masks.of(&self.spaces, observation));
        crate::policy::check_situation(&self.spaces, self.masked, observation, mask)?;
        if !matches!(self.behaviour, Behaviour::Given { .. }) {
            return Ok(best_value(values, mask));
        }
        probabilities.resize(values.len(), 0.0);
        let situation = Situation { observation, values, mask };
        self.behaviour
            .evaluated(situation, self.steps, probabilities)
            .map_err(failure(self.steps))?;
        Ok(expectation(probabilities, values))
    }

    /// A copy of the current weights. A table with a model is planned on all its counts first.
    pub fn policy(&self) -> Policy {
        let mut policy = self.acting_policy();
        if let (Source::Model(counts), Model::Linear(table)) = (&self.source, &mut policy.models[0])
            && counts.has_counted
        {
            counts.plan_fully(|observation, values| table.assign(observation, values));
        }
        policy
    }

    /// A copy of the weights that training acts on.
    pub fn acting_policy(&self) -> Policy {
        let models = self.estimators.iter().map(|estimator| estimator.model()).collect();
        let facts = Facts {
            spaces: self.spaces.clone(),
            has_action_values: self.has_action_values(),
            follows_given: matches!(self.behaviour, Behaviour::Given { .. }),
            masked: self.masked,
            steps: self.steps,
            schema: self.schema.clone(),
        };
        Policy {
            facts,
            models,
            support: self.support.clone(),
            known_masks: self.known_masks.clone(),
        }
    }

    pub fn require_finite_weights(&mut self) -> Result<()> {
        let finite = self.estimators.iter().all(|estimator| estimator.is_finite());
        self.settle()?;
        self.require_bounded(&[if finite { 0.0 } else { f64::INFINITY }])
    }

    fn require_bounded(&self, values: &[f64]) -> Result<()> {
        let limit = self.rule.max_value.unwrap_or(DIVERGENCE_FACTOR * self.scale).min(f64::MAX);
        match values.iter().find(|value| value.is_nan() || value.abs() > limit) {
            Some(&value) => Err(Error::Diverged { step: self.steps, value }),
            None => Ok(()),
        }
    }

    /// Updates the target network if `clock`, which has just reached `time`, says so.
    fn tick(&mut self, clock: Clock, time: u64) {
        if let Some(updates) = self.rule.target_updates
            && updates.clock == clock
            && time.is_multiple_of(updates.every)
        {
            self.estimators.iter_mut().for_each(|estimator| estimator.update_target(updates.tau));
            self.target_updates += 1;
        }
    }
}

/// For `map_err` on the user's own code.
pub(crate) fn failure(step: u64) -> impl FnOnce(UserError) -> Error {
    move |source| Error::user(format_args!("step {step}"))(source)
}
