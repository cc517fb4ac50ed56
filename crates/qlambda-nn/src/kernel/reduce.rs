//! Sums along the rows or the columns of a matrix.

use fearless_simd::{f32x4, f32x16, prelude::*};

use super::Kernels;
use crate::{
    Wanted,
    isa::{is_scalar, vectorized},
    matrix::{LANES, Line, PANEL_LINES, View},
};

/// Sums that advance together, to hide the latency of each and to share their last steps.
pub(super) const AT_ONCE: usize = 4;

impl Kernels {
    /// Adds the rows of `matrix` to `sums`.
    pub fn add_rows(&self, matrix: View, sums: &mut [Line]) {
        vectorized!(self.isa, simd => {
            for (panel, sums) in sums.chunks_mut(PANEL_LINES).enumerate() {
                let mut totals = [f32x16::splat(simd, 0.0); PANEL_LINES];
                for row in matrix.panel(panel).chunks_exact(sums.len()) {
                    for (index, total) in totals.iter_mut().enumerate() {
                        if let Some(line) = row.get(index) {
                            *total += line.load(simd);
                        }
                    }
                }
                for (sum, total) in sums.iter_mut().zip(&totals) {
                    sum.store(sum.load(simd) + *total);
                }
            }
        })
    }

    /// Writes `left × rightᵀ + bias` row after row. Made for a `right` with few rows, for which
    /// a product would fill most of each register with padding.
    pub fn dot_rows(
        &self,
        left: View,
        right: View,
        bias: &[f32],
        wanted: Option<Wanted>,
        output: &mut [f32],
    ) {
        assert_eq!(left.shape.columns, right.shape.columns);
        let mut dots = Dots { left, right, bias, output };
        vectorized!(self.isa, simd => dots.write(simd, wanted))
    }
}

/// The sum of each vector's lanes, with the bits of `reduce_sum`.
#[inline(always)]
pub(super) fn sum_each<S: Simd, const N: usize>(simd: S, vectors: [f32x16<S>; N]) -> [f32; N] {
    let mut sums = [0.0; N];
    if const { N != AT_ONCE } {
        for (sum, vector) in sums.iter_mut().zip(&vectors) {
            *sum = vector.reduce_sum();
        }
        return sums;
    }
    let mut quarters = [f32x4::splat(simd, 0.0); AT_ONCE];
    for (quarter, vector) in quarters.iter_mut().zip(&vectors) {
        let (low, high) = vector.split();
        let (low, high) = (low + high).split();
        *quarter = low + high;
    }
    let [first, second, third, fourth] = quarters;
    sums.copy_from_slice(&add_pairs(add_pairs(first, second), add_pairs(third, fourth)).to_array());
    sums
}

/// The same for as many vectors as each has lanes.
#[inline(always)]
fn sum_square<S: Simd>(vectors: [f32x16<S>; LANES]) -> [f32; LANES] {
    let mut quarters = halve::<S, 8, 4>(halve::<S, LANES, 8>(vectors));
    // Of a sum's last four parts, neighbours are added first.
    for vector in &mut quarters {
        let (low, high) = vector.split();
        let ((first, second), (third, fourth)) = (low.split(), high.split());
        *vector = first.combine(third).combine(second.combine(fourth));
    }
    halve::<S, 2, 1>(halve::<S, 4, 2>(quarters))[0].to_array()
}

/// Adds each vector's upper half to its lower, and interleaves those of two vectors.
#[inline(always)]
fn halve<S: Simd, const N: usize, const HALF: usize>(vectors: [f32x16<S>; N]) -> [f32x16<S>; HALF] {
    let mut halved = [vectors[0]; HALF];
    for index in 0..HALF {
        let (low, high) = vectors[index].interleave(vectors[index + HALF]);
        halved[index] = low + high;
    }
    halved
}

#[inline(always)]
fn add_pairs<S: Simd>(left: f32x4<S>, right: f32x4<S>) -> f32x4<S> {
    let (even, odd) = left.deinterleave(right);
    even + odd
}

struct Dots<'a> {
    left: View<'a>,
    right: View<'a>,
    bias: &'a [f32],
    output: &'a mut [f32],
}

