//! One frame of the film: the environment on the left, and the action values on the right.

use itertools::Itertools;
use plotters::prelude::*;
use qlambda::{EnvSpec, Moment, Schema, Space, Spaces};

use super::{
    canvas::{Area, Canvas, Drawn, FAINT, INK, WASH, write},
    sketches::{self, Sketch},
};
use crate::{
    output::figure,
    plot::{Axis, colour},
};

const STAGE: [u32; 2] = [440, 300];
const PANEL_WIDTH: u32 = 270;
const TITLE_HEIGHT: u32 = 36;
/// The most actions, or numbers of an observation, that get a line.
const MAX_LINES: usize = 18;

pub fn action_name(
    spaces: &Spaces,
    schema: Option<&Schema>,
    sketch: Option<&Sketch>,
    index: usize,
) -> String {
    let sketched = sketch.and_then(|sketch| sketch.actions.get(index));
    match (schema, sketched) {
        (Some(schema), _) => schema.actions().text(index).into(),
        (None, Some(&name)) => name.into(),
        (None, None) => {
            let values = spaces.action_values(spaces.actions.start + index as i64);
            let text = values.iter().map(|value| (value * 1e3).round() / 1e3).join(", ");
            let entry = spaces.entry_spans().position(|span| span.contains(&index));
            entry
                .filter(|_| spaces.is_factored())
                .map_or(text.clone(), |entry| format!("{entry}: {text}"))
        }
    }
}

pub struct Scene<'a> {
    title: &'a str,
    spec: &'a EnvSpec,
    sketch: Option<&'static Sketch>,
    /// The widest gap between two actions' values of late, which sets the scale of the bars.
    gap: f64,
    /// The largest size so far of each number of the observation.
    sizes: Vec<f64>,
}

impl<'a> Scene<'a> {
    pub fn new(title: &'a str, spec: &'a EnvSpec) -> Self {
        Self {
            title,
            spec,
            sketch: sketches::of(title),
            gap: 0.0,
            sizes: vec![f64::MIN_POSITIVE; MAX_LINES],
        }
    }

    pub fn draw(&mut self, moment: &Moment) -> Canvas {
        let mut frame = Canvas::of(STAGE[0] + PANEL_WIDTH, STAGE[1] + TITLE_HEIGHT + 8, |area| {
            write(area, self.title, 44, (12, 11), 18, INK)?;
            let standing = format!("step {}   return {}", moment.step, figure(moment.earned));
            write(area, &standing, 34, (STAGE[0] as i32 + 20, 12), 16, INK)?;
            self.draw_values(&area.margin(TITLE_HEIGHT, 0, STAGE[0] + 20, 0), moment)
        });
        frame.paste(&self.stage(moment), [8, TITLE_HEIGHT], STAGE);
        frame
    }

    /// Values differ far less than they are large, so a bar shows how far one falls short of the best.
    fn draw_values(&mut self, area: &Area, moment: &Moment) -> Drawn {
        let worth = |&index: &usize| moment.values[index].unwrap_or(f64::NEG_INFINITY);
        // The candidates that a list does not have are not worth a line.
        let is_shown = |&index: &usize| {
            moment.values[index].is_some() || self.spec.spaces.capacities().is_empty()
        };
        let best_first = (0..moment.values.len())
            .filter(is_shown)
            .sorted_by(|a, b| worth(b).total_cmp(&worth(a)));
        let shown = best_first.take(MAX_LINES).sorted().collect_vec();
        let allowed = shown.iter().filter_map(|&index| moment.values[index]);
        let Some((worst, best)) = allowed.minmax().into_option() else {
            return write(area, "The episode has ended.", 30, (0, 8), 16, FAINT);
        };
        self.gap = (0.98 * self.gap).max(best - worst).max(f64::MIN_POSITIVE);
        write(area, "Action values", 30, (0, 6), 15, FAINT)?;
        let line = ((STAGE[1] as i32 - 28) / shown.len() as i32).min(30);
        for (top, &index) in (28..).step_by(line as usize).zip(&shown) {
            let (is_taken, middle) = (moment.taken.contains(&index), top + line / 2);
            let ink = if is_taken { INK } else { FAINT };
            let name =
                action_name(&self.spec.spaces, self.spec.schema.as_deref(), self.sketch, index);
            write(area, &name, 11, (0, middle - 6), 15, ink)?;
            let value = moment.values[index];
            write(area, &value.map_or("masked".into(), figure), 10, (182, middle - 6), 15, ink)?;
            if let Some(value) = value {
                let length = 88.0 - 80.0 * (best - value) / self.gap;
                let corners = [(86, top + line / 5), (86 + length as i32, top + line - line / 5)];
                area.draw(&Rectangle::new(
                    corners,
                    if is_taken { colour(0) } else { WASH }.filled(),
                ))?;
            }
        }
        Ok(())
    }

