//! Which arrays are images, and how they are stored.

use qlambda_nn::Image;
use serde::{Deserialize, Serialize};

use super::{Field, Space};
use crate::base::settings::ChannelOrder;

/// Planes of at least this many pixels are stored apart, so that replay can find repeated ones.
const MIN_SEPARATED_AREA: usize = 1024;
const MAX_SEPARATED_DEPTH: usize = 16;

/// An image within an observation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Picture {
    /// As stored, with all frames of a stack.
    pub image: Image,
    /// Where it begins within a frame.
    pub start: usize,
    /// Its numbers in each frame.
    pub len: usize,
    /// Channels that lie together in the observation, and are stored as planes of their own.
    pub interleaved: usize,
}

/// Exact for whole numbers from 0 to 255, and quicker than a cast, which must saturate.
#[inline(always)]
pub(super) fn to_byte(number: f32) -> u8 {
    (number + 8_388_608.0).to_bits() as u8
}

impl ChannelOrder {
    /// Channels are the axis that differs from a square picture's two, or else the shorter end.
    pub(crate) fn of(shape: &[usize]) -> Option<Self> {
        let &[first, middle, last] = shape.last_chunk()?;
        let comes_first = first != middle && (middle == last || first < last);
        Some(if comes_first { Self::First } else { Self::Last })
    }
}

impl Picture {
    /// The field as an image, if it has two to four dimensions.
    pub fn of(field: Field, frames: usize, order: Option<ChannelOrder>) -> Option<Self> {
        let is_array = matches!(field.space, Space::Box { .. } | Space::Bytes { .. });
        let shape = is_array.then(|| field.space.shape())?;
        let [outer, height, width, depth] = match (&shape[..], order.or(ChannelOrder::of(&shape))) {
            (&[height, width], _) => [1, height, width, 1],
            (&[channels, height, width], Some(ChannelOrder::First)) => [channels, height, width, 1],
            (&[height, width, channels], _) => [1, height, width, channels],
            (&[stack, channels, height, width], Some(ChannelOrder::First)) => {
                [stack * channels, height, width, 1]
            }
            (&[stack, height, width, channels], _) => [stack, height, width, channels],
            _ => return None,
        };
        let is_separated = height * width >= MIN_SEPARATED_AREA && depth <= MAX_SEPARATED_DEPTH;
        let interleaved = if is_separated { depth } else { 1 };
        let largest =
            field.space.bounds().concat().iter().fold(0.0, |largest: f32, x| largest.max(x.abs()));
        let image = Image {
            planes: frames * outer * interleaved,
            height,
            width,
            depth: depth / interleaved,
            is_float: !matches!(field.space, Space::Bytes { .. }),
            // A float image may have no bounds, or be the wrong place to look for its scale.
            scale: if (1.0..=65535.0).contains(&largest) { 1.0 / largest } else { 1.0 },
        };
        Some(Self { image, start: field.start, len: field.space.width(), interleaved })
    }

    /// Whether it is how one of the fields of `space` is stored.
    pub fn is_in(&self, space: &Space) -> bool {
        let orders = [ChannelOrder::First, ChannelOrder::Last];
        let is_of = |field, order| Self::of(field, space.frames().1, Some(order)) == Some(*self);
        space.fields().into_iter().any(|field| orders.iter().any(|&order| is_of(field, order)))
    }

    /// Appends its part of one frame to `pixels`.
    pub(super) fn pack(&self, frame: &[f32], pixels: &mut Vec<u8>) {
        let numbers = &frame[self.start..][..self.len];
        match (self.interleaved, self.image.is_float) {
            (1, false) => pixels.extend(numbers.iter().map(|&x| to_byte(x))),
            (1, true) => pixels.extend_from_slice(bytemuck::cast_slice(numbers)),
            (_, false) => self.stored_order().for_each(|at| pixels.push(to_byte(numbers[at]))),
            (_, true) => {
                self.stored_order().for_each(|at| pixels.extend(numbers[at].to_le_bytes()))
            }
        }
    }

    /// The reverse of [`pack`](Self::pack).
    pub(super) fn unpack(&self, pixels: &[u8], frame: &mut [f32]) {
        let mut order = self.stored_order();
        self.for_each_sample(pixels, |sample| {
            frame[self.start + order.next().unwrap_or(0)] = sample
        });
    }

    #[inline]
    pub fn for_each_sample(&self, pixels: &[u8], visit: impl FnMut(f32)) {
        match self.image.is_float {
            true => {
                pixels.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).for_each(visit)
            }
            false => pixels.iter().map(|&byte| f32::from(byte)).for_each(visit),
        }
    }

    /// Where each stored sample of one frame lies among its numbers.
    pub fn stored_order(&self) -> impl Iterator<Item = usize> {
        let (Image { height, width, depth, .. }, channels) = (self.image, self.interleaved);
        let block = height * width * depth * channels;
        (0..self.len).step_by(block).flat_map(move |first| {
            (0..channels)
                .flat_map(move |channel| (first + channel..first + block).step_by(channels))
        })
    }
}
