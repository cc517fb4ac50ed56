//! From a network's outputs to values, and from a target to the outputs' gradient.
//!
//! Each action has `width` outputs. All numbers here are in the network's own units.

mod categorical;
mod dueling;
mod quantile;

pub(crate) use categorical::Categorical;
pub(crate) use quantile::Quantiles;
use serde::{Deserialize, Serialize};

/// A point of a distribution of returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Atom {
    pub location: f32,
    pub mass: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Kind {
    Scalar,
    Categorical(Categorical),
    Quantile(Quantiles),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    pub kind: Kind,
    pub actions: usize,
    pub dueling: bool,
}

impl Head {
    pub fn width(&self) -> usize {
        match &self.kind {
            Kind::Scalar => 1,
            Kind::Categorical(head) => head.atoms,
            Kind::Quantile(head) => head.count,
        }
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
        if let Kind::Categorical(head) = &self.kind {
            qlambda_nn::softmax(outputs, head.atoms);
        }
    }

    /// Turns a gradient by action into one of the network's outputs.
    pub fn backward(&self, gradient: &mut Vec<f32>) {
        if self.dueling {
            dueling::split_gradient(gradient, self.actions, self.width());
        }
    }

    /// The mean of one action's outputs.
    #[inline]
    pub fn value(&self, outputs: &[f32]) -> f32 {
        match &self.kind {
            Kind::Scalar => outputs[0],
            Kind::Categorical(head) => head.mean(outputs),
            Kind::Quantile(_) => outputs.iter().sum::<f32>() / outputs.len() as f32,
        }
    }

    /// One action's distribution.
    pub fn atoms(&self, outputs: &[f32]) -> impl Iterator<Item = Atom> {
        let share = 1.0 / outputs.len() as f32;
        outputs.iter().enumerate().map(move |(index, &output)| match &self.kind {
            Kind::Categorical(head) => Atom { location: head.location(index), mass: output },
            Kind::Scalar | Kind::Quantile(_) => Atom { location: output, mass: share },
        })
    }

    /// The loss of one action's outputs against a distribution. `descent` gets minus its gradient.
    pub fn loss(&self, outputs: &[f32], target: &[Atom], descent: &mut [f32]) -> f32 {
        match &self.kind {
            Kind::Categorical(head) => head.loss(outputs, target, descent),
            Kind::Quantile(head) => head.loss(outputs, target, descent),
            Kind::Scalar => unreachable!("a scalar head is given errors, not distributions"),
        }
    }
}
