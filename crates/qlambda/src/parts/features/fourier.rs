//! The Fourier basis of Konidaris, Osentoski and Thomas (2011).

use serde::{Deserialize, Serialize};

use super::{Active, unit::Unit};

/// With more waves than this, each is allowed to vary along fewer dimensions.
const PREFERRED_WAVES: f64 = 5000.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fourier {
    pub units: Vec<Unit>,
    pub waves: Vec<Wave>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Wave {
    /// Dimensions, each with a frequency above zero.
    pub frequencies: Vec<(usize, u32)>,
    pub amplitude: f64,
}

impl Fourier {
    pub fn new(low: &[f32], high: &[f32], order: usize) -> Self {
        let dimensions = low.len();
        let mut all = vec![Vec::new()];
        let mut newest = 0..1;
        for coupled in 0..dimensions {
            let coming =
                (newest.len() * order * (dimensions - coupled)) as f64 / (coupled + 1) as f64;
            if coupled > 0 && all.len() as f64 + coming > PREFERRED_WAVES {
                break;
            }
            for index in newest.clone() {
                let base: Vec<(usize, u32)> = all[index].clone();
                for dimension in base.last().map_or(0, |last| last.0 + 1)..dimensions {
                    all.extend((1..=order as u32).map(|f| [&base[..], &[(dimension, f)]].concat()));
                }
            }
            newest = newest.end..all.len();
        }
        // A wave learns at a rate in proportion to its squared amplitude. The rates fall with
        // frequency, as the paper advises, and sum to 1, so a learning rate of 1 is never too much.
        let rate = |frequencies: &[(usize, u32)]| {
            1.0 / frequencies.iter().map(|&(_, f)| f64::from(f * f)).sum::<f64>().sqrt().max(1.0)
        };
        let total: f64 = all.iter().map(|frequencies| rate(frequencies)).sum();
        let wave = |frequencies: Vec<_>| Wave {
            amplitude: (rate(&frequencies) / total).sqrt(),
            frequencies,
        };
        Self { units: Unit::for_bounds(low, high), waves: all.into_iter().map(wave).collect() }
    }

    pub fn count(&self) -> usize {
        self.waves.len()
    }

    pub fn encode(&self, observation: &[f32], active: &mut Vec<Active>) {
        let turn = |&(at, frequency): &(usize, u32)| {
            f64::from(frequency) * self.units[at].apply(observation[at])
        };
        active.extend(self.waves.iter().enumerate().map(|(index, wave)| {
            let phase: f64 = wave.frequencies.iter().map(turn).sum();
            Active { index, value: wave.amplitude * libm::cos(std::f64::consts::PI * phase) }
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_dimensions_get_the_full_basis_and_many_get_pairs() {
        assert_eq!(Fourier::new(&[0.0; 4], &[1.0; 4], 3).count(), 4 * 4 * 4 * 4);
        assert_eq!(Fourier::new(&[0.0; 20], &[1.0; 20], 3).count(), 1 + 20 * 3 + 190 * 9);
    }
}