    /// The environment's own picture, or a sketch, or else what the agent sees.
    fn stage(&mut self, moment: &Moment) -> Canvas {
        let numbers = moment.observation.iter().map(|&number| f64::from(number)).collect_vec();
        let space = self.spec.spaces.observations.frames().0;
        if let Some(screen) = moment
            .screen
            .as_ref()
            .filter(|screen| (1..=screen.pixels.len()).contains(&screen.width))
        {
            let (width, height) =
                (screen.width as u32, (screen.pixels.len() / screen.width) as u32);
            return Canvas { width, height, pixels: screen.pixels.clone() };
        }
        if let Some(sketch) = self.sketch {
            let [width, height] = sketches::SIZE;
            return Canvas::of(width, height, |area| (sketch.draw)(area, &numbers));
        }
        image(space, &numbers).unwrap_or_else(|| {
            Canvas::of(STAGE[0], STAGE[1], |area| match space {
                Space::Discrete(states) => {
                    let name = self.spec.describe(&moment.observation).join("");
                    draw_states(area, states.n, (numbers[0] as i64 - states.start) as usize, &name)
                }
                _ => self.draw_numbers(area, &numbers),
            })
        })
    }

    fn draw_numbers(&mut self, area: &Area, numbers: &[f64]) -> Drawn {
        let line = (STAGE[1] as usize / numbers.len().min(MAX_LINES)).min(30) as i32;
        for (index, (&number, size)) in (0..).zip(numbers.iter().zip(&mut self.sizes)) {
            *size = size.max(number.abs());
            let (top, length) = (index * line, (140.0 * number / *size) as i32);
            write(area, &format!("obs {index}"), 8, (4, top + line / 2 - 6), 15, FAINT)?;
            let corners = [
                (205 + length.min(0), top + line / 5),
                (206 + length.max(0), top + line - line / 5),
            ];
            area.draw(&Rectangle::new(corners, colour(1).filled()))?;
            write(area, &figure(number), 10, (356, top + line / 2 - 6), 15, INK)?;
        }
        Ok(())
    }
}

/// A square for each state, or for each run of states if there are many.
fn draw_states(area: &Area, states: usize, current: usize, name: &str) -> Drawn {
    let squares = states.min(2500);
    let columns = if squares <= 24 { squares } else { (squares as f64).sqrt().ceil() as usize };
    let side = (432 / columns).min(264 / squares.div_ceil(columns)).min(56) as i32;
    write(area, &format!("state {name}"), 48, (4, 6), 16, INK)?;
    for square in 0..squares {
        let (left, top) =
            (4 + (square % columns) as i32 * side, 32 + (square / columns) as i32 * side);
        let fill = if square == current * squares / states { colour(1) } else { WASH };
        area.draw(&Rectangle::new(
            [(left, top), (left + side - 2, top + side - 2)],
            fill.filled(),
        ))?;
    }
    Ok(())
}

/// Three channels are red, green and blue, and one is grey. Of more, the strongest gives the hue.
fn image(space: &Space, numbers: &[f64]) -> Option<Canvas> {
    let (height, width, channels, channels_first) = match space.shape()[..] {
        [height, width] => (height, width, 1, false),
        [channels, height, width] if channels < width && height == width => {
            (height, width, channels, true)
        }
        [height, width, channels] => (height, width, channels, false),
        _ => return None,
    };
    let axis = match space {
        Space::Bytes { max, .. } => Axis::linear("", 0.0, f64::from(*max.max(&1))),
        _ => Axis::around("", numbers.iter().copied(), 0.0),
    };
    let pixel = |at: usize| {
        let place = |channel| {
            if channels_first { channel * height * width + at } else { at * channels + channel }
        };
        let level = |channel| axis.share(numbers[place(channel)]);
        match channels {
            1 | 3 => std::array::from_fn(|channel| (255.0 * level(channel % channels)) as u8),
            _ => {
                let strongest =
                    (0..channels).max_by(|&a, &b| level(a).total_cmp(&level(b))).unwrap_or(0);
                let RGBColor(red, green, blue) = colour(strongest);
                [red, green, blue].map(|part| (f64::from(part) * level(strongest)) as u8)
            }
        }
    };
    Some(Canvas {
        width: width as u32,
        height: height as u32,
        pixels: (0..height * width).map(pixel).collect(),
    })
}
