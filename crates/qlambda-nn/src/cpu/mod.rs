//! Executes a program on the CPU.

mod decoder;
mod pool;
mod recurrence;
mod step;
mod tower;

use decoder::Decoder;
use pool::Pool;
use recurrence::Recurrence;
use tower::{Group, Pass, Tower};

use crate::{
    Choose, Inputs, Isa,
    kernel::{Epilogue, Kernels, Normalized},
    matrix::{LANES, Line, Matrix, Shape},
    program::{Activation, Program},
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
    /// The gradient that goes by a skip connection.
    skipping: Matrix,
    pool: Pool,
    recurrence: Recurrence,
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
        let (Self { kernels, groups, buffers, normalized, pool, recurrence, decoder, .. }, dense) =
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
            match step.activation {
                Activation::Identity => {
                    step.forward_readout(kernels, parameters, input, inputs.wanted, output)
                }
                Activation::Relu | Activation::LayerNormRelu => {
                    step.forward_hidden(kernels, parameters, input, normalized, &mut later[0])
                }
                Activation::Recurrence => {
                    step.forward_sums(
                        kernels,
                        parameters,
                        input,
                        Epilogue::Bias,
                        &mut recurrence.gates,
                    );
                    let is_grouped = program.pool.is_some_and(|(_, keeps_rows)| keeps_rows);
                    recurrence.forward(
                        kernels.isa,
                        &program.units,
                        inputs,
                        is_grouped,
                        &mut later[0],
                    );
                }
                Activation::SkipRelu => {
                    step.forward_sums(kernels, parameters, input, Epilogue::Bias, &mut later[0]);
                    kernels.add_and_rectify(
                        earlier[dense[index - 1].input.buffer].view(),
                        &mut later[0],
                    );
                }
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

    /// Appends the state after each sequence of the last forward pass.
    pub fn last_states(&self, program: &Program, states: &mut Vec<f32>) {
        if let Some(step) = program.recurrence() {
            self.recurrence.last_states(self.buffers[step.output.buffer].view(), states);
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
            skipping,
            pool,
            recurrence,
            decoder,
        } = self;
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
        let dense = program.dense_steps();
        for (index, step) in dense.iter().enumerate().rev() {
            if program.pool.is_some_and(|pool| pool.0 == index) {
                pool.backward(delta);
            }
            let input = buffers[step.input.buffer].view();
            if step.activation == Activation::Recurrence {
                recurrence.backward(
                    kernels.isa,
                    &program.units,
                    buffers[step.output.buffer].view(),
                    delta,
                );
            }
            step.backward(kernels, input, &normalized[index], delta, Epilogue::None, gradient);
            if program.convolutions + index > 0 {
                let reads_states =
                    index > 0 && dense[index - 1].activation == Activation::Recurrence;
                step.propagate(
                    kernels,
                    parameters,
                    (!reads_states).then_some(input),
                    delta.view(),
                    input_delta,
                );
                if step.activation == Activation::SkipRelu {
                    std::mem::swap(delta, skipping);
                }
                if dense.get(index + 1).is_some_and(|next| next.activation == Activation::SkipRelu)
                {
                    kernels.add_where_active(skipping.view(), input, input_delta);
                }
                std::mem::swap(delta, input_delta);
            }
        }
        for (steps, groups) in program.towers().zip(groups) {
            let pass = Pass::new(kernels.isa, program, parameters, inputs);
            assert_eq!(pass.rows, delta.view().shape.rows, "the inputs are those of the last pass");
            Tower { steps, pass }.backward(groups, delta.view(), gradient);
        }
    }

    /// Carries the last backward pass on to the input vector.
    pub fn input_gradient(
        &mut self,
        program: &Program,
        parameters: &[Line],
        gradient: &mut Vec<f32>,
    ) {
        // That pass went on past the first dense layer only if there are convolutions.
        let [last, before] = &mut self.deltas;
        let (delta, spare) = if program.convolutions > 0 { (before, last) } else { (last, before) };
        program.dense_steps()[0].propagate(
            &mut self.kernels,
            parameters,
            None,
            delta.view(),
            spare,
        );
        spare.copy_last_columns(program.vector.start / LANES, gradient);
    }
}
