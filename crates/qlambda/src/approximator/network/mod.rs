//! A neural network in `f32` that learns.

mod average;
mod distributions;

use std::{collections::BTreeMap, sync::Arc};

use average::Average;
use qlambda_nn::{Architecture, Floats, Network, Optimizer, Rule, device::Device};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{
    Distributions, Estimate, Model, Norm, TraceStep, Weights, bounded_rate,
    head::Head,
    input::Input,
    network_model::{NetworkModel, Purpose, Scratch, Surroundings},
    noisy::Noise,
    scaling::{Output, Rescaling},
};
use crate::{UserError, random::Rng, space::Observed};

pub(crate) struct NetworkPlan {
    pub input: Input,
    pub architecture: Architecture,
    pub head: Head,
    pub sparse_init: f64,
    pub average_updates: u64,
    pub rescaling: Rescaling,
    pub initial_value: f64,
    pub noise_scale: Option<f32>,
    pub prior_scale: Option<f32>,
    pub target_network: bool,
    pub rule: Rule,
    pub max_grad_norm: f32,
    pub bounded_steps: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NetworkEstimator {
    pub online: NetworkModel,
    target: Option<Network>,
    average: Option<Average>,
    optimizer: Optimizer,
    noisy: Option<Noisy>,
    rescaling: Rescaling,
    bounded_steps: bool,
    traces: BTreeMap<usize, Trace>,
    #[serde(skip)]
    gradient: Floats,
    /// Minus the gradient of the loss, by the head's outputs.
    #[serde(skip)]
    descent: Vec<f32>,
    #[serde(skip)]
    scratch: Scratch,
}

#[derive(Serialize, Deserialize)]
struct Noisy {
    online: Noise,
    target: Option<Noise>,
    optimizer: Optimizer,
}

#[derive(Serialize, Deserialize)]
struct Trace {
    values: Floats,
    /// Applied when the next gradient is added, which saves a pass.
    decay: f32,
}

impl NetworkEstimator {
    pub fn new(plan: &NetworkPlan, rng: &mut Rng) -> Self {
        let mut draw = |architecture: &Architecture, sparsity: f64| {
            // The middle of the range is a weight of zero.
            let uniform =
                || if sparsity > 0.0 && rng.random_bool(sparsity) { 0.5 } else { rng.random() };
            Network::new(architecture, uniform)
        };
        let network = draw(&plan.architecture, plan.sparse_init);
        // With its layers normalised, a prior differs from state to state by about its scale.
        let prior = plan.prior_scale.map(|scale| {
            let mut prior =
                draw(&Architecture { layer_norm: true, ..plan.architecture.clone() }, 0.0);
            prior.rescale_outputs(2.5 * scale, |_| 0.0);
            prior
        });
        let optimizer = Optimizer::new(plan.rule, plan.max_grad_norm, &network);
        let noisy = plan.noise_scale.map(|scale| Noisy {
            online: Noise::new(&network, scale, rng),
            target: plan.target_network.then(|| Noise::new(&network, scale, rng)),
            optimizer: optimizer.clone(),
        });
        let surroundings = Surroundings {
            input: plan.input.clone(),
            head: plan.head.clone(),
            output: Output { unit: 1.0, offset: plan.initial_value },
        };
        Self {
            target: plan.target_network.then(|| network.clone()),
            average: (plan.average_updates > 0)
                .then(|| Average::new(&network, plan.average_updates)),
            online: NetworkModel { surroundings, network, prior },
            optimizer,
            noisy,
            rescaling: plan.rescaling.clone(),
            bounded_steps: plan.bounded_steps,
            traces: BTreeMap::new(),
            gradient: Floats::default(),
            descent: Vec::new(),
            scratch: Scratch::default(),
        }
    }

    #[inline]
    fn predictor(&mut self, weights: Weights) -> (&NetworkModel, &Network, Purpose, &mut Scratch) {
        let network = match (weights, &self.noisy) {
            (Weights::Mean, _) => {
                self.average.as_ref().map_or(&self.online.network, |own| &own.network)
            }
            (Weights::Online, None) => &self.online.network,
            (Weights::Frozen, None) => self.target.as_ref().unwrap_or(&self.online.network),
            (Weights::Online, Some(noisy)) => &noisy.online.sampled,
            (Weights::Frozen, Some(noisy)) => {
                &noisy.target.as_ref().unwrap_or(&noisy.online).sampled
            }
        };
        let purpose = if weights == Weights::Online { Purpose::Learning } else { Purpose::Values };
        (&self.online, network, purpose, &mut self.scratch)
    }

    /// Carries `descent` back to `gradient`, through the last online prediction.
    fn backward(&mut self, observations: Observed) {
        let network =
            self.noisy.as_ref().map_or(&self.online.network, |noisy| &noisy.online.sampled);
        self.online.surroundings.head.backward(&mut self.descent);
        let (Scratch { workspace, inputs, .. }, input) =
            (&mut self.scratch, &self.online.surroundings.input);
        let numbers = if input.columns.is_empty() { observations.numbers } else { inputs };
        network.backward(
            input.with_numbers(observations, numbers),
            &self.descent,
            workspace,
            &mut self.gradient,
        );
    }

