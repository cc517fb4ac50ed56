//! Returns at evenly spaced probabilities (Dabney et al., 2018).

use serde::{Deserialize, Serialize};

use super::{Atom, Distribution, Options};
use crate::{onnx::Tensor, plan::take};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Quantiles {
    count: usize,
    /// Errors below this are penalised quadratically. Only 0 recovers true quantiles.
    kappa: f32,
}

impl Quantiles {
    pub fn plan(options: Options) -> Self {
        Self { count: take!(options.atoms, 32), kappa: take!(options.kappa, 0.0) as f32 }
    }
}

impl Distribution for Quantiles {
    fn width(&self) -> usize {
        self.count
    }

    fn has_returns_as_outputs(&self) -> bool {
        true
    }

    fn mean(&self, quantiles: &[f32]) -> f32 {
        quantiles.iter().sum::<f32>() / quantiles.len() as f32
    }

    fn export_means<'g>(&self, quantiles: Tensor<'g>) -> Tensor<'g> {
        quantiles.sum(2) * quantiles.graph.scalar(1.0 / self.count as f32)
    }

    fn push_atoms(&self, quantiles: &[f32], atoms: &mut Vec<Atom>) {
        let mass = 1.0 / quantiles.len() as f32;
        atoms.extend(quantiles.iter().map(|&location| Atom { location, mass }));
    }

    /// The sum over quantiles of the asymmetric Huber loss.
    fn loss(&self, quantiles: &[f32], target: &[Atom], descent: &mut [f32]) -> f32 {
        let (per_kappa, step, mut loss) =
            (1.0 / self.kappa.max(1e-30), 1.0 / self.count as f32, 0.0);
        for (index, (&quantile, descent)) in quantiles.iter().zip(descent).enumerate() {
            let level = (index as f32 + 0.5) * step;
            let (mut slopes, mut losses) = ([0.0; 4], [0.0; 4]);
            let mut add = |lane: usize, atom: &Atom| {
                let error = atom.location - quantile;
                let slope = (error * per_kappa).clamp(-1.0, 1.0);
                let weighted = atom.mass * slope * if error < 0.0 { 1.0 - level } else { level };
                slopes[lane] += weighted;
                losses[lane] += weighted * (error - 0.5 * self.kappa * slope);
            };
            let (groups, rest) = target.as_chunks::<4>();
            groups.iter().for_each(|group| (0..4).for_each(|lane| add(lane, &group[lane])));
            rest.iter().for_each(|atom| add(0, atom));
            *descent = slopes.iter().sum();
            loss += losses.iter().sum::<f32>();
        }
        loss
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overestimate_costs_a_low_quantile_more() {
        for (error, expected, slope) in
            [(2.0, 0.375, 0.25), (-2.0, 1.125, -0.75), (0.5, 0.03125, 0.125)]
        {
            // The second of two quantiles is made exact, which leaves the one at τ = 0.25.
            let (target, mut descent) = ([Atom { location: error, mass: 1.0 }], [0.0; 2]);
            let loss =
                Quantiles { count: 2, kappa: 1.0 }.loss(&[0.0, error], &target, &mut descent);
            assert_eq!((loss, descent), (expected, [slope, 0.0]));
        }
    }

    #[test]
    fn with_no_kappa_it_is_the_pinball_loss() {
        let (target, mut descent) =
            ([-1.0, 0.0, 2.0, 3.0, 4.0].map(|location| Atom { location, mass: 0.2 }), [0.0]);
        let loss = Quantiles { count: 1, kappa: 0.0 }.loss(&[1.0], &target, &mut descent);
        assert!((loss - 0.9).abs() < 1e-6 && (descent[0] - 0.1).abs() < 1e-6);
    }
}
