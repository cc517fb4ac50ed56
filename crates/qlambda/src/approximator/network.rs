//! A neural network in `f32`, with the scaling of its inputs and outputs.

use std::collections::BTreeMap;

use qlambda_nn::{Floats, Network, Optimizer, Rule, Workspace};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Estimate, Model, TraceStep, Weights, bounded_rate, moments::Moments};
use crate::{Discrete, Space, UserError, random::Rng};

/// A number that was constant so far must not arrive as a huge input when it first moves.
const MAX_STANDARD_SCORE: f64 = 10.0;

pub(crate) struct NetworkPlan {
    pub hidden: Vec<usize>,
    pub outputs: usize,
    pub layer_norm: bool,
    pub sparse_init: f64,
    pub normalize_obs: bool,
    pub scale_rewards: bool,
    pub initial_value: f64,
    pub target_network: bool,
    pub rule: Rule,
    pub max_grad_norm: f32,
    pub bounded_steps: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NetworkModel {
    pub scaling: Scaling,
    pub network: Network,
}

/// What lies between observations and a network, and between the network and values.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scaling {
    input: Input,
    /// The returns seen, if outputs are in units of their deviation.
    returns: Option<Moments>,
    /// Added to every value.
    offset: f64,
}

#[derive(Clone, Serialize, Deserialize)]
enum Input {
    Raw,
    OneHot(Discrete),
    Standardized(Vec<Moments>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scratch {
    workspace: Workspace,
    floats: Vec<f32>,
}

impl Scaling {
    pub fn predict(
        &self,
        network: &Network,
        observations: &[f32],
        scratch: &mut Scratch,
        values: &mut Vec<f64>,
    ) {
        let Scratch { workspace, floats } = scratch;
        floats.clear();
        let input = match &self.input {
            Input::Raw => observations,
            Input::OneHot(states) => {
                floats.resize(observations.len() * states.n, 0.0);
                for (row, &state) in floats.chunks_exact_mut(states.n).zip(observations) {
                    row[states.observed(state)] = 1.0;
                }
                floats
            }
            Input::Standardized(moments) => {
                floats.extend(observations.iter().zip(moments.iter().cycle()).map(
                    |(&x, moments)| {
                        let score = (f64::from(x) - moments.mean) / moments.scale();
                        score.clamp(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE) as f32
                    },
                ));
                floats
            }
        };
        let unit = self.unit();
        values.clear();
        values.extend(
            network.forward(input, workspace).iter().map(|&y| f64::from(y) * unit + self.offset),
        );
    }

    fn unit(&self) -> f64 {
        self.returns.as_ref().map_or(1.0, Moments::uncentred_scale)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NetworkEstimator {
    online: NetworkModel,
    target: Option<Network>,
    optimizer: Optimizer,
    bounded_steps: bool,
    traces: BTreeMap<usize, Trace>,
    #[serde(skip)]
    gradient: Option<Floats>,
    #[serde(skip)]
    scratch: Scratch,
}

#[derive(Serialize, Deserialize)]
struct Trace {
    values: Floats,
    /// Applied when the next gradient is added, which saves a pass.
    decay: f32,
}

impl NetworkEstimator {
    pub fn new(plan: &NetworkPlan, space: &Space, rng: &mut Rng) -> Self {
        let (input, inputs) = match space {
            Space::Discrete(states) => (Input::OneHot(*states), states.n),
            _ if plan.normalize_obs => {
                (Input::Standardized(vec![Moments::default(); space.width()]), space.width())
            }
            _ => (Input::Raw, space.width()),
        };
        // The middle of the range is a weight of zero.
        let uniform = || {
            if plan.sparse_init > 0.0 && rng.random_bool(plan.sparse_init) {
                0.5
            } else {
                rng.random()
            }
        };
        let network = Network::new(inputs, &plan.hidden, plan.outputs, uniform)
            .with_layer_norm(plan.layer_norm);
        let scaling = Scaling {
            input,
            returns: plan.scale_rewards.then(Moments::default),
            offset: plan.initial_value,
        };
        Self {
            target: plan.target_network.then(|| network.clone()),
            optimizer: Optimizer::new(plan.rule, plan.max_grad_norm, &network),
            online: NetworkModel { scaling, network },
            bounded_steps: plan.bounded_steps,
            traces: BTreeMap::new(),
            gradient: None,
            scratch: Scratch::default(),
        }
    }
}

impl Scratch {
    /// The gradient of the last outputs, each weighted by its entry of `weights`.
    fn backward<'g>(
        &mut self,
        network: &Network,
        weights: impl Iterator<Item = f32>,
        gradient: &'g mut Option<Floats>,
    ) -> &'g Floats {
        let gradient = gradient.get_or_insert_with(|| network.zeros());
        self.floats.clear();
        self.floats.extend(weights);
        network.backward(&self.floats, &mut self.workspace, gradient);
        gradient
    }
}

impl Estimate for NetworkEstimator {
    fn predict(
        &mut self,
        weights: Weights,
        observations: &[f32],
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        let frozen = self.target.as_ref().filter(|_| weights == Weights::Frozen);
        let network = frozen.unwrap_or(&self.online.network);
        self.online.scaling.predict(network, observations, &mut self.scratch, values);
        Ok(())
    }

    fn step(&mut self, errors: &[f64], rate: f64) -> f64 {
        let (per_unit, network) = (1.0 / self.unit(), &mut self.online.network);
        let errors = errors.iter().map(|error| (error * per_unit) as f32);
        let ascent = self.scratch.backward(network, errors, &mut self.gradient);
        self.optimizer.step(network, ascent, -1.0, rate as f32)
    }

    fn step_along_trace(&mut self, step: TraceStep, mut rate: f64) -> f64 {
        let (error, network) = ((step.target - step.value) / self.unit(), &mut self.online.network);
        let chosen = (0..network.outputs()).map(|output| f32::from(output == step.output));
        let trace = self
            .traces
            .entry(step.stream)
            .or_insert_with(|| Trace { values: network.zeros(), decay: 0.0 });
        trace.values.mix(
            trace.decay,
            self.scratch.backward(network, chosen, &mut self.gradient),
            1.0,
        );
        trace.decay = step.decay as f32;
        if self.bounded_steps {
            rate = bounded_rate(rate, error, trace.values.sum_of_magnitudes());
        }
        self.optimizer.step(network, &trace.values, -error as f32, rate as f32)
    }

    fn clear_trace(&mut self, stream: usize) {
        if let Some(trace) = self.traces.get_mut(&stream) {
            trace.decay = 0.0;
        }
    }

    fn update_target(&mut self, tau: f64) {
        if let Some(target) = &mut self.target {
            target.approach(&self.online.network, tau as f32);
        }
    }

    fn notice(&mut self, observation: &[f32], discounted_return: f64) {
        if let Input::Standardized(moments) = &mut self.online.scaling.input {
            moments.iter_mut().zip(observation).for_each(|(moments, &x)| moments.add(x.into()));
        }
        if let Some(returns) = &mut self.online.scaling.returns {
            returns.add(discounted_return);
        }
    }

    fn unit(&self) -> f64 {
        self.online.scaling.unit()
    }

    fn is_finite(&self) -> bool {
        self.online.network.parameters().is_finite()
    }

    fn model(&self) -> Model {
        Model::Network(self.online.clone())
    }
}
