//! A layer of weighted sums: where its parameters lie, and its two passes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    floats::{LANES, Line},
    kernel::{Epilogue, Factor, Kernels, Normalized},
    layout::{LayerLayout, Region},
    matrix::{BLOCK, Matrix, Shape, View, block_range},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Followed by a ReLU. Weights have one row for each input, so zero inputs cost nothing.
    Hidden,
    /// The last layer. Weights have one row for each output, since outputs are few and those
    /// with no gradient then cost nothing.
    Readout,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub kind: Kind,
    pub inputs: usize,
    pub outputs: usize,
    /// The first line of this layer's parameters. The biases follow the weights.
    pub offset: usize,
}

impl Layer {
    fn weight_shape(self) -> Shape {
        match self.kind {
            Kind::Hidden => Shape::new(self.inputs, self.outputs),
            Kind::Readout => Shape::new(self.outputs, self.inputs),
        }
    }

    fn weight_span(self) -> Range<usize> {
        self.offset..self.offset + self.weight_shape().lines()
    }

    pub fn bias_span(self) -> Range<usize> {
        let start = self.weight_span().end;
        start..start + self.outputs.div_ceil(LANES)
    }

    fn weights(self, parameters: &[Line]) -> View<'_> {
        View { shape: self.weight_shape(), lines: &parameters[self.weight_span()] }
    }

    /// Where the weights of `inputs` are stored, counted in floats, in the order `[output][input]`.
    pub fn weight_positions(self, inputs: &[usize]) -> impl Iterator<Item = usize> {
        let pairs = (0..self.outputs).flat_map(move |o| inputs.iter().map(move |&i| (o, i)));
        pairs.map(move |(output, input)| {
            let (row, column) = match self.kind {
                Kind::Hidden => (input, output),
                Kind::Readout => (output, input),
            };
            self.offset * LANES + self.weight_shape().position(row, column)
        })
    }

    /// As a dense layer from `input` to `output`.
    pub fn layout(self, input: Region, output: Region) -> LayerLayout {
        LayerLayout {
            inputs: self.inputs,
            outputs: self.outputs,
            weights: self.offset * LANES,
            biases: self.bias_positions().start,
            is_readout: self.kind == Kind::Readout,
            kernel: 1,
            stride: 1,
            input,
            output,
            image: None,
        }
    }

    pub fn bias_positions(self) -> Range<usize> {
        let start = self.bias_span().start * LANES;
        start..start + self.outputs
    }

    /// Writes the product of one number for each input and one for each output to the weights,
    /// and the latter to the biases.
    pub fn fill_with_outer_product(self, lines: &mut [Line], mut draw: impl FnMut() -> f32) {
        let (weights, biases) =
            lines[self.offset..self.bias_span().end].split_at_mut(self.weight_span().len());
        bytemuck::cast_slice_mut::<_, f32>(biases)[..self.outputs].fill_with(&mut draw);
        let (shape, by_output): (_, &[f32]) = (self.weight_shape(), bytemuck::cast_slice(biases));
        let write = |row: &mut [Line], factor: f32, columns: &[f32]| {
            bytemuck::cast_slice_mut::<_, f32>(row)
                .iter_mut()
                .zip(columns)
                .for_each(|(weight, column)| *weight = factor * column);
        };
        match self.kind {
            Kind::Hidden => (0..shape.rows).for_each(|row| {
                let factor = draw();
                shape
                    .row_spans(row)
                    .zip(by_output.chunks(BLOCK))
                    .for_each(|(span, columns)| write(&mut weights[span], factor, columns));
            }),
            Kind::Readout => (0..shape.panels()).for_each(|panel| {
                let mut columns = [0.0; BLOCK];
                columns[..block_range(panel, self.inputs).len()].fill_with(&mut draw);
                (0..shape.rows).for_each(|row| {
                    write(&mut weights[shape.span(panel, row..row + 1)], by_output[row], &columns)
                });
            }),
        }
    }

    pub fn forward_hidden(
        self,
        kernels: &mut Kernels,
        parameters: &[Line],
        input: View,
        normalized: Option<&mut Normalized>,
        output: &mut Matrix,
    ) {
        let (shape, bias) =
            (Shape::new(input.shape.rows, self.outputs), &parameters[self.bias_span()]);
        let (input, weights) = (Factor::Plain(input), Factor::Plain(self.weights(parameters)));
        match normalized {
            None => {
                kernels.product(input, weights, Epilogue::BiasRelu(bias), output.reshape(shape))
            }
            Some(state) => {
                kernels.product(input, weights, Epilogue::Bias(bias), state.scores.reshape(shape));
                kernels.normalize(state, output);
            }
        }
    }

    pub fn forward_readout(
        self,
        kernels: &Kernels,
        parameters: &[Line],
        input: View,
        output: &mut Vec<f32>,
    ) {
        output.resize(input.shape.rows * self.outputs, 0.0);
        let bias = bytemuck::cast_slice(&parameters[self.bias_span()]);
        kernels.dot_rows(input, self.weights(parameters), bias, output);
    }

    /// Writes this layer's part of `gradient`, or adds to it, given the gradient `delta` of its sums.
    pub fn parameter_gradient(
        self,
        kernels: &mut Kernels,
        input: View,
        delta: View,
        epilogue: Epilogue,
        gradient: &mut [Line],
    ) {
        let (rows, columns) = match self.kind {
            Kind::Hidden => (input, delta),
            Kind::Readout => (delta, input),
        };
        let weights = &mut gradient[self.weight_span()];
        kernels.product(Factor::Transposed(rows), Factor::Plain(columns), epilogue, weights);
        let biases = &mut gradient[self.bias_span()];
        if !matches!(epilogue, Epilogue::Add) {
            biases.fill(Line::default());
        }
        kernels.add_rows(delta, biases);
    }

    /// Carries `delta` back through this layer and the ReLU that gave its `input`.
    pub fn propagate(
        self,
        kernels: &mut Kernels,
        parameters: &[Line],
        input: View,
        delta: View,
        earlier: &mut Matrix,
    ) {
        let weights = match self.kind {
            Kind::Hidden => Factor::Transposed(self.weights(parameters)),
            Kind::Readout => Factor::Plain(self.weights(parameters)),
        };
        let epilogue = Epilogue::ReluDerivative(input);
        kernels.product(Factor::Plain(delta), weights, epilogue, earlier.reshape(input.shape));
    }
}
