//! A neural network in `f32` that learns.

mod saving;

use std::sync::Arc;

use qlambda_nn::{Network, Optimizer, ParameterBuffer, Rule, device::Device};
use rand::RngExt;

use super::{
    Levels, Model, ModelSpec, NetworkModel, NetworkSpec, Perturbation, QFunction, Rescaling,
    TraceStep, Weights, bounded_rate,
    decay::Decay,
    embeddings::{EmbeddingOptimizer, Embeddings},
    network_model::{Purpose, Scales, Scratch},
    noise::Noise,
};
use crate::{
    Result, Space, UserError,
    base::{random::Rng, space::Observed, state::stateful},
    parts::heads::{Atom, Prediction, Readout, Scale, Support, Term},
};

/// How a network of some [`NetworkSpec`] starts and learns.
pub(crate) struct NetworkOptions {
    /// The share of weights that start at zero.
    pub sparse_init: f64,
    pub initial_value: f64,
    pub perturbation: Perturbation,
    pub has_target: bool,
    /// The policy's weights are a running mean over this many updates; 0 for the latest.
    pub average_updates: u64,
    pub rescaling: Rescaling,
    pub input_decay: f64,
    pub memory_decay: f64,
    pub rule: Rule,
    pub max_grad_norm: f32,
    pub bounded_steps: bool,
}

pub(crate) struct NetworkQ {
    online: NetworkModel,
    target: Option<Network>,
    average: Option<Average>,
    noisy: Option<Noisy>,
    optimizer: Optimizer,
    embedding_optimizer: Option<EmbeddingOptimizer>,
    rescaling: Rescaling,
    input_decay: Option<Decay>,
    memory_decay: Option<Decay>,
    bounded_steps: bool,
    /// One for each stream that has stepped along one.
    traces: Vec<Option<Trace>>,
    /// By the head's outputs, `[row, action, width]`.
    negative_gradient: Vec<f32>,
    /// The same negative gradient, by the parameters.
    parameter_gradient: ParameterBuffer,
    /// With embeddings, by the network's inputs.
    input_gradient: Vec<f32>,
    scratch: Scratch,
}

/// The running mean of the online weights.
struct Average {
    network: Network,
    updates: u64,
    longest_memory: u64,
}

stateful!(Average; "": network, "updates": updates);

struct Noisy {
    online: Noise,
    target: Option<Noise>,
    /// For the online deviations.
    optimizer: Optimizer,
}

struct Trace {
    values: ParameterBuffer,
    /// Applied when the next gradient is added, which saves a pass.
    decay: f32,
}

impl NetworkQ {
    pub fn new(spec: &NetworkSpec, options: &NetworkOptions, space: &Space, rng: &mut Rng) -> Self {
        // The middle of the range is a weight of zero.
        let sparsity = options.sparse_init;
        let mut network = Network::new(&spec.graph, || {
            if sparsity > 0.0 && rng.random_bool(sparsity) { 0.5 } else { rng.random() }
        });
        // A network with memory starts as if it had none.
        network.scale_recurrence(1.0, 0.0);
        let mut prior = spec.prior.as_ref().map(|graph| Network::new(graph, || rng.random()));
        let (optimizer, mut noisy) =
            (Optimizer::new(options.rule, options.max_grad_norm, &network), None);
        match options.perturbation {
            Perturbation::None => {}
            // With normalised layers, the factor 2.5 gives the prior's outputs a deviation of about `scale`.
            Perturbation::Priors { scale, .. } => {
                prior
                    .iter_mut()
                    .for_each(|prior| prior.rescale_outputs(2.5 * scale as f32, |_| 0.0));
            }
            Perturbation::Noise { scale } => {
                let online = Noise::new(&network, scale, rng);
                let target = options.has_target.then(|| Noise::new(&network, scale, rng));
                noisy = Some(Noisy { online, target, optimizer: optimizer.clone() });
            }
        }
        let (longest_memory, input) = (options.average_updates, spec.input(space));
        let embeddings = Embeddings::random(&input, rng);
        Self {
            embedding_optimizer: EmbeddingOptimizer::new(
                &embeddings,
                options.rule,
                options.has_target,
            ),
            target: options.has_target.then(|| network.clone()),
            average: (longest_memory > 0).then(|| Average {
                network: network.clone(),
                updates: 0,
                longest_memory,
            }),
            online: NetworkModel {
                input,
                embeddings,
                network,
                prior,
                readout: spec.readout.clone(),
                scales: Scales::new(spec.readout.objectives, options.initial_value),
                view: None,
            },
            noisy,
            optimizer,
            rescaling: options.rescaling.clone(),
            input_decay: Decay::new(options.input_decay),
            memory_decay: Decay::new(options.memory_decay),
            bounded_steps: options.bounded_steps,
            traces: Vec::new(),
            negative_gradient: Vec::new(),
            parameter_gradient: ParameterBuffer::default(),
            input_gradient: Vec::new(),
            scratch: Scratch::default(),
        }
    }

