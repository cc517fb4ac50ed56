//! Line plots as SVG.

use itertools::Itertools;
use plotters::{coord::Shift, prelude::*, style::register_font};

/// Mostly Paul Tol's, which stay apart for colour-blind readers. All show on white and on black.
pub const COLOURS: [u32; 10] = [
    0x2f7ed8, 0xee7733, 0x009988, 0xee3377, 0x33bbee, 0xaa66dd, 0x999933, 0xcc3311, 0xddaa33,
    0x888888,
];
const SIZE: (u32, u32) = (610, 440);
/// A bare plot is drawn at twice this size, since the library places points on whole pixels.
const BARE_SIZE: (u32, u32) = (520, 320);
pub const FONT: &str = "sans-serif";

pub fn colour(index: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// The library measures and draws text with the fonts that it was given, and no others.
pub fn load_font() {
    register_font(FONT, FontStyle::Normal, dejavu::sans::regular()).ok();
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub label: &'static str,
    low: f64,
    high: f64,
    logarithmic: bool,
}

impl Axis {
    pub const fn linear(label: &'static str, low: f64, high: f64) -> Self {
        Self { label, low, high, logarithmic: false }
    }

    pub const fn logarithmic(label: &'static str, low: f64, high: f64) -> Self {
        Self { label, low, high, logarithmic: true }
    }

    /// An axis that holds all `values`, with the share `margin` to spare at each end.
    pub fn around(label: &'static str, values: impl Iterator<Item = f64>, margin: f64) -> Self {
        let (low, high) = values.minmax().into_option().unwrap_or_default();
        let size = low.abs().max(high.abs());
        let spare = match high - low {
            span if span > 1e-9 * size => margin * span,
            _ if size > 0.0 => 0.1 * size,
            _ => 1.0,
        };
        Self::linear(label, low - spare, high + spare)
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub fn share(self, value: f64) -> f64 {
        (self.place(value) - self.range().start) / (self.range().end - self.range().start)
    }

    fn place(self, value: f64) -> f64 {
        if self.logarithmic { value.max(f64::MIN_POSITIVE).log10() } else { value }
    }

    pub fn range(self) -> std::ops::Range<f64> {
        self.place(self.low)..self.place(self.high)
    }

    pub fn tick(self, place: f64) -> String {
        match if self.logarithmic { 10f64.powf(place) } else { place } {
            value if self.logarithmic && !(0.5..5e4).contains(&value) => format!("{value:.0e}"),
            value if self.logarithmic => format!("{value:.0}"),
            value if value.abs() < 1e-9 * (self.high - self.low) => "0".into(),
            value => {
                let (unit, letter) = match self.low.abs().max(self.high.abs()) {
                    1e6..1e12 => (1e6, "M"),
                    1e4..1e6 => (1e3, "k"),
                    _ => (1.0, ""),
                };
                let rounded: f64 = format!("{:.9e}", value / unit).parse().unwrap_or(value);
                match rounded.abs() {
                    1e-4..1e6 => format!("{rounded}{letter}"),
                    _ => format!("{rounded:e}{letter}"),
                }
            }
        }
    }
}

pub struct Line<'a> {
    pub label: &'a str,
    pub colour: RGBColor,
    /// A point with no value is one at which runs diverged.
    pub points: Vec<(f64, Option<f64>)>,
    /// The low and high ends of an interval around each point, or none.
    pub band: Vec<[f64; 2]>,
}

pub struct Plot<'a> {
    pub title: &'a str,
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line<'a>>,
}

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

fn svg(size: (u32, u32), draw: impl FnOnce(&Area) -> Drawn) -> String {
    load_font();
    let mut text = String::new();
    draw(&SVGBackend::with_string(&mut text, size).into_drawing_area())
        .expect("writing to a string cannot fail");
    text
}

