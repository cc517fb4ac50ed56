//! Observations as the learner holds them: images as their bytes, apart from the other numbers.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Picture, Space};

/// One packed observation or several: `numbers` is `[row, number]`, and `pixels` is `[row, byte]`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Observed<'a> {
    pub numbers: &'a [f32],
    pub pixels: &'a [u8],
}

/// Packed observations that own their memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observations {
    pub numbers: Vec<f32>,
    pub pixels: Vec<u8>,
}

/// With no pictures, a packed observation is the observation itself.
#[derive(Clone, Debug)]
pub(crate) struct Packing {
    pub pictures: Vec<Picture>,
    /// The rest of a frame.
    pub spans: Vec<Range<usize>>,
    pub frames: usize,
    frame_width: usize,
    /// Of one packed observation.
    pub numbers: usize,
    pub pixel_bytes: usize,
}

/// The same for equal observations.
pub(crate) fn hash_observation(observation: &[f32]) -> u64 {
    let mut buffer = [0.0; 32];
    observation.chunks(buffer.len()).fold(0, |hash, numbers| {
        // Adding zero makes -0 and 0 the same.
        buffer.iter_mut().zip(numbers).for_each(|(slot, number)| *slot = number + 0.0);
        xxh3_64_with_seed(bytemuck::cast_slice(&buffer[..numbers.len()]), hash)
    })
}

impl<'a> From<&'a [f32]> for Observed<'a> {
    fn from(numbers: &'a [f32]) -> Self {
        Self { numbers, pixels: &[] }
    }
}

impl PartialEq for Observed<'_> {
    /// With AVX-512, `memcmp` of two empty slices takes a quarter of a table's step.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.numbers == other.numbers
            && ((self.pixels.is_empty() && other.pixels.is_empty()) || self.pixels == other.pixels)
    }
}

impl Observed<'_> {
    /// Some rows, where each has this many numbers and bytes.
    #[inline(always)]
    pub fn rows(self, rows: Range<usize>, numbers: usize, bytes: usize) -> Self {
        Self {
            numbers: &self.numbers[rows.start * numbers..rows.end * numbers],
            pixels: &self.pixels[rows.start * bytes..rows.end * bytes],
        }
    }
}

impl Observations {
    #[inline(always)]
    pub fn view(&self) -> Observed<'_> {
        Observed { numbers: &self.numbers, pixels: &self.pixels }
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty() && self.pixels.is_empty()
    }

    pub fn clear(&mut self) {
        self.numbers.clear();
        self.pixels.clear();
    }

    /// Most observations are a few numbers, for which calling `memcpy` costs more than the copy.
    #[inline(always)]
    pub fn push(&mut self, Observed { numbers, pixels }: Observed) {
        if !pixels.is_empty() {
            self.pixels.extend_from_slice(pixels);
        }
        if numbers.len() > 16 {
            return self.numbers.extend_from_slice(numbers);
        }
        let (quads, rest) = numbers.as_chunks::<4>();
        quads.iter().for_each(|quad| self.numbers.extend_from_slice(quad));
        rest.iter().for_each(|&number| self.numbers.push(number));
    }
}

impl Packing {
    /// `pictures` are fields of `space`.
    pub fn new(space: &Space, pictures: Vec<Picture>) -> Self {
        let (frame, frames) = space.frames();
        let fields = space.fields().into_iter();
        let plain =
            fields.filter(|field| pictures.iter().all(|picture| picture.start != field.start));
        let spans: Vec<_> =
            plain.map(|field| field.start..field.start + field.space.width()).collect();
        Self {
            numbers: frames * spans.iter().map(Range::len).sum::<usize>(),
            pixel_bytes: pictures.iter().map(|picture| picture.image.bytes()).sum(),
            pictures,
            spans,
            frames,
            frame_width: frame.width(),
        }
    }

    /// Numbers in an observation that is not packed.
    pub fn width(&self) -> usize {
        self.frames * self.frame_width
    }

    /// Where each of its frames begins.
    pub fn frame_starts(&self) -> impl Iterator<Item = usize> {
        (0..self.width()).step_by(self.frame_width)
    }

    #[inline(always)]
    pub fn row<'a>(&self, packed: Observed<'a>, row: usize) -> Observed<'a> {
        packed.rows(row..row + 1, self.numbers, self.pixel_bytes)
    }

    /// Packs checked observations.
    #[inline]
    pub fn pack<'a>(&self, observations: &'a [f32], buffer: &'a mut Observations) -> Observed<'a> {
        if self.pictures.is_empty() {
            return observations.into();
        }
        buffer.clear();
        for observation in observations.chunks(self.width()) {
            let frames = || observation.chunks(self.frame_width);
            for picture in &self.pictures {
                frames().for_each(|frame| picture.pack(frame, &mut buffer.pixels));
            }
            for frame in frames() {
                self.spans.iter().for_each(|span| buffer.numbers.extend(&frame[span.clone()]));
            }
        }
        buffer.view()
    }

    /// One observation as it was before packing.
    #[inline]
    pub fn unpack<'a>(&self, mut packed: Observed<'a>, buffer: &'a mut Vec<f32>) -> &'a [f32] {
        if self.pictures.is_empty() {
            return packed.numbers;
        }
        buffer.resize(self.width(), 0.0);
        for picture in &self.pictures {
            for frame in buffer.chunks_mut(self.frame_width) {
                let pixels = packed.pixels.split_off(..picture.image.bytes() / self.frames);
                picture.unpack(pixels.unwrap_or_default(), frame);
            }
        }
        for frame in buffer.chunks_mut(self.frame_width) {
            for span in &self.spans {
                frame[span.clone()]
                    .copy_from_slice(packed.numbers.split_off(..span.len()).unwrap_or_default());
            }
        }
        buffer
    }
}
