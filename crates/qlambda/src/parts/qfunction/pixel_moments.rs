//! The running mean and deviation of each sample of an observation's images.

use crate::base::{moments::add_fading, space::Picture, state::stateful};

/// After this many observations, only one in `SPARSE_STRIDE` is counted: a pass over every pixel
/// costs as much as a small network's.
const DENSE_COUNT: u64 = 1_000;
const SPARSE_STRIDE: u64 = 13;
/// Older observations fade, before `f32` could no longer tell their shares.
const MEMORY: u64 = 100_000;
/// The least deviation, as a share of an image's range.
const FLOOR: f32 = 0.01;

#[derive(Clone)]
pub(crate) struct PixelMoments {
    seen: u64,
    counted: u64,
    /// This and the arrays below are `[sample]`.
    pub means: Vec<f32>,
    variances: Vec<f32>,
    /// One over each deviation.
    pub scales: Vec<f32>,
    samples: Vec<f32>,
}

stateful!(PixelMoments; "seen": seen, "counted": counted, "means": means, "variances": variances, "scales": scales);

impl PixelMoments {
    pub fn new(pictures: &[Picture]) -> Self {
        let scales = pictures
            .iter()
            .flat_map(|picture| std::iter::repeat_n(picture.image.scale, picture.image.samples()));
        let scales: Vec<f32> = scales.collect();
        let zeros = vec![0.0; scales.len()];
        Self {
            seen: 0,
            counted: 0,
            means: zeros.clone(),
            variances: zeros,
            scales,
            samples: Vec::new(),
        }
    }

    pub fn add(&mut self, pictures: &[Picture], mut pixels: &[u8]) {
        self.seen += 1;
        if self.seen > DENSE_COUNT && !self.seen.is_multiple_of(SPARSE_STRIDE) {
            return;
        }
        self.counted = MEMORY.min(self.counted + 1);
        let (share, mut first) = (1.0 / self.counted as f32, 0);
        for picture in pictures {
            self.samples.clear();
            let bytes = pixels.split_off(..picture.image.bytes()).unwrap_or_default();
            picture.for_each_sample(bytes, |sample| self.samples.push(sample));
            let floor = FLOOR / picture.image.scale;
            let moments = self.means[first..].iter_mut().zip(&mut self.variances[first..]);
            for (((mean, variance), scale), sample) in
                moments.zip(&mut self.scales[first..]).zip(&self.samples)
            {
                add_fading(mean, variance, *sample, share);
                *scale = 1.0 / (*variance + floor * floor).sqrt();
            }
            first += self.samples.len();
        }
    }
}
