//! Bit sets of the non-zero elements of a block, so that products can skip the rest.

use fearless_simd::{prelude::*, u32x16};

use crate::matrix::{BLOCK, LANES, Line, PANEL_LINES};

/// One set for each row of `block`, whose rows are `width` lines long.
#[inline(always)]
pub(super) fn by_row<S: Simd>(simd: S, block: &[Line], width: usize, sets: &mut [u64]) {
    if width == PANEL_LINES {
        // The same work, unrolled.
        for (row, set) in block.as_chunks::<PANEL_LINES>().0.iter().zip(sets) {
            *set = row_bits(simd, row);
        }
    } else {
        for (row, set) in block.chunks(width).zip(sets) {
            *set = row_bits(simd, row);
        }
    }
}

#[inline(always)]
fn row_bits<S: Simd>(simd: S, row: &[Line]) -> u64 {
    let (floats, mut zeros) = (bytemuck::cast_slice::<_, f32>(row), 0);
    for (index, register) in floats.chunks_exact(S::f32s::LEN).enumerate() {
        zeros |=
            S::f32s::from_slice(simd, register).simd_eq(0.0).to_bitmask() << (index * S::f32s::LEN);
    }
    !zeros & (u64::MAX >> (BLOCK - floats.len()))
}

/// One set for each column of `block`, whose rows are `width` lines long.
#[inline(always)]
pub(super) fn by_column<S: Simd>(simd: S, block: &[Line], width: usize, sets: &mut [u64]) {
    let (upper, lower) = block.split_at(block.len().min(32 * width));
    for (line, sets) in sets.as_chunks_mut::<LANES>().0.iter_mut().take(width).enumerate() {
        let low = column_bits(simd, upper, width, line);
        let high = column_bits(simd, lower, width, line);
        for lane in 0..LANES {
            sets[lane] = u64::from(high[lane]) << 32 | u64::from(low[lane]);
        }
    }
}

#[inline(always)]
fn column_bits<S: Simd>(simd: S, rows: &[Line], width: usize, line: usize) -> [u32; LANES] {
    let zero = u32x16::splat(simd, 0);
    let (mut bits, mut bit) = (zero, u32x16::splat(simd, 1));
    let mut at = line;
    while let Some(values) = rows.get(at) {
        bits |= values.load(simd).simd_eq(0.0).select(zero, bit);
        bit = bit + bit;
        at += width;
    }
    bits.to_array()
}
