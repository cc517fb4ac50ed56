//! The two passes of [`Op::Recurrence`](crate::Op::Recurrence). Units do not see each other, so sixteen at a
//! time go through all steps with their state in registers.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use crate::{
    Inputs, Isa, Units,
    isa::vectorized,
    matrix::{LANES, Line, Matrix, Shape, View},
    softmax::exp,
};

/// A gradient that has faded below this is dropped, before it becomes a slow denormal.
const NEGLIGIBLE: f32 = 1e-18;

#[derive(Clone, Debug, Default)]
pub(super) struct Recurrence {
    /// `[row, width]`: the step's sums `[u, z]`, and after the forward pass `[u, k]`.
    pub gates: Matrix,
    /// `[sequence, width]`
    first_states: Vec<f32>,
    /// The rows of each step, and the steps of each sequence.
    steps: Vec<Range<usize>>,
    sequences: Vec<Range<usize>>,
}

/// Where the two halves of sixteen units are stored.
#[derive(Clone, Copy)]
struct Columns([(usize, usize); 2]);

impl Columns {
    #[inline(always)]
    fn new(shape: Shape, line: usize) -> Self {
        Self([shape.column(line), shape.column(shape.columns / 2 / LANES + line)])
    }

    #[inline(always)]
    fn at(self, row: usize, half: usize) -> usize {
        self.0[half].0 + row * self.0[half].1
    }

    #[inline(always)]
    fn load<S: Simd>(self, simd: S, lines: &[Line], row: usize) -> [f32x16<S>; 2] {
        [lines[self.at(row, 0)].load(simd), lines[self.at(row, 1)].load(simd)]
    }

    #[inline(always)]
    fn store<S: Simd>(self, lines: &mut [Line], row: usize, halves: [f32x16<S>; 2]) {
        lines[self.at(row, 0)].store(halves[0]);
        lines[self.at(row, 1)].store(halves[1]);
    }
}

#[inline(always)]
fn line_of<S: Simd>(simd: S, floats: &[f32], line: usize) -> f32x16<S> {
    f32x16::load_array_ref(simd, &floats.as_chunks().0[line])
}

#[inline(always)]
fn turn<S: Simd>([re, im]: [f32x16<S>; 2], cos: f32x16<S>, sin: f32x16<S>) -> [f32x16<S>; 2] {
    [re.mul_add_precise(cos, -(im * sin)), im.mul_add_precise(cos, re * sin)]
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    let small = exp(-x.abs());
    (if x > 0.0 { 1.0 } else { small }) / (1.0 + small)
}

fn fill_spans(spans: &mut Vec<Range<usize>>, sizes: impl Iterator<Item = usize>) {
    spans.clear();
    spans.extend(sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end)));
}

impl Recurrence {
    /// Turns the sums in `gates` into `states`. Steps are single rows, unless `is_grouped`.
    pub fn forward(
        &mut self,
        isa: Isa,
        units: &Units,
        inputs: Inputs,
        is_grouped: bool,
        states: &mut Matrix,
    ) {
        let shape = self.gates.view().shape;
        match is_grouped {
            true => fill_spans(&mut self.steps, inputs.groups.iter().copied()),
            false => fill_spans(&mut self.steps, std::iter::repeat_n(1, shape.rows)),
        }
        fill_spans(&mut self.sequences, inputs.sequences.iter().copied());
        inputs.states.clone_into(&mut self.first_states);
        assert_eq!(
            inputs.sequences.iter().sum::<usize>(),
            self.steps.len(),
            "each step is in one sequence"
        );
        assert_eq!(
            inputs.states.len(),
            self.sequences.len() * shape.columns,
            "each sequence has a state"
        );
        let (gates, states, lines) =
            (self.gates.reshape(shape), states.reshape(shape), units.cos.len() / LANES);
        vectorized!(isa, simd => {
            for line in 0..lines {
                let columns = Columns::new(shape, line);
                let (slope, bias) = (line_of(simd, &units.slope, line), line_of(simd, &units.bias, line));
                for rows in &self.steps {
                    let gate = &mut gates[columns.at(rows.start, 1)];
                    gate.store(gate.load(simd).mul_add_precise(slope, bias));
                    for x in &mut gate.0 {
                        *x = sigmoid(*x);
                    }
                }
                let (cos, sin) = (line_of(simd, &units.cos, line), line_of(simd, &units.sin, line));
                let (gain, one) = (line_of(simd, &units.gain, line), f32x16::splat(simd, 1.0));
                for (steps, first) in self.sequences.iter().zip(inputs.states.chunks(shape.columns)) {
                    let mut state = [line_of(simd, first, line), line_of(simd, first, lines + line)];
                    for rows in &self.steps[steps.clone()] {
                        let ([input, gate], [re, im]) = (columns.load(simd, gates, rows.start), turn(state, cos, sin));
                        state = [re.mul_add_precise(one - gate, gate * gain * input), im * (one - gate)];
                        for row in rows.clone() {
                            columns.store(states, row, state);
                        }
                    }
                }
            }
        });
    }

    /// Appends the state after each sequence.
    pub fn last_states(&self, states: View, last: &mut Vec<f32>) {
        for steps in &self.sequences {
            for span in states.shape.row_spans(self.steps[steps.end - 1].start) {
                last.extend_from_slice(bytemuck::cast_slice(&states.lines[span]));
            }
        }
    }

    /// Turns `delta` from the gradient of the `states` into that of the sums.
    pub fn backward(&self, isa: Isa, units: &Units, states: View, delta: &mut Matrix) {
        let (shape, gates, lines) =
            (states.shape, self.gates.view().lines, units.cos.len() / LANES);
        let delta = delta.reshape(shape);
        vectorized!(isa, simd => {
            let (zero, one) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
            for line in 0..lines {
                let columns = Columns::new(shape, line);
                let (cos, sin) = (line_of(simd, &units.cos, line), line_of(simd, &units.sin, line));
                let (gain, slope) = (line_of(simd, &units.gain, line), line_of(simd, &units.slope, line));
                for (steps, first) in self.sequences.iter().zip(self.first_states.chunks(shape.columns)) {
                    // The gradient of the state after the step at hand.
                    let mut total = [zero; 2];
                    for step in steps.clone().rev() {
                        let rows = self.steps[step].clone();
                        for row in rows.clone() {
                            let [re, im] = columns.load(simd, delta, row);
                            total = [total[0] + re, total[1] + im];
                            columns.store(delta, row, [zero; 2]);
                        }
                        let before = match step == steps.start {
                            true => [line_of(simd, first, line), line_of(simd, first, lines + line)],
                            false => columns.load(simd, states.lines, rows.start - 1),
                        };
                        let ([input, gate], [re, im]) = (columns.load(simd, gates, rows.start), turn(before, cos, sin));
                        let of_gate = total[0].mul_add_precise(gain.mul_add_precise(input, -re), -(total[1] * im));
                        let of_sums = [total[0] * gain * gate, of_gate * (slope * gate * (one - gate))];
                        columns.store(delta, rows.start, of_sums);
                        total = turn([total[0] * (one - gate), total[1] * (one - gate)], cos, -sin);
                        for half in &mut total {
                            *half = half.abs().simd_lt(NEGLIGIBLE).select(zero, *half);
                        }
                    }
                }
            }
        });
    }
}
