//! Gradient descent with clipping, each rule in one pass over the parameters.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    floats::{Floats, flush},
    isa::{Isa, vectorized},
    network::Network,
};

/// How a gradient becomes a step. The formulas are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    /// The gradient times the learning rate.
    Sgd,
    /// Divides by the root of a running mean of squares, which keeps 0.99 of itself each step.
    RmsProp {
        /// Added to the root.
        epsilon: f32,
    },
    /// Adam, with β₁ = 0.9 and β₂ = 0.999.
    Adam {
        /// Added to the root of the second moment.
        epsilon: f32,
    },
}

const RMSPROP_DECAY: f64 = 0.99;
const ADAM_DECAYS: [f64; 2] = [0.9, 0.999];

/// A [`Rule`] and what it remembers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Optimizer {
    rule: Rule,
    max_norm: f32,
    means: Floats,
    squares: Floats,
    /// Adam's decays to the power of the steps taken. Products repeat everywhere; `powi` may not.
    decay_powers: [f64; 2],
    #[serde(skip)]
    isa: Isa,
}

impl Optimizer {
    /// An optimiser for `network` that shortens gradients longer than `max_norm`.
    pub fn new(rule: Rule, max_norm: f32, network: &Network) -> Self {
        let (means, squares) = match rule {
            Rule::Sgd => Default::default(),
            Rule::RmsProp { .. } => (Floats::default(), network.zeros()),
            Rule::Adam { .. } => (network.zeros(), network.zeros()),
        };
        Self { rule, max_norm, means, squares, decay_powers: [1.0; 2], isa: Isa::default() }
    }

    /// Computes with `isa` instead of the default.
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// Descends the gradient `scale * direction`, and returns its norm before clipping.
    /// If that norm is not finite, nothing changes.
    pub fn step(
        &mut self,
        network: &mut Network,
        direction: &Floats,
        scale: f32,
        learning_rate: f32,
    ) -> f64 {
        assert_eq!(network.parameters.lines.len(), direction.lines.len());
        let norm = direction.norm(self.isa) * f64::from(scale.abs());
        if !norm.is_finite() {
            return norm;
        }
        let scale = scale * (f64::from(self.max_norm) / norm).min(1.0) as f32;
        let weights = &mut network.parameters;
        match self.rule {
            Rule::Sgd => weights.mix(1.0, direction, -learning_rate * scale),
            Rule::RmsProp { epsilon } => {
                self.rmsprop(weights, direction, scale, learning_rate, epsilon)
            }
            Rule::Adam { epsilon } => self.adam(weights, direction, scale, learning_rate, epsilon),
        }
        norm
    }

    fn rmsprop(
        &mut self,
        weights: &mut Floats,
        direction: &Floats,
        scale: f32,
        rate: f32,
        epsilon: f32,
    ) {
        let lines = weights.lines.iter_mut().zip(&direction.lines).zip(&mut self.squares.lines);
        vectorized!(self.isa, simd => {
            for ((weight, direction), square) in lines {
                let gradient = direction.load(simd) * scale;
                let second = running_mean(simd, square.load(simd), gradient * gradient, RMSPROP_DECAY);
                square.store(second);
                let step = gradient / (second.sqrt() + epsilon);
                weight.store(step.mul_add_precise(-rate, weight.load(simd)));
            }
        })
    }

    fn adam(
        &mut self,
        weights: &mut Floats,
        direction: &Floats,
        scale: f32,
        rate: f32,
        epsilon: f32,
    ) {
        for (power, decay) in self.decay_powers.iter_mut().zip(ADAM_DECAYS) {
            *power = if *power < f64::EPSILON { 0.0 } else { *power * decay };
        }
        // Both bias corrections are folded into the two constants.
        let root = (1.0 - self.decay_powers[1]).sqrt();
        let rate = (f64::from(rate) * root / (1.0 - self.decay_powers[0])) as f32;
        let epsilon = (f64::from(epsilon) * root) as f32;

        let moments = self.means.lines.iter_mut().zip(&mut self.squares.lines);
        let lines = weights.lines.iter_mut().zip(&direction.lines).zip(moments);
        vectorized!(self.isa, simd => {
            for ((weight, direction), (mean, square)) in lines {
                let gradient = direction.load(simd) * scale;
                let first = running_mean(simd, mean.load(simd), gradient, ADAM_DECAYS[0]);
                let second = running_mean(simd, square.load(simd), gradient * gradient, ADAM_DECAYS[1]);
                mean.store(first);
                square.store(second);
                let step = first / (second.sqrt() + epsilon);
                weight.store(step.mul_add_precise(-rate, weight.load(simd)));
            }
        })
    }
}

type Lanes<S> = fearless_simd::f32x16<S>;

#[inline(always)]
fn running_mean<S: Simd>(simd: S, mean: Lanes<S>, sample: Lanes<S>, decay: f64) -> Lanes<S> {
    flush(simd, sample.mul_add_precise((1.0 - decay) as f32, mean * decay as f32))
}
