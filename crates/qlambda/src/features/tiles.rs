//! Tile coding: overlapping grids, each of which has one active tile.

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Active, unit::Unit};
use crate::random;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tiles {
    /// Tiles across one axis. A shifted grid reaches into one more.
    across: u32,
    axes_per_tiling: usize,
    /// The axes of each tiling in turn.
    axes: Vec<Axis>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Axis {
    dimension: usize,
    unit: Unit,
    /// The grid's shift, in tiles.
    offset: f64,
}

impl Tiles {
    /// A grid over all of many dimensions would have too many tiles to ever fill, so each covers
    /// `axes_per_tiling` of them: those that have been covered least.
    pub fn new(
        low: &[f32],
        high: &[f32],
        tilings: usize,
        across: usize,
        axes_per_tiling: usize,
    ) -> Self {
        let units = Unit::for_bounds(low, high);
        let mut rng = random::stream(0, "tile dimensions");
        let (mut uses, mut axes) = (vec![0usize; units.len()], Vec::new());
        let shifts = (tilings * axes_per_tiling).div_ceil(units.len());
        let mut dimensions: Vec<usize> = (0..units.len()).collect();
        for _ in 0..tilings {
            dimensions.shuffle(&mut rng);
            dimensions.sort_by_key(|&dimension| uses[dimension]);
            for &dimension in &dimensions[..axes_per_tiling] {
                // Shifts of 1, 3, 5, ... keep the grids from lining up along the diagonal.
                let stride =
                    (2 * dimension + 1..).find(|&stride| coprime(stride, shifts)).unwrap_or(1);
                let offset = (uses[dimension] * stride % shifts) as f64 / shifts as f64;
                axes.push(Axis { dimension, unit: units[dimension], offset });
                uses[dimension] += 1;
            }
        }
        Self { across: across as u32, axes_per_tiling, axes }
    }

    pub fn tilings(&self) -> usize {
        self.axes.len() / self.axes_per_tiling
    }

    pub fn count(&self) -> usize {
        let grid = (self.across as usize + 1).saturating_pow(self.axes_per_tiling as u32);
        grid.saturating_mul(self.tilings())
    }

    pub fn encode(&self, observation: &[f32], active: &mut Vec<Active>) {
        let (across, cells) = (f64::from(self.across), self.across as usize + 1);
        let tile = |(tiling, axes): (usize, &[Axis])| {
            let index = axes.iter().fold(tiling, |index, axis| {
                let position = axis.unit.apply(observation[axis.dimension]) * across + axis.offset;
                index * cells + position as u32 as usize
            });
            Active { index, value: 1.0 }
        };
        active.extend(self.axes.chunks_exact(self.axes_per_tiling).enumerate().map(tile));
    }
}

fn coprime(a: usize, b: usize) -> bool {
    if b == 0 { a == 1 } else { coprime(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn indices(tiles: &Tiles, observation: &[f32]) -> Vec<usize> {
        let mut active = Vec::new();
        tiles.encode(observation, &mut active);
        active.iter().map(|feature| feature.index).collect()
    }

    #[test]
    fn shared_tiles_fall_in_step_with_distance() {
        let tiles = Tiles::new(&[0.0, 0.0], &[8.0, 8.0], 8, 8, 2);
        let here = indices(&tiles, &[3.01, 3.01]);
        for eighths in 0..=8 {
            let there = indices(&tiles, &[3.01, 3.01 + eighths as f32 / 8.0]);
            assert_eq!(here.iter().zip(&there).filter(|(a, b)| a == b).count(), 8 - eighths);
        }
    }

    #[test]
    fn every_dimension_counts_and_extremes_stay_in_range() {
        let tiles = Tiles::new(&[f32::MIN; 30], &[f32::MAX; 30], 32, 4, 3);
        for dimension in 0..30 {
            for extreme in [f32::MIN, f32::MAX] {
                let mut observation = [0.0; 30];
                observation[dimension] = extreme;
                assert_ne!(indices(&tiles, &observation), indices(&tiles, &[0.0; 30]));
                assert!(indices(&tiles, &observation).iter().all(|&index| index < tiles.count()));
            }
        }
    }
}
