//! Matrices in panel order.
//!
//! A matrix is cut into panels of 64 columns, and each panel is stored row after row. Any 64 rows
//! of a panel are then 16 KiB in one piece, which stays in the first-level cache with no packing.
//! Rows are padded with zeros to whole [`Line`]s.

use std::ops::Range;

use crate::floats::{LANES, Line};

/// Columns in a full panel, and rows in a block of it.
pub(crate) const BLOCK: usize = 64;
/// Lines in one row of a full panel.
pub(crate) const PANEL_LINES: usize = BLOCK / LANES;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Shape {
    pub rows: usize,
    pub columns: usize,
}

impl Shape {
    pub fn new(rows: usize, columns: usize) -> Self {
        Self { rows, columns }
    }

    pub fn lines(self) -> usize {
        self.rows * self.columns.div_ceil(LANES)
    }

    pub fn panels(self) -> usize {
        self.columns.div_ceil(BLOCK)
    }

    /// Lines in one row of a panel.
    pub fn width(self, panel: usize) -> usize {
        (self.columns.div_ceil(LANES) - panel * PANEL_LINES).min(PANEL_LINES)
    }

    /// Where some rows of a panel are stored.
    pub fn span(self, panel: usize, rows: Range<usize>) -> Range<usize> {
        let (start, width) = (panel * PANEL_LINES * self.rows, self.width(panel));
        start + rows.start * width..start + rows.end * width
    }

    /// Where the pieces of one row are stored.
    #[inline(always)]
    pub fn row_spans(self, row: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.panels()).map(move |panel| self.span(panel, row..row + 1))
    }

    /// Where an element is stored, counted in floats.
    pub fn position(self, row: usize, column: usize) -> usize {
        self.span(column / BLOCK, row..row).start * LANES + column % BLOCK
    }
}

/// The part of `0..len` that the block with this index covers.
pub(crate) fn block_range(index: usize, len: usize) -> Range<usize> {
    index * BLOCK..len.min((index + 1) * BLOCK)
}

/// A borrowed matrix.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub shape: Shape,
    pub lines: &'a [Line],
}

impl<'a> View<'a> {
    pub fn panel(self, panel: usize) -> &'a [Line] {
        &self.lines[self.shape.span(panel, 0..self.shape.rows)]
    }

    /// Up to 64 rows of one panel.
    pub fn block(self, row_block: usize, panel: usize) -> &'a [Line] {
        &self.lines[self.shape.span(panel, block_range(row_block, self.shape.rows))]
    }
}

/// A matrix that keeps its memory when its shape changes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Matrix {
    shape: Shape,
    lines: Vec<Line>,
}

impl Matrix {
    pub fn view(&self) -> View<'_> {
        View { shape: self.shape, lines: &self.lines[..self.shape.lines()] }
    }

    /// Takes a new shape and hands out its storage, all of which the caller must write.
    pub fn reshape(&mut self, shape: Shape) -> &mut [Line] {
        self.shape = shape;
        if self.lines.len() < shape.lines() {
            self.lines.resize(shape.lines(), Line::default());
        }
        &mut self.lines[..shape.lines()]
    }

    /// Becomes a copy of `values`, which holds rows of `columns` numbers.
    pub fn assign(&mut self, values: &[f32], columns: usize) {
        let shape = Shape::new(values.len() / columns, columns);
        assert_eq!(values.len(), shape.rows * columns, "the last row is incomplete");
        let lines = self.reshape(shape);
        lines.fill(Line::default());
        for panel in 0..shape.panels() {
            let stored: &mut [f32] =
                bytemuck::cast_slice_mut(&mut lines[shape.span(panel, 0..shape.rows)]);
            let stored_rows = stored.chunks_exact_mut(shape.width(panel) * LANES);
            for (stored, row) in stored_rows.zip(values.chunks_exact(columns)) {
                let part = &row[block_range(panel, columns)];
                stored[..part.len()].copy_from_slice(part);
            }
        }
    }
}
