//! From the residuals in a cell to what they show: a level that all actions share, or how the actions differ.

use std::ops::{Add, Sub};

use rand::RngExt;

use crate::base::random::Rng;

/// Weighted residuals, and their weights.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub residual: f32,
    pub weight: f32,
}

impl Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { residual: self.residual + other.residual, weight: self.weight + other.weight }
    }
}

impl Sub for Sums {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { residual: self.residual - other.residual, weight: self.weight - other.weight }
    }
}

/// Which actions get the same effect.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grouping {
    All,
    Each,
    /// Three runs of neighbours, cut at random, for actions that are amounts.
    Neighbours,
}

impl Grouping {
    /// Each action's group.
    pub fn draw(self, actions: usize, rng: &mut Rng) -> Vec<usize> {
        match self {
            Self::All => vec![0; actions],
            Self::Each => (0..actions).collect(),
            Self::Neighbours => {
                let cuts = [(); 2].map(|()| rng.random_range(1..actions as u32) as usize);
                (0..actions)
                    .map(|action| cuts.iter().filter(|&&cut| action >= cut).count())
                    .collect()
            }
        }
    }
}

/// The residuals of one cell's groups. Where there are several, only their differences count.
#[inline]
pub(super) fn signals(
    groups: impl ExactSizeIterator<Item = Sums> + Clone,
) -> impl Iterator<Item = Sums> {
    let total = groups.clone().fold(Sums::default(), Add::add);
    let mean =
        if groups.len() > 1 && total.weight > 1e-3 { total.residual / total.weight } else { 0.0 };
    groups.map(move |Sums { residual, weight }| Sums { residual: residual - mean * weight, weight })
}

/// Each group's effect, shrunk toward zero as if by `prior` more rows.
pub(super) fn effects(groups: &[Sums], prior: f32) -> impl Iterator<Item = f32> {
    signals(groups.iter().copied()).map(move |sums| sums.residual / (sums.weight + prior))
}

/// About how much those would lessen the squared error.
#[inline]
pub(super) fn gain(groups: impl ExactSizeIterator<Item = Sums> + Clone, prior: f32) -> f32 {
    signals(groups).map(|sums| sums.residual * sums.residual / (sums.weight + prior)).sum()
}
