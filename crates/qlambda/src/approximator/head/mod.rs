//! From a network's outputs to values, and from a target to the outputs' gradient.
//!
//! Each action has `width` outputs. All numbers here are in the network's own units.

mod categorical;
mod dueling;
mod quantile;

use categorical::Categorical;
use quantile::Quantiles;
use serde::{Deserialize, Serialize};

use crate::{Result, Settings, learner::Rule, onnx::Tensor, settings::choice, source::Record};

choice! {
    /// What a network predicts for each action.
    HeadChoice {
        /// The mean return.
        Scalar = "scalar",
        /// The probabilities of evenly spaced returns.
        Categorical = "categorical",
        /// The returns at evenly spaced probabilities.
        Quantile = "quantile",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Kind {
    Scalar,
    Categorical(Categorical),
    Quantile(Quantiles),
}

/// The [`Distribution`] in a borrowed [`Kind`], if it has one.
macro_rules! distribution {
    ($kind:expr) => {
        match $kind {
            Kind::Scalar => None,
            Kind::Categorical(own) => Some(own),
            Kind::Quantile(own) => Some(own),
        }
    };
}

impl HeadChoice {
    pub(crate) fn plan(self, options: Options) -> Result<Kind> {
        Ok(match self {
            Self::Scalar => Kind::Scalar,
            Self::Categorical => Kind::Categorical(Categorical::plan(options)?),
            Self::Quantile => Kind::Quantile(Quantiles::plan(options)),
        })
    }
}

/// What a head is planned from. It reads its own settings with `take!`.
pub(crate) struct Options<'a> {
    pub wanted: &'a mut Settings,
    pub in_effect: &'a mut Settings,
    pub rule: &'a Rule,
}

/// A point of a distribution of returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Atom {
    pub location: f32,
    pub mass: f32,
}

/// How one action's outputs describe a distribution of returns.
pub(crate) trait Distribution {
    /// Outputs for each action.
    fn width(&self) -> usize;

    /// Whether the outputs are returns themselves, which can then be shifted and scaled.
    fn has_returns_as_outputs(&self) -> bool;

    /// Turns what the network gives, for any number of actions, into what the other methods take.
    fn activate(&self, _outputs: &mut [f32]) {}

    fn mean(&self, outputs: &[f32]) -> f32;

    /// The activation and the mean for export, from `[row, action, output]` to `[row, action]`.
    fn export_means<'g>(&self, outputs: Tensor<'g>) -> Tensor<'g>;

    fn push_atoms(&self, outputs: &[f32], atoms: &mut Vec<Atom>);

    /// `descent` gets minus the loss's gradient by what the network gave.
    fn loss(&self, outputs: &[f32], target: &[Atom], descent: &mut [f32]) -> f32;

    /// Makes room for the returns that these transitions can lead to.
    fn cover(&mut self, _records: &[Record]) {}

    /// Whether a return lies beyond a bound that the user set.
    fn clips(&self, _location: f32) -> bool {
        false
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    pub kind: Kind,
    pub actions: usize,
    pub dueling: bool,
}

impl Head {
    #[inline]
    pub fn distribution(&self) -> Option<&dyn Distribution> {
        distribution!(&self.kind)
    }

    pub fn distribution_mut(&mut self) -> Option<&mut dyn Distribution> {
        distribution!(&mut self.kind)
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.distribution().map_or(1, Distribution::width)
    }

    pub fn has_returns_as_outputs(&self) -> bool {
        self.distribution().is_none_or(Distribution::has_returns_as_outputs)
    }

    /// The outputs that the network needs. A dueling one has the state's own after the actions'.
    pub fn network_outputs(&self) -> usize {
        (self.actions + usize::from(self.dueling)) * self.width()
    }

    /// Whether adding a constant to this output of the network adds it to values.
    pub fn shifts_values(&self, output: usize) -> bool {
        !self.dueling || output >= self.actions * self.width()
    }

    /// Turns the network's outputs into each action's value, probabilities or quantiles.
    pub fn forward(&self, outputs: &mut Vec<f32>) {
        if self.dueling {
            dueling::combine(outputs, self.actions, self.width());
        }
        self.distribution().inspect(|own| own.activate(outputs));
    }

    /// Turns a gradient by action into one of the network's outputs.
    pub fn backward(&self, gradient: &mut Vec<f32>) {
        if self.dueling {
            dueling::split_gradient(gradient, self.actions, self.width());
        }
    }
}
