//! Regression as classification: a scalar target is spread over a histogram by a Gaussian, and
//! learned by cross-entropy (Imani and White, 2018; Farebrother et al., 2024).

use serde::{Deserialize, Serialize};

use super::{Atom, Head, Scale, Support, Term, support::cross_entropy};
use crate::{
    Result,
    base::{error::ensure, need::Need},
};

/// The Gaussian's deviation, in bins.
const DEVIATION: f32 = 0.75;
/// Four deviations, beyond which a bin gets no mass.
const REACH: u8 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HlGauss {
    support: Support,
}

impl HlGauss {
    /// A Gaussian that an end cuts off has another mean, and bootstrapping would multiply that bias
    /// by the horizon. So the bins reach past both ends of `support`.
    pub fn new(support: Support) -> Result<Self> {
        let support = support.with_margin(REACH);
        ensure!(support.is_valid(), "head = \"hl-gauss\" needs at least {} `atoms`", 2 * REACH + 2);
        Ok(Self { support })
    }

    fn spread(&self, target: f32, masses: &mut [f32]) {
        let centre = self.support.indexer()(target);
        let nearest = (centre + 0.5) as usize;
        let bins = nearest.saturating_sub(REACH.into())
            ..masses.len().min(nearest + usize::from(REACH) + 1);
        // Twice the Gaussian's mass below a bin, less 1.
        let below = |bin: usize| {
            libm::erff((bin as f32 - 0.5 - centre) / (DEVIATION * std::f32::consts::SQRT_2))
        };
        let mut lower = below(bins.start);
        let total = below(bins.end) - lower;
        masses.fill(0.0);
        for bin in bins {
            let upper = below(bin + 1);
            (masses[bin], lower) = ((upper - lower) / total, upper);
        }
    }
}

impl Head for HlGauss {
    fn width(&self) -> usize {
        self.support.atoms
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::ForwardView, Need::SemiGradient]
    }

    fn support(&self) -> Option<&Support> {
        Some(&self.support)
    }

    fn support_mut(&mut self) -> Option<&mut Support> {
        Some(&mut self.support)
    }

    fn loss(
        &self,
        probabilities: &[f32],
        term: &Term,
        _: &[Atom],
        _: Scale,
        negative_gradient: &mut [f32],
    ) -> f64 {
        self.spread(term.target as f32, negative_gradient);
        cross_entropy(probabilities, negative_gradient, term.weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_histogram_has_the_targets_mean_even_at_the_ends_and_the_gaussians_variance() {
        // 27 bins with three beyond each end are 1 apart.
        let (head, mut masses) =
            (HlGauss::new(Support::new(27, Some(-5.0), Some(15.0))).unwrap(), [0.0; 27]);
        for target in [-5.0, -4.5, 0.3, 7.77, 15.0] {
            head.spread(target, &mut masses);
            let moment = |power| -> f32 {
                head.support
                    .locations()
                    .zip(masses)
                    .map(|(z, mass)| mass * (z - target).powi(power))
                    .sum()
            };
            // Binning adds a twelfth to the variance (Sheppard's correction).
            for (power, expected) in [(0, 1.0), (1, 0.0), (2, 0.5625 + 1.0 / 12.0)] {
                assert!((moment(power) - expected).abs() < 1e-3, "{target}, {power}");
            }
        }
    }
}
