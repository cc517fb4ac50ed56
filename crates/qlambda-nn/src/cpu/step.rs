//! The two passes of one step, on rows of inputs or of patches.

use crate::{
    Wanted,
    kernel::{Epilogue, Factor, Kernels, Normalized},
    matrix::{BLOCK, Line, Matrix, Shape, View, block_range},
    program::{Activation, Step},
};

impl Step {
    pub(super) fn weights<'a>(&self, parameters: &'a [Line]) -> View<'a> {
        View { shape: self.weight_shape(), lines: &parameters[self.weight_span()] }
    }

    /// Writes the product of one number for each input and one for each output to the weights,
    /// and the latter to the biases.
    pub(crate) fn fill_with_outer_product(
        &self,
        lines: &mut [Line],
        mut draw: impl FnMut() -> f32,
    ) {
        let (weights, biases) =
            lines[self.first_line..self.bias_span().end].split_at_mut(self.weight_span().len());
        bytemuck::cast_slice_mut::<_, f32>(biases)[..self.outputs].fill_with(&mut draw);
        let (shape, by_output): (_, &[f32]) = (self.weight_shape(), bytemuck::cast_slice(biases));
        let write = |row: &mut [Line], factor: f32, columns: &[f32]| {
            bytemuck::cast_slice_mut::<_, f32>(row)
                .iter_mut()
                .zip(columns)
                .for_each(|(weight, column)| *weight = factor * column);
        };
        match self.is_readout() {
            false => (0..shape.rows).for_each(|row| {
                let factor = draw();
                shape
                    .row_spans(row)
                    .zip(by_output.chunks(BLOCK))
                    .for_each(|(span, columns)| write(&mut weights[span], factor, columns));
            }),
            true => (0..shape.panels()).for_each(|panel| {
                let mut columns = [0.0; BLOCK];
                columns[..block_range(panel, self.inputs).len()].fill_with(&mut draw);
                (0..shape.rows).for_each(|row| {
                    write(&mut weights[shape.span(panel, row..row + 1)], by_output[row], &columns)
                });
            }),
        }
    }

    pub(super) fn forward_hidden(
        &self,
        kernels: &mut Kernels,
        parameters: &[Line],
        input: View,
        normalized: &mut Normalized,
        output: &mut Matrix,
    ) {
        if self.activation == Activation::LayerNormRelu {
            self.forward_sums(kernels, parameters, input, Epilogue::Bias, &mut normalized.scores);
            kernels.normalize(normalized, output);
        } else {
            self.forward_sums(kernels, parameters, input, Epilogue::BiasRelu, output);
        }
    }

    /// The product with its weights, and the `epilogue` of its biases.
    pub(super) fn forward_sums<'a>(
        &self,
        kernels: &mut Kernels,
        parameters: &'a [Line],
        input: View,
        epilogue: fn(&'a [Line]) -> Epilogue<'a>,
        output: &mut Matrix,
    ) {
        let (weights, bias) = (self.weights(parameters), &parameters[self.bias_span()]);
        let output = output.reshape(Shape::new(input.shape.rows, self.outputs));
        kernels.product(Factor::Plain(input), Factor::Plain(weights), epilogue(bias), output);
    }

    /// Appends to `output`.
    pub(super) fn forward_readout(
        &self,
        kernels: &Kernels,
        parameters: &[Line],
        input: View,
        wanted: Option<Wanted>,
        output: &mut Vec<f32>,
    ) {
        let first = output.len();
        output.resize(first + input.shape.rows * self.outputs, 0.0);
        let bias = bytemuck::cast_slice(&parameters[self.bias_span()]);
        kernels.dot_rows(input, self.weights(parameters), bias, wanted, &mut output[first..]);
    }

    /// Writes this step's part of `gradient`, or adds to it. `delta` is `[rows, outputs]`: it holds
    /// the gradient before the ReLU, and is left with that before the layer norm.
    pub(super) fn backward(
        &self,
        kernels: &mut Kernels,
        input: View,
        normalized: &Normalized,
        delta: &mut Matrix,
        epilogue: Epilogue,
        gradient: &mut [Line],
    ) {
        if self.activation == Activation::LayerNormRelu {
            kernels.normalize_backward(normalized, delta);
        }
        let delta = delta.view();
        let (rows, columns) = match self.is_readout() {
            false => (input, delta),
            true => (delta, input),
        };
        let weights = &mut gradient[self.weight_span()];
        kernels.product(Factor::Transposed(rows), Factor::Plain(columns), epilogue, weights);
        let biases = &mut gradient[self.bias_span()];
        if !matches!(epilogue, Epilogue::Add) {
            biases.fill(Line::default());
        }
        kernels.add_rows(delta, biases);
    }

    /// Carries `delta` back through the weights, and through the ReLU that gave its input if one did.
    pub(super) fn propagate(
        &self,
        kernels: &mut Kernels,
        parameters: &[Line],
        rectified: Option<View>,
        delta: View,
        earlier: &mut Matrix,
    ) {
        let weights = match self.is_readout() {
            false => Factor::Transposed(self.weights(parameters)),
            true => Factor::Plain(self.weights(parameters)),
        };
        let epilogue = rectified.map_or(Epilogue::None, Epilogue::ReluDerivative);
        let earlier = earlier.reshape(Shape::new(delta.shape.rows, self.inputs));
        kernels.product(Factor::Plain(delta), weights, epilogue, earlier);
    }
}
