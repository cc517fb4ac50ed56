//! Gradient descent with clipping, each rule in one pass over the parameters.

use std::sync::Arc;

use fearless_simd::prelude::*;

use crate::{
    Error, Graph, NamedArray,
    buffer::{ParameterBuffer, flush},
    device::{Device, OptimizerStep, Pending},
    isa::{Isa, vectorized},
    matrix::Line,
    network::Network,
    thread_pool,
};

/// How a gradient becomes a step. The formulas are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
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

impl Rule {
    /// Whether it keeps a running mean of the gradient, and one of its square.
    fn moments(self) -> [bool; 2] {
        [matches!(self, Self::CenteredRmsProp { .. } | Self::Adam { .. }), self != Self::Sgd]
    }

    /// What its running mean of squares keeps of itself in each step.
    pub fn square_decay(self) -> f64 {
        match self {
            Self::Sgd | Self::RmsProp { .. } => RMSPROP_DECAY,
            Self::CenteredRmsProp { .. } => CENTERED_DECAY,
            Self::Adam { .. } => ADAM_DECAYS[1],
        }
    }

    /// Its `epsilon`, unless it divides by nothing.
    pub fn epsilon(self) -> Option<f32> {
        match self {
            Self::Sgd => None,
            Self::RmsProp { epsilon }
            | Self::CenteredRmsProp { epsilon }
            | Self::Adam { epsilon } => Some(epsilon),
        }
    }
}

const RMSPROP_DECAY: f64 = 0.99;
const CENTERED_DECAY: f64 = 0.95;
const ADAM_DECAYS: [f64; 2] = [0.9, 0.999];

/// A [`Rule`] and what it remembers.
#[derive(Clone, Debug)]
pub struct Optimizer {
    rule: Rule,
    max_norm: f32,
    means: ParameterBuffer,
    squares: ParameterBuffer,
    /// Adam's decays to the power of the steps taken. Products repeat everywhere; `powi` may not.
    decay_powers: [f64; 2],
    isa: Isa,
    /// The norm of the last step's direction, and its scale, while a device has it.
    unread: Option<(Pending, f32)>,
}

/// What an [`Optimizer`] has learned. Moments that its rule lacks have no arrays.
#[derive(Clone, Debug, PartialEq)]
pub struct OptimizerState {
    /// The running means of the gradient.
    pub first_moments: Vec<NamedArray>,
    /// The running means of its square.
    pub second_moments: Vec<NamedArray>,
    /// Adam's β₁ and β₂ to the power of the steps taken; ones for any other rule.
    pub decay_powers: [f64; 2],
}

impl Optimizer {
    /// An optimiser for `network` that shortens gradients longer than `max_norm`.
    pub fn new(rule: Rule, max_norm: f32, network: &Network) -> Self {
        let zeros = |is_kept| if is_kept { network.zeros() } else { ParameterBuffer::default() };
        let [means, squares] = rule.moments().map(zeros);
        let (decay_powers, isa) = ([1.0; 2], Isa::default());
        Self { rule, max_norm, means, squares, decay_powers, isa, unread: None }
    }

    /// Its state, as the optimiser of a network of `graph`.
    pub fn state(&self, graph: &Graph) -> OptimizerState {
        let arrays = |is_kept, buffer| if is_kept { graph.to_arrays(buffer) } else { Vec::new() };
        let [has_means, has_squares] = self.rule.moments();
        OptimizerState {
            first_moments: arrays(has_means, &self.means),
            second_moments: arrays(has_squares, &self.squares),
            decay_powers: self.decay_powers,
        }
    }

