//! Evenly spaced returns, for heads that give each a probability.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use qlambda_nn::Isa;
use serde::{Deserialize, Serialize};

use super::LANES;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Support {
    pub atoms: usize,
    low: f32,
    high: f32,
    /// Whether each end was set by the user. One that was not grows to hold the returns.
    fixed: [bool; 2],
    /// How many of the atoms lie beyond each end.
    margin: u8,
}

impl Support {
    pub fn new(atoms: usize, low: Option<f32>, high: Option<f32>) -> Self {
        Self {
            atoms,
            low: low.unwrap_or(high.unwrap_or(0.0).min(0.0)),
            high: high.unwrap_or(low.unwrap_or(0.0).max(0.0)),
            fixed: [low.is_some(), high.is_some()],
            margin: 0,
        }
    }

    pub fn with_margin(self, margin: u8) -> Self {
        Self { margin, ..self }
    }

    pub fn is_valid(&self) -> bool {
        self.atoms > 1 + 2 * usize::from(self.margin) && self.low <= self.high
    }

    fn spacing(&self) -> f32 {
        (self.high - self.low) / (self.atoms - 1 - 2 * usize::from(self.margin)) as f32
    }

    fn first(&self) -> f32 {
        self.low - self.spacing() * f32::from(self.margin)
    }

    pub fn locations(&self) -> impl Iterator<Item = f32> {
        let (first, spacing) = (self.first(), self.spacing());
        (0..self.atoms as i32).map(move |index| first + spacing * index as f32)
    }

    /// Gives the fractional index of a return, kept between the two ends.
    pub fn indexer(&self) -> impl Fn(f32) -> f32 {
        let (low, per_spacing) = (self.low, 1.0 / self.spacing().max(f32::MIN_POSITIVE));
        let (margin, span) =
            (f32::from(self.margin), self.atoms - 1 - 2 * usize::from(self.margin));
        move |location| margin + ((location - low) * per_spacing).clamp(0.0, span as f32)
    }

    pub fn mean(&self, probabilities: &[f32]) -> f32 {
        // The sum of index × probability, in four independent parts.
        let ((groups, rest), mut sums) = (probabilities.as_chunks::<4>(), [0.0; 4]);
        let mut indices = [0.0, 1.0, 2.0, 3.0];
        for group in groups {
            sums = std::array::from_fn(|lane| sums[lane] + group[lane] * indices[lane]);
            indices = indices.map(|index| index + 4.0);
        }
        let tail: f32 =
            rest.iter().zip(indices).map(|(probability, index)| probability * index).sum();
        self.first() + self.spacing() * ((sums[0] + sums[1]) + (sums[2] + sums[3]) + tail)
    }

    /// Grows until `reward + discount × z` lies in it for every `z` that does, and this much
    /// below and above.
    pub fn cover(&mut self, reward: f64, discount: f64, [below, above]: [f64; 2]) {
        let fixed_point = reward / (1.0 - discount);
        if !self.fixed[0] {
            self.low = self.low.min((fixed_point - below) as f32);
        }
        if !self.fixed[1] {
            self.high = self.high.max((fixed_point + above) as f32);
        }
    }

    /// Whether a return lies beyond an end that the user set.
    pub fn clips(&self, location: f32) -> bool {
        let slack = 1e-3 * (self.high - self.low);
        (self.fixed[0] && location < self.low - slack)
            || (self.fixed[1] && location > self.high + slack)
    }
}

/// Gives the cross-entropy, and turns the target `masses` into its negative gradient by the logits.
pub(super) fn cross_entropy(probabilities: &[f32], masses: &mut [f32], weight: f64) -> f64 {
    Isa::default().run(
        #[inline(always)]
        || {
            let mut losses = [0.0; LANES];
            let mut take = |lane: usize, mass: &mut f32, probability: f32| {
                losses[lane] -= *mass * ln(probability);
                *mass = (*mass - probability) * weight as f32;
            };
            let ((groups, rest), probabilities) =
                (masses.as_chunks_mut::<LANES>(), probabilities.as_chunks::<LANES>());
            for (masses, probabilities) in groups.iter_mut().zip(probabilities.0) {
                let probabilities = *probabilities;
                for lane in 0..LANES {
                    take(lane, &mut masses[lane], probabilities[lane]);
                }
            }
            for (mass, &probability) in rest.iter_mut().zip(probabilities.1) {
                take(0, mass, probability);
            }
            losses.iter().sum::<f32>().into()
        },
    )
}

/// The logarithm of a positive number, in arithmetic that vectorises.
#[inline(always)]
fn ln(x: f32) -> f32 {
    // x = 2^power × mantissa, with a mantissa from √½ to √2.
    let power = (x.to_bits() as i32 - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits((x.to_bits() as i32 - (power << 23)) as u32);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    power as f32 * LN_2
        + ratio * (2.0 + square * (2.0 / 3.0 + square * (0.4 + square * (2.0 / 7.0))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_logarithm_is_right_over_all_that_a_softmax_gives() {
        for x in (0..5000).map(|step| (-0.01 * step as f32).exp()) {
            assert!((super::ln(x) - x.ln()).abs() <= 1e-6 * x.ln().abs().max(0.1), "{x}");
        }
    }
}
