//! Pictures as a GIF that loops. Each frame holds only what changed.

use std::collections::HashMap;

use gif::{DisposalMethod, Encoder, Extension, Frame, Repeat};
use itertools::Itertools;

use super::canvas::Canvas;
use crate::overwriting::SIGNATURE;

/// In hundredths of a second, as all of a GIF's times.
const PAUSE_AT_END: u16 = 100;
/// A frame has one more, which lets the frame before show through.
const COLOURS: usize = 255;

pub struct Film {
    delay: u16,
    frames: Vec<Frame<'static>>,
    shown: Option<Canvas>,
}

impl Film {
    pub fn new(frames_per_second: u16) -> Self {
        Self { delay: 100 / frames_per_second, frames: Vec::new(), shown: None }
    }

    /// All pictures must have one size.
    pub fn add(&mut self, picture: Canvas) {
        let width = picture.width as usize;
        let differs = |&at: &usize| {
            self.shown.as_ref().is_none_or(|old| old.pixels[at] != picture.pixels[at])
        };
        let changed = (0..picture.pixels.len()).filter(differs).collect_vec();
        let span = |of: fn(usize, usize) -> usize| {
            let (first, last) =
                changed.iter().map(|&at| of(at, width)).minmax().into_option().unwrap_or_default();
            (first, last + 1 - first)
        };
        let ((left, columns), (top, rows)) =
            (span(|at, width| at % width), span(|at, width| at / width));
        let mut patch = vec![[0; 4]; rows * columns];
        let palette = palette(changed.iter().map(|&at| picture.pixels[at]));
        for at in changed {
            let [red, green, blue] = palette[&picture.pixels[at]];
            patch[(at / width - top) * columns + at % width - left] = [red, green, blue, 255];
        }
        let mut frame = Frame::from_rgba(columns as u16, rows as u16, patch.as_flattened_mut());
        (frame.left, frame.top) = (left as u16, top as u16);
        (frame.delay, frame.dispose) = (self.delay, DisposalMethod::Keep);
        frame.make_lzw_pre_encoded();
        self.frames.push(frame);
        self.shown = Some(picture);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.frames.last_mut().into_iter().for_each(|last| last.delay += PAUSE_AT_END);
        let (width, height) =
            self.shown.map_or((1, 1), |last| (last.width as u16, last.height as u16));
        let write = || {
            let mut encoder = Encoder::new(Vec::new(), width, height, &[])?;
            encoder.set_repeat(Repeat::Infinite)?;
            encoder.write_raw_extension(Extension::Comment.into(), &[SIGNATURE.as_bytes()])?;
            self.frames.iter().try_for_each(|frame| encoder.write_lzw_pre_encoded_frame(frame))?;
            encoder.into_inner()
        };
        write().expect("writing to memory cannot fail")
    }
}

/// What each colour is shown as. The commonest stay exact, so that a patch of the background
/// leaves no mark on it, as it would after the library's own quantiser.
fn palette(pixels: impl Iterator<Item = [u8; 3]>) -> HashMap<[u8; 3], [u8; 3]> {
    let counts = pixels.counts().into_iter().map(|(colour, count)| (count, colour));
    let colours = counts.sorted().rev().map(|(_, colour)| colour).collect_vec();
    let kept = &colours[..colours.len().min(COLOURS)];
    let nearest = |colour: &[u8; 3]| {
        let distance = |other: &&[u8; 3]| -> u32 {
            colour.iter().zip(*other).map(|(&a, &b)| u32::from(a.abs_diff(b)).pow(2)).sum()
        };
        (*colour, *kept.iter().min_by_key(distance).unwrap_or(colour))
    };
    colours.iter().map(nearest).collect()
}
