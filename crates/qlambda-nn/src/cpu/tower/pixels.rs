//! The first convolution's patches, read straight from the images' bytes.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::{f32x8, prelude::*, u8x32};

use super::{Pass, feature_map::FeatureMap};
use crate::{
    Image, Standardization,
    isa::{Isa, vectorized},
    matrix::{LANES, Line},
    program::{ImageInput, Step},
};

/// Samples that are read at once. What lies past the end of a patch's row is overwritten or masked.
const PIECE: usize = 8;

const PIECE_BYTES: usize = 32;

/// One tower's images for a group of rows.
pub(super) struct Pixels<'a> {
    isa: Isa,
    image: Image,
    step: &'a Step,
    /// The rows of the batch.
    pub rows: Range<usize>,
    /// From the group's first image on.
    bytes: &'a [u8],
    row_bytes: usize,
    standardization: Option<Standardization<'a>>,
}

#[derive(Default)]
pub(super) struct Scratch {
    background: Vec<u8>,
    /// Not zero where any plane of an image differs from the background.
    changes: Vec<u8>,
    /// The words of `changes` under the top of a patch, and the bytes of each that count.
    words: Vec<(usize, u64)>,
    /// For one row of patches, not zero where a patch has a change under it.
    under: Vec<u64>,
    /// The first sample of each piece of a patch, in the image and in the patch.
    pieces: Vec<(usize, usize)>,
    patches: Vec<Line>,
}

impl<'a> Pixels<'a> {
    pub fn new(step: &'a Step, pass: Pass<'a>, rows: Range<usize>) -> Self {
        let ImageInput { image, first_byte, first_sample } =
            step.image.expect("a tower begins with an image");
        let row_bytes = pass.inputs.pixels.len() / pass.rows;
        let standardization = pass.inputs.standardization.map(|all| Standardization {
            means: &all.means[first_sample..],
            scales: &all.scales[first_sample..],
            ..all
        });
        let bytes = &pass.inputs.pixels[rows.start * row_bytes + first_byte..];
        Self { isa: pass.isa, image, step, rows, bytes, row_bytes, standardization }
    }