    #[inline]
    fn predictor(
        &mut self,
        weights: Weights,
    ) -> (&NetworkModel, &Network, Purpose<'_>, &mut Scratch) {
        let network = match (weights, &self.noisy) {
            (Weights::Policy, _) => {
                self.average.as_ref().map_or(&self.online.network, |average| &average.network)
            }
            (Weights::Online, None) => &self.online.network,
            (Weights::Target, None) => self.target.as_ref().unwrap_or(&self.online.network),
            (Weights::Online, Some(noisy)) => &noisy.online.sampled,
            (Weights::Target, Some(noisy)) => {
                &noisy.target.as_ref().unwrap_or(&noisy.online).sampled
            }
        };
        let frozen = self.embedding_optimizer.as_ref().and_then(|all| all.frozen.as_ref());
        let purpose = match (weights, frozen) {
            (Weights::Online, _) => Purpose::Learning,
            (Weights::Target, Some(frozen)) => Purpose::Targets(frozen),
            _ => Purpose::Values,
        };
        (&self.online, network, purpose, &mut self.scratch)
    }

    /// Every network that it keeps, and whether that one gives values rather than adding to them.
    /// The readout that they share comes beside them.
    fn networks(&mut self) -> (impl Iterator<Item = (&mut Network, bool)>, &Readout) {
        let average = self.average.iter_mut().map(|average| &mut average.network);
        let means = average.chain(&mut self.target).chain([&mut self.online.network]);
        let noises = self
            .noisy
            .iter_mut()
            .flat_map(|noisy| noisy.target.iter_mut().chain([&mut noisy.online]));
        let added = noises.map(|noise| &mut noise.deviations).chain(&mut self.online.prior);
        let added = added.map(|network| (network, false));
        (means.map(|network| (network, true)).chain(added), &self.online.readout)
    }

    /// Calls `visit` with each noise and the weights that it is added to.
    fn for_each_noise(&mut self, mut visit: impl FnMut(&mut Noise, &Network)) {
        if let Some(Noisy { online, target, .. }) = &mut self.noisy {
            visit(online, &self.online.network);
            target.iter_mut().zip(&self.target).for_each(|(noise, means)| visit(noise, means));
        }
    }

    /// Carries `negative_gradient` back to `parameter_gradient`, through the last online prediction.
    fn backward(&mut self, observations: Observed) {
        let network =
            self.noisy.as_ref().map_or(&self.online.network, |noisy| &noisy.online.sampled);
        self.online.readout.backward(&mut self.negative_gradient);
        let Scratch { workspace, prepared, decisions, .. } = &mut self.scratch;
        if self.online.readout.structure.is_some() {
            decisions.backward(&self.online.readout, &prepared.rows, &mut self.negative_gradient);
        }
        network.backward(
            self.online.input.inputs(observations, prepared),
            &self.negative_gradient,
            workspace,
            &mut self.parameter_gradient,
        );
        if self.embedding_optimizer.is_some() {
            network.input_gradient(workspace, &mut self.input_gradient);
        }
    }

    /// At first the mean remembers only the last tenth of training, so as not to lag far behind.
    fn update_average(&mut self) {
        if let Some(Average { network, updates, longest_memory }) = &mut self.average {
            *updates += 1;
            network.polyak_update(
                &self.online.network,
                1.0 / (*updates / 10).clamp(1, *longest_memory) as f32,
            );
        }
    }
}