    fn descend(&mut self, observations: Observed, rate: f64) -> Norm {
        self.backward(observations);
        let norm = self.optimizer.step(&mut self.online.network, &self.gradient, -1.0, rate as f32);
        self.average.iter_mut().for_each(|average| average.follow(&self.online.network));
        if let Some(noisy) = &mut self.noisy {
            noisy.online.step(&mut noisy.optimizer, &mut self.gradient, rate as f32);
            noisy.online.redraw(&self.online.network);
            noisy
                .target
                .iter_mut()
                .zip(&self.target)
                .for_each(|(noise, means)| noise.redraw(means));
        }
        // The environments step while a device works on this.
        self.online.network.device().inspect(|device| device.submit());
        norm
    }

    fn refresh_noise(&mut self) {
        if let Some(noisy) = &mut self.noisy {
            noisy.online.refresh(&self.online.network);
            noisy
                .target
                .iter_mut()
                .zip(&self.target)
                .for_each(|(noise, means)| noise.refresh(means));
        }
    }
}

impl Estimate for NetworkEstimator {
    fn move_to(&mut self, device: Option<&Arc<dyn Device>>) {
        self.online.move_to(device);
        let average = self.average.iter_mut().map(|average| &mut average.network);
        self.target.iter_mut().chain(average).for_each(|network| network.move_to(device));
        self.traces.values_mut().for_each(|trace| trace.values.move_to(device));
        self.optimizer.move_to(device);
        if let Some(Noisy { online, target, optimizer }) = &mut self.noisy {
            target.iter_mut().chain([online]).for_each(|noise| noise.move_to(device));
            optimizer.move_to(device);
        }
    }

    fn announce(&mut self, weights: Weights, observations: Observed) {
        let (model, network, purpose, scratch) = self.predictor(weights);
        model.announce(network, observations, purpose, scratch);
    }

    fn predict(
        &mut self,
        weights: Weights,
        observations: Observed,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        let (model, network, purpose, scratch) = self.predictor(weights);
        model.predict(network, observations, purpose, scratch, values)
    }

    fn finish_step(&mut self) -> Norm {
        self.optimizer.finish()
    }

    fn step(&mut self, observations: Observed, errors: &[f64], rate: f64) -> Norm {
        let per_unit = 1.0 / self.unit();
        self.descent.clear();
        self.descent.extend(errors.iter().map(|error| (error * per_unit) as f32));
        self.descend(observations, rate)
    }

    fn step_along_trace(&mut self, observations: Observed, step: TraceStep, mut rate: f64) -> Norm {
        self.descent.clear();
        self.descent.extend(
            (0..self.online.surroundings.head.actions)
                .map(|output| f32::from(output == step.output)),
        );
        self.backward(observations);
        let (error, network) = ((step.target - step.value) / self.unit(), &mut self.online.network);
        let trace = self
            .traces
            .entry(step.stream)
            .or_insert_with(|| Trace { values: network.zeros(), decay: 0.0 });
        trace.values.mix(trace.decay, &self.gradient, 1.0);
        trace.decay = step.decay as f32;
        if self.bounded_steps {
            rate = bounded_rate(rate, error, trace.values.sum_of_magnitudes());
        }
        let norm = self.optimizer.step(network, &trace.values, -error as f32, rate as f32);
        self.average.iter_mut().for_each(|average| average.follow(network));
        norm
    }

    fn clear_trace(&mut self, stream: usize) {
        if let Some(trace) = self.traces.get_mut(&stream) {
            trace.decay = 0.0;
        }
    }

    fn update_target(&mut self, tau: f64) {
        self.target.iter_mut().for_each(|target| target.approach(&self.online.network, tau as f32));
        if let Some(Noisy { online, target: Some(target), .. }) = &mut self.noisy {
            target.deviations.approach(&online.deviations, tau as f32);
        }
        self.refresh_noise();
    }

    fn notice(&mut self, observation: Observed, discounted_return: f64) {
        let Surroundings { input, output, .. } = &mut self.online.surroundings;
        input.notice(observation);
        self.rescaling.notice(discounted_return, output);
    }

    fn follow_targets(&mut self, targets: &[f64], samples: &[usize]) {
        let Surroundings { head, output: old, .. } = &mut self.online.surroundings;
        let Some(new) = self.rescaling.follow(samples.iter().map(|&row| targets[row]), *old) else {
            return;
        };
        let (factor, shift) =
            ((old.unit / new.unit) as f32, ((old.offset - new.offset) / new.unit) as f32);
        let copies =
            self.target.iter_mut().chain(self.average.iter_mut().map(|own| &mut own.network));
        for network in copies.chain([&mut self.online.network]) {
            network.rescale_outputs(
                factor,
                |output| if head.shifts_values(output) { shift } else { 0.0 },
            );
        }
        let noises = self
            .noisy
            .iter_mut()
            .flat_map(|noisy| std::iter::once(&mut noisy.online).chain(&mut noisy.target));
        noises
            .map(|noise| &mut noise.deviations)
            .chain(&mut self.online.prior)
            .for_each(|network| network.rescale_outputs(factor, |_| 0.0));
        self.scratch.rescale_announced(factor, shift);
        *old = new;
        self.refresh_noise();
    }

    fn unit(&self) -> f64 {
        self.online.surroundings.output.unit
    }

    fn distributions(&mut self) -> Option<&mut dyn Distributions> {
        self.online.surroundings.head.distribution().is_some().then_some(self)
    }

    fn is_finite(&self) -> bool {
        self.online.network.parameters().is_finite()
    }

    fn model(&self) -> Model {
        let mut model = Box::new(self.online.clone());
        self.average.iter().for_each(|average| model.network.approach(&average.network, 1.0));
        model.move_to(None);
        Model::Network(model)
    }
}
