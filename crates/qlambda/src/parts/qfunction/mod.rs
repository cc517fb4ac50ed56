//! What represents the values. A [`QFunction`] learns, and a [`Model`] is a copy that only predicts.

mod column_input;
mod decay;
mod deciding;
mod embeddings;
mod ensemble;
mod input;
mod linear;
mod list_input;
mod model;
mod network;
mod network_model;
mod noise;
mod parameters;
mod pixel_moments;
mod previous_input;
mod rescaling;
mod sparse_trace;
mod view;

use std::sync::Arc;

pub(crate) use deciding::{Levels, Offer};
pub(crate) use embeddings::{EMBEDDING_WIDTH, Embeddings};
pub(crate) use ensemble::{Ensemble, TargetUpdates};
pub(crate) use input::{Column, FAINT_SWITCH, Input, InputSpec, MAX_STANDARD_SCORE, codes_of};
pub(crate) use linear::{LinearModel, LinearOptions, LinearQ};
pub(crate) use list_input::{SIZE_SCALE, USUAL_SIZE};
pub(crate) use model::{Model, ModelScratch, ModelSpec, predict_mean};
pub(crate) use network::{NetworkOptions, NetworkQ};
pub(crate) use network_model::{NetworkModel, NetworkSpec};
use qlambda_nn::{ParameterBuffer, device::Device};
pub(crate) use rescaling::Rescaling;
pub(crate) use view::View;

use crate::{
    UserError,
    base::{space::Observed, state::Stateful},
    parts::heads::{Atom, Prediction, Scale, Support, Term},
};

/// Which copy of the weights predicts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Weights {
    /// Those that learn, with their noise if they have any.
    Online,
    /// The policy's: with no noise, and averaged if they are.
    Policy,
    /// The target network, or the online weights if there is none.
    Target,
}

/// Randomness in the values themselves, for an explorer to act on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Perturbation {
    None,
    /// Learned noise on the weights, which starts at `scale` over the root of a layer's inputs.
    Noise {
        scale: f32,
    },
    /// An ensemble whose members' values start about `scale` apart.
    Priors {
        members: usize,
        scale: f64,
    },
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
    /// What the trace is multiplied by afterwards: γλc, and 0 at an ending.
    pub decay: f64,
}

/// Values are `[row, objective, action]`, in the reward's units. A step gives its gradient's norm; a device is
/// not waited for, so there each norm comes a step late.
pub(crate) trait QFunction: Stateful + Send {
    fn predict(
        &mut self,
        weights: Weights,
        observations: Observed,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError>;

    /// As [`predict`](Self::predict) with the online weights, but only the value of each row's `taken` action is read.
    fn predict_taken(
        &mut self,
        observations: Observed,
        _taken: &mut dyn Iterator<Item = usize>,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        self.predict(Weights::Online, observations, values)
    }

    /// For factored actions and candidates. The values are
    /// `[row, objective, 2]`: the best action's, and that of the one with these `levels`.
    fn decide(
        &mut self,
        _weights: Weights,
        _observations: Observed,
        _levels: Levels,
        _values: &mut Vec<f64>,
    ) {
        unreachable!("the plan gives such actions a network")
    }

    /// For a network with memory: writes its state after each sequence, `[sequence, state]`.
    fn unroll(&mut self, _weights: Weights, _observations: Observed, _states: &mut Vec<f32>) {
        unreachable!("the plan gives memory only to a network")
    }

    /// The head's outputs in the last prediction, if there is a head.
    fn prediction(&self) -> Option<Prediction<'_>> {
        None
    }

    /// Takes one optimiser step on the loss of the last online prediction, whose `observations`
    /// are given again so that none are copied. `atoms` are used up.
    fn step(
        &mut self,
        observations: Observed,
        terms: &mut [Term],
        atoms: &mut [Atom],
        rate: f64,
    ) -> Option<f64>;

    /// Adds the last online prediction's gradient to a trace, and steps along it.
    fn step_along_trace(
        &mut self,
        observation: Observed,
        step: TraceStep,
        rate: f64,
    ) -> Option<f64>;

    fn clear_trace(&mut self, stream: usize);

    /// A Polyak update: moves the target network the share `tau` of the way to the online weights.
    fn update_target(&mut self, tau: f64);

    /// Sees each observation and the discounted sum of rewards so far, to learn their scales.
    fn update_normalizers(&mut self, _observation: Observed, _discounted_return: f64) {}

    /// Sees the targets of the rows that are about to be learned, to learn their scale. No value changes.
    fn rescale(&mut self, _objective: usize, _targets: &[f64], _rows: &[usize]) {}

    /// Gives an objective's outputs another scale, which changes its values.
    fn restart_scale(&mut self, _objective: usize, _scale: Scale) {}

    /// Its head's.
    fn support(&self) -> Option<&Support> {
        None
    }

    fn support_mut(&mut self) -> Option<&mut Support> {
        None
    }

    fn is_finite(&self) -> bool;

    /// A copy of the policy's weights, on the host.
    fn snapshot(&self) -> Model;

    /// What makes a model of its shape.
    fn spec(&self) -> ModelSpec;

    /// Takes the weights of a model with the same [`spec`](Self::spec). Both must be on the host.
    fn adopt(&mut self, model: &Model);

    /// The online weights of a network.
    fn parameters_mut(&mut self) -> Option<&mut ParameterBuffer> {
        None
    }

    /// Moves all weights and the optimiser to a device, or with none to the host.
    fn move_to(&mut self, _device: Option<&Arc<dyn Device>>) {}

    /// Says that this prediction will be asked for, after any that were enqueued before, so that a
    /// device can make them all in one go.
    fn enqueue(&mut self, _weights: Weights, _observations: Observed) {}

    /// Waits for the norm that no step has given yet.
    fn synchronize(&mut self) -> Option<f64> {
        None
    }
}

/// Stream Q(λ)'s step size (Elsayed et al., 2024): shortened until the update cannot overshoot.
fn bounded_rate(rate: f64, error: f64, trace_magnitude: f64) -> f64 {
    const SAFETY: f64 = 2.0;
    rate / (rate * SAFETY * error.abs().max(1.0) * trace_magnitude).max(1.0)
}