    fn image(&self, index: usize) -> &'a [u8] {
        &self.bytes[index * self.row_bytes..][..self.image.bytes()]
    }

    /// Gives `map` its rows. A row's source counts the group's pixels up to its patch.
    pub fn find_patches(&self, map: &mut FeatureMap, scratch: &mut Scratch) {
        let (Scratch { background, changes, words, under, .. }, image) = (scratch, self.image);
        let (pixel, kernel) = (image.depth * image.sample_bytes(), self.step.kernel);
        let (count, plane) = (self.rows.len(), image.bytes() / image.planes);
        let (line, [_, columns]) = (image.width * pixel, self.step.output.size);
        words.clear();
        for at in (0..kernel * pixel).step_by(8) {
            words.push((at, u64::MAX >> (8 * 8usize.saturating_sub(kernel * pixel - at))));
        }
        under.resize(columns, 0);
        background.resize(image.bytes(), 0);
        changes.resize(plane + 8 + PIECE_BYTES, 0);
        vectorized!(self.isa, simd => {
            // Where two of three images agree, that is likely to be what most of them show.
            let [first, middle, last] = [0, count / 2, count - 1].map(|index| self.image(index));
            for (((byte, &first), &middle), &last) in background.iter_mut().zip(first).zip(middle).zip(last) {
                *byte = (first & middle) | (last & (first | middle));
            }
            for index in 0..count {
                changes.fill(0);
                for (shown, usual) in self.image(index).chunks(plane).zip(background.chunks(plane)) {
                    for ((change, shown), usual) in changes.iter_mut().zip(shown).zip(usual) {
                        *change |= shown ^ usual;
                    }
                }
                // Each byte takes in those below it that a patch covers. Doubling takes few passes.
                let mut covered = 1;
                while covered < kernel {
                    let (rows, end) = (covered.min(kernel - covered), plane - covered.min(kernel - covered) * line);
                    for at in (0..end).step_by(PIECE_BYTES) {
                        let (own, below) = (read::<_, PIECE_BYTES>(changes, at), read(changes, at + rows * line));
                        (u8x32::load_array(simd, own) | u8x32::load_array(simd, below)).store_slice(&mut changes[at..][..PIECE_BYTES]);
                    }
                    covered += rows;
                }
                for y in 0..self.step.output.size[0] {
                    let (top, stride) = (y * self.step.stride, self.step.stride);
                    under.fill(0);
                    for &(at, counted) in &*words {
                        let bytes = &changes[top * line + at..];
                        for (x, changed) in under.iter_mut().enumerate() {
                            *changed |= u64::from_le_bytes(read(bytes, x * stride * pixel)) & counted;
                        }
                    }
                    map.place_row(y * columns, under, ((index * image.height + top) * image.width) as u32, stride as u32);
                }
            }
        })
    }

    /// The patches at `sources`, row after row in whole lines.
    pub fn gather<'s>(&self, sources: &[u32], scratch: &'s mut Scratch) -> &'s [Line] {
        let (Image { planes, height, width, depth, .. }, kernel) = (self.image, self.step.kernel);
        let (Scratch { pieces, patches, .. }, run) = (scratch, kernel * depth);
        pieces.clear();
        for (plane, y) in (0..planes).flat_map(|plane| (0..kernel).map(move |y| (plane, y))) {
            let (from, to) = ((plane * height + y) * width * depth, (plane * kernel + y) * run);
            pieces.extend((0..run).step_by(PIECE).map(|at| (from + at, to + at)));
        }
        let length = planes * kernel * run;
        let needed = sources.len() * length.div_ceil(LANES) + 1;
        patches.resize(patches.len().max(needed), Line::default());
        let floats = bytemuck::cast_slice_mut(patches);
        vectorized!(self.isa, simd => match self.image.is_float {
            true => self.convert::<_, true>(simd, sources, pieces, length, floats),
            false => self.convert::<_, false>(simd, sources, pieces, length, floats),
        });
        patches
    }

    #[inline(always)]
    fn convert<S: Simd, const IS_FLOAT: bool>(
        &self,
        simd: S,
        sources: &[u32],
        pieces: &[(usize, usize)],
        length: usize,
        patches: &mut [f32],
    ) {
        let Image { height, width, depth, scale, .. } = self.image;
        let (area, vector) = ((height * width) as u32, |numbers| f32x8::load_array(simd, numbers));
        for (row, &source) in sources.iter().enumerate() {
            let bytes = &self.bytes[(source / area) as usize * self.row_bytes..];
            let corner = (source % area) as usize * depth;
            let patch = &mut patches[row * length.next_multiple_of(LANES)..];
            for &(from, to) in pieces {
                let at = corner + from;
                let samples = vector(match IS_FLOAT {
                    true => bytemuck::cast(read::<u8, { 4 * PIECE }>(bytes, 4 * at)),
                    false => widen(read(bytes, at)),
                });
                let inputs = match self.standardization {
                    None => samples * scale,
                    Some(Standardization { means, scales, limit }) => {
                        let score = (samples - vector(read(means, at))) * vector(read(scales, at));
                        score.max(-limit).min(limit)
                    }
                };
                patch[to..to + PIECE].copy_from_slice(&inputs.to_array());
            }
            patch[length..length + LANES].fill(0.0);
        }
    }
}

#[inline(always)]
fn widen(bytes: [u8; PIECE]) -> [f32; PIECE] {
    let mut floats = [0.0; PIECE];
    for (float, byte) in floats.iter_mut().zip(bytes) {
        *float = byte.into();
    }
    floats
}

/// The `N` values from `at` on, with zeros past the end.
#[inline(always)]
fn read<T: Pod, const N: usize>(values: &[T], at: usize) -> [T; N] {
    #[cold]
    fn padded<T: Pod, const N: usize>(rest: &[T]) -> [T; N] {
        std::array::from_fn(|at| rest.get(at).copied().unwrap_or_else(T::zeroed))
    }
    match values.get(at..at + N).and_then(<[T]>::first_chunk) {
        Some(&whole) => whole,
        None => padded(&values[at..]),
    }
}
