//! Turns one block on its side.

use fearless_simd::prelude::*;

use crate::matrix::{LANES, Line};

/// Writes the columns of `block`, whose rows are `width` lines long, as the rows of `turned`.
#[inline(always)]
pub(super) fn transpose<S: Simd, const LINES: usize>(
    simd: S,
    block: &[Line],
    width: usize,
    turned: &mut [[Line; LINES]],
) {
    if const { S::f32s::LEN == 16 } {
        squares::<S, LINES, 16>(simd, block, width, turned)
    } else if const { S::f32s::LEN == 8 } {
        squares::<S, LINES, 8>(simd, block, width, turned)
    } else {
        squares::<S, LINES, 4>(simd, block, width, turned)
    }
}

/// Goes square by square, each of as many registers as one has lanes.
#[inline(always)]
fn squares<S: Simd, const LINES: usize, const SIDE: usize>(
    simd: S,
    block: &[Line],
    width: usize,
    turned: &mut [[Line; LINES]],
) {
    for top in (0..LINES * LANES).step_by(SIDE) {
        let (rows, columns) =
            (block.get(top * width..).unwrap_or_default(), &mut turned[..width * LANES]);
        for (left, columns) in (0..).step_by(SIDE).zip(columns.as_chunks_mut::<SIDE>().0) {
            let (mut square, mut at) = ([S::f32s::splat(simd, 0.0); SIDE], left / LANES);
            for register in &mut square {
                if let Some(line) = rows.get(at) {
                    *register = S::f32s::from_slice(simd, &line.0[left % LANES..][..SIDE]);
                }
                at += width;
            }
            for _ in 0..SIDE.ilog2() {
                let before = square;
                for row in 0..SIDE / 2 {
                    (square[2 * row], square[2 * row + 1]) =
                        before[row].interleave(before[row + SIDE / 2]);
                }
            }
            for (column, register) in columns.iter_mut().zip(&square) {
                register.store_slice(&mut column[top / LANES].0[top % LANES..][..SIDE]);
            }
        }
    }
}
