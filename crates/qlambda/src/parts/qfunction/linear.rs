//! A weighted sum of sparse features, in `f64`. Tables and tile coding are its special cases.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{
    Model, ModelSpec, Perturbation, QFunction, TraceStep, Weights, bounded_rate,
    sparse_trace::{SparseTrace, TraceIndex},
};
use crate::{
    Result, Space, UserError,
    base::{
        random::Rng,
        settings::Traces,
        space::Observed,
        state::{List, Part, State, Stateful, join, stateful},
    },
    parts::{
        features::{Active, Encoder},
        heads::{Atom, Scalar, Term},
    },
};

/// Entries that a trace has room for from the start; few traces grow past it.
const TRACE_CAPACITY: usize = 1 << 13;

pub(crate) struct LinearOptions {
    pub encoder: Encoder,
    pub outputs: usize,
    pub initial_value: f64,
    pub initial_weights: Option<Vec<f64>>,
    /// Random first weights stand for a prior.
    pub perturbation: Perturbation,
    pub head: Scalar,
    pub has_target: bool,
    pub initial_target_weights: Option<Vec<f64>>,
    pub traces: Traces,
    pub bounded_steps: bool,
}

#[derive(Clone)]
pub(crate) struct LinearModel {
    pub encoder: Encoder,
    /// Numbers in an observation.
    pub width: usize,
    pub outputs: usize,
    /// Added to every value.
    pub offset: f64,
    /// `[feature, output]`
    pub weights: Vec<f64>,
}

impl Stateful for LinearModel {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        state.put(&join(name, "weight"), &[self.encoder.count(), self.outputs], &self.weights[..]);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        self.weights = state.take(&join(name, "weight"), &[self.encoder.count(), self.outputs])?;
        Ok(())
    }
}

impl Part for LinearModel {}

impl LinearModel {
    pub fn spec(&self) -> ModelSpec {
        ModelSpec::Linear {
            features: self.encoder.clone(),
            outputs: self.outputs,
            offset: self.offset,
        }
    }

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

pub(crate) struct LinearQ {
    online: LinearModel,
    target: Option<LinearModel>,
    head: Scalar,
    trace_kind: Traces,
    bounded_steps: bool,
    traces: List<SparseTrace>,
    trace_index: TraceIndex,
    /// The last two batches. Each observation of an online learner is predicted
    /// three times, so this saves two encodings in three.
    encoded: [Encoded; 2],
    newest: usize,
}

stateful!(LinearQ; "online": online, "target": target, "traces": traces;
    if |q| q.traces.iter().all(|trace| trace.is_within(q.online.weights.len())));

/// The features of a batch.
#[derive(Default)]
struct Encoded {
    observations: Vec<f32>,
    active: Vec<Active>,
    /// Where each row's features end.
    ends: Vec<usize>,
}

impl Encoded {
    fn row(&self, row: usize) -> &[Active] {
        &self.active[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    fn rows(&self) -> impl Iterator<Item = &[Active]> {
        self.ends
            .iter()
            .scan(0, |start, &end| Some(&self.active[std::mem::replace(start, end)..end]))
    }
}

impl LinearQ {
    pub fn new(options: &LinearOptions, space: &Space, rng: &mut Rng) -> Self {
        let mut weights = options
            .initial_weights
            .clone()
            .unwrap_or_else(|| vec![0.0; options.encoder.count() * options.outputs]);
        if let Perturbation::Priors { scale, .. } = options.perturbation {
            let deviation = scale * options.encoder.rate_scale().sqrt();
            weights
                .iter_mut()
                .for_each(|weight| *weight += deviation * rng.sample::<f64, _>(StandardNormal));
        }
        let (encoder, outputs, offset) =
            (options.encoder.clone(), options.outputs, options.initial_value);
        let online = LinearModel { encoder, width: space.width(), outputs, offset, weights };
        let mut target = options.has_target.then(|| online.clone());
        target
            .iter_mut()
            .zip(&options.initial_target_weights)
            .for_each(|(target, given)| target.weights.clone_from(given));
        Self {
            online,
            target,
            head: options.head,
            trace_kind: options.traces,
            bounded_steps: options.bounded_steps,
            traces: List::default(),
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

impl QFunction for LinearQ {
    fn predict(
        &mut self,
        weights: Weights,
        observations: Observed,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        self.encode(observations.numbers)?;
        let LinearModel { weights, .. } =
            self.target.as_ref().filter(|_| weights == Weights::Target).unwrap_or(&self.online);
        values.clear();
        self.encoded[self.newest]
            .rows()
            .for_each(|active| self.online.push_values(weights, active, values));
        Ok(())
    }

    /// The norm counts each row's gradient as if it shared no feature with another row's.
    fn step(&mut self, _: Observed, terms: &mut [Term], _: &mut [Atom], rate: f64) -> Option<f64> {
        let LinearModel { encoder, outputs, weights, .. } = &mut self.online;
        let (rate, mut squares) = (rate * encoder.rate_scale(), 0.0);
        for term in terms {
            let (loss, slope) = self.head.loss_and_slope(term.td_error, 1.0);
            term.loss = loss;
            for feature in self.encoded[self.newest].row(term.row) {
                let gradient = slope * term.weight * feature.value;
                weights[feature.index * *outputs + term.action] += rate * gradient;
                squares += gradient * gradient;
            }
        }
        Some(f64::sqrt(squares))
    }

    fn step_along_trace(&mut self, _: Observed, step: TraceStep, rate: f64) -> Option<f64> {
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
        for (target, online) in
            self.target.iter_mut().flat_map(|target| &mut target.weights).zip(&self.online.weights)
        {
            *target = (1.0 - tau) * *target + tau * online;
        }
    }

    fn is_finite(&self) -> bool {
        self.online.weights.iter().all(|weight| weight.is_finite())
    }

    fn snapshot(&self) -> Model {
        Model::Linear(self.online.clone())
    }

    fn spec(&self) -> ModelSpec {
        self.online.spec()
    }

    fn adopt(&mut self, model: &Model) {
        let Model::Linear(model) = model else { return };
        self.online.weights.copy_from_slice(&model.weights);
        self.update_target(1.0);
    }
}