impl Dots<'_> {
    #[inline(always)]
    fn write<S: Simd>(&mut self, simd: S, wanted: Option<Wanted>) {
        let (rows, columns) = (self.left.shape.rows, self.right.shape.rows);
        if const { is_scalar::<S>() } {
            return (0..rows * columns)
                .for_each(|at| self.tile::<S, 1, 1>(simd, at / columns, at % columns));
        }
        let grouped_rows = if wanted.is_some() { 0 } else { rows - rows % AT_ONCE };
        let (grouped_columns, mut squared_rows) = (columns - columns % AT_ONCE, 0);
        // Only the widest registers hold a square of sums.
        while const { S::f32s::LEN == LANES } && squared_rows < grouped_rows {
            for column in (0..grouped_columns).step_by(AT_ONCE) {
                self.tile::<S, AT_ONCE, AT_ONCE>(simd, squared_rows, column);
            }
            squared_rows += AT_ONCE;
        }
        for column in grouped_columns..columns {
            for row in (0..grouped_rows).step_by(AT_ONCE) {
                self.tile::<S, AT_ONCE, 1>(simd, row, column);
            }
        }
        for row in squared_rows..rows {
            let (mut column, end) = match wanted {
                Some(Wanted { groups, width }) => (groups[row] * width, (groups[row] + 1) * width),
                None => (0, if row < grouped_rows { grouped_columns } else { columns }),
            };
            while column + AT_ONCE <= end {
                self.tile::<S, 1, AT_ONCE>(simd, row, column);
                column += AT_ONCE;
            }
            for column in column..end {
                self.tile::<S, 1, 1>(simd, row, column);
            }
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        simd: S,
        top: usize,
        first: usize,
    ) {
        let (left, right, zero) = (self.left, self.right, f32x16::splat(simd, 0.0));
        let (mut sums, lines) = ([[zero; COLUMNS]; ROWS], left.shape.columns.div_ceil(LANES));
        for panel in 0..lines / PANEL_LINES {
            let rows = &left.lines[(panel * left.shape.rows + top) * PANEL_LINES..];
            let weights = &right.lines[(panel * right.shape.rows + first) * PANEL_LINES..];
            add_products(simd, &mut sums, rows, weights, PANEL_LINES);
        }
        if let rest @ 1.. = lines % PANEL_LINES {
            let rows = &left.lines[(lines - rest) * left.shape.rows + top * rest..];
            let weights = &right.lines[(lines - rest) * right.shape.rows + first * rest..];
            add_products(simd, &mut sums, rows, weights, rest);
        }
        let (bias, columns) = (&self.bias[first..][..COLUMNS], right.shape.rows);
        let (sums, mut totals) = (sums.as_flattened(), [0.0; LANES]);
        if const { ROWS * COLUMNS == LANES } {
            totals = sum_square(sums.as_chunks().0[0]);
        } else if const { ROWS * COLUMNS == AT_ONCE } {
            [totals[0], totals[1], totals[2], totals[3]] = sum_each(simd, sums.as_chunks().0[0]);
        } else {
            totals[0] = sums[0].reduce_sum();
        }
        for row in 0..ROWS {
            let mut totals = totals.as_chunks::<COLUMNS>().0[row];
            for (total, bias) in totals.iter_mut().zip(bias) {
                *total += bias;
            }
            self.output[(top + row) * columns + first..][..COLUMNS].copy_from_slice(&totals);
        }
    }
}

/// `rows` and `weights` are each `width` lines long.
#[inline(always)]
fn add_products<S: Simd, const ROWS: usize, const COLUMNS: usize>(
    simd: S,
    sums: &mut [[f32x16<S>; COLUMNS]; ROWS],
    rows: &[Line],
    weights: &[Line],
    width: usize,
) {
    let (rows, weights) = (&rows[..ROWS * width], &weights[..COLUMNS * width]);
    for line in 0..width {
        for (row, sums) in sums.iter_mut().enumerate() {
            let values = rows[row * width + line].load(simd);
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = values.mul_add_precise(weights[column * width + line].load(simd), *sum);
            }
        }
    }
}
