//! Parameters in PyTorch's layout, which does not follow the kernels'.

use super::Graph;
use crate::{Error, ParameterBuffer, program::Step};

/// The weights or the biases of one node, or as many numbers of a gradient or the like.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedArray {
    /// `{node}.weight` or `{node}.bias`.
    pub name: String,
    /// `[outputs, inputs]`, `[outputs, inputs, kernel, kernel]`, or for biases `[outputs]`.
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f32>,
}

impl Graph {
    /// A buffer of this graph as each layer's weights and then its biases. A device that has
    /// failed gives NaN.
    pub fn to_arrays(&self, buffer: &ParameterBuffer) -> Vec<NamedArray> {
        let lines = buffer.fetch();
        let (stored, mut arrays): (&[f32], _) = (bytemuck::cast_slice(&lines), self.empty_arrays());
        for ([weights, biases], step) in
            arrays.as_chunks_mut().0.iter_mut().zip(&self.program().steps)
        {
            let inputs = self.stored_inputs(step, &weights.shape);
            weights.values = step.weight_positions(&inputs).map(|at| stored[at]).collect();
            biases.values = stored[step.bias_positions()].to_vec();
        }
        arrays
    }

    /// The reverse of [`to_arrays`](Self::to_arrays), from exactly those arrays in any order.
    pub fn buffer_from_arrays(&self, arrays: &[NamedArray]) -> Result<ParameterBuffer, Error> {
        let find = |NamedArray { name, shape, .. }: &NamedArray| {
            let fits = |array: &&NamedArray| {
                (&array.name, &array.shape, array.values.len())
                    == (name, shape, shape.iter().product())
            };
            let missing =
                || Error(format!("the network needs an array `{name}` of shape {shape:?}"));
            arrays.iter().find(fits).ok_or_else(missing)
        };
        let found: Vec<_> = self.empty_arrays().iter().map(find).collect::<Result<_, _>>()?;
        if found.len() != arrays.len() {
            return Err(Error(format!(
                "the network has {} arrays, not {}",
                found.len(),
                arrays.len()
            )));
        }
        let mut buffer = ParameterBuffer::zeros(self.program().parameter_lines());
        let stored: &mut [f32] = bytemuck::cast_slice_mut(&mut buffer.lines);
        for ([weights, biases], step) in found.as_chunks().0.iter().zip(&self.program().steps) {
            let inputs = self.stored_inputs(step, &weights.shape);
            step.weight_positions(&inputs).zip(&weights.values).for_each(|(at, &w)| stored[at] = w);
            stored[step.bias_positions()].copy_from_slice(&biases.values);
        }
        Ok(buffer)
    }

    /// The name and the shape of each array, with no values.
    pub fn empty_arrays(&self) -> Vec<NamedArray> {
        let arrays = self.0.layers.iter().flat_map(|(node, weights)| {
            [("weight", &weights[..]), ("bias", &weights[..1])].map(|(kind, shape)| NamedArray {
                name: format!("{}.{kind}", self.nodes()[*node].name),
                shape: shape.to_vec(),
                values: Vec::new(),
            })
        });
        arrays.collect()
    }

    /// For each input of a layer in PyTorch's order, its index among the step's padded inputs.
    fn stored_inputs(&self, step: &Step, weight_shape: &[usize]) -> Vec<usize> {
        if let &[_, channels, _, _] = weight_shape {
            let (window, depth) = (step.window(), step.input.depth);
            let stored = |channel: usize, pixel| {
                (channel / depth * window + pixel) * depth + channel % depth
            };
            return (0..channels * window).map(|at| stored(at / window, at % window)).collect();
        }
        let program = self.program();
        if program.decoder().first().is_some_and(|first| first.first_line <= step.first_line) {
            return (0..step.inputs).collect();
        }
        let outputs = program.trunk().iter().map(|writer| (writer.output, writer.outputs));
        let parts = outputs.chain([(program.vector, program.vector.depth)]);
        let mut columns = Vec::new();
        for (region, channels) in parts.filter(|part| part.0.buffer == step.input.buffer) {
            let starts =
                (0..region.size[0] * region.size[1]).map(|at| region.start + at * region.depth);
            columns.extend(starts.flat_map(|start| start..start + channels));
        }
        columns.sort_unstable();
        columns
    }
}
