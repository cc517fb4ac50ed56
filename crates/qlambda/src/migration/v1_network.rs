//! Networks as format 1 stored them: padded floats in the order of the kernels of that time.
//!
//! This is frozen. It must not follow later changes to the kernels.

use qlambda_nn::{Convolution, Graph, Image, NamedArray};
use serde::Deserialize;

use crate::{
    Result,
    base::error::{ensure, invalid},
};

/// Rows of weights, biases and each position's channels were padded to a multiple of this.
const LANES: usize = 16;
/// A matrix was cut into panels of this many columns, each stored row after row.
const PANEL: usize = 64;

#[derive(Deserialize)]
pub(super) struct Architecture {
    towers: Vec<Tower>,
    numbers: usize,
    hidden: Vec<usize>,
    outputs: usize,
    layer_norm: bool,
}

#[derive(Deserialize)]
struct Tower {
    image: Image,
    convolutions: Vec<Convolution>,
}

impl Architecture {
    pub fn to_graph(&self) -> Result<Graph> {
        let tower = |Tower { image, convolutions }: &Tower| qlambda_nn::Tower {
            image: *image,
            convolutions: convolutions.clone(),
        };
        let architecture = qlambda_nn::Architecture {
            towers: self.towers.iter().map(tower).collect(),
            vector_width: self.numbers,
            hidden: self.hidden.clone(),
            outputs: self.outputs,
            layer_norm: self.layer_norm,
            ..Default::default()
        };
        architecture.to_graph().map_err(|error| invalid!("{error}"))
    }

    /// `0.weight`, `0.bias` and so on, in PyTorch's layout. No floats give no arrays.
    pub fn arrays(&self, floats: &[f32]) -> Result<Vec<NamedArray>> {
        // This refuses sizes with which the arithmetic below would overflow.
        self.to_graph()?;
        let mut reader = Reader { rest: floats, arrays: Vec::new() };
        if floats.is_empty() {
            return Ok(reader.arrays);
        }
        // The parts of a dense layer's input: positions, channels, and channels with their padding.
        let mut parts = Vec::new();
        for Tower { image, convolutions } in &self.towers {
            let (mut size, mut planes) = ([image.height, image.width], image.planes);
            let (mut channels, mut depth) = (planes * image.depth, image.depth);
            for &Convolution { channels: outputs, kernel, stride } in convolutions {
                // A patch was stored as `[planes, kernel, kernel, depth]`.
                let window = kernel * kernel;
                let stored = |channel: usize, pixel| {
                    (channel / depth * window + pixel) * depth + channel % depth
                };
                let inputs = (0..channels * window).map(|at| stored(at / window, at % window));
                let shape = vec![outputs, channels, kernel, kernel];
                reader.read_layer(shape, planes * window * depth, inputs, false)?;
                size = size.map(|side| (side - kernel) / stride + 1);
                (planes, channels, depth) = (1, outputs, outputs.next_multiple_of(LANES));
            }
            parts.push([size[0] * size[1], channels, depth]);
        }
        parts.push([1, self.numbers, self.numbers]);
        for (index, &outputs) in self.hidden.iter().chain([&self.outputs]).enumerate() {
            let [width, padded] =
                [1, 2].map(|at| parts.iter().map(|part| part[0] * part[at]).sum());
            let is_used = parts.iter().flat_map(|&[positions, channels, depth]| {
                (0..positions * depth).map(move |at| at % depth < channels)
            });
            let inputs = is_used.enumerate().filter_map(|(at, is_used)| is_used.then_some(at));
            reader.read_layer(vec![outputs, width], padded, inputs, index == self.hidden.len())?;
            parts = vec![[1, outputs, outputs]];
        }
        ensure!(reader.rest.is_empty(), "a network has more parameters than its layers");
        Ok(reader.arrays)
    }
}

struct Reader<'a> {
    rest: &'a [f32],
    arrays: Vec<NamedArray>,
}

impl Reader<'_> {
    /// Reads a layer's weights and biases. The weights were stored as `[padded_inputs, outputs]`, and
    /// the last layer's the other way round. `inputs` are the padded indices, in PyTorch's order.
    fn read_layer(
        &mut self,
        shape: Vec<usize>,
        padded_inputs: usize,
        inputs: impl Iterator<Item = usize>,
        is_last: bool,
    ) -> Result<()> {
        let (outputs, layer) = (shape[0], self.arrays.len() / 2);
        let oriented = |input, output| if is_last { (output, input) } else { (input, output) };
        let (rows, columns): (usize, usize) = oriented(padded_inputs, outputs);
        let columns = columns.next_multiple_of(LANES);
        let [Some(weights), Some(biases)] = [rows * columns, outputs.next_multiple_of(LANES)]
            .map(|count| self.rest.split_off(..count))
        else {
            return Err(invalid!("a network has fewer parameters than its layers"));
        };
        let weight = |(row, column): (usize, usize)| {
            let first = column / PANEL * PANEL;
            weights[first * rows + row * PANEL.min(columns - first) + column - first]
        };
        let inputs: Vec<_> = inputs.collect();
        let pairs = (0..outputs)
            .flat_map(|output| inputs.iter().map(move |&input| oriented(input, output)));
        let (name, values) = (format!("{layer}.weight"), pairs.map(weight).collect());
        self.arrays.push(NamedArray { name, shape, values });
        let (name, values) = (format!("{layer}.bias"), biases[..outputs].to_vec());
        self.arrays.push(NamedArray { name, shape: vec![outputs], values });
        Ok(())
    }
}
