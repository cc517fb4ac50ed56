//! Returns at evenly spaced probabilities (Dabney et al., 2018).

use qlambda_nn::Isa;
use serde::{Deserialize, Serialize};

use super::{Atom, Head, LANES, Scale, Term};
use crate::base::need::Need;

type Lanes = [f32; LANES];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Quantile {
    pub count: usize,
    /// Errors below this are penalised quadratically. Only 0 recovers true quantiles.
    pub kappa: f32,
}

impl Head for Quantile {
    fn width(&self) -> usize {
        self.count
    }

    fn needs(&self) -> &'static [Need] {
        super::DISTRIBUTIONAL
    }

    /// The sum over quantiles of the asymmetric Huber loss.
    fn loss(
        &self,
        quantiles: &[f32],
        term: &Term,
        target: &[Atom],
        _: Scale,
        negative_gradient: &mut [f32],
    ) -> f64 {
        Isa::default().run(
            #[inline(always)]
            || {
                let (mut loss, step) = (0.0, 1.0 / self.count as f32);
                let groups = quantiles.chunks(LANES).zip(negative_gradient.chunks_mut(LANES));
                for (first, (quantiles, gradients)) in (0u32..).step_by(LANES).zip(groups) {
                    let (mut padded, mut levels) = ([0.0; LANES], [0.0; LANES]);
                    padded[..quantiles.len()].copy_from_slice(quantiles);
                    for (index, level) in (first..).zip(&mut levels) {
                        *level = (index as f32 + 0.5) * step;
                    }
                    let [slopes, losses] = self.sum_over(target, &padded, &levels);
                    for (gradient, slope) in gradients.iter_mut().zip(&slopes) {
                        *gradient = slope * term.weight as f32;
                    }
                    loss += losses[..quantiles.len()].iter().sum::<f32>();
                }
                loss.into()
            },
        )
    }
}

impl Quantile {
    /// The negative slope and the loss of each of these `quantiles`.
    #[inline(always)]
    fn sum_over(&self, target: &[Atom], quantiles: &Lanes, levels: &Lanes) -> [Lanes; 2] {
        // The slopes are summed in four independent parts.
        let (mut parts, mut losses) = ([[0.0; LANES]; 4], [0.0; LANES]);
        let (groups, rest) = target.as_chunks::<4>();
        for group in groups {
            let [first, second, third, fourth] = &mut parts;
            self.add(group[0], quantiles, levels, first, &mut losses);
            self.add(group[1], quantiles, levels, second, &mut losses);
            self.add(group[2], quantiles, levels, third, &mut losses);
            self.add(group[3], quantiles, levels, fourth, &mut losses);
        }
        for &atom in rest {
            self.add(atom, quantiles, levels, &mut parts[0], &mut losses);
        }
        let mut slopes = [0.0; LANES];
        for (lane, slope) in slopes.iter_mut().enumerate() {
            *slope = parts[0][lane] + parts[1][lane] + parts[2][lane] + parts[3][lane];
        }
        [slopes, losses]
    }

    #[inline(always)]
    fn add(
        &self,
        atom: Atom,
        quantiles: &Lanes,
        levels: &Lanes,
        slopes: &mut Lanes,
        losses: &mut Lanes,
    ) {
        let per_kappa = 1.0 / self.kappa.max(1e-30);
        for lane in 0..LANES {
            let (error, level) = (atom.location - quantiles[lane], levels[lane]);
            let slope = (error * per_kappa).clamp(-1.0, 1.0);
            let weighted = atom.mass * slope * if error < 0.0 { 1.0 - level } else { level };
            slopes[lane] += weighted;
            losses[lane] += weighted * (error - 0.5 * self.kappa * slope);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::PlainLoss, *};

    #[test]
    fn an_overestimate_costs_a_low_quantile_more() {
        for (error, expected, slope) in
            [(2.0, 0.375, 0.25), (-2.0, 1.125, -0.75), (0.5, 0.03125, 0.125)]
        {
            // The second of two quantiles is made exact, which leaves the one at τ = 0.25.
            let (target, mut gradients) = ([Atom { location: error, mass: 1.0 }], [0.0; 2]);
            let loss = Quantile { count: 2, kappa: 1.0 }.plain_loss(
                &[0.0, error],
                &target,
                &mut gradients,
            );
            assert_eq!((loss, gradients), (expected, [slope, 0.0]));
        }
    }

    #[test]
    fn with_no_kappa_it_is_the_pinball_loss() {
        let (target, mut gradients) =
            ([-1.0, 0.0, 2.0, 3.0, 4.0].map(|location| Atom { location, mass: 0.2 }), [0.0]);
        let loss = Quantile { count: 1, kappa: 0.0 }.plain_loss(&[1.0], &target, &mut gradients);
        assert!((loss - 0.9).abs() < 1e-6 && (gradients[0] - 0.1).abs() < 1e-6);
    }
}
