//! A weighted sum of sparse features, in `f64`. Tables and tile coding are its special cases.

use qlambda_nn::bulk;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::{
    Estimate, Model, Norm, TraceStep, Weights, bounded_rate,
    sparse_trace::{SparseTrace, TraceIndex},
};
use crate::{
    Space, UserError,
    features::{Active, Encoder},
    random::Rng,
    settings::Traces,
    space::Observed,
};

/// Entries that a trace has room for from the start; few traces grow past it.
const TRACE_CAPACITY: usize = 1 << 13;

pub(crate) struct LinearPlan {
    pub encoder: Encoder,
    pub outputs: usize,
    pub initial_value: f64,
    pub initial_weights: Option<Vec<f64>>,
    /// The deviation of random first weights, which stand for a prior.
    pub prior_scale: Option<f64>,
    pub target_network: bool,
    pub initial_target_weights: Option<Vec<f64>>,
    pub traces: Traces,
    pub bounded_steps: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LinearModel {
    pub encoder: Encoder,
    /// Numbers in an observation.
    pub width: usize,
    pub outputs: usize,
    /// Added to every value.
    pub offset: f64,
    /// For each feature, one weight for each output.
    #[serde(with = "bulk")]
    pub weights: Vec<f64>,
}

impl LinearModel {
    pub fn predict(
        &self,
        observations: &[f32],
        active: &mut Vec<Active>,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        values.clear();
        for observation in observations.chunks(self.width) {
            active.clear();
            self.encoder.encode(observation, active)?;
            self.push_values(&self.weights, active, values);
        }
        Ok(())
    }

    /// Gives a table's state these values.
    pub fn assign(&mut self, observation: &[f32], values: &[f64]) {
        let mut active = Vec::new();
        self.encoder.encode(observation, &mut active).expect("a table encodes every state");
        let row = &mut self.weights[active[0].index * self.outputs..];
        row.iter_mut().zip(values).for_each(|(weight, value)| *weight = value - self.offset);
    }

    fn push_values(&self, weights: &[f64], active: &[Active], values: &mut Vec<f64>) {
        // With the count of outputs known when compiling, the sums stay in registers.
        let mut first = 0;
        while first < self.outputs {
            first += match self.outputs - first {
                1 => self.push_sums::<1>(&weights[first..], active, values),
                2 => self.push_sums::<2>(&weights[first..], active, values),
                3 => self.push_sums::<3>(&weights[first..], active, values),
                _ => self.push_sums::<4>(&weights[first..], active, values),
            };
        }
    }

    fn push_sums<const COUNT: usize>(
        &self,
        weights: &[f64],
        active: &[Active],
        values: &mut Vec<f64>,
    ) -> usize {
        let mut sums = [0.0; COUNT];
        for feature in active {
            let row = &weights[feature.index * self.outputs..][..COUNT];
            sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += feature.value * weight);
        }
        values.extend(sums.map(|sum| sum + self.offset));
        COUNT
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LinearEstimator {
    pub online: LinearModel,
    /// Empty if there is no target network.
    #[serde(with = "bulk")]
    target: Vec<f64>,
    trace_kind: Traces,
    bounded_steps: bool,
    traces: Vec<SparseTrace>,
    #[serde(skip)]
    trace_index: TraceIndex,
    /// The last two batches. Each observation of an online learner is predicted
    /// three times, so this saves two encodings in three.
    #[serde(skip)]
    encoded: [Encoded; 2],
    #[serde(skip)]
    newest: usize,
}

/// The features of a batch.
#[derive(Default)]
struct Encoded {
    observations: Vec<f32>,
    active: Vec<Active>,
    /// Where each row's features end.
    ends: Vec<usize>,
}

impl Encoded {
    fn rows(&self) -> impl Iterator<Item = &[Active]> {
        self.ends
            .iter()
            .scan(0, |start, &end| Some(&self.active[std::mem::replace(start, end)..end]))
    }
}

impl LinearEstimator {
    pub fn new(plan: &LinearPlan, space: &Space, rng: &mut Rng) -> Self {
        let mut weights = plan
            .initial_weights
            .clone()
            .unwrap_or_else(|| vec![0.0; plan.encoder.count() * plan.outputs]);
        if let Some(scale) = plan.prior_scale {
            let deviation = scale * plan.encoder.rate_scale().sqrt();
            weights
                .iter_mut()
                .for_each(|weight| *weight += deviation * rng.sample::<f64, _>(StandardNormal));
        }
        let target = plan
            .target_network
            .then(|| plan.initial_target_weights.as_ref().unwrap_or(&weights).clone());
        let (encoder, outputs, offset) = (plan.encoder.clone(), plan.outputs, plan.initial_value);
        Self {
            online: LinearModel { encoder, width: space.width(), outputs, offset, weights },
            target: target.unwrap_or_default(),
            trace_kind: plan.traces,
            bounded_steps: plan.bounded_steps,
            traces: Vec::new(),
            trace_index: TraceIndex::default(),
            encoded: Default::default(),
            newest: 0,
        }
    }

