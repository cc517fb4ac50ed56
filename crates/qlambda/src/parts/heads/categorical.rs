//! Probabilities on evenly spaced returns (Bellemare, Dabney and Munos, 2017).

use qlambda_nn::Isa;
use serde::{Deserialize, Serialize};

use super::{Atom, Head, Scale, Support, Term, support::cross_entropy};
use crate::base::need::Need;

const AT_ONCE: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Categorical {
    pub support: Support,
}

impl Categorical {
    /// Shares each atom's mass between its two neighbours on the support.
    fn project(&self, target: &[Atom], masses: &mut [f32]) {
        let (index_of, last) = (self.support.indexer(), masses.len() - 1);
        masses.fill(0.0);
        for atoms in target.chunks(AT_ONCE) {
            let (mut bins, mut uppers) = ([0; AT_ONCE], [0.0; AT_ONCE]);
            Isa::default().run(
                #[inline(always)]
                || {
                    for ((atom, bin), upper) in atoms.iter().zip(&mut bins).zip(&mut uppers) {
                        let index = index_of(atom.location);
                        let below = index.floor().min((last - 1) as f32);
                        // A whole number this far up is the low bits of its float, and a cast would not vectorise.
                        *bin = (below + 8_388_608.0).to_bits() & 0x7f_ffff;
                        *upper = atom.mass * (index - below);
                    }
                },
            );
            // In one pass, each atom would wait for the sum that the one before has just stored.
            for (&bin, upper) in bins[..atoms.len()].iter().zip(&uppers) {
                masses[bin as usize + 1] += upper;
            }
            for ((atom, &bin), upper) in atoms.iter().zip(&bins).zip(&uppers) {
                masses[bin as usize] += atom.mass - upper;
            }
        }
    }
}

impl Head for Categorical {
    fn width(&self) -> usize {
        self.support.atoms
    }

    fn needs(&self) -> &'static [Need] {
        super::DISTRIBUTIONAL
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
        atoms: &[Atom],
        _: Scale,
        negative_gradient: &mut [f32],
    ) -> f64 {
        self.project(atoms, negative_gradient);
        cross_entropy(probabilities, negative_gradient, term.weight)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::PlainLoss, *};

    #[test]
    fn a_projection_keeps_the_mass_and_the_mean() {
        let (head, mut masses) =
            (Categorical { support: Support::new(11, Some(-5.0), Some(5.0)) }, [0.0; 11]);
        for location in [-5.0, -2.0, 0.3, 4.99, 5.0] {
            head.project(
                &[Atom { location, mass: 0.25 }, Atom { location: 1.0, mass: 0.75 }],
                &mut masses,
            );
            assert!((masses.iter().sum::<f32>() - 1.0).abs() < 1e-6);
            assert!((head.support.mean(&masses) - (0.25 * location + 0.75)).abs() < 1e-5);
        }
    }

    #[test]
    fn the_gradient_is_that_of_the_cross_entropy_and_stays_finite() {
        let (head, target) = (
            Categorical { support: Support::new(3, Some(0.0), Some(2.0)) },
            [Atom { location: 0.25, mass: 1.0 }],
        );
        let reference = |logits: [f64; 3]| {
            logits.iter().map(|x| x.exp()).sum::<f64>().ln() - 0.75 * logits[0] - 0.25 * logits[1]
        };
        let (logits, mut slopes) = ([0.3, -1.0, 2.0], [0.0; 3]);
        let mut probabilities = logits.map(|x| x as f32);
        qlambda_nn::softmax(&mut probabilities, 3);
        assert!(
            (head.plain_loss(&probabilities, &target, &mut slopes) - reference(logits)).abs()
                < 1e-5
        );
        for (at, slopes) in slopes.into_iter().enumerate() {
            let moved = std::array::from_fn(|index| logits[index] + 1e-6 * f64::from(index == at));
            assert!(
                ((reference(logits) - reference(moved)) / 1e-6 - f64::from(slopes)).abs() < 1e-4
            );
        }
        let mut extreme = [-1e4, 0.0, 1e4];
        qlambda_nn::softmax(&mut extreme, 3);
        assert!(head.plain_loss(&extreme, &target, &mut slopes).is_finite());
    }
}
