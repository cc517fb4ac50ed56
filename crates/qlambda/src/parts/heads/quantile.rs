//! Returns at evenly spaced probabilities (Dabney et al., 2018).

use serde::{Deserialize, Serialize};

use super::{Atom, Head, Scale, Term};
use crate::base::need::Need;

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
        let (per_kappa, step, mut loss) =
            (1.0 / self.kappa.max(1e-30), 1.0 / self.count as f32, 0.0);
        for (index, (&quantile, gradient)) in quantiles.iter().zip(negative_gradient).enumerate() {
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
            *gradient = slopes.iter().sum::<f32>() * term.weight as f32;
            loss += losses.iter().sum::<f32>();
        }
        loss.into()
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
