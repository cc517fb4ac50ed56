//! The product of two blocks, each at most 64 by 64.
//!
//! Two inner loops serve it, and both skip zeros of the left factor, such as those after a ReLU. A register
//! tile works at the CPU's peak rate, but only skips what is zero in all its rows. A single row skips more, and
//! waits for its loads. Both add the terms in the same order, so the choice never shows in the result.

use fearless_simd::{f32x16, prelude::*};

use crate::{
    isa::is_scalar,
    matrix::{BLOCK, LANES, Line},
};

/// A batch of 32 rows then fetches a whole block.
const PREFETCHES_PER_ROW: usize = 8;

/// The left factor: any strided matrix, since its elements are read one at a time.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    pub values: &'a [f32],
    pub row_stride: usize,
    pub depth_stride: usize,
    /// For each row, the depths at which it is not zero.
    pub nonzero: &'a [u64],
}

/// What the sums begin with.
#[derive(Clone, Copy)]
pub(super) enum Start<'a, const LINES: usize> {
    /// The same row for all.
    Row(&'a [Line; LINES]),
    /// What an earlier block left in the output.
    Output,
}

/// What happens to the sums before they are stored.
#[derive(Clone, Copy)]
pub(super) enum Finish<'a, const LINES: usize> {
    Keep,
    Relu,
    /// Zero wherever these rows are zero.
    Gate(&'a [[Line; LINES]]),
}

/// One block product, whose output rows are `LINES` lines long.
pub(super) struct Block<'a, const LINES: usize> {
    pub left: Left<'a>,
    pub right: &'a [[Line; LINES]],
    pub start: Start<'a, LINES>,
    pub finish: Finish<'a, LINES>,
    pub output: &'a mut [[Line; LINES]],
    /// Lines that the next product needs. A share is fetched with each row.
    pub upcoming: &'a [Line],
}