impl QFunction for NetworkQ {
    fn predict(
        &mut self,
        weights: Weights,
        observations: Observed,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        let (model, network, purpose, scratch) = self.predictor(weights);
        model.predict(network, observations, purpose, scratch, values)
    }

    fn predict_taken(
        &mut self,
        observations: Observed,
        taken: &mut dyn Iterator<Item = usize>,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        let (model, network, purpose, scratch) = self.predictor(Weights::Online);
        if !model.gains_from_leaving_out() {
            return model.predict(network, observations, purpose, scratch, values);
        }
        model.predict_taken(network, observations, taken, scratch, values);
        Ok(())
    }

    fn decide(
        &mut self,
        weights: Weights,
        observations: Observed,
        levels: Levels,
        values: &mut Vec<f64>,
    ) {
        let (model, network, purpose, scratch) = self.predictor(weights);
        model.decide(network, observations, (levels, purpose), scratch, values);
    }

    fn unroll(&mut self, weights: Weights, observations: Observed, states: &mut Vec<f32>) {
        let (model, network, purpose, scratch) = self.predictor(weights);
        model.unroll(network, observations, purpose, scratch, states);
    }

    fn prediction(&self) -> Option<Prediction<'_>> {
        Some(self.online.readout.prediction(&self.scratch.outputs, &self.online.scales.0))
    }

    fn step(
        &mut self,
        observations: Observed,
        terms: &mut [Term],
        atoms: &mut [Atom],
        rate: f64,
    ) -> Option<f64> {
        let prediction =
            self.online.readout.prediction(&self.scratch.outputs, &self.online.scales.0);
        self.negative_gradient.clear();
        self.negative_gradient.resize(prediction.outputs.len(), 0.0);
        prediction.head.losses(prediction, terms, atoms, &mut self.negative_gradient);
        self.backward(observations);
        let norm = self.optimizer.step(
            &mut self.online.network,
            &self.parameter_gradient,
            -1.0,
            rate as f32,
        );
        if let Some(optimizer) = &mut self.embedding_optimizer
            && norm.is_some_and(f64::is_finite)
        {
            let lookups = &self.scratch.prepared.lookups;
            optimizer.step(&mut self.online.embeddings, lookups, &self.input_gradient, rate);
        }
        self.input_decay.iter_mut().for_each(|decay| decay.shrink_inputs(&mut self.online, rate));
        self.memory_decay.iter_mut().for_each(|decay| decay.shrink_memory(&mut self.online, rate));
        self.update_average();
        if let Some(Noisy { online, optimizer, .. }) = &mut self.noisy {
            online.step(optimizer, &mut self.parameter_gradient, rate as f32);
        }
        self.for_each_noise(Noise::resample);
        // The environments step while a device works on this.
        self.online.network.device().inspect(|device| device.submit());
        norm
    }

    fn step_along_trace(
        &mut self,
        observation: Observed,
        step: TraceStep,
        mut rate: f64,
    ) -> Option<f64> {
        self.negative_gradient.clear();
        self.negative_gradient.extend(
            (0..self.online.readout.actions).map(|output| f32::from(output == step.output)),
        );
        self.backward(observation);
        let (error, network) =
            ((step.target - step.value) / self.online.scales.0[0].unit, &mut self.online.network);
        self.traces.resize_with(self.traces.len().max(step.stream + 1), || None);
        let trace = self.traces[step.stream]
            .get_or_insert_with(|| Trace { values: network.zeros(), decay: 0.0 });
        trace.values.mix(trace.decay, &self.parameter_gradient, 1.0);
        trace.decay = step.decay as f32;
        if self.bounded_steps {
            rate = bounded_rate(rate, error, trace.values.sum_of_magnitudes());
        }
        let norm = self.optimizer.step(network, &trace.values, -error as f32, rate as f32);
        self.update_average();
        norm
    }

    fn clear_trace(&mut self, stream: usize) {
        if let Some(Some(trace)) = self.traces.get_mut(stream) {
            trace.decay = 0.0;
        }
    }

    fn update_target(&mut self, tau: f64) {
        self.target
            .iter_mut()
            .for_each(|target| target.polyak_update(&self.online.network, tau as f32));
        self.embedding_optimizer.iter_mut().for_each(EmbeddingOptimizer::update_target);
        if let Some(Noisy { online, target: Some(target), .. }) = &mut self.noisy {
            target.deviations.polyak_update(&online.deviations, tau as f32);
        }
        self.for_each_noise(Noise::refresh);
    }

    fn update_normalizers(&mut self, observation: Observed, discounted_return: f64) {
        self.online.input.update_moments(observation);
        self.rescaling.add_return(discounted_return, &mut self.online.scales.0[0]);
    }

    fn rescale(&mut self, objective: usize, targets: &[f64], rows: &[usize]) {
        let (old, targets) =
            (self.online.scales.0[objective], rows.iter().map(|&row| targets[row]));
        let Some(new) = self.rescaling.add_targets(objective, targets, old) else { return };
        let (factor, shift) =
            ((old.unit / new.unit) as f32, ((old.offset - new.offset) / new.unit) as f32);
        let (networks, readout) = self.networks();
        for (network, gives_values) in networks {
            let shift = |shifts_values| if gives_values && shifts_values { shift } else { 0.0 };
            match (readout.objectives, &readout.structure) {
                (1, None) => {
                    network.rescale_outputs(factor, |output| shift(readout.shifts_values(output)))
                }
                _ => network.rescale_some_outputs(factor, |output| {
                    readout.role(output, objective).map(shift)
                }),
            }
        }
        self.scratch.rescale_enqueued(objective, factor, shift);
        self.online.scales.0[objective] = new;
        self.for_each_noise(Noise::refresh);
    }

    fn restart_scale(&mut self, objective: usize, scale: Scale) {
        self.rescaling.restart(objective);
        self.online.scales.0[objective] = scale;
    }

    fn support(&self) -> Option<&Support> {
        self.online.readout.head().support()
    }

    fn support_mut(&mut self) -> Option<&mut Support> {
        self.online.readout.head_mut().support_mut()
    }

    fn is_finite(&self) -> bool {
        self.online.network.parameters().is_finite()
    }

    fn snapshot(&self) -> Model {
        let mut model = Box::new(self.online.clone());
        self.average.iter().for_each(|average| model.network.polyak_update(&average.network, 1.0));
        model
            .prior
            .iter_mut()
            .chain([&mut model.network])
            .for_each(|network| network.move_to(None));
        Model::Network(model)
    }

    fn spec(&self) -> ModelSpec {
        self.online.spec()
    }

    fn adopt(&mut self, model: &Model) {
        let Model::Network(model) = model else { return };
        self.online = NetworkModel { view: None, ..NetworkModel::clone(model) };
        let average = self.average.iter_mut().map(|average| &mut average.network);
        average.chain(&mut self.target).for_each(|network| network.clone_from(&model.network));
        self.embedding_optimizer.iter_mut().for_each(EmbeddingOptimizer::update_target);
        self.for_each_noise(Noise::refresh);
    }

    fn parameters_mut(&mut self) -> Option<&mut ParameterBuffer> {
        Some(self.online.network.parameters_mut())
    }

    fn move_to(&mut self, device: Option<&Arc<dyn Device>>) {
        self.networks().0.for_each(|(network, _)| network.move_to(device));
        self.for_each_noise(|noise, means| noise.move_to(device, means));
        self.traces.iter_mut().flatten().for_each(|trace| trace.values.move_to(device));
        let optimizers = self.noisy.iter_mut().map(|noisy| &mut noisy.optimizer);
        optimizers.chain([&mut self.optimizer]).for_each(|optimizer| optimizer.move_to(device));
    }

    fn enqueue(&mut self, weights: Weights, observations: Observed) {
        let (model, network, purpose, scratch) = self.predictor(weights);
        model.enqueue(network, observations, purpose, scratch);
    }

    fn synchronize(&mut self) -> Option<f64> {
        self.optimizer.synchronize()
    }
}