    /// Goes on, on the host, from the [`state`](Self::state) of an optimiser with the same rule.
    pub fn load_state(&mut self, graph: &Graph, state: &OptimizerState) -> Result<(), Error> {
        let buffer = |is_kept, arrays: &[NamedArray]| match (is_kept, arrays) {
            (true, _) => graph.buffer_from_arrays(arrays),
            (false, []) => Ok(ParameterBuffer::default()),
            (false, _) => Err(Error("the moments are those of another optimiser".into())),
        };
        let [has_means, has_squares] = self.rule.moments();
        (self.means, self.squares) =
            (buffer(has_means, &state.first_moments)?, buffer(has_squares, &state.second_moments)?);
        self.decay_powers = state.decay_powers;
        Ok(())
    }

    /// Computes with `isa` instead of the default.
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// Moves what it remembers to a device, or with none back to the host.
    pub fn move_to(&mut self, device: Option<&Arc<dyn Device>>) {
        self.means.move_to(device);
        self.squares.move_to(device);
    }

    /// Descends the gradient `scale * direction`, and returns its norm before clipping. If that
    /// norm is not finite, nothing changes. A device is not waited for, so there the norm is that
    /// of the step before, and [`synchronize`](Self::synchronize) gives the last.
    pub fn step(
        &mut self,
        network: &mut Network,
        direction: &ParameterBuffer,
        scale: f32,
        learning_rate: f32,
    ) -> Option<f64> {
        let Some(remote) = network.parameters.remote() else {
            return Some(self.step_on_host(
                &mut network.parameters,
                direction,
                scale,
                learning_rate,
            ));
        };
        let (earlier, (rule, learning_rate)) = (self.synchronize(), self.advance(learning_rate));
        let ticket = remote.device.optimize(OptimizerStep {
            rule,
            decays: match rule {
                Rule::Adam { .. } => ADAM_DECAYS,
                _ => [rule.square_decay(); 2],
            },
            learning_rate,
            max_norm: self.max_norm,
            scale,
            direction: direction.handle(),
            parameters: &remote.handle,
            moments: [&self.means, &self.squares].map(|moment| Some(&moment.remote()?.handle)),
        });
        self.unread = Some((Pending(remote.beside(ticket)), scale));
        earlier
    }

    /// The norm that [`step`](Self::step) has yet to give, if there is one.
    pub fn synchronize(&mut self) -> Option<f64> {
        let (norm, scale) = self.unread.take()?;
        Some(f64::from(norm.synchronize()[0]) * f64::from(scale.abs()))
    }

    /// The next step's rule and learning rate, with Adam's bias corrections folded into them.
    fn advance(&mut self, rate: f32) -> (Rule, f32) {
        let Rule::Adam { epsilon } = self.rule else { return (self.rule, rate) };
        for (power, decay) in self.decay_powers.iter_mut().zip(ADAM_DECAYS) {
            *power = if *power < f64::EPSILON { 0.0 } else { *power * decay };
        }
        let root = (1.0 - self.decay_powers[1]).sqrt();
        let rule = Rule::Adam { epsilon: (f64::from(epsilon) * root) as f32 };
        (rule, (f64::from(rate) * root / (1.0 - self.decay_powers[0])) as f32)
    }

    fn step_on_host(
        &mut self,
        weights: &mut ParameterBuffer,
        direction: &ParameterBuffer,
        scale: f32,
        rate: f32,
    ) -> f64 {
        assert_eq!(weights.lines.len(), direction.lines.len());
        let norm = direction.norm(self.isa) * f64::from(scale.abs());
        if !norm.is_finite() {
            return norm;
        }
        let scale = scale * (f64::from(self.max_norm) / norm).min(1.0) as f32;
        let (rule, rate) = self.advance(rate);
        let Some(epsilon) = rule.epsilon() else {
            weights.mix(1.0, direction, -rate * scale);
            return norm;
        };
        let (step, part) = (Step { rule, scale, rate, epsilon }, weights.part());
        let mut means = self.means.lines.chunks_mut(part);
        let moments = self
            .squares
            .lines
            .chunks_mut(part)
            .map(|squares| (means.next().unwrap_or_default(), squares));
        let parts = weights.lines.chunks_mut(part).zip(direction.lines.chunks(part)).zip(moments);
        thread_pool::for_each(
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
