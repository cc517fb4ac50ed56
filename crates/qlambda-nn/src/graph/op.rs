//! The operations that a network is made of, and their shapes. A shape leaves out the batch: a
//! vector's is `[width]`, and a feature map's `[height, width, channels]`.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Units;

/// One operation of a [`Graph`](crate::Graph), on the results of earlier ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// Its parameters, if it has any, are `{name}.weight` and `{name}.bias`.
    pub name: String,
    /// What it computes.
    pub op: Op,
    /// The indices of the nodes that it reads.
    pub inputs: Vec<usize>,
}

/// What a [`Node`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// The next image of [`Inputs::pixels`](crate::Inputs::pixels), as a feature map.
    Image(Image),
    /// [`Inputs::vectors`](crate::Inputs::vectors), of this width.
    Vector(usize),
    /// A convolution with biases.
    Convolution(Convolution),
    /// A fully connected layer with biases, of this many units.
    Dense(usize),
    /// Standardises the last axis, with no learned gain or bias.
    LayerNorm,
    /// `max(x, 0)`, which keeps a NaN.
    Relu,
    /// A feature map as a vector.
    Flatten,
    /// Vectors, one after the other.
    Concat,
    /// The sum of two vectors.
    Add,
    /// A gated linear recurrence along each of [`Inputs::sequences`](crate::Inputs::sequences), as
    /// [`Units`](crate::Units) defines it. Where pooling has kept a group's rows, the group is one step:
    /// its first row is read, and all of them get the state.
    Recurrence,
    /// Lets the rows of each of [`Inputs::groups`](crate::Inputs::groups) see each other. A row keeps
    /// its first columns. The next become their mean over all rows but the group's first, and the last
    /// their maximum, as [`pooled_columns`] divides them. With no such rows both are 0.
    Pool {
        /// Whether every row goes on, or only each group's first.
        keeps_rows: bool,
    },
    /// Adds this many outputs to the network's: a dense layer on the ReLU of its input, which it
    /// passes on unchanged. The caller sees them at once, in
    /// [`forward_choosing`](crate::Network::forward_choosing).
    Branch(usize),
    /// Adds a dense layer on this many features, which the caller derives from any branch before.
    /// Later branches thus see earlier choices, as in NADE (Larochelle and Murray, 2011).
    Condition(usize),
}

/// Of this many columns, those that [`Op::Pool`] averages, and those whose maximum it takes.
pub fn pooled_columns(width: usize) -> [Range<usize>; 2] {
    let (half, quarter) = (width.div_ceil(2), width / 4);
    [half..width - quarter, width - quarter..width]
}

/// An image stored as `[planes, height, width, depth]`. Channels come first with a depth of 1, and
/// last with one plane.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Groups of channels that are stored apart.
    pub planes: usize,
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Channels in a plane.
    pub depth: usize,
    /// Whether a sample is the four bytes of an `f32`, not one byte.
    pub is_float: bool,
    /// What each sample is multiplied by.
    pub scale: f32,
}

/// A square convolution with no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Convolution {
    /// Filters.
    pub channels: usize,
    /// The side of a filter.
    pub kernel: usize,
    /// Pixels from one position to the next.
    pub stride: usize,
}

impl Op {
    /// The shape of its result, if it can take inputs of these shapes.
    pub(super) fn output_shape(self, inputs: &[&[usize]]) -> Option<Vec<usize>> {
        Some(match (self, inputs) {
            (Self::Image(image), []) => vec![image.height, image.width, image.channels()],
            (Self::Vector(width), []) | (Self::Dense(width), [[_]]) => vec![width],
            (Self::Convolution(convolution), &[&[height, width, _]]) => {
                let [height, width] = convolution.output_size([height, width])?;
                vec![height, width, convolution.channels]
            }
            (Self::LayerNorm | Self::Relu, [shape]) => shape.to_vec(),
            (Self::Pool { .. } | Self::Branch(_) | Self::Condition(_), [shape @ [_]]) => {
                shape.to_vec()
            }
            (Self::Add, [shape @ [_], other]) if shape == other => shape.to_vec(),
            (Self::Recurrence, &[&[width]]) if width.is_multiple_of(Units::WIDTH_STEP) => {
                vec![width]
            }
            (Self::Flatten, [shape @ [_, _, _]]) => vec![shape.iter().product()],
            (Self::Concat, _) if inputs.iter().all(|shape| shape.len() == 1) => {
                vec![inputs.iter().map(|shape| shape[0]).sum()]
            }
            _ => return None,
        })
    }

    /// The shape that PyTorch gives its weights, if it has any. There is a bias for each output.
    pub(super) fn weight_shape(self, inputs: &[&[usize]]) -> Option<Vec<usize>> {
        match (self, inputs) {
            (Self::Dense(outputs) | Self::Branch(outputs), &[&[inputs]])
            | (Self::Condition(inputs), &[&[outputs]]) => Some(vec![outputs, inputs]),
            (Self::Convolution(Convolution { channels, kernel, .. }), &[&[_, _, inputs]]) => {
                Some(vec![channels, inputs, kernel, kernel])
            }
            _ => None,
        }
    }
}

impl Image {
    /// Samples of one pixel, over all planes.
    pub fn channels(self) -> usize {
        self.planes.saturating_mul(self.depth)
    }

    /// Samples in all.
    pub fn samples(self) -> usize {
        self.channels() * self.height * self.width
    }

    /// Bytes in all.
    pub fn bytes(self) -> usize {
        self.samples() * self.sample_bytes()
    }

    pub(crate) fn sample_bytes(self) -> usize {
        if self.is_float { size_of::<f32>() } else { 1 }
    }
}

impl Convolution {
    /// The height and width of its output, unless a filter does not fit into the input's.
    pub fn output_size(self, [height, width]: [usize; 2]) -> Option<[usize; 2]> {
        let side = |side: usize| Some(side.checked_sub(self.kernel)?.checked_div(self.stride)? + 1);
        Some([side(height)?, side(width)?])
    }
}
