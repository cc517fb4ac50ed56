//! The two passes of [`Op::Pool`](crate::Op::Pool).

use crate::{
    matrix::{LANES, Line, Matrix, Shape},
    pooled_columns,
};

/// Both passes work on whole rows that follow each other, and not on panels.
#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    groups: Vec<usize>,
    keeps_rows: bool,
    /// The rows before pooling, which came from a ReLU.
    input: Vec<Line>,
    /// The pooled rows, or their gradient.
    output: Vec<Line>,
    input_gradient: Vec<Line>,
    /// One for each column. In `f64`, the order of the rows does not show in the mean.
    sums: Vec<f64>,
    maxima: Vec<f32>,
}

fn unpack<'a>(matrix: &Matrix, rows: &'a mut Vec<Line>) -> &'a [f32] {
    rows.resize(matrix.view().shape.lines(), Line::default());
    matrix.copy_rows(rows);
    bytemuck::cast_slice(rows)
}

fn take_maxima<'a>(rows: impl Iterator<Item = &'a [f32]>, first: usize, maxima: &mut [f32]) {
    maxima.fill(0.0);
    for row in rows {
        maxima
            .iter_mut()
            .zip(&row[first..])
            .for_each(|(max, &x)| *max = if x > *max { x } else { *max });
    }
}

impl Pool {
    pub fn forward(&mut self, matrix: &mut Matrix, groups: &[usize], keeps_rows: bool) {
        let Shape { rows, columns } = matrix.view().shape;
        assert_eq!(groups.iter().sum::<usize>(), rows, "each row is in one group");
        groups.clone_into(&mut self.groups);
        self.keeps_rows = keeps_rows;
        let ([means, maxima], stride) = (pooled_columns(columns), columns.next_multiple_of(LANES));
        let shape = Shape::new(if keeps_rows { rows } else { groups.len() }, columns);
        self.sums.resize(means.len(), 0.0);
        self.maxima.resize(maxima.len(), 0.0);
        self.output.resize(shape.lines(), Line::default());
        let mut input = unpack(matrix, &mut self.input);
        let mut outputs = bytemuck::cast_slice_mut::<_, f32>(&mut self.output).chunks_mut(stride);
        for &size in groups {
            let rows = input.split_off(..size * stride).unwrap_or_default().chunks(stride);
            self.sums.fill(0.0);
            for row in rows.clone().skip(1) {
                self.sums
                    .iter_mut()
                    .zip(&row[means.clone()])
                    .for_each(|(sum, &x)| *sum += f64::from(x));
            }
            take_maxima(rows.clone().skip(1), maxima.start, &mut self.maxima);
            let share = 1.0 / (size - 1).max(1) as f64;
            for (row, output) in rows.take(if keeps_rows { size } else { 1 }).zip(&mut outputs) {
                output.copy_from_slice(row);
                output[means.clone()]
                    .iter_mut()
                    .zip(&self.sums)
                    .for_each(|(mean, sum)| *mean = (sum * share) as f32);
                output[maxima.clone()].copy_from_slice(&self.maxima);
            }
        }
        matrix.assign_rows(shape, &self.output);
    }

    /// Carries `delta` back through the pooling and the ReLU before it. Tied maxima share nothing:
    /// the first takes all.
    pub fn backward(&mut self, delta: &mut Matrix) {
        let columns = delta.view().shape.columns;
        let ([means, maxima], stride) = (pooled_columns(columns), columns.next_multiple_of(LANES));
        self.input_gradient.clear();
        self.input_gradient.resize(self.input.len(), Line::default());
        unpack(delta, &mut self.output);
        let mut input: &[f32] = bytemuck::cast_slice(&self.input);
        let mut above: &mut [f32] = bytemuck::cast_slice_mut(&mut self.output);
        let mut below: &mut [f32] = bytemuck::cast_slice_mut(&mut self.input_gradient);
        for &size in &self.groups {
            let kept = if self.keeps_rows { size } else { 1 };
            let rows = input.split_off(..size * stride).unwrap_or_default().chunks(stride).skip(1);
            let above = above.split_off_mut(..kept * stride).unwrap_or_default();
            let below = below.split_off_mut(..size * stride).unwrap_or_default();
            for (below, above) in below.chunks_mut(stride).zip(above.chunks(stride)) {
                below[..means.start].copy_from_slice(&above[..means.start]);
            }
            let (total, others) = above.split_at_mut(stride);
            for other in others.chunks(stride) {
                total.iter_mut().zip(other).skip(means.start).for_each(|(total, x)| *total += x);
            }
            take_maxima(rows.clone(), maxima.start, &mut self.maxima);
            let share = 1.0 / (size - 1).max(1) as f32;
            for (row, below) in rows.zip(below.chunks_mut(stride).skip(1)) {
                let of_means = below[means.clone()]
                    .iter_mut()
                    .zip(&total[means.clone()])
                    .zip(&row[means.clone()]);
                of_means.for_each(|((below, total), &x)| {
                    *below = if x > 0.0 { total * share } else { 0.0 }
                });
                let of_maxima = below[maxima.clone()].iter_mut().zip(&mut total[maxima.clone()]);
                for ((below, total), (x, max)) in
                    of_maxima.zip(row[maxima.clone()].iter().zip(&self.maxima))
                {
                    (*below, *total) = if x == max { (*total, 0.0) } else { (0.0, *total) };
                }
            }
        }
        delta.assign_rows(Shape::new(self.groups.iter().sum(), columns), &self.input_gradient);
    }
}
