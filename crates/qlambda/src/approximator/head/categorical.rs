//! Probabilities on evenly spaced returns (Bellemare, Dabney and Munos, 2017).

use serde::{Deserialize, Serialize};

use super::{Atom, Distribution, Options};
use crate::{Result, error::ensure, onnx::Tensor, plan::take, source::Record};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Categorical {
    atoms: usize,
    low: f32,
    high: f32,
    /// Whether each end was set by the user. One that was not grows to hold the returns.
    fixed: [bool; 2],
}

impl Categorical {
    pub fn plan(options: Options) -> Result<Self> {
        if options.rule.clips_rewards && options.wanted.v_min.or(options.wanted.v_max).is_none() {
            (options.wanted.v_min, options.wanted.v_max) = (Some(-10.0), Some(10.0));
        }
        let [low, high] = [take!(options.v_min), take!(options.v_max)].map(|end| Some(end? as f32));
        ensure!(
            low.zip(high).is_none_or(|(low, high)| low < high),
            "`v_min` must be below `v_max`"
        );
        ensure!(
            options.rule.gamma < 1.0 || low.and(high).is_some(),
            "with gamma = 1 the rewards do not bound the returns, so a categorical head needs `v_min` and `v_max`"
        );
        Ok(Self::new(take!(options.atoms, 51), low, high))
    }

    fn new(atoms: usize, low: Option<f32>, high: Option<f32>) -> Self {
        let fixed = [low.is_some(), high.is_some()];
        Self {
            atoms,
            low: low.unwrap_or(high.unwrap_or(0.0).min(0.0)),
            high: high.unwrap_or(low.unwrap_or(0.0).max(0.0)),
            fixed,
        }
    }

    fn spacing(&self) -> f32 {
        (self.high - self.low) / (self.atoms - 1) as f32
    }

    fn location(&self, index: usize) -> f32 {
        self.low + self.spacing() * index as f32
    }

    /// Shares each atom's mass between its two neighbours on the support.
    fn project(&self, target: &[Atom], masses: &mut [f32]) {
        let (last, per_spacing) = (self.atoms - 1, 1.0 / self.spacing().max(f32::MIN_POSITIVE));
        masses.fill(0.0);
        for atom in target {
            let place = ((atom.location - self.low) * per_spacing).clamp(0.0, last as f32);
            let below = (place as u32 as usize).min(last - 1);
            let upper = atom.mass * (place - below as f32);
            masses[below] += atom.mass - upper;
            masses[below + 1] += upper;
        }
    }
}

impl Distribution for Categorical {
    fn width(&self) -> usize {
        self.atoms
    }

    fn has_returns_as_outputs(&self) -> bool {
        false
    }

    fn activate(&self, logits: &mut [f32]) {
        qlambda_nn::softmax(logits, self.atoms);
    }

    fn mean(&self, probabilities: &[f32]) -> f32 {
        // The sum of index × probability, in four independent parts.
        let ((groups, rest), mut sums) = (probabilities.as_chunks::<4>(), [0.0; 4]);
        let mut indices = [0.0, 1.0, 2.0, 3.0];
        for group in groups {
            sums = std::array::from_fn(|lane| sums[lane] + group[lane] * indices[lane]);
            indices = indices.map(|index| index + 4.0);
        }
        let tail: f32 =
            rest.iter().zip(indices).map(|(probability, index)| probability * index).sum();
        self.low + self.spacing() * ((sums[0] + sums[1]) + (sums[2] + sums[3]) + tail)
    }

    fn export_means<'g>(&self, logits: Tensor<'g>) -> Tensor<'g> {
        let locations = (0..self.atoms).map(|index| self.location(index));
        (logits.op("Softmax", &[]) * logits.graph.vector(locations)).sum(2)
    }

    fn push_atoms(&self, probabilities: &[f32], atoms: &mut Vec<Atom>) {
        let masses = probabilities.iter().enumerate();
        atoms.extend(masses.map(|(index, &mass)| Atom { location: self.location(index), mass }));
    }

    /// Grows the support until `reward + discount × z` lies in it for every `z` that does.
    fn cover(&mut self, records: &[Record]) {
        for fixed_point in records.iter().map(|own| (own.reward / (1.0 - own.discount)) as f32) {
            if !self.fixed[0] {
                self.low = self.low.min(fixed_point);
            }
            if !self.fixed[1] {
                self.high = self.high.max(fixed_point);
            }
        }
    }

    fn clips(&self, location: f32) -> bool {
        let margin = 1e-3 * (self.high - self.low);
        (self.fixed[0] && location < self.low - margin)
            || (self.fixed[1] && location > self.high + margin)
    }

    /// The cross-entropy.
    fn loss(&self, probabilities: &[f32], target: &[Atom], descent: &mut [f32]) -> f32 {
        self.project(target, descent);
        // Logarithms are slow, and masses this small add nothing that a log would show.
        let counted = descent.iter().zip(probabilities).filter(|(mass, _)| **mass > 1e-4);
        let loss = counted.map(|(mass, &probability)| -mass * libm::logf(probability)).sum();
        descent.iter_mut().zip(probabilities).for_each(|(mass, probability)| *mass -= probability);
        loss
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projection_keeps_the_mass_and_the_mean() {
        let (head, mut masses) = (Categorical::new(11, Some(-5.0), Some(5.0)), [0.0; 11]);
        for location in [-5.0, -2.0, 0.3, 4.99, 5.0] {
            head.project(
                &[Atom { location, mass: 0.25 }, Atom { location: 1.0, mass: 0.75 }],
                &mut masses,
            );
            assert!((masses.iter().sum::<f32>() - 1.0).abs() < 1e-6);
            assert!((head.mean(&masses) - (0.25 * location + 0.75)).abs() < 1e-5);
        }
    }

    #[test]
    fn the_gradient_is_that_of_the_cross_entropy_and_stays_finite() {
        let (head, target) =
            (Categorical::new(3, Some(0.0), Some(2.0)), [Atom { location: 0.25, mass: 1.0 }]);
        let reference = |logits: [f64; 3]| {
            logits.iter().map(|x| x.exp()).sum::<f64>().ln() - 0.75 * logits[0] - 0.25 * logits[1]
        };
        let (logits, mut descent) = ([0.3, -1.0, 2.0], [0.0; 3]);
        let mut probabilities = logits.map(|x| x as f32);
        qlambda_nn::softmax(&mut probabilities, 3);
        assert!(
            (f64::from(head.loss(&probabilities, &target, &mut descent)) - reference(logits)).abs()
                < 1e-5
        );
        for (at, descent) in descent.into_iter().enumerate() {
            let moved = std::array::from_fn(|index| logits[index] + 1e-6 * f64::from(index == at));
            assert!(
                ((reference(logits) - reference(moved)) / 1e-6 - f64::from(descent)).abs() < 1e-4
            );
        }
        let mut extreme = [-1e4, 0.0, 1e4];
        qlambda_nn::softmax(&mut extreme, 3);
        assert!(head.loss(&extreme, &target, &mut descent).is_finite());
    }
}
