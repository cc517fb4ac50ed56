//! The best question about one column, for all leaves of a tree at once.

use super::effects::{Sums, effects, gain};
use crate::parts::features::{Bins, Question};

/// A leaf's effects are shrunk as if by this many more rows.
pub(super) const PRIOR: f32 = 10.0;
/// A column with more categories only has its own table of effects.
pub(super) const MAX_SPLIT_CATEGORIES: usize = 300;
const POWER_ITERATIONS: usize = 4;

/// `[bin, leaf, group]`
pub(super) struct Histogram {
    pub sums: Vec<Sums>,
    pub leaves: usize,
    pub groups: usize,
}

impl Histogram {
    fn bin(&self, bin: usize) -> &[Sums] {
        &self.sums[bin * self.leaves * self.groups..][..self.leaves * self.groups]
    }

    /// The question that gains most, and its gain. `variance` is that of the residuals.
    pub fn best_question(
        &self,
        column: usize,
        bins: &Bins,
        variance: f32,
    ) -> Option<(f32, Question)> {
        let mut total = vec![Sums::default(); self.leaves * self.groups];
        (0..bins.count()).for_each(|bin| add(&mut total, self.bin(bin)));
        let mut order = Vec::from_iter(0..bins.count());
        if let Bins::Amount(_) = bins {
            let (gain, last) = self.best_cut(&order, &total)?;
            return Some((gain, Question::Above(column, last as u16)));
        }
        let positions = self.positions(bins.count(), &total);
        order.sort_by(|&one, &other| positions[one].total_cmp(&positions[other]));
        let (gain, last) = self.best_cut(&order, &total)?;
        let mut answers = vec![true; bins.count()];
        order[..=last].iter().for_each(|&bin| answers[bin] = false);
        // Categories that were sorted by their noise gain about this much from it alone.
        let by_chance =
            variance * positions.iter().filter(|&&position| position != 0.0).count() as f32;
        Some((gain - by_chance, Question::Among(column, answers)))
    }

    /// The last place in `order` that goes to the first side.
    fn best_cut(&self, order: &[usize], total: &[Sums]) -> Option<(f32, usize)> {
        let mut below = vec![Sums::default(); total.len()];
        let cut = |(place, &bin): (usize, &usize)| {
            add(&mut below, self.bin(bin));
            let of_leaf = |(below, total): (&[Sums], &[Sums])| {
                let above = below.iter().zip(total).map(|(&below, &total)| total - below);
                gain(below.iter().copied(), PRIOR) + gain(above, PRIOR)
            };
            (
                below
                    .chunks_exact(self.groups)
                    .zip(total.chunks_exact(self.groups))
                    .map(of_leaf)
                    .sum::<f32>(),
                place,
            )
        };
        order[..order.len() - 1]
            .iter()
            .enumerate()
            .map(cut)
            .max_by(|one, other| one.0.total_cmp(&other.0))
    }

    /// Where each category lies along the direction in which their effects differ most.
    fn positions(&self, categories: usize, total: &[Sums]) -> Vec<f32> {
        let mut departures = Vec::new();
        for category in 0..categories {
            let departure = |(own, all): (&Sums, &Sums)| Sums {
                residual: own.residual - own.weight * all.residual / (all.weight + PRIOR),
                ..*own
            };
            let own = Vec::from_iter(self.bin(category).iter().zip(total).map(departure));
            departures.extend(own.chunks(self.groups).flat_map(|leaf| effects(leaf, PRIOR)));
        }
        let rows = || departures.chunks(total.len());
        let dot =
            |one: &[f32], other: &[f32]| one.iter().zip(other).map(|(a, b)| a * b).sum::<f32>();
        let longest = rows().max_by(|one, other| dot(one, one).total_cmp(&dot(other, other)));
        let mut direction = longest.unwrap_or_default().to_vec();
        for _ in 0..POWER_ITERATIONS {
            let length = dot(&direction, &direction).sqrt().max(f32::MIN_POSITIVE);
            let last = std::mem::replace(&mut direction, vec![0.0; total.len()]);
            for row in rows() {
                let along = dot(row, &last) / length;
                direction.iter_mut().zip(row).for_each(|(sum, entry)| *sum += along * entry);
            }
        }
        rows().map(|row| dot(row, &direction)).collect()
    }
}

fn add(sums: &mut [Sums], more: &[Sums]) {
    sums.iter_mut().zip(more).for_each(|(sum, &more)| *sum = *sum + more);
}
