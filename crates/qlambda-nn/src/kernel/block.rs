//! The product of two blocks, each at most 64 by 64.
//!
//! Two inner loops serve it. A register tile does every multiplication at the CPU's peak rate.
//! A single row visits only the non-zero elements of the left factor, which wins after a ReLU.
//! Both add the terms in the same order, so the choice never shows in the result.

use fearless_simd::{f32x16, prelude::*};

use crate::matrix::{BLOCK, LANES, Line};

/// Six rows of one line fill twelve of AVX2's sixteen registers.
const TILE_ROWS: usize = 6;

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
}

impl<const LINES: usize> Block<'_, LINES> {
    #[inline(always)]
    pub fn multiply<S: Simd>(mut self, simd: S) {
        let (rows, depth, left) = (self.output.len(), self.right.len(), self.left);
        // The unchecked reads below rely on these.
        assert!((1..=BLOCK).contains(&depth) && rows > 0);
        assert!((rows - 1) * left.row_stride + (depth - 1) * left.depth_stride < left.values.len());

        let tiled = if self.tiles_are_faster::<S>() { rows - rows % TILE_ROWS } else { 0 };
        for row in (0..tiled).step_by(TILE_ROWS) {
            if S::f32s::LEN == LANES {
                self.tile::<S, LINES>(simd, row, 0);
            } else {
                for line in 0..LINES {
                    self.tile::<S, 1>(simd, row, line);
                }
            }
        }
        // With a constant stride the inner loop needs no multiplication.
        match left.depth_stride {
            1 => self.sparse_rows(simd, tiled, 1),
            BLOCK => self.sparse_rows(simd, tiled, BLOCK),
            stride => self.sparse_rows(simd, tiled, stride),
        }
    }

    /// A row waits about five cycles on each term; a tile does two registers a cycle.
    #[inline(always)]
    fn tiles_are_faster<S: Simd>(&self) -> bool {
        let (rows, depth) = (self.output.len(), self.right.len());
        let terms: u32 = self.left.nonzero[..rows].iter().map(|set| set.count_ones()).sum();
        let registers = LINES * LANES / S::f32s::LEN;
        terms as usize * (registers + 2).max(10) > rows * depth * registers
    }

    #[inline(always)]
    fn tile<S: Simd, const WIDTH: usize>(&mut self, simd: S, top: usize, first_line: usize) {
        assert!(top + TILE_ROWS <= self.output.len());
        let mut sums = [[f32x16::splat(simd, 0.0); WIDTH]; TILE_ROWS];
        for (row, sums) in sums.iter_mut().enumerate() {
            self.begin(simd, top + row, first_line, sums);
        }
        for (depth, right) in self.right.iter().enumerate() {
            let right = &right[first_line..first_line + WIDTH];
            for (row, sums) in sums.iter_mut().enumerate() {
                let at = (top + row) * self.left.row_stride + depth * self.left.depth_stride;
                // SAFETY: the row was checked above, `depth` indexes `right`, and `multiply`
                // checked the position of the last row and depth, which is the largest.
                add_multiple(simd, sums, unsafe { *self.left.values.get_unchecked(at) }, right);
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            self.end(simd, top + row, first_line, sums);
        }
    }

    #[inline(always)]
    fn sparse_rows<S: Simd>(&mut self, simd: S, first_row: usize, depth_stride: usize) {
        let depths = u64::MAX >> (BLOCK - self.right.len());
        for row in first_row..self.output.len() {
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
        for (line, sum) in sums.into_iter().enumerate() {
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
