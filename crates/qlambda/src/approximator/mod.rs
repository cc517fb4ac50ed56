//! What represents the values: it predicts, and moves its predictions by given errors.

mod head;
mod input;
mod linear;
mod moments;
mod network;
mod network_model;
mod noisy;
mod pixel_moments;
mod scaling;
mod sparse_trace;

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

pub use head::HeadChoice;
pub(crate) use head::{Atom, Head, Options as HeadOptions};
pub(crate) use input::{Column, Input, MAX_STANDARD_SCORE};
pub(crate) use linear::{LinearEstimator, LinearModel, LinearPlan};
pub(crate) use network::{NetworkEstimator, NetworkPlan};
use network_model::Purpose;
pub(crate) use network_model::{NetworkModel, Surroundings};
use qlambda_nn::device::Device;
pub(crate) use scaling::Rescaling;
use serde::{Deserialize, Serialize};

use crate::{
    Extensions, Result, Space, UserError, features::Active, random::Rng, source::Record,
    space::Observed,
};

/// Which copy of the weights predicts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weights {
    /// Those that learn, with their noise if they have any.
    Online,
    /// The policy's: with no noise, and averaged if they are.
    Mean,
    /// The target network, or the online weights if there is none.
    Frozen,
}

/// One step of the backward view, for the single observation that was predicted last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TraceStep {
    pub stream: usize,
    pub output: usize,
    pub value: f64,
    pub target: f64,
    /// The value of the next state and action, as it stood in the target.
    pub next_value: f64,
    /// What the trace is multiplied by afterwards: γ times c, and 0 at an ending.
    pub decay: f64,
}

/// The length of a step's gradient. A device is not waited for, so there each comes a step late.
pub(crate) type Norm = Option<f64>;

/// Values are in the reward's units, row after row with one for each output.
pub(crate) trait Estimate {
    /// Moves all weights and the optimiser to a device, or with none to the host.
    fn move_to(&mut self, _device: Option<&Arc<dyn Device>>) {}

    /// Says that this prediction will be asked for, after any that were announced before, so that
    /// a device can make them all in one go.
    fn announce(&mut self, _weights: Weights, _observations: Observed) {}

    fn predict(
        &mut self,
        weights: Weights,
        observations: Observed,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError>;

    /// Takes one optimiser step that raises each value of the last online prediction in
    /// proportion to its error. Returns the gradient's [`Norm`].
    ///
    /// Each kind of step is given that prediction's observations again, so that none are copied.
    fn step(&mut self, observations: Observed, errors: &[f64], rate: f64) -> Norm;

    /// Adds the last online prediction to a trace, and steps along it. Returns the step's norm.
    fn step_along_trace(&mut self, observation: Observed, step: TraceStep, rate: f64) -> Norm;

    /// The norm that no step has returned yet.
    fn finish_step(&mut self) -> Norm {
        None
    }

    fn clear_trace(&mut self, stream: usize);

    /// Moves the target network the share `tau` of the way to the online weights.
    fn update_target(&mut self, tau: f64);

    /// Sees each observation and the discounted sum of rewards so far, to learn their scales.
    fn notice(&mut self, _observation: Observed, _discounted_return: f64) {}

    /// Sees the targets that are about to be learned, to learn their scale. No value changes.
    fn follow_targets(&mut self, _targets: &[f64], _samples: &[usize]) {}

    /// Itself, if it predicts distributions.
    fn distributions(&mut self) -> Option<&mut dyn Distributions> {
        None
    }

    /// The size of error that counts as 1 in a loss.
    fn unit(&self) -> f64 {
        1.0
    }

    fn is_finite(&self) -> bool;

    /// A copy of the online weights.
    fn model(&self) -> Model;
}

/// A position is the index of a value in the last prediction.
pub(crate) trait Distributions {
    /// Makes room for the returns that these transitions can lead to.
    fn cover(&mut self, records: &[Record]);

