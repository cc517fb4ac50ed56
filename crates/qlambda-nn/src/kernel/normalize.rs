//! Layer normalisation with no learned gain, fused with the ReLU that follows it.

use fearless_simd::{f32x16, mask32x16, prelude::*};

use super::{
    Kernels,
    reduce::{AT_ONCE, sum_each},
};
use crate::{
    isa::{is_scalar, vectorized},
    matrix::{LANES, Line, Matrix, Shape, View},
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
        state.inverse_deviations.resize(shape.rows, 0.0);
        vectorized!(self.isa, simd => normalize(simd, shape, scores, output, &mut state.inverse_deviations))
    }

    /// Turns the gradient of the scores into the gradient of what was normalised.
    pub fn normalize_backward(&self, state: &Normalized, delta: &mut Matrix) {
        let View { shape, lines: scores } = state.scores.view();
        let delta = delta.reshape(shape);
        vectorized!(self.isa, simd => backward(simd, shape, scores, &state.inverse_deviations, delta))
    }
}

#[inline(always)]
fn normalize<S: Simd>(
    simd: S,
    shape: Shape,
    scores: &mut [Line],
    output: &mut [Line],
    factors: &mut [f32],
) {
    let mut row = 0;
    while const { !is_scalar::<S>() }
        && let Some(group) = factors[row..].first_chunk_mut::<AT_ONCE>()
    {
        (*group, row) = (Rows::new(simd, shape, row).normalize(scores, output), row + AT_ONCE);
    }
    for (row, factor) in factors.iter_mut().enumerate().skip(row) {
        [*factor] = Rows::new(simd, shape, row).normalize(scores, output);
    }
}

#[inline(always)]
fn backward<S: Simd>(simd: S, shape: Shape, scores: &[Line], factors: &[f32], delta: &mut [Line]) {
    let mut row = 0;
    while const { !is_scalar::<S>() }
        && let Some(&group) = factors[row..].first_chunk::<AT_ONCE>()
    {
        Rows::new(simd, shape, row).backward(scores, group, delta);
        row += AT_ONCE;
    }
    for (row, &factor) in factors.iter().enumerate().skip(row) {
        Rows::new(simd, shape, row).backward(scores, [factor], delta);
    }
}

/// `N` neighbouring rows of matrices of one shape.
#[derive(Clone, Copy)]
struct Rows<S, const N: usize> {
    simd: S,
    shape: Shape,
    top: usize,
}

impl<S: Simd, const N: usize> Rows<S, N> {
    #[inline(always)]
    fn new(simd: S, shape: Shape, top: usize) -> Self {
        Self { simd, shape, top }
    }

    /// Visits each line's row, its place, and which of its lanes are no padding.
    #[inline(always)]
    fn for_each(self, mut visit: impl FnMut(usize, usize, mask32x16<S>)) {
        let lanes = f32x16::from_fn(self.simd, |lane| lane as f32);
        for line in 0..self.shape.columns.div_ceil(LANES) {
            let (first, stride) = self.shape.column(line);
            let is_used = lanes.simd_lt((self.shape.columns - line * LANES) as u32 as f32);
            for row in 0..N {
                visit(row, first + (self.top + row) * stride, is_used);
            }
        }
    }

    #[inline(always)]
    fn means(self, sums: [f32x16<S>; N]) -> [f32; N] {
        let mut means = sum_each(self.simd, sums);
        for mean in &mut means {
            *mean /= self.shape.columns as f32;
        }
        means
    }

    /// Gives the inverse deviations.
    #[inline(always)]
    fn normalize(self, scores: &mut [Line], output: &mut [Line]) -> [f32; N] {
        let (simd, zero) = (self.simd, f32x16::splat(self.simd, 0.0));
        let (mut sums, mut squares, output) = ([zero; N], [zero; N], &mut output[..scores.len()]);
        self.for_each(
            #[inline(always)]
            |row, at, _| sums[row] += scores[at].load(simd),
        );
        let means = self.means(sums);
        self.for_each(
            #[inline(always)]
            |row, at, is_used| {
                let centred = is_used.select(scores[at].load(simd) - means[row], zero);
                squares[row] = centred.mul_add_precise(centred, squares[row]);
            },
        );
        let mut factors = self.means(squares);
        for factor in &mut factors {
            *factor = 1.0 / (*factor + EPSILON).sqrt();
        }
        self.for_each(
            #[inline(always)]
            |row, at, is_used| {
                let score = is_used.select(scores[at].load(simd) - means[row], zero) * factors[row];
                scores[at].store(score);
                output[at].store(score.simd_le(zero).select(zero, score));
            },
        );
        factors
    }

    #[inline(always)]
    fn backward(self, scores: &[Line], inverse_deviations: [f32; N], delta: &mut [Line]) {
        let (simd, zero) = (self.simd, f32x16::splat(self.simd, 0.0));
        let (mut sums, mut along, delta) = ([zero; N], [zero; N], &mut delta[..scores.len()]);
        self.for_each(
            #[inline(always)]
            |row, at, _| {
                sums[row] += delta[at].load(simd);
                along[row] =
                    delta[at].load(simd).mul_add_precise(scores[at].load(simd), along[row]);
            },
        );
        let (means, along) = (self.means(sums), self.means(along));
        self.for_each(
            #[inline(always)]
            |row, at, is_used| {
                let centred = scores[at]
                    .load(simd)
                    .mul_add_precise(-along[row], delta[at].load(simd) - means[row]);
                delta[at].store(is_used.select(centred * inverse_deviations[row], zero));
            },
        );
    }
}