impl<const LINES: usize> Block<'_, LINES> {
    #[inline(always)]
    pub fn multiply<S: Simd>(mut self, simd: S) {
        let (rows, depth, left) = (self.output.len(), self.right.len(), self.left);
        // The unchecked reads below rely on these.
        assert!((1..=BLOCK).contains(&depth) && rows > 0);
        assert!((rows - 1) * left.row_stride + (depth - 1) * left.depth_stride < left.values.len());

        // Sums take up to 16 of AVX-512's 32 registers, and 12 of AVX2's 16. Fewer rows share more zeros.
        let tiled = if const { is_scalar::<S>() } {
            0
        } else if const { S::f32s::LEN < LANES } {
            self.tiles::<S, 6, 1>(simd)
        } else if const { LINES > 2 } {
            self.tiles::<S, 3, LINES>(simd)
        } else {
            self.tiles::<S, 8, LINES>(simd)
        };
        // With a constant stride the inner loop needs no multiplication.
        match left.depth_stride {
            1 => self.sparse_rows(simd, tiled, 1),
            stride => self.sparse_rows(simd, tiled, stride),
        }
    }

    /// Does as many rows as fill tiles, unless single rows are faster, and says how many that was.
    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize, const WIDTH: usize>(&mut self, simd: S) -> usize {
        let groups = self.left.nonzero[..self.output.len()].as_chunks::<ROWS>().0;
        let union = |sets: &[u64; ROWS]| sets.iter().fold(0, |all, set| all | set);
        let (mut terms, mut visits) = (0, 0);
        for sets in groups {
            terms += sets.iter().map(|set| set.count_ones() as usize).sum::<usize>();
            visits += ROWS * union(sets).count_ones() as usize;
        }
        // A tile does two registers a cycle, and a single row waits about five cycles on each term.
        let (registers, rows) = (LINES * LANES / S::f32s::LEN, groups.len() * ROWS);
        if terms * (registers + 2).max(10) <= visits * registers {
            return 0;
        }
        for (group, sets) in groups.iter().enumerate() {
            self.prefetch(ROWS);
            for first_line in (0..LINES).step_by(WIDTH) {
                self.tile::<S, ROWS, WIDTH>(simd, group * ROWS, first_line, union(sets));
            }
        }
        rows
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const WIDTH: usize>(
        &mut self,
        simd: S,
        top: usize,
        first_line: usize,
        depths: u64,
    ) {
        assert!(top + ROWS <= self.output.len() && first_line + WIDTH <= LINES);
        let mut sums = [[f32x16::splat(simd, 0.0); WIDTH]; ROWS];
        for (row, sums) in sums.iter_mut().enumerate() {
            self.begin(simd, top + row, first_line, sums);
        }
        let mut remaining = depths & (u64::MAX >> (BLOCK - self.right.len()));
        while remaining != 0 {
            let depth = remaining.trailing_zeros() as usize;
            remaining &= remaining - 1;
            // SAFETY: the mask keeps `depth` within `right`.
            let right = &unsafe { self.right.get_unchecked(depth) }[first_line..first_line + WIDTH];
            for (row, sums) in sums.iter_mut().enumerate() {
                let at = (top + row) * self.left.row_stride + depth * self.left.depth_stride;
                // SAFETY: the row was checked above, `depth` indexes `right`, and `multiply`
                // checked the position of the last row and depth, which is the largest.
                add_multiple(simd, sums, unsafe { *self.left.values.get_unchecked(at) }, right);
            }
        }
        for (row, &sums) in sums.iter().enumerate() {
            self.end(simd, top + row, first_line, sums);
        }
    }

    #[inline(always)]
    fn sparse_rows<S: Simd>(&mut self, simd: S, first_row: usize, depth_stride: usize) {
        let depths = u64::MAX >> (BLOCK - self.right.len());
        for row in first_row..self.output.len() {
            self.prefetch(1);
            let mut sums = [f32x16::splat(simd, 0.0); LINES];
            self.begin(simd, row, 0, &mut sums);
            let mut remaining = self.left.nonzero[row] & depths;
            let left = &self.left.values[row * self.left.row_stride..];
            while remaining != 0 {
                let depth = remaining.trailing_zeros() as usize;
                remaining &= remaining - 1;
                // SAFETY: `depths` keeps `depth` within `right`, and `multiply` checked the position
                // of the last row and depth, which is the largest.
                let (&left, right) = unsafe {
                    (left.get_unchecked(depth * depth_stride), self.right.get_unchecked(depth))
                };
                add_multiple(simd, &mut sums, left, right);
            }
            self.end(simd, row, 0, sums);
        }
    }

    /// Fetches the share of so many rows.
    #[inline(always)]
    fn prefetch(&mut self, rows: usize) {
        let count = self.upcoming.len().min(rows * PREFETCHES_PER_ROW);
        for _line in self.upcoming.split_off(..count).unwrap_or_default() {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every such CPU has SSE, and a prefetch changes nothing but the caches.
            unsafe {
                use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
                _mm_prefetch(std::ptr::from_ref(_line).cast(), _MM_HINT_T1);
            }
        }
    }

    #[inline(always)]
    fn begin<S: Simd>(&self, simd: S, row: usize, first_line: usize, sums: &mut [f32x16<S>]) {
        let start = match self.start {
            Start::Row(shared) => shared,
            Start::Output => &self.output[row],
        };
        for (line, sum) in sums.iter_mut().enumerate() {
            *sum = start[first_line + line].load(simd);
        }
    }

    #[inline(always)]
    fn end<S: Simd, const WIDTH: usize>(
        &mut self,
        simd: S,
        row: usize,
        first_line: usize,
        mut sums: [f32x16<S>; WIDTH],
    ) {
        let zero = f32x16::splat(simd, 0.0);
        match self.finish {
            Finish::Keep => {}
            Finish::Relu => {
                for sum in &mut sums {
                    // Unlike a maximum, this lets NaN through to where it is noticed.
                    *sum = sum.simd_le(zero).select(zero, *sum);
                }
            }
            Finish::Gate(gates) => {
                for (line, sum) in sums.iter_mut().enumerate() {
                    let gate = gates[row][first_line + line].load(simd);
                    *sum = gate.simd_eq(zero).select(zero, *sum);
                }
            }
        }
        for (line, &sum) in sums.iter().enumerate() {
            self.output[row][first_line + line].store(sum);
        }
    }
}

#[inline(always)]
fn add_multiple<S: Simd>(simd: S, sums: &mut [f32x16<S>], factor: f32, lines: &[Line]) {
    let factor = f32x16::splat(simd, factor);
    for (sum, line) in sums.iter_mut().zip(lines) {
        *sum = line.load(simd).mul_add_precise(factor, *sum);
    }
}