    fn encode(&mut self, observations: &[f32]) -> Result<(), UserError> {
        if self.encoded[self.newest].observations == observations {
            return Ok(());
        }
        self.newest = 1 - self.newest;
        let newest = &mut self.encoded[self.newest];
        if newest.observations != observations {
            newest.observations.clear();
            newest.active.clear();
            newest.ends.clear();
            for observation in observations.chunks(self.online.width) {
                self.online.encoder.encode(observation, &mut newest.active)?;
                newest.ends.push(newest.active.len());
            }
            newest.observations.extend_from_slice(observations);
        }
        Ok(())
    }
}

impl Estimate for LinearEstimator {
    fn predict(
        &mut self,
        weights: Weights,
        observations: Observed,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        self.encode(observations.numbers)?;
        let frozen = weights == Weights::Frozen && !self.target.is_empty();
        let weights = if frozen { &self.target } else { &self.online.weights };
        values.clear();
        self.encoded[self.newest]
            .rows()
            .for_each(|active| self.online.push_values(weights, active, values));
        Ok(())
    }

    /// The norm counts each row's gradient as if it shared no feature with another row's.
    fn step(&mut self, _: Observed, errors: &[f64], rate: f64) -> Norm {
        let LinearModel { encoder, outputs, weights, .. } = &mut self.online;
        let (rate, mut squares) = (rate * encoder.rate_scale(), 0.0);
        for (active, errors) in self.encoded[self.newest].rows().zip(errors.chunks(*outputs)) {
            for (output, error) in errors.iter().enumerate().filter(|(_, error)| **error != 0.0) {
                for feature in active {
                    let gradient = error * feature.value;
                    weights[feature.index * *outputs + output] += rate * gradient;
                    squares += gradient * gradient;
                }
            }
        }
        Some(f64::sqrt(squares))
    }

    fn step_along_trace(&mut self, _: Observed, step: TraceStep, rate: f64) -> Norm {
        let LinearModel { encoder, outputs, weights, .. } = &mut self.online;
        while self.traces.len() <= step.stream {
            self.traces.push(SparseTrace::new(TRACE_CAPACITY.min(weights.len())));
        }
        let (trace, index) = (&mut self.traces[step.stream], &mut self.trace_index);
        index.switch_to(step.stream, trace, weights.len());
        let gradient = self.encoded[self.newest]
            .active
            .iter()
            .map(|f| (f.index * *outputs + step.output, f.value));
        let (mut rate, mut error) = (rate * encoder.rate_scale(), step.target - step.value);

        let (keep, add) = match self.trace_kind {
            Traces::Replacing => (0.0, 1.0),
            Traces::Dutch => {
                let overlap: f64 = gradient.clone().map(|(at, x)| x * trace.get(index, at)).sum();
                let drift = step.value - trace.old_value;
                gradient.clone().for_each(|(at, x)| weights[at] -= rate * drift * x);
                (error, trace.old_value) = (error + drift, step.next_value);
                (1.0, 1.0 - rate * overlap)
            }
            Traces::Accumulating | Traces::None => (1.0, 1.0),
        };
        gradient.for_each(|(at, x)| trace.visit(index, at, keep, add * x));
        if self.bounded_steps {
            rate = bounded_rate(rate, error, trace.sum_of_magnitudes());
        }
        trace.add_to(weights, rate * error);
        trace.decay(index, step.decay);
        Some((step.target - step.value).abs())
    }

    fn clear_trace(&mut self, stream: usize) {
        if let Some(trace) = self.traces.get_mut(stream) {
            trace.clear();
        }
    }

    fn update_target(&mut self, tau: f64) {
        for (target, online) in self.target.iter_mut().zip(&self.online.weights) {
            *target = (1.0 - tau) * *target + tau * online;
        }
    }

    fn is_finite(&self) -> bool {
        self.online.weights.iter().all(|weight| weight.is_finite())
    }

    fn model(&self) -> Model {
        Model::Linear(self.online.clone())
    }
}
