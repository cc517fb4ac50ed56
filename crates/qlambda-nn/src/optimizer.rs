//! Gradient descent with clipping, each rule in one pass over the parameters.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    floats::{Floats, Line, flush},
    isa::{Isa, vectorized},
    network::Network,
    team,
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
    /// Divides by the gradient's running deviation, whose means keep 0.95 of themselves each step.
    CenteredRmsProp {
        /// Added to the deviation.
        epsilon: f32,
    },
    /// Adam, with β₁ = 0.9 and β₂ = 0.999.
    Adam {
        /// Added to the root of the second moment.
        epsilon: f32,
    },
}

const RMSPROP_DECAY: f64 = 0.99;
const CENTERED_DECAY: f64 = 0.95;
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
            Rule::CenteredRmsProp { .. } | Rule::Adam { .. } => (network.zeros(), network.zeros()),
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
        let (weights, mut rate) = (&mut network.parameters, learning_rate);
        let epsilon = match self.rule {
            Rule::Sgd => {
                weights.mix(1.0, direction, -rate * scale);
                return norm;
            }
            Rule::RmsProp { epsilon } | Rule::CenteredRmsProp { epsilon } => epsilon,
            Rule::Adam { epsilon } => {
                for (power, decay) in self.decay_powers.iter_mut().zip(ADAM_DECAYS) {
                    *power = if *power < f64::EPSILON { 0.0 } else { *power * decay };
                }
                // Both bias corrections are folded into the two constants.
                let root = (1.0 - self.decay_powers[1]).sqrt();
                rate = (f64::from(rate) * root / (1.0 - self.decay_powers[0])) as f32;
                (f64::from(epsilon) * root) as f32
            }
        };
        let (step, part) = (Step { rule: self.rule, scale, rate, epsilon }, weights.part());
        let mut means = self.means.lines.chunks_mut(part);
        let moments = self
            .squares
            .lines
            .chunks_mut(part)
            .map(|squares| (means.next().unwrap_or_default(), squares));
        let parts = weights.lines.chunks_mut(part).zip(direction.lines.chunks(part)).zip(moments);
        team::share(
            parts,
            |((weights, direction), (means, squares))| vectorized!(self.isa, simd => step.take(simd, weights, direction, means, squares)),
        );
        norm
    }
}

/// One step of a rule that keeps running means.
#[derive(Clone, Copy)]
struct Step {
    rule: Rule,
    scale: f32,
    rate: f32,
    epsilon: f32,
}

impl Step {
    #[inline(always)]
    fn take<S: Simd>(
        self,
        simd: S,
        weights: &mut [Line],
        direction: &[Line],
        means: &mut [Line],
        squares: &mut [Line],
    ) {
        let lines = weights.iter_mut().zip(direction).zip(squares);
        match self.rule {
            Rule::Sgd => unreachable!("plain descent keeps no means"),
            Rule::RmsProp { .. } => {
                for ((weight, direction), square) in lines {
                    let gradient = direction.load(simd) * self.scale;
                    let second = follow(simd, square, gradient * gradient, RMSPROP_DECAY);
                    self.descend(simd, weight, gradient, second);
                }
            }
            Rule::CenteredRmsProp { .. } => {
                for (((weight, direction), square), mean) in lines.zip(means) {
                    let gradient = direction.load(simd) * self.scale;
                    let first = follow(simd, mean, gradient, CENTERED_DECAY);
                    let second = follow(simd, square, gradient * gradient, CENTERED_DECAY);
                    // Rounding can leave the variance of a steady gradient just below zero.
                    let variance = first.mul_add_precise(-first, second).abs();
                    self.descend(simd, weight, gradient, flush(simd, variance));
                }
            }
            Rule::Adam { .. } => {
                for (((weight, direction), square), mean) in lines.zip(means) {
                    let gradient = direction.load(simd) * self.scale;
                    let first = follow(simd, mean, gradient, ADAM_DECAYS[0]);
                    let second = follow(simd, square, gradient * gradient, ADAM_DECAYS[1]);
                    self.descend(simd, weight, first, second);
                }
            }
        }
    }

    #[inline(always)]
    fn descend<S: Simd>(self, simd: S, weight: &mut Line, first: Lanes<S>, second: Lanes<S>) {
        let step = first / (second.sqrt() + self.epsilon);
        weight.store(step.mul_add_precise(-self.rate, weight.load(simd)));
    }
}

type Lanes<S> = fearless_simd::f32x16<S>;

/// Moves a running mean toward `sample`, and gives it.
#[inline(always)]
fn follow<S: Simd>(simd: S, mean: &mut Line, sample: Lanes<S>, decay: f64) -> Lanes<S> {
    let moved = sample.mul_add_precise((1.0 - decay) as f32, mean.load(simd) * decay as f32);
    let moved = flush(simd, moved);
    mean.store(moved);
    moved
}
