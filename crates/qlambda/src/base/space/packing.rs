//! Observations as the learner holds them: images as their bytes, apart from the other numbers, and
//! of lists only the rows that are present.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{ListField, MASK_KEY, Past, Picture, Space};
use crate::base::actions::Mask;

/// One packed observation or several: `numbers` is `[row, number]`, and `pixels` is `[row, byte]`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Observed<'a> {
    pub numbers: &'a [f32],
    pub pixels: &'a [u8],
    /// For a network with memory. It is of all these rows together, so a part of them has none.
    pub past: Option<&'a Past>,
}

/// Packed observations that own their memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observations {
    pub numbers: Vec<f32>,
    pub pixels: Vec<u8>,
}

/// With no pictures and no lists, a packed observation is the observation itself. Each list follows the
/// other numbers as the count of its rows, and then each row's index and numbers.
#[derive(Clone, Debug)]
pub(crate) struct Packing {
    pub pictures: Vec<Picture>,
    pub lists: Vec<ListField>,
    /// The rest of a frame.
    pub spans: Vec<Range<usize>>,
    pub frames: usize,
    frame_width: usize,
    /// Of one packed observation, without its lists.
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
        Self { numbers, ..Self::default() }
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
            past: None,
        }
    }
}

impl Observations {
    #[inline(always)]
    pub fn view(&self) -> Observed<'_> {
        Observed { numbers: &self.numbers, pixels: &self.pixels, past: None }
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
    pub fn push(&mut self, Observed { numbers, pixels, .. }: Observed) {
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

    /// Adds these rows of `width` numbers.
    pub fn gather_numbers(&mut self, from: &Self, width: usize, rows: &[usize]) {
        const PIECE: usize = 8;
        let first = self.numbers.len();
        if width > PIECE {
            return rows
                .iter()
                .for_each(|row| self.numbers.extend(&from.numbers[row * width..][..width]));
        }
        // A copy of a fixed size is one instruction. What it writes too much, the next overwrites.
        self.numbers.resize(first + rows.len() * width + PIECE, 0.0);
        for (index, row) in rows.iter().enumerate() {
            let (source, target) =
                (&from.numbers[row * width..], &mut self.numbers[first + index * width..]);
            match (source.first_chunk::<PIECE>(), target.first_chunk_mut()) {
                (Some(&piece), Some(target)) => *target = piece,
                _ => target[..width].copy_from_slice(&source[..width]),
            }
        }
        self.numbers.truncate(first + rows.len() * width);
    }
}

impl Packing {
    /// `pictures` are fields of `space`, and `candidates` is the index of one.
    pub fn new(space: &Space, pictures: Vec<Picture>, candidates: Option<usize>) -> Self {
        let ((frame, frames), lists) = (space.frames(), space.lists(candidates));
        // A mask of candidates has their order and their number, which must not matter.
        let fields = space.fields().into_iter().zip(space.field_names());
        let fields = fields.filter(|(_, name)| candidates.is_none() || name != MASK_KEY);
        let apart = || {
            pictures.iter().map(|picture| picture.start).chain(lists.iter().map(|list| list.start))
        };
        let plain = fields
            .map(|(field, _)| field)
            .filter(|field| apart().all(|start| start != field.start));
        let spans: Vec<_> =
            plain.map(|field| field.start..field.start + field.space.width()).collect();
        Self {
            numbers: frames * spans.iter().map(Range::len).sum::<usize>(),
            pixel_bytes: pictures.iter().map(|picture| picture.image.bytes()).sum(),
            pictures,
            lists,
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
    pub fn is_identity(&self) -> bool {
        self.pictures.is_empty() && self.lists.is_empty()
    }

    #[inline(always)]
    pub fn row<'a>(&self, packed: Observed<'a>, row: usize) -> Observed<'a> {
        match self.lists.is_empty() {
            true => packed.rows(row..row + 1, self.numbers, self.pixel_bytes),
            false => self.chunks(packed, 1).nth(row).unwrap_or_default(),
        }
    }

