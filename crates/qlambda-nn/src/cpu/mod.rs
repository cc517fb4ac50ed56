//! Executes a program on the CPU.

mod step;
mod tower;

use tower::{Group, Pass, Tower};

use crate::{
    Inputs, Isa,
    kernel::{Epilogue, Kernels, Normalized},
    matrix::{LANES, Line, Matrix, Shape},
    program::Program,
};

/// What a forward pass computes, and keeps for the backward pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Passes {
    kernels: Kernels,
    /// For each tower, the feature maps of each group of images.
    groups: Vec<Vec<Group>>,
    /// The program's buffers. Only those that dense layers read are used.
    buffers: Vec<Matrix>,
    /// One for each dense layer.
    normalized: Vec<Normalized>,
    /// `[batch, width]`: the gradients of a dense layer's output and of its input.
    deltas: [Matrix; 2],
}

impl Passes {
    pub fn new(isa: Isa) -> Self {
        Self { kernels: Kernels::new(isa), ..Self::default() }
    }

    pub fn forward(
        &mut self,
        program: &Program,
        parameters: &[Line],
        inputs: Inputs,
        output: &mut Vec<f32>,
    ) {
        let (Self { kernels, groups, buffers, normalized, .. }, dense) =
            (self, program.dense_steps());
        buffers.resize_with(program.buffers.len(), Matrix::default);
        normalized.resize_with(dense.len(), Normalized::default);
        let features = &mut buffers[dense[0].input.buffer];
        if program.convolutions == 0 {
            features.assign(inputs.vectors, program.vector.depth);
        } else {
            let pass = Pass::new(kernels.isa, program, parameters, inputs);
            features.reshape(Shape::new(pass.rows, dense[0].inputs));
            features.put_last_columns(program.vector.start / LANES, inputs.vectors);
            groups.resize_with(program.towers().count(), Vec::new);
            for (steps, groups) in program.towers().zip(groups) {
                Tower { steps, pass }.forward(groups, features);
            }
        }
        for (step, normalized) in dense.iter().zip(normalized) {
            let (earlier, later) = buffers.split_at_mut(step.output.buffer);
            let input = earlier[step.input.buffer].view();
            match step.is_readout() {
                false => step.forward_hidden(kernels, parameters, input, normalized, &mut later[0]),
                true => step.forward_readout(kernels, parameters, input, output),
            }
        }
    }

    pub fn backward(
        &mut self,
        program: &Program,
        parameters: &[Line],
        inputs: Inputs,
        output_gradient: &[f32],
        gradient: &mut [Line],
    ) {
        let Self { kernels, groups, buffers, normalized, deltas: [delta, input_delta] } = self;
        let (mut delta, mut input_delta) = (delta, input_delta);
        delta.assign(output_gradient, program.readout().outputs);
        for (index, step) in program.dense_steps().iter().enumerate().rev() {
            let input = buffers[step.input.buffer].view();
            step.backward(kernels, input, &normalized[index], delta, Epilogue::None, gradient);
            if program.convolutions + index > 0 {
                step.propagate(kernels, parameters, input, delta.view(), input_delta);
                (delta, input_delta) = (input_delta, delta);
            }
        }
        for (steps, groups) in program.towers().zip(groups) {
            let pass = Pass::new(kernels.isa, program, parameters, inputs);
            assert_eq!(pass.rows, delta.view().shape.rows, "the inputs are those of the last pass");
            Tower { steps, pass }.backward(groups, delta.view(), gradient);
        }
    }
}
