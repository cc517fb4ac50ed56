//! Where a network's parameters and activations lie, for a [`Device`](crate::device::Device).

use crate::Image;

/// A network as steps from map to map. A map has some floats for each row of a batch.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// In the order of a forward pass.
    pub layers: Vec<LayerLayout>,
    /// The floats in a row of each map. The first is the first dense layer's input, which ends
    /// with the plain numbers, and the last is the network's output.
    pub maps: Vec<usize>,
    /// Plain numbers in a row of inputs.
    pub numbers: usize,
    /// Bytes of images in a row of inputs.
    pub pixel_bytes: usize,
    /// Whether sums are standardised before each ReLU.
    pub layer_norm: bool,
}

/// A convolution. A dense layer is one over a single position.
///
/// Weights are a matrix in panels of 64 columns, each stored row after row and padded to a
/// multiple of 16 columns. A patch's inputs are in the order `[plane][y][x][depth]`.
#[derive(Clone, Copy, Debug)]
pub struct LayerLayout {
    /// Inputs to each sum, padding included.
    pub inputs: usize,
    /// Sums at each position.
    pub outputs: usize,
    /// The index of its first weight.
    pub weights: usize,
    /// The index of its first bias.
    pub biases: usize,
    /// The last layer has no ReLU, and a row of weights for each output; others have one for each input.
    pub is_readout: bool,
    /// The side of a patch.
    pub kernel: usize,
    /// Positions from one patch to the next.
    pub stride: usize,
    /// What it reads.
    pub input: Region,
    /// What it writes.
    pub output: Region,
    /// If it reads an image, that and the samples before it in a row. The region's `start` then
    /// counts bytes, and its `map` means nothing.
    pub image: Option<(Image, usize)>,
}

/// A part of each row of a map, in the order `[y][x][depth]`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Region {
    /// The index of the map.
    pub map: usize,
    /// Floats before it in a row.
    pub start: usize,
    /// Its height and width.
    pub size: [usize; 2],
    /// Floats at each position, padding included.
    pub depth: usize,
}

impl Layout {
    /// A region that is all of a new map.
    pub(crate) fn add_map(&mut self, size: [usize; 2], depth: usize) -> Region {
        self.maps.push(size[0] * size[1] * depth);
        Region { map: self.maps.len() - 1, start: 0, size, depth }
    }
}
