//! What an accelerator must do to hold networks.
//!
//! A [`ParameterBuffer`](crate::ParameterBuffer) has the same layout on a device, so moving it is a
//! plain copy. A device only enqueues what it is asked; nothing need happen before
//! [`Device::submit`] or [`Device::synchronize`].

use std::{any::Any, fmt::Debug, sync::Arc};

use crate::{
    Inputs, Rule,
    program::{Program, Step},
};

/// Something that a [`Device`] holds, and only it understands.
pub type Handle = Arc<dyn Any + Send + Sync>;

/// An accelerator. After a [`failure`](Self::failure) it does nothing, and all that it gives is NaN.
pub trait Device: Debug + Send + Sync {
    /// What people call it.
    fn name(&self) -> &str;

    /// What went wrong first, if anything has.
    fn failure(&self) -> Option<String>;

    /// The most floats in one array.
    fn largest_array(&self) -> usize;

    /// A new array of this many zeros.
    fn zeros(&self, floats: usize) -> Handle;

    /// Overwrites an array.
    fn write(&self, array: &Handle, floats: &[f32]);

    /// A ticket for what an array holds now.
    fn read(&self, array: &Handle) -> Handle;

    /// Changes each number of an array.
    fn change(&self, array: &Handle, change: Change);

    /// The memory for passes through one program.
    fn workspace(&self, program: &Program) -> Handle;

    /// A ticket for the outputs of [`Network::forward`](crate::Network::forward).
    fn forward(&self, workspace: &Handle, parameters: &Handle, inputs: Inputs) -> Handle;

    /// A ticket for what [`Network::last_states`](crate::Network::last_states) gives.
    fn last_states(&self, workspace: &Handle) -> Handle;

    /// As [`Network::backward`](crate::Network::backward).
    fn backward(
        &self,
        workspace: &Handle,
        parameters: &Handle,
        output_gradient: &[f32],
        gradient: &Handle,
    );

    /// Takes an optimiser's step, and gives a ticket for the norm of its `direction`.
    fn optimize(&self, step: OptimizerStep) -> Handle;

    /// Begins all enqueued work, and does not wait for it.
    fn submit(&self);

    /// Waits for the numbers of a ticket, and with them for those of all tickets so far.
    fn synchronize(&self, ticket: &Handle) -> Vec<f32>;
}

/// What an array becomes.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// Another.
    Copy(&'a Handle),
    /// The first factor times itself, plus the second times another.
    Mix(f32, f32, &'a Handle),
    /// Itself times another.
    Multiply(&'a Handle),
    /// The first, plus the product of the other two.
    ProductSum([&'a Handle; 3]),
    /// As [`Network::rescale_outputs`](crate::Network::rescale_outputs), with the last step, a
    /// factor and each output's shift.
    RescaleOutputs(&'a Step, f32, &'a [f32]),
    /// As [`Network::fill_with_outer_products`](crate::Network::fill_with_outer_products). For each
    /// dense layer in turn, the numbers are those of its outputs and then of its inputs.
    OuterProducts(&'a Program, &'a [f32]),
}

/// One step of an [`Optimizer`](crate::Optimizer). Nothing changes if the gradient's norm is not finite.
#[derive(Clone, Copy, Debug)]
pub struct OptimizerStep<'a> {
    /// Its `epsilon` has Adam's bias correction in it.
    pub rule: Rule,
    /// What the running means of gradients and of their squares keep of themselves.
    pub decays: [f64; 2],
    /// With Adam's bias correction.
    pub learning_rate: f32,
    /// A longer gradient is shortened to this.
    pub max_norm: f32,
    /// The gradient is `direction` times this.
    pub scale: f32,
    /// See `scale`.
    pub direction: &'a Handle,
    /// What moves.
    pub parameters: &'a Handle,
    /// Those running means, where the rule has them.
    pub moments: [Option<&'a Handle>; 2],
}

/// A [`Handle`] with its device.
#[derive(Clone, Debug)]
pub(crate) struct Remote {
    pub device: Arc<dyn Device>,
    pub handle: Handle,
}

impl Remote {
    pub fn beside(&self, handle: Handle) -> Self {
        Self { device: self.device.clone(), handle }
    }
}

/// Numbers that a device has been asked for.
#[derive(Clone, Debug)]
pub struct Pending(pub(crate) Remote);

impl Pending {
    /// Waits for them, unless an earlier synchronisation has brought them.
    pub fn synchronize(self) -> Vec<f32> {
        self.0.device.synchronize(&self.0.handle)
    }
}
