//! A convolution's outputs for a group of images, with one row for each distinct patch.

use std::{hint::select_unpredictable, ops::Range};

use super::windows::Windows;
use crate::{
    kernel::Normalized,
    matrix::{BLOCK, LANES, Line},
    program::Step,
};

const NO_ROW: u32 = u32::MAX;

/// Visits each position of a convolution, and the first pixel of its patch.
#[inline(always)]
fn for_each_corner(step: &Step, mut visit: impl FnMut(usize, usize)) {
    let ([height, width], input_width, stride) =
        (step.output.size, step.input.size[1], step.stride);
    for y in 0..height {
        for x in 0..width {
            visit(y * width + x, (y * input_width + x) * stride);
        }
    }
}

/// A patch's row, and whether that is the `next` new one. The first that shows the background is `shared`.
#[inline(always)]
fn row_for(shared: &mut u32, is_background: bool, next: u32) -> (u32, bool) {
    let row = select_unpredictable(is_background, next.min(*shared), next);
    *shared = select_unpredictable(is_background, row, *shared);
    (row, row == next)
}

#[derive(Clone, Debug, Default)]
pub(super) struct FeatureMap {
    /// `[images, positions]`: the row of each.
    pub rows: Vec<u32>,
    /// For each position, the row of the images that show the background there.
    background: Vec<u32>,
    /// Distinct rows.
    pub len: usize,
    /// What each row is computed from: rows of the map before, or a place in the images.
    pub sources: Vec<u32>,
    /// Lines in a row.
    pub lines: usize,
    /// `[len, lines]`, and so is their gradient.
    pub values: Vec<Line>,
    pub deltas: Vec<Line>,
    /// One for each block of rows.
    pub normalized: Vec<Normalized>,
}

impl FeatureMap {
    pub fn begin(&mut self, step: &Step, images: usize) {
        self.rows.clear();
        self.sources.clear();
        self.background.clear();
        self.background.resize(step.positions(), NO_ROW);
        (self.len, self.lines) = (0, step.output.depth / LANES);
        // With room for images that share nothing, no later batch allocates.
        self.sources.reserve(images * step.positions() * step.window());
    }

    /// Takes an image's next position, and says whether it is a new row, which needs `sources`.
    #[inline(always)]
    fn place(&mut self, position: usize, is_background: bool) -> bool {
        let (row, is_new) = row_for(&mut self.background[position], is_background, self.len as u32);
        self.len += usize::from(is_new);
        self.rows.push(row);
        is_new
    }

    /// For a first convolution: takes the positions from `first` on, which show the background where their
    /// `changes` are zero. Their sources are `stride` apart.
    #[inline(always)]
    pub fn place_row(&mut self, first: usize, changes: &[u64], mut source: u32, stride: u32) {
        let (placed, mut len) = (self.rows.len(), self.len);
        self.rows.resize(placed + changes.len(), 0);
        self.sources.resize(len + changes.len(), 0);
        let positions = self.rows[placed..].iter_mut().zip(&mut self.background[first..]);
        // Whether a patch is new cannot be predicted, so nothing branches on it.
        for ((row, shared), &changed) in positions.zip(changes) {
            let is_new;
            (*row, is_new) = row_for(shared, changed == 0, len as u32);
            self.sources[len] = source;
            (len, source) = (len + usize::from(is_new), source + stride);
        }
        self.sources.truncate(len);
        self.len = len;
    }

    /// A patch shows the background if all that lies under it does.
    pub fn find_patches(&mut self, step: &Step, input: &Self) {
        let ([height, width], kernel) = (step.input.size, step.kernel);
        for image in input.rows.chunks_exact(height * width) {
            for_each_corner(step, |position, corner| {
                let runs = (0..kernel).map(|y| corner + y * width..corner + y * width + kernel);
                let shared =
                    |run: Range<usize>| image[run.clone()].iter().eq(&input.background[run]);
                if self.place(position, runs.clone().all(shared)) {
                    runs.for_each(|run| self.sources.extend_from_slice(&image[run]));
                }
            });
        }
    }

    /// Gives the number of blocks of rows.
    pub fn make_room(&mut self) -> usize {
        let most = self.rows.len();
        self.values.resize(self.values.len().max(most * self.lines), Line::default());
        self.normalized
            .resize_with(self.normalized.len().max(most.div_ceil(BLOCK)), Normalized::default);
        self.len.div_ceil(BLOCK)
    }

    /// Lends its memory for gradients, with a zero for each value.
    pub fn take_deltas(&mut self) -> Vec<Line> {
        self.deltas.clear();
        self.deltas.reserve(self.values.len());
        self.deltas.resize(self.len * self.lines, Line::default());
        std::mem::take(&mut self.deltas)
    }

    /// The patches of some rows, in `input`.
    pub fn windows(&self, input: &Self, rows: Range<usize>) -> Windows<'_> {
        let window = self.sources.len() / self.len;
        let sources = &self.sources[rows.start * window..rows.end * window];
        Windows { sources, window, lines: input.lines, first_row: 0, first_line: 0 }
    }
}
