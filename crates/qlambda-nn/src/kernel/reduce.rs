//! Sums along the rows or the columns of a matrix.

use fearless_simd::{f32x16, prelude::*};

use super::Kernels;
use crate::{
    isa::vectorized,
    matrix::{LANES, Line, PANEL_LINES, View},
};

/// Rows whose dot products advance together, to hide the latency of each.
const ROWS_AT_ONCE: usize = 4;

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
                for (sum, total) in sums.iter_mut().zip(totals) {
                    sum.store(sum.load(simd) + total);
                }
            }
        })
    }

    /// Writes `left × rightᵀ + bias` row after row. Made for a `right` with few rows, for which
    /// a product would fill most of each register with padding.
    pub fn dot_rows(&self, left: View, right: View, bias: &[f32], output: &mut [f32]) {
        assert_eq!(left.shape.columns, right.shape.columns);
        let grouped = left.shape.rows - left.shape.rows % ROWS_AT_ONCE;
        vectorized!(self.isa, simd => {
            for row in (0..grouped).step_by(ROWS_AT_ONCE) {
                dots::<_, ROWS_AT_ONCE>(simd, left, row, right, bias, output);
            }
            for row in grouped..left.shape.rows {
                dots::<_, 1>(simd, left, row, right, bias, output);
            }
        })
    }
}

#[inline(always)]
fn dots<S: Simd, const ROWS: usize>(
    simd: S,
    left: View,
    top: usize,
    right: View,
    bias: &[f32],
    output: &mut [f32],
) {
    let (columns, full_panels) =
        (right.shape.rows, left.shape.columns.div_ceil(LANES) / PANEL_LINES);
    let (left_full, left_rest) = left.lines.split_at(full_panels * PANEL_LINES * left.shape.rows);
    let (right_full, right_rest) = right.lines.split_at(full_panels * PANEL_LINES * columns);
    let (left_full, right_full) =
        (left_full.as_chunks::<PANEL_LINES>().0, right_full.as_chunks::<PANEL_LINES>().0);
    let rest = left.shape.columns.div_ceil(LANES) % PANEL_LINES;
    for column in 0..columns {
        let mut sums = [f32x16::splat(simd, 0.0); ROWS];
        for panel in 0..full_panels {
            let rows = left_full[panel * left.shape.rows + top..][..ROWS].as_flattened();
            add_products(simd, &mut sums, rows, &right_full[panel * columns + column]);
        }
        if rest > 0 {
            add_products(
                simd,
                &mut sums,
                &left_rest[top * rest..],
                &right_rest[column * rest..][..rest],
            );
        }
        for (row, sum) in sums.into_iter().enumerate() {
            output[(top + row) * columns + column] = sum.reduce_sum() + bias[column];
        }
    }
}

#[inline(always)]
fn add_products<S: Simd>(simd: S, sums: &mut [f32x16<S>], rows: &[Line], weights: &[Line]) {
    for (line, weight) in weights.iter().enumerate() {
        let weight = weight.load(simd);
        for (row, sum) in sums.iter_mut().enumerate() {
            *sum = rows[row * weights.len() + line].load(simd).mul_add_precise(weight, *sum);
        }
    }
}