    /// Appends the distribution at `position`, as seen from before `record`, with mass `weight`.
    fn push_atoms(&self, position: usize, record: Record, weight: f64, atoms: &mut Vec<Atom>);

    /// Whether a target's mean lies beyond a bound that the user set.
    fn clips(&self, target: f64) -> bool;

    /// Gives the loss at `position`, and keeps its gradient times `weight`. `target` is used up.
    fn compare(&mut self, position: usize, target: &mut [Atom], weight: f64) -> f64;

    /// Takes one optimiser step down the gradients that were kept, and returns its norm.
    fn step_on_comparisons(&mut self, observations: Observed, rate: f64) -> Norm;
}

pub(crate) enum ApproximatorPlan {
    Linear(LinearPlan),
    Network(Box<NetworkPlan>),
}

/// Weights that learn.
#[derive(Serialize, Deserialize)]
pub(crate) enum Estimator {
    Linear(Box<LinearEstimator>),
    Network(Box<NetworkEstimator>),
}

impl Estimator {
    pub fn new(plan: &ApproximatorPlan, space: &Space, rng: &mut Rng) -> Self {
        match plan {
            ApproximatorPlan::Linear(plan) => {
                Self::Linear(Box::new(LinearEstimator::new(plan, space, rng)))
            }
            ApproximatorPlan::Network(plan) => {
                Self::Network(Box::new(NetworkEstimator::new(plan, rng)))
            }
        }
    }

    pub fn attach(&mut self, extensions: &Extensions) -> Result<()> {
        match self {
            Self::Linear(linear) => linear.online.encoder.attach(extensions),
            Self::Network(_) => Ok(()),
        }
    }
}

impl Deref for Estimator {
    type Target = dyn Estimate;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Linear(linear) => &**linear,
            Self::Network(network) => &**network,
        }
    }
}

impl DerefMut for Estimator {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Linear(linear) => &mut **linear,
            Self::Network(network) => &mut **network,
        }
    }
}

/// Weights that only predict.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Model {
    Linear(LinearModel),
    Network(Box<NetworkModel>),
}

/// The memory that a [`Model`] predicts in.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModelScratch {
    active: Vec<Active>,
    packed: crate::space::Observations,
    network: network_model::Scratch,
}

impl Model {
    pub fn predict(
        &self,
        observations: &[f32],
        scratch: &mut ModelScratch,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        match self {
            Self::Linear(model) => model.predict(observations, &mut scratch.active, values),
            Self::Network(model) => {
                let packed =
                    model.surroundings.input.packing.pack(observations, &mut scratch.packed);
                model.predict(&model.network, packed, Purpose::Values, &mut scratch.network, values)
            }
        }
    }

    pub fn attach(&mut self, extensions: &Extensions) -> Result<()> {
        match self {
            Self::Linear(model) => model.encoder.attach(extensions),
            Self::Network(_) => Ok(()),
        }
    }
}

/// Writes the mean of what `predict` gives for each of `count` estimators.
pub(crate) fn predict_mean(
    count: usize,
    mean: &mut Vec<f64>,
    spare: &mut Vec<f64>,
    mut predict: impl FnMut(usize, &mut Vec<f64>) -> Result<(), UserError>,
) -> Result<(), UserError> {
    predict(0, mean)?;
    for index in 1..count {
        predict(index, spare)?;
        mean.iter_mut()
            .zip(&*spare)
            .for_each(|(mean, value)| *mean += (value - *mean) / (index + 1) as f64);
    }
    Ok(())
}

/// Stream Q(λ)'s step size (Elsayed et al., 2024): shortened until the update cannot overshoot.
fn bounded_rate(rate: f64, error: f64, trace_magnitude: f64) -> f64 {
    const SAFETY: f64 = 2.0;
    rate / (rate * SAFETY * error.abs().max(1.0) * trace_magnitude).max(1.0)
}
