//! What a network is made of, and what it is fed.

use serde::{Deserialize, Serialize};

/// The layers of a [`Network`](crate::Network). The first dense layer takes each tower's last
/// map, position after position with its channels together, and then the plain numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    /// One for each image of an input.
    pub towers: Vec<Tower>,
    /// Plain numbers in an input.
    pub numbers: usize,
    /// The widths of the hidden dense layers.
    pub hidden: Vec<usize>,
    /// Numbers in an output.
    pub outputs: usize,
    /// Whether sums are standardised before each ReLU; in a convolution, over each position's
    /// channels.
    pub layer_norm: bool,
}

/// An image, and the convolutions that it passes through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tower {
    /// How the image is stored.
    pub image: Image,
    /// At least one.
    pub convolutions: Vec<Convolution>,
}

/// Samples in the order `[plane][y][x][depth]`. Channels come first with a depth of 1, and last
/// with one plane.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Pieces that each cover the whole picture.
    pub planes: usize,
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Samples of one pixel that lie together.
    pub depth: usize,
    /// Whether a sample is the four bytes of an `f32`, not one byte.
    pub is_float: bool,
    /// What each sample is multiplied by.
    pub scale: f32,
}

/// A square convolution with no padding, followed by a ReLU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Convolution {
    /// Filters.
    pub channels: usize,
    /// The side of a filter.
    pub kernel: usize,
    /// Pixels from one position to the next.
    pub stride: usize,
}

/// A batch of inputs, each part row after row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    /// The plain numbers.
    pub numbers: &'a [f32],
    /// Each row's images, one after the other.
    pub pixels: &'a [u8],
    /// Takes the place of the images' own scales.
    pub standard: Option<Standard<'a>>,
}

/// Turns each sample of a row's images into `(sample - mean) × scale`, kept within ±`limit`.
#[derive(Clone, Copy, Debug)]
pub struct Standard<'a> {
    /// One for each sample.
    pub means: &'a [f32],
    /// One for each sample.
    pub scales: &'a [f32],
    /// The largest size of a result.
    pub limit: f32,
}

/// The size of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerSize {
    /// Inputs to each sum.
    pub inputs: usize,
    /// Units or filters.
    pub outputs: usize,
    /// Places at which it is applied; 1 for a dense layer.
    pub positions: usize,
    /// The side of its filters, if it is a convolution.
    pub kernel: Option<usize>,
}

impl LayerSize {
    /// The dimensions of its weights, as PyTorch has them.
    pub fn weight_shape(self) -> Vec<usize> {
        match self.kernel {
            Some(kernel) => vec![self.outputs, self.inputs / (kernel * kernel), kernel, kernel],
            None => vec![self.outputs, self.inputs],
        }
    }
}

impl<'a> From<&'a [f32]> for Inputs<'a> {
    fn from(numbers: &'a [f32]) -> Self {
        Self { numbers, ..Self::default() }
    }
}

impl Image {
    /// Samples of one pixel, over all planes.
    pub fn channels(self) -> usize {
        self.planes * self.depth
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

impl Architecture {
    /// Dense layers only.
    pub fn dense(numbers: usize, hidden: &[usize], outputs: usize) -> Self {
        Self { numbers, hidden: hidden.to_vec(), outputs, ..Self::default() }
    }

    /// The convolutions of each tower and then the dense layers, unless one would be empty.
    pub fn layer_sizes(&self) -> Option<Vec<LayerSize>> {
        let (mut sizes, mut inputs) = (Vec::new(), self.numbers);
        for Tower { image, convolutions } in &self.towers {
            let mut size = [image.height, image.width];
            let mut channels = image.planes.checked_mul(image.depth)?;
            convolutions.first()?;
            for convolution @ &Convolution { channels: outputs, kernel, .. } in convolutions {
                size = convolution.output_size(size)?;
                sizes.push(LayerSize {
                    inputs: channels.checked_mul(kernel)?.checked_mul(kernel)?,
                    outputs,
                    positions: size[0].checked_mul(size[1])?,
                    kernel: Some(kernel),
                });
                channels = outputs;
            }
            inputs = inputs.checked_add(channels.checked_mul(size[0] * size[1])?)?;
        }
        for &outputs in self.hidden.iter().chain([&self.outputs]) {
            sizes.push(LayerSize { inputs, outputs, positions: 1, kernel: None });
            inputs = outputs;
        }
        sizes.iter().all(|size| size.inputs > 0 && size.outputs > 0).then_some(sizes)
    }
}
