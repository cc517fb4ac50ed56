//! Executes a program on the CPU.

mod decoder;
mod pool;
mod step;
mod tower;

use decoder::Decoder;
use pool::Pool;
use tower::{Group, Pass, Tower};

use crate::{
    Choose, Inputs, Isa,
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
    pool: Pool,
    decoder: Decoder,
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
        choose: &mut Choose,
        output: &mut Vec<f32>,
    ) {
        let (Self { kernels, groups, buffers, normalized, pool, decoder, .. }, dense) =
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
        output.clear();
        for (index, (step, normalized)) in dense.iter().zip(normalized).enumerate() {
            let (earlier, later) = buffers.split_at_mut(step.output.buffer);
            let input = earlier[step.input.buffer].view();
            match step.is_readout() {
                false => step.forward_hidden(kernels, parameters, input, normalized, &mut later[0]),
                true => step.forward_readout(kernels, parameters, input, output),
            }
            if let Some((_, keeps_rows)) = program.pool.filter(|pool| pool.0 == index) {
                pool.forward(&mut later[0], inputs.groups, keeps_rows);
            }
        }
        if let steps @ [first, ..] = program.decoder() {
            decoder.forward(
                kernels,
                steps,
                parameters,
                buffers[first.input.buffer].view(),
                choose,
                output,
            );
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
        let Self {
            kernels,
            groups,
            buffers,
            normalized,
            deltas: [delta, input_delta],
            pool,
            decoder,
        } = self;
        let (mut delta, mut input_delta) = (delta, input_delta);
        match program.decoder() {
            [] => delta.assign(output_gradient, program.readout().outputs),
            steps @ [first, ..] => {
                let trunk = buffers[first.input.buffer].view();
                decoder.backward(
                    kernels,
                    (steps, parameters),
                    trunk,
                    output_gradient,
                    delta,
                    gradient,
                );
            }
        }
        for (index, step) in program.dense_steps().iter().enumerate().rev() {
            if program.pool.is_some_and(|pool| pool.0 == index) {
                pool.backward(delta);
            }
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
