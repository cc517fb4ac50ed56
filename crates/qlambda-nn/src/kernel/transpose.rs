//! Turns one block on its side.

use fearless_simd::{f32x4, prelude::*};

use crate::matrix::Line;

/// Writes the columns of `block`, whose rows are `width` lines long, as the rows of `turned`.
#[inline(always)]
pub(super) fn transpose<S: Simd, const LINES: usize>(
    simd: S,
    block: &[Line],
    width: usize,
    turned: &mut [[Line; LINES]],
) {
    const ZEROS: [Line; 4] = [Line([0.0; 16]); 4];
    let turned = turned[..width * 16].as_chunks_mut::<16>().0;
    for group in 0..LINES * 4 {
        let row = |offset: usize| {
            let start = (group * 4 + offset) * width;
            block.get(start..start + width).unwrap_or(&ZEROS[..width])
        };
        let rows = [row(0), row(1), row(2), row(3)];
        for (line, turned) in turned.iter_mut().enumerate() {
            for quarter in 0..4 {
                let (a, c) = quad(simd, &rows[0][line], quarter).interleave(quad(
                    simd,
                    &rows[2][line],
                    quarter,
                ));
                let (b, d) = quad(simd, &rows[1][line], quarter).interleave(quad(
                    simd,
                    &rows[3][line],
                    quarter,
                ));
                let ((first, second), (third, fourth)) = (a.interleave(b), c.interleave(d));
                for (offset, column) in [first, second, third, fourth].into_iter().enumerate() {
                    let line = &mut turned[quarter * 4 + offset][group / 4];
                    column.store_array(&mut line.0.as_chunks_mut().0[group % 4]);
                }
            }
        }
    }
}

#[inline(always)]
fn quad<S: Simd>(simd: S, line: &Line, quarter: usize) -> f32x4<S> {
    f32x4::load_array_ref(simd, &line.0.as_chunks().0[quarter])
}
