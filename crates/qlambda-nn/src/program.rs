//! A lowered [`Graph`](crate::Graph): fused steps from buffer to buffer, which the CPU and every
//! [`Device`](crate::device::Device) execute over the same flat parameters.

use std::ops::Range;

use crate::{
    Image, Units,
    matrix::{LANES, Shape},
};

/// The steps of a forward pass. A backward pass takes them in reverse.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// The convolutions, tower after tower, the dense layers, and then any decoder.
    pub steps: Vec<Step>,
    /// The width of each buffer of activations, `[batch, width]`. The last is the output.
    pub buffers: Vec<usize>,
    /// Where the input vector goes. With none, its depth is 0.
    pub vector: Region,
    /// Bytes of images in a row of inputs.
    pub pixel_bytes: usize,
    /// Those of its recurrence, if it has one.
    pub units: Units,
    /// Samples of images in a row of inputs.
    pub(crate) samples: usize,
    /// Steps that are convolutions.
    pub(crate) convolutions: usize,
    /// Steps that are branches and conditions.
    pub(crate) decoder_steps: usize,
    /// The step whose result is pooled, and whether all rows go on.
    pub(crate) pool: Option<(usize, bool)>,
}

/// A convolution with its bias and activation. A dense layer is one over a single position.
///
/// Its weights are `[inputs, outputs]`, so that an input of zero costs nothing. With no activation
/// they are `[outputs, inputs]`, since most outputs of the last layer have no gradient. Either is
/// stored in panels of 64 columns, each row after row and padded to a multiple of 16 columns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    /// The image that it reads, if it reads no buffer. `input` then gives only the sizes.
    pub image: Option<ImageInput>,
    /// What it reads.
    pub input: Region,
    /// What it writes.
    pub output: Region,
    /// The length of a patch, `[planes, kernel, kernel, depth]`, padding included.
    pub inputs: usize,
    /// Units or filters.
    pub outputs: usize,
    /// The side of a patch.
    pub kernel: usize,
    /// Positions from one patch to the next.
    pub stride: usize,
    /// What follows the bias.
    pub activation: Activation,
    /// Where its weights begin among the parameters, in lines. The biases follow them.
    pub(crate) first_line: usize,
}

/// The operations that are fused into the end of a [`Step`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    /// None, which only the last step and branches have.
    #[default]
    Identity,
    /// A ReLU.
    Relu,
    /// A layer norm over each position's outputs, and a ReLU.
    LayerNormRelu,
    /// The recurrence, whose states are the step's result.
    Recurrence,
    /// Adds the input of the step before, and then a ReLU.
    SkipRelu,
}

/// One of the images in a row of inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageInput {
    /// How it is stored.
    pub image: Image,
    /// Bytes of the images before it.
    pub first_byte: usize,
    /// Samples of the images before it.
    pub first_sample: usize,
}

/// A part of each row of a buffer, `[height, width, depth]`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Region {
    /// The index of the buffer.
    pub buffer: usize,
    /// Floats before it in a row.
    pub start: usize,
    /// Its height and width.
    pub size: [usize; 2],
    /// Floats at each position. A feature map's are padded to a multiple of 16.
    pub depth: usize,
}

impl Program {
    /// The steps that are dense layers.
    pub fn dense_steps(&self) -> &[Step] {
        &self.trunk()[self.convolutions..]
    }

    /// The step whose results are the states of the recurrence.
    pub fn recurrence(&self) -> Option<&Step> {
        self.steps.iter().find(|step| step.activation == Activation::Recurrence)
    }

    /// The steps before the decoder.
    pub(crate) fn trunk(&self) -> &[Step] {
        &self.steps[..self.steps.len() - self.decoder_steps]
    }

    /// The branches, which are readouts, and the conditions between them.
    pub(crate) fn decoder(&self) -> &[Step] {
        &self.steps[self.trunk().len()..]
    }

    /// The last step, or all branches.
    pub(crate) fn readouts(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.is_readout())
    }

    /// The last step.
    pub fn readout(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    /// The convolutions of each image.
    pub(crate) fn towers(&self) -> impl Iterator<Item = &[Step]> {
        self.steps[..self.convolutions].chunk_by(|_, next| next.image.is_none())
    }

    pub(crate) fn parameter_lines(&self) -> usize {
        self.steps.last().map_or(0, |step| step.bias_span().end)
    }
}

impl Step {
    /// A dense layer that has no place yet for its parameters and its output.
    pub(crate) fn new(input: Region, inputs: usize, outputs: usize) -> Self {
        let output = Region { size: [1, 1], depth: outputs, ..Region::default() };
        Self { input, output, inputs, outputs, kernel: 1, stride: 1, ..Self::default() }
    }

    /// Places at which it is applied.
    pub fn positions(&self) -> usize {
        self.output.size[0] * self.output.size[1]
    }

    /// The index of its first weight among the parameters.
    pub fn first_weight(&self) -> usize {
        self.first_line * LANES
    }

    /// The indices of its biases among the parameters.
    pub fn bias_positions(&self) -> Range<usize> {
        let start = self.weight_span().end * LANES;
        start..start + self.outputs
    }

    /// The indices of the weights of some of its inputs, `[outputs, inputs]`.
    pub(crate) fn weight_positions(&self, inputs: &[usize]) -> impl Iterator<Item = usize> {
        let (first, shape, is_readout) =
            (self.first_weight(), self.weight_shape(), self.is_readout());
        let pairs = (0..self.outputs).flat_map(move |o| inputs.iter().map(move |&i| (o, i)));
        pairs.map(move |(o, i)| {
            first + if is_readout { shape.position(o, i) } else { shape.position(i, o) }
        })
    }

    /// Pixels in a patch.
    pub(crate) fn window(&self) -> usize {
        self.kernel * self.kernel
    }

    pub(crate) fn is_readout(&self) -> bool {
        self.activation == Activation::Identity
    }

    pub(crate) fn weight_shape(&self) -> Shape {
        match self.is_readout() {
            false => Shape::new(self.inputs, self.outputs),
            true => Shape::new(self.outputs, self.inputs),
        }
    }

    /// In lines of the parameters.
    pub(crate) fn weight_span(&self) -> Range<usize> {
        self.first_line..self.first_line + self.weight_shape().lines()
    }

    /// In lines of the parameters.
    pub(crate) fn bias_span(&self) -> Range<usize> {
        let start = self.weight_span().end;
        start..start + self.outputs.div_ceil(LANES)
    }
}
