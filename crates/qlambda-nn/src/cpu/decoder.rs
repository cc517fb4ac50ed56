//! The two passes of a chain of [`Op::Branch`](crate::Op::Branch) and [`Op::Condition`](crate::Op::Condition).

use fearless_simd::{f32x16, prelude::*};

use crate::{
    Choose,
    isa::vectorized,
    kernel::{Epilogue, Kernels, Normalized},
    matrix::{Line, Matrix, View},
    program::Step,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Decoder {
    /// `[batch, width]`: the trunk's result plus the conditions so far.
    state: Matrix,
    /// One for each condition.
    conditions: Vec<Condition>,
    /// One step's result, or a gradient of that shape.
    term: Matrix,
    branch_delta: Matrix,
    /// `[batch, features]`
    features: Vec<f32>,
}

#[derive(Clone, Debug, Default)]
struct Condition {
    features: Matrix,
    /// The ReLU of the state after it.
    activations: Matrix,
}

/// What branches read after these conditions. The trunk's result has been through a ReLU.
fn input<'a>(conditions: &'a [Condition], trunk: View<'a>) -> View<'a> {
    conditions.last().map_or(trunk, |condition| condition.activations.view())
}

impl Decoder {
    /// Writes each branch's `[batch, outputs]` in turn.
    pub fn forward(
        &mut self,
        kernels: &mut Kernels,
        steps: &[Step],
        parameters: &[Line],
        trunk: View,
        choose: &mut Choose,
        output: &mut Vec<f32>,
    ) {
        let (Self { state, conditions, term, features, .. }, shape) = (self, trunk.shape);
        conditions.resize_with(
            steps.iter().filter(|step| !step.is_readout()).count(),
            Condition::default,
        );
        state.reshape(shape).copy_from_slice(trunk.lines);
        output.clear();
        let mut ask = |branches, outputs: &[f32], next: Option<&Step>, features: &mut Vec<f32>| {
            features.clear();
            features.resize(
                next.filter(|next| !next.is_readout()).map_or(0, |next| shape.rows * next.inputs),
                0.0,
            );
            choose(branches, outputs, features);
        };
        ask(0, &[], steps.first(), features);
        let mut done = 0;
        for (index, step) in steps.iter().enumerate() {
            if step.is_readout() {
                let first = output.len();
                step.forward_readout(
                    kernels,
                    parameters,
                    input(&conditions[..done], trunk),
                    None,
                    output,
                );
                ask(index + 1 - done, &output[first..], steps.get(index + 1), features);
                continue;
            }
            let condition = &mut conditions[done];
            condition.features.assign(features, step.inputs);
            step.forward_sums(kernels, parameters, condition.features.view(), Epilogue::Bias, term);
            let term = term.view().lines;
            let (state, activations) = (state.reshape(shape), condition.activations.reshape(shape));
            vectorized!(kernels.isa, simd => {
                let zero = f32x16::splat(simd, 0.0);
                for ((state, term), activation) in state.iter_mut().zip(term.iter()).zip(activations.iter_mut()) {
                    let sum = state.load(simd) + term.load(simd);
                    state.store(sum);
                    activation.store(sum.simd_le(zero).select(zero, sum));
                }
            });
            done += 1;
        }
    }

    /// Writes its steps' part of `gradient`, and to `delta` the gradient before the trunk's last ReLU.
    pub fn backward(
        &mut self,
        kernels: &mut Kernels,
        (steps, parameters): (&[Step], &[Line]),
        trunk: View,
        mut output_gradient: &[f32],
        delta: &mut Matrix,
        gradient: &mut [Line],
    ) {
        let (Self { conditions, term, branch_delta, .. }, shape) = (self, trunk.shape);
        let (mut conditions, plain) = (&conditions[..], &Normalized::default());
        delta.reshape(shape).fill(Line::default());
        for step in steps.iter().rev() {
            if !step.is_readout() {
                let features =
                    conditions.split_off_last().expect("each has its features").features.view();
                step.backward(kernels, features, plain, delta, Epilogue::None, gradient);
                continue;
            }
            let first = output_gradient.len() - shape.rows * step.outputs;
            branch_delta
                .assign(output_gradient.split_off(first..).unwrap_or_default(), step.outputs);
            let input = input(conditions, trunk);
            step.backward(kernels, input, plain, branch_delta, Epilogue::None, gradient);
            step.propagate(kernels, parameters, Some(input), branch_delta.view(), term);
            let (totals, terms) = (delta.reshape(shape), term.view().lines);
            vectorized!(kernels.isa, simd => {
                for (total, term) in totals.iter_mut().zip(terms) {
                    total.store(total.load(simd) + term.load(simd));
                }
            });
        }
        let totals = delta.reshape(shape);
        vectorized!(kernels.isa, simd => {
            let zero = f32x16::splat(simd, 0.0);
            for (total, activation) in totals.iter_mut().zip(trunk.lines) {
                total.store(activation.load(simd).simd_le(zero).select(zero, total.load(simd)));
            }
        });
    }
}
