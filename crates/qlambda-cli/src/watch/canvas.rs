//! Pixels to draw on.

use plotters::{coord::Shift, prelude::*};

use crate::plot::{FONT, load_font};

pub const INK: RGBColor = RGBColor(0x1b, 0x1f, 0x24);
pub const FAINT: RGBColor = RGBColor(0x8b, 0x94, 0x9e);
pub const WASH: RGBColor = RGBColor(0xe1, 0xe5, 0xea);

pub type Area<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
pub type Drawn = Result<(), Box<dyn std::error::Error>>;

pub struct Canvas {
    pub width: u32,
    pub height: u32,
    /// Row after row from the top.
    pub pixels: Vec<[u8; 3]>,
}

impl Canvas {
    /// White, with what `draw` puts on it.
    pub fn of(width: u32, height: u32, draw: impl FnOnce(&Area) -> Drawn) -> Self {
        load_font();
        let mut pixels = vec![[255; 3]; (width * height) as usize];
        let backend = BitMapBackend::with_buffer(pixels.as_flattened_mut(), (width, height));
        draw(&backend.into_drawing_area()).expect("drawing in memory cannot fail");
        Self { width, height, pixels }
    }

    /// Puts `picture` in the middle of a box, as large as fits. Where it shrinks, pixels are
    /// averaged, and where it grows they stay sharp.
    pub fn paste(&mut self, picture: &Self, [left, top]: [u32; 2], [width, height]: [u32; 2]) {
        let zoom = (f64::from(width) / f64::from(picture.width))
            .min(f64::from(height) / f64::from(picture.height));
        let size =
            [picture.width, picture.height].map(|side| ((f64::from(side) * zoom) as u32).max(1));
        let (left, top) = (left + (width - size[0]) / 2, top + (height - size[1]) / 2);
        let covered = |at: u32, shown: u32, side: u32| {
            let start = (u64::from(at) * u64::from(side) / u64::from(shown)) as u32;
            start..(start + side.div_ceil(shown)).min(side)
        };
        for (y, x) in itertools::iproduct!(0..size[1], 0..size[0]) {
            let (mut sum, mut count) = ([0u64; 3], 0);
            for row in covered(y, size[1], picture.height) {
                for column in covered(x, size[0], picture.width) {
                    let pixel = picture.pixels[(row * picture.width + column) as usize];
                    (sum, count) =
                        (std::array::from_fn(|at| sum[at] + u64::from(pixel[at])), count + 1);
                }
            }
            self.pixels[((top + y) * self.width + left + x) as usize] =
                sum.map(|sum| (sum / count) as u8);
        }
    }

    pub fn to_png(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.width, self.height);
        encoder.set_color(png::ColorType::Rgb);
        let written = encoder
            .add_text_chunk("Comment".into(), crate::overwriting::SIGNATURE.into())
            .and_then(|()| encoder.write_header())
            .and_then(|mut png| png.write_image_data(self.pixels.as_flattened()));
        written.expect("writing to memory cannot fail");
        bytes
    }
}

/// Writes the first `most` letters of `text`.
pub fn write(
    area: &Area,
    text: &str,
    most: usize,
    place: (i32, i32),
    size: u32,
    colour: RGBColor,
) -> Drawn {
    let cut = text.chars().count() > most;
    let shown: String =
        text.chars().take(most - usize::from(cut)).chain(cut.then_some('…')).collect();
    Ok(area.draw(&Text::new(shown, place, (FONT, size).into_font().color(&colour)))?)
}