impl Plot<'_> {
    /// With its title and legend, on white.
    pub fn to_svg(&self) -> String {
        let longest = self.lines.iter().map(|line| line.label.chars().count()).max().unwrap_or(0);
        let legend_width = (50 + 8 * longest as u32).max(170);
        svg((SIZE.0 + legend_width, SIZE.1), |page| {
            page.fill(&WHITE)?;
            page.draw(&Text::new(self.title, (20, 14), (FONT, 21)))?;
            let (area, legend) = page.split_horizontally(SIZE.0);
            self.draw_lines(&area.margin(40, 10, 10, 0), 1)?;
            self.draw_legend(&legend)
        })
    }

    /// Only the axes and lines, for a page to label and colour.
    pub fn to_bare_svg(&self) -> String {
        svg((2 * BARE_SIZE.0, 2 * BARE_SIZE.1), |page| self.draw_lines(page, 2))
    }

    fn draw_lines(&self, area: &Area, zoom: u32) -> Drawn {
        let mut builder = ChartBuilder::on(area);
        builder.margin_top(10 * zoom).margin_right(20 * zoom);
        builder.x_label_area_size(46 * zoom).y_label_area_size(66 * zoom);
        let mut chart = builder.build_cartesian_2d(self.x.range(), self.y.range())?;
        (chart.configure_mesh().max_light_lines(0).x_labels(8).y_labels(8))
            .bold_line_style(BLACK.mix(0.09).stroke_width(zoom))
            .axis_style(BLACK.mix(0.4).stroke_width(zoom))
            .set_all_tick_mark_size(4 * zoom)
            .label_style((FONT, 16 * zoom))
            .x_desc(self.x.label)
            .y_desc(self.y.label)
            .x_label_formatter(&|&place| self.x.tick(place))
            .y_label_formatter(&|&place| self.y.tick(place))
            .draw()?;
        for line in self.lines.iter().rev() {
            let edge = |end: usize| {
                let ends = line.points.iter().zip(&line.band);
                ends.map(move |(point, ends)| (self.x.place(point.0), self.y.place(ends[end])))
            };
            let outline: Vec<_> = edge(0).chain(edge(1).rev()).collect();
            let band = (!outline.is_empty()).then(|| Polygon::new(outline, line.colour.mix(0.16)));
            chart.draw_series(band)?;
        }
        for line in self.lines.iter().rev() {
            let style = line.colour.stroke_width(2 * zoom);
            for piece in self.visible_pieces(line) {
                chart.draw_series(LineSeries::new(piece, style))?;
            }
            if let [(x, Some(y))] = line.points[..] {
                let place = (self.x.place(x), self.y.place(y));
                chart.draw_series([Circle::new(place, 3 * zoom, style.filled())])?;
            }
            let first_divergence = line.points.iter().find(|(_, value)| value.is_none());
            chart.draw_series(
                first_divergence
                    .map(|&(x, _)| Cross::new((self.x.place(x), self.y.range().end), 4, style)),
            )?;
        }
        Ok(())
    }

    fn draw_legend(&self, legend: &Area) -> Drawn {
        let mut top = 56;
        for line in &self.lines {
            let style = line.colour.stroke_width(2);
            legend.draw(&PathElement::new([(8, top + 6), (30, top + 6)], style))?;
            legend.draw(&Text::new(line.label, (38, top), (FONT, 16)))?;
            top += 22;
        }
        if self.lines.iter().flat_map(|line| &line.points).any(|(_, value)| value.is_none()) {
            legend.draw(&Cross::new((19, top + 6), 4, BLACK.stroke_width(2)))?;
            legend.draw(&Text::new("diverged", (38, top), (FONT, 16)))?;
        }
        Ok(())
    }

    /// The line, cut where it leaves the frame. The library would press it flat along the edge.
    fn visible_pieces(&self, line: &Line) -> Vec<Vec<(f64, f64)>> {
        let (frame, mut pieces) = (self.y.range(), Vec::<Vec<_>>::new());
        for pair in line.points.windows(2) {
            let [(x0, Some(y0)), (x1, Some(y1))] = *pair else { continue };
            let [x0, x1, y0, y1] =
                [self.x.place(x0), self.x.place(x1), self.y.place(y0), self.y.place(y1)];
            if y0.min(y1) > frame.end || y0.max(y1) < frame.start {
                continue;
            }
            let inside = |x: f64, y: f64| match y.clamp(frame.start, frame.end) {
                edge if edge != y => (x0 + (x1 - x0) * (edge - y0) / (y1 - y0), edge),
                _ => (x, y),
            };
            match pieces.last_mut().filter(|piece| piece.last() == Some(&inside(x0, y0))) {
                Some(piece) => piece.push(inside(x1, y1)),
                None => pieces.push(vec![inside(x0, y0), inside(x1, y1)]),
            }
        }
        pieces
    }
}
