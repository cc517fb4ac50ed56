//! Sums of matrices of one shape, each fused with a ReLU or its derivative.

use fearless_simd::{f32x16, prelude::*};

use super::Kernels;
use crate::{
    isa::vectorized,
    matrix::{Matrix, View},
};

impl Kernels {
    /// `sums ← max(sums + term, 0)`
    pub fn add_and_rectify(&self, term: View, sums: &mut Matrix) {
        let sums = sums.reshape(term.shape);
        vectorized!(self.isa, simd => {
            let zero = f32x16::splat(simd, 0.0);
            for (line, term) in sums.iter_mut().zip(term.lines) {
                let sum = line.load(simd) + term.load(simd);
                line.store(sum.simd_le(zero).select(zero, sum));
            }
        });
    }

    /// Adds `term` to `sums` wherever the results of a ReLU, `rectified`, are above zero.
    pub fn add_where_active(&self, term: View, rectified: View, sums: &mut Matrix) {
        let sums = sums.reshape(term.shape);
        vectorized!(self.isa, simd => {
            let zero = f32x16::splat(simd, 0.0);
            for ((line, term), gate) in sums.iter_mut().zip(term.lines).zip(rectified.lines) {
                line.store(line.load(simd) + gate.load(simd).simd_le(zero).select(zero, term.load(simd)));
            }
        });
    }
}
