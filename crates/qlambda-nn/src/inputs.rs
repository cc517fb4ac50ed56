//! What a network is fed.

/// A batch of inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    /// `[batch, width]`
    pub vectors: &'a [f32],
    /// `[batch, bytes]`: each row's images, one after the other.
    pub pixels: &'a [u8],
    /// For a graph that pools: the number of rows in each group, in their order. None is empty.
    pub groups: &'a [usize],
    /// For a graph with a recurrence: the number of steps in each sequence, in their order. None is empty.
    pub sequences: &'a [usize],
    /// `[sequence, width]`: the state before each sequence. No gradient flows into it.
    pub states: &'a [f32],
    /// The outputs that will be read, if not all. The others may then be left as zeros.
    pub wanted: Option<Wanted<'a>>,
    /// Takes the place of the images' scales.
    pub standardization: Option<Standardization<'a>>,
}

/// One group of neighbouring outputs for each row.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    /// `[batch]`: the index of each row's group.
    pub groups: &'a [usize],
    /// Outputs in a group.
    pub width: usize,
}

/// Turns each sample of a row's images into `(sample - mean) × scale`, kept within ±`limit`.
#[derive(Clone, Copy, Debug)]
pub struct Standardization<'a> {
    /// `[samples]`
    pub means: &'a [f32],
    /// `[samples]`
    pub scales: &'a [f32],
    /// The largest size of a result.
    pub limit: f32,
}

impl<'a> From<&'a [f32]> for Inputs<'a> {
    fn from(vectors: &'a [f32]) -> Self {
        Self { vectors, ..Self::default() }
    }
}
