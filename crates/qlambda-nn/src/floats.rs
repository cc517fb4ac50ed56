//! Aligned storage, and arithmetic on the whole of it.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use crate::isa::{Isa, vectorized};

/// Floats in a [`Line`].
pub(crate) const LANES: usize = 16;

/// One cache line of floats: the unit of all arithmetic, whatever the registers' width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f32; LANES]);

impl Line {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, value: f32x16<S>) {
        value.store_array(&mut self.0);
    }
}

/// Zeroes what is about to decay into denormal numbers, on which CPUs are slow.
#[inline(always)]
pub(crate) fn flush<S: Simd>(simd: S, value: f32x16<S>) -> f32x16<S> {
    value.abs().simd_lt(1e-30).select(f32x16::splat(simd, 0.0), value)
}

/// One number for each parameter of a network: its weights, a gradient or a trace.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Floats {
    #[serde(with = "crate::bulk")]
    pub(crate) lines: Vec<Line>,
}

impl Clone for Floats {
    fn clone(&self) -> Self {
        Self { lines: self.lines.clone() }
    }

    /// Keeps its memory, which the derived one would not.
    fn clone_from(&mut self, source: &Self) {
        self.lines.clone_from(&source.lines);
    }
}

impl Floats {
    pub(crate) fn zeros(lines: usize) -> Self {
        Self { lines: vec![Line::default(); lines] }
    }

    /// Whether no number is infinite or NaN.
    pub fn is_finite(&self) -> bool {
        self.lines.iter().flat_map(|line| line.0).all(f32::is_finite)
    }

    /// Multiplies each number by that of `other`.
    pub fn multiply(&mut self, other: &Self) {
        assert_eq!(self.lines.len(), other.lines.len());
        vectorized!(Isa::default(), simd => {
            for (own, other) in self.lines.iter_mut().zip(&other.lines) {
                own.store(own.load(simd) * other.load(simd));
            }
        })
    }

    /// Becomes `keep * self + add * other`.
    pub fn mix(&mut self, keep: f32, other: &Self, add: f32) {
        assert_eq!(self.lines.len(), other.lines.len());
        vectorized!(Isa::default(), simd => {
            for (own, other) in self.lines.iter_mut().zip(&other.lines) {
                own.store(flush(simd, other.load(simd).mul_add_precise(add, own.load(simd) * keep)));
            }
        })
    }

    /// The sum of the absolute values.
    pub fn sum_of_magnitudes(&self) -> f64 {
        self.sum_of_powers::<1>(Isa::default())
    }

    /// The Euclidean norm.
    pub(crate) fn norm(&self, isa: Isa) -> f64 {
        self.sum_of_powers::<2>(isa).sqrt()
    }

    fn sum_of_powers<const POWER: u8>(&self, isa: Isa) -> f64 {
        vectorized!(isa, simd => {
            let mut total = 0.0;
            // Short runs keep the rounding of `f32` from growing with the network.
            for run in self.lines.chunks(256) {
                let (groups, rest) = run.as_chunks::<4>();
                let mut sums = [f32x16::splat(simd, 0.0); 4];
                for group in groups {
                    add_powers::<_, POWER>(simd, &mut sums, group);
                }
                add_powers::<_, POWER>(simd, &mut sums, rest);
                total += f64::from(((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum());
            }
            total
        })
    }
}

#[inline(always)]
fn add_powers<S: Simd, const POWER: u8>(simd: S, sums: &mut [f32x16<S>; 4], lines: &[Line]) {
    for (sum, line) in sums.iter_mut().zip(lines) {
        let value = line.load(simd);
        *sum = if POWER == 1 { value.abs() + *sum } else { value.mul_add_precise(value, *sum) };
    }
}