    /// Takes the first observation off `numbers`, and gives its plain numbers. Each list's index and packed
    /// rows go to `visit`.
    pub fn split_first<'a>(
        &self,
        numbers: &mut &'a [f32],
        mut visit: impl FnMut(usize, &'a [f32]),
    ) -> &'a [f32] {
        let mut take =
            |count: usize| numbers.split_off(..count.min(numbers.len())).unwrap_or_default();
        let plain = take(self.numbers);
        for (index, list) in self.lists.iter().enumerate() {
            let count = take(1).first().map_or(0, |&count| count as usize);
            visit(index, take(count * (1 + list.width)));
        }
        plain
    }

    /// The numbers of the row that `index` picks from one observation's `candidates`, if there are any.
    pub fn candidate<'a>(
        &self,
        mut packed: Observed<'a>,
        candidates: Option<ListField>,
        index: usize,
    ) -> &'a [f32] {
        let mut picked = &[][..];
        self.split_first(&mut packed.numbers, |list, rows| {
            if Some(self.lists[list]) == candidates {
                let row =
                    rows.chunks(1 + self.lists[list].width).find(|row| row[0] as usize == index);
                picked = row.map_or(picked, |row| &row[1..]);
            }
        });
        picked
    }

    /// The observations, up to `size` at a time. Those with a past must be taken all at once.
    #[inline]
    pub fn chunks<'a>(
        &self,
        mut rest: Observed<'a>,
        size: usize,
    ) -> impl Iterator<Item = Observed<'a>> {
        std::iter::from_fn(move || {
            let mut count = size.saturating_mul(self.numbers);
            if !self.lists.is_empty() {
                let mut later = rest.numbers;
                (0..size)
                    .take_while(|_| {
                        self.split_first(&mut later, |_, _| {});
                        !later.is_empty()
                    })
                    .count();
                count = rest.numbers.len() - later.len();
            }
            let numbers = rest.numbers.split_off(..count.min(rest.numbers.len()))?;
            let pixels = rest
                .pixels
                .split_off(..size.saturating_mul(self.pixel_bytes).min(rest.pixels.len()))?;
            (numbers.len() + pixels.len() > 0).then_some(Observed {
                numbers,
                pixels,
                past: rest.past,
            })
        })
    }

    /// Packs checked observations. Their `masks` say which rows of an array of candidates are present.
    #[inline]
    pub fn pack<'a>(
        &self,
        observations: &'a [f32],
        masks: Mask,
        buffer: &'a mut Observations,
    ) -> Observed<'a> {
        if self.is_identity() {
            return observations.into();
        }
        buffer.clear();
        for (row, observation) in observations.chunks(self.width()).enumerate() {
            let frames = || observation.chunks(self.frame_width);
            for picture in &self.pictures {
                frames().for_each(|frame| picture.pack(frame, &mut buffer.pixels));
            }
            for frame in frames() {
                self.spans.iter().for_each(|span| buffer.numbers.extend(&frame[span.clone()]));
            }
            for list in &self.lists {
                let count = buffer.numbers.len();
                let mask =
                    masks.filter(|_| list.is_array).map(|masks| &masks[row * list.capacity..]);
                buffer.numbers.push(0.0);
                for (index, numbers) in list.rows(observation, mask) {
                    buffer.numbers[count] += 1.0;
                    buffer.numbers.push(index as f32);
                    buffer.numbers.extend(numbers);
                }
            }
        }
        buffer.view()
    }

    /// One observation as it was before packing.
    #[inline]
    pub fn unpack<'a>(&self, mut packed: Observed<'a>, buffer: &'a mut Vec<f32>) -> &'a [f32] {
        if self.is_identity() {
            return packed.numbers;
        }
        if !self.lists.is_empty() {
            buffer.clear();
        }
        buffer.resize(self.width(), 0.0);
        self.split_first(&mut { packed.numbers }, |index, rows| {
            let ListField { start, width, is_array, .. } = self.lists[index];
            for row in rows.chunks(1 + width) {
                buffer[start + usize::from(!is_array) + row[0] as usize * width..][..width]
                    .copy_from_slice(&row[1..]);
                buffer[start] += f32::from(!is_array);
            }
        });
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
