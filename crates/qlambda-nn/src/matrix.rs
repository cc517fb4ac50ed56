//! Matrices in panel order.
//!
//! A matrix is cut into panels of 64 columns, and each panel is stored row after row. Any 64 rows
//! of a panel are then 16 KiB in one piece, which stays in the first-level cache with no packing.
//! Rows are padded with zeros to whole [`Line`]s.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x16, prelude::*};

/// Floats in a [`Line`].
pub(crate) const LANES: usize = 16;
/// Columns in a full panel, and rows in a block of it.
pub(crate) const BLOCK: usize = 64;
/// Lines in one row of a full panel.
pub(crate) const PANEL_LINES: usize = BLOCK / LANES;

/// One cache line of floats: the unit of all arithmetic, whatever the registers' width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f32; LANES]);

impl Line {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, value: f32x16<S>) {
        value.store_array(&mut self.0);
    }
}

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

    /// Where the first row's line with this index is stored, and how far on each next row's.
    #[inline(always)]
    pub fn column(self, line: usize) -> (usize, usize) {
        let panel = line / PANEL_LINES;
        (panel * PANEL_LINES * self.rows + line % PANEL_LINES, self.width(panel))
    }

    /// Visits each line's index, and the one that it would have if whole rows followed each other.
    #[inline(always)]
    fn for_each_line(self, mut visit: impl FnMut(usize, usize)) {
        let lines = self.columns.div_ceil(LANES);
        for line in 0..lines {
            let (top, stride) = self.column(line);
            (0..self.rows).for_each(|row| visit(top + row * stride, row * lines + line));
        }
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

    /// Becomes a copy of the first of `rows`, which follow each other in whole lines.
    pub fn assign_rows(&mut self, shape: Shape, rows: &[Line]) {
        let lines = self.reshape(shape);
        shape.for_each_line(|stored, row_major| lines[stored] = rows[row_major]);
    }

    /// The reverse of [`assign_rows`](Self::assign_rows).
    pub fn copy_rows(&self, rows: &mut [Line]) {
        self.shape.for_each_line(|stored, row_major| rows[row_major] = self.lines[stored]);
    }

    /// Overwrites the columns from the line `first_line` on with the rows in `values`.
    pub fn put_last_columns(&mut self, first_line: usize, values: &[f32]) {
        let columns = self.shape.columns - first_line * LANES;
        for (row, values) in values.chunks_exact(columns.max(1)).enumerate() {
            for (line, values) in values.chunks(LANES).enumerate() {
                let (top, stride) = self.shape.column(first_line + line);
                let line = &mut self.lines[top + row * stride];
                *line = Line::default();
                line.0[..values.len()].copy_from_slice(values);
            }
        }
    }

    /// The reverse of [`put_last_columns`](Self::put_last_columns).
    pub fn copy_last_columns(&self, first_line: usize, values: &mut Vec<f32>) {
        let columns = self.shape.columns - first_line * LANES;
        values.resize(self.shape.rows * columns, 0.0);
        for (row, values) in values.chunks_exact_mut(columns.max(1)).enumerate() {
            for (line, values) in values.chunks_mut(LANES).enumerate() {
                let (top, stride) = self.shape.column(first_line + line);
                values.copy_from_slice(&self.lines[top + row * stride].0[..values.len()]);
            }
        }
    }

    /// Becomes a copy of `values`, which holds rows of `columns` numbers.
    pub fn assign(&mut self, values: &[f32], columns: usize) {
        let shape = Shape::new(values.len() / columns, columns);
        assert_eq!(values.len(), shape.rows * columns, "the last row is incomplete");
        let lines = self.reshape(shape);
        for (line, first) in (0..columns).step_by(LANES).enumerate() {
            let ((top, stride), used) = (shape.column(line), LANES.min(columns - first));
            // Reading a whole line and clearing its end is faster than copying a few numbers.
            let kept: [u32; LANES] = std::array::from_fn(|lane| if lane < used { !0 } else { 0 });
            for row in 0..shape.rows {
                let (rest, stored) =
                    (&values[row * columns + first..], &mut lines[top + row * stride]);
                if let Some(whole) = rest.first_chunk::<LANES>() {
                    stored.0 = std::array::from_fn(|lane| {
                        f32::from_bits(whole[lane].to_bits() & kept[lane])
                    });
                } else {
                    *stored = Line::default();
                    stored.0[..used].copy_from_slice(&rest[..used]);
                }
            }
        }
    }
}
