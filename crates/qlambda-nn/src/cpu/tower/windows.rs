//! Moves the rows of a map into the patches that hold them, and gradients back.

use crate::{
    isa::{Isa, vectorized},
    matrix::{Line, Matrix, Shape, View},
};

/// A part of a matrix in which each row is some rows of a map side by side.
#[derive(Clone, Copy)]
pub(super) struct Windows<'a> {
    /// For each row of the part, `window` rows of the map.
    pub sources: &'a [u32],
    pub window: usize,
    /// Lines in a row of the map.
    pub lines: usize,
    pub first_row: usize,
    pub first_line: usize,
}

impl Windows<'_> {
    pub fn gather(self, isa: Isa, map: &[Line], matrix: &mut Matrix) {
        let shape = matrix.view().shape;
        let matrix = matrix.reshape(shape);
        vectorized!(isa, simd => {
            self.for_each(shape, #[inline(always)] |in_matrix, in_map| matrix[in_matrix].store(map[in_map].load(simd)));
        })
    }

    pub fn scatter(self, isa: Isa, matrix: View, map: &mut [Line]) {
        vectorized!(isa, simd => {
            self.for_each(matrix.shape, #[inline(always)] |in_matrix, in_map| {
                let sum = map[in_map].load(simd) + matrix.lines[in_matrix].load(simd);
                map[in_map].store(sum);
            });
        })
    }

    /// Visits each line's index in the matrix and in the map.
    #[inline(always)]
    fn for_each(self, shape: Shape, mut visit: impl FnMut(usize, usize)) {
        for place in 0..self.window {
            for line in 0..self.lines {
                let (top, stride) = shape.column(self.first_line + place * self.lines + line);
                let (mut in_matrix, mut source) = (top + self.first_row * stride, place);
                while let Some(&row) = self.sources.get(source) {
                    visit(in_matrix, row as usize * self.lines + line);
                    (in_matrix, source) = (in_matrix + stride, source + self.window);
                }
            }
        }
    }
}
