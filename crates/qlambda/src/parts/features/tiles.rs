//! Tile coding: overlapping grids, each of which has one active tile.

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Active, unit::Unit};
use crate::base::random;

/// Positions are whole numbers, with this many to a tile.
pub(crate) const TILE: u32 = 1 << 14;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tiles {
    tilings: usize,
    /// Tiles across one axis. A shifted grid reaches into one more.
    across: u32,
    axes_per_tiling: usize,
    dimensions: Vec<Dimension>,
}

/// One number of the observation.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Dimension {
    unit: Unit,
    axes: Vec<Axis>,
}

/// A grid that covers a dimension, and its shift along it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Axis {
    tiling: u32,
    offset: u32,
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
        let units = Unit::for_bounds(low, high).into_iter();
        let mut dimensions: Vec<_> =
            units.map(|unit| Dimension { unit, axes: Vec::new() }).collect();
        let shifts = (tilings * axes_per_tiling).div_ceil(dimensions.len());
        let mut order: Vec<usize> = (0..dimensions.len()).collect();
        let mut rng = random::stream(0, "tile dimensions");
        for tiling in 0..tilings as u32 {
            order.shuffle(&mut rng);
            order.sort_by_key(|&index| dimensions[index].axes.len());
            for &index in &order[..axes_per_tiling] {
                // Shifts of 1, 3, 5, ... keep the grids from lining up along the diagonal.
                let stride = (2 * index + 1..).find(|&stride| coprime(stride, shifts)).unwrap_or(1);
                let axes = &mut dimensions[index].axes;
                let offset = (axes.len() * stride % shifts) as u32 * TILE / shifts as u32;
                axes.push(Axis { tiling, offset });
            }
        }
        Self { tilings, across: across as u32, axes_per_tiling, dimensions }
    }

    pub(super) fn fits(&self, width: usize) -> bool {
        let axes = self.dimensions.iter().flat_map(|dimension| &dimension.axes);
        let mut tilings = Vec::from_iter(axes.clone().map(|axis| axis.tiling as usize));
        tilings.sort_unstable();
        let per_tiling = self.axes_per_tiling.max(1);
        (self.dimensions.len(), tilings.len()) == (width, self.tilings.saturating_mul(per_tiling))
            && tilings.iter().enumerate().all(|(axis, &tiling)| tiling == axis / per_tiling)
            && axes.clone().all(|axis| axis.offset < TILE)
            && self.across < u32::MAX / TILE
    }

    pub fn tilings(&self) -> usize {
        self.tilings
    }

    /// The tiles across an axis, and the dimension and shift of each grid's axes in turn.
    pub fn grids(&self) -> (u32, Vec<(usize, u32)>) {
        let mut grids = vec![Vec::new(); self.tilings];
        for (index, dimension) in self.dimensions.iter().enumerate() {
            dimension
                .axes
                .iter()
                .for_each(|axis| grids[axis.tiling as usize].push((index, axis.offset)));
        }
        (self.across, grids.concat())
    }

    pub fn unit(&self, dimension: usize) -> Unit {
        self.dimensions[dimension].unit
    }

    /// Where a number lies along an unshifted axis, with [`TILE`] to a tile.
    #[inline]
    pub fn position(&self, unit: Unit, number: f32) -> u32 {
        (unit.apply(number) * f64::from(self.across) * f64::from(TILE)) as u32
    }

    pub fn count(&self) -> usize {
        let grid = (self.across as usize + 1).saturating_pow(self.axes_per_tiling as u32);
        grid.saturating_mul(self.tilings)
    }

    pub fn encode(&self, observation: &[f32], active: &mut Vec<Active>) {
        let (first, cells) = (active.len(), self.across as usize + 1);
        active.extend((0..self.tilings).map(|tiling| Active { index: tiling, value: 1.0 }));
        let tiles = &mut active[first..];
        for (dimension, &number) in self.dimensions.iter().zip(observation) {
            let position = self.position(dimension.unit, number);
            for axis in &dimension.axes {
                let index = &mut tiles[axis.tiling as usize].index;
                *index = *index * cells + ((position + axis.offset) / TILE) as usize;
            }
        }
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
