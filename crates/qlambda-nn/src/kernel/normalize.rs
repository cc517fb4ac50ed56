//! Layer normalisation with no learned gain, fused with the ReLU that follows it.

use fearless_simd::{f32x16, prelude::*};

use super::Kernels;
use crate::{
    isa::vectorized,
    matrix::{LANES, Line, Matrix, Shape},
};

/// PyTorch's default.
const EPSILON: f32 = 1e-5;

/// What the forward pass of a normalisation leaves for the backward pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Normalized {
    /// Each row with mean 0 and variance 1.
    pub scores: Matrix,
    inverse_deviations: Vec<f32>,
}

impl Kernels {
    /// Standardises each row of `state.scores` in place, and writes its ReLU to `output`.
    pub fn normalize(&self, state: &mut Normalized, output: &mut Matrix) {
        let shape = state.scores.view().shape;
        let (scores, output) = (state.scores.reshape(shape), output.reshape(shape));
        let count = shape.columns as f32;
        state.inverse_deviations.resize(shape.rows, 0.0);
        vectorized!(self.isa, simd => {
            let zero = f32x16::splat(simd, 0.0);
            for (row, inverse_deviation) in state.inverse_deviations.iter_mut().enumerate() {
                let (mut sum, mut squares) = (zero, zero);
                for span in shape.row_spans(row) {
                    for line in &scores[span] {
                        sum += line.load(simd);
                    }
                }
                let mean = sum.reduce_sum() / count;
                for span in shape.row_spans(row) {
                    for line in &mut scores[span] {
                        line.store(line.load(simd) - mean);
                    }
                }
                clear_padding(simd, shape, row, scores);
                for span in shape.row_spans(row) {
                    for line in &scores[span] {
                        squares = line.load(simd).mul_add_precise(line.load(simd), squares);
                    }
                }
                *inverse_deviation = 1.0 / (squares.reduce_sum() / count + EPSILON).sqrt();
                for span in shape.row_spans(row) {
                    for (line, output) in scores[span.clone()].iter_mut().zip(&mut output[span]) {
                        let score = line.load(simd) * *inverse_deviation;
                        line.store(score);
                        output.store(score.simd_le(zero).select(zero, score));
                    }
                }
            }
        })
    }

    /// Turns the gradient of the scores into the gradient of what was normalised.
    pub fn normalize_backward(&self, state: &Normalized, delta: &mut Matrix) {
        let (shape, scores) = (state.scores.view().shape, state.scores.view().lines);
        let (delta, count) = (delta.reshape(shape), shape.columns as f32);
        vectorized!(self.isa, simd => {
            for (row, &inverse_deviation) in state.inverse_deviations.iter().enumerate() {
                let (mut sum, mut along) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
                for span in shape.row_spans(row) {
                    for (line, score) in delta[span.clone()].iter().zip(&scores[span]) {
                        sum += line.load(simd);
                        along = line.load(simd).mul_add_precise(score.load(simd), along);
                    }
                }
                let (mean, along) = (sum.reduce_sum() / count, along.reduce_sum() / count);
                for span in shape.row_spans(row) {
                    for (line, score) in delta[span.clone()].iter_mut().zip(&scores[span]) {
                        let centred = score.load(simd).mul_add_precise(-along, line.load(simd) - mean);
                        line.store(centred * inverse_deviation);
                    }
                }
                clear_padding(simd, shape, row, delta);
            }
        })
    }
}

#[inline(always)]
fn clear_padding<S: Simd>(simd: S, shape: Shape, row: usize, lines: &mut [Line]) {
    let used = shape.columns % LANES;
    if used > 0 {
        let last = &mut lines[shape.position(row, shape.columns - 1) / LANES];
        let lane = f32x16::from_fn(simd, |lane| lane as f32);
        last.store(lane.simd_lt(used as f32).select(last.load(simd), f32x16::splat(simd, 0.0)));
    }
}
