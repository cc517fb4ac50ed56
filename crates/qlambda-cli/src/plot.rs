//! Line plots as SVG.

use plotters::{coord::Shift, prelude::*};

/// Paul Tol's muted colours, which stay apart for colour-blind readers.
const COLOURS: [u32; 10] = [
    0x332288, 0xcc6677, 0x117733, 0x88ccee, 0x882255, 0xddcc77, 0x44aa99, 0xaa4499, 0x999933,
    0x555555,
];
const SIZE: (u32, u32) = (780, 440);
const LEGEND_WIDTH: u32 = 170;
const FONT: &str = "sans-serif";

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

    fn place(self, value: f64) -> f64 {
        if self.logarithmic { value.max(f64::MIN_POSITIVE).log10() } else { value }
    }

    fn range(self) -> std::ops::Range<f64> {
        self.place(self.low)..self.place(self.high)
    }

    fn tick(self, place: f64) -> String {
        match if self.logarithmic { 10f64.powf(place) } else { place } {
            value if self.logarithmic && !(0.5..5e4).contains(&value) => format!("{value:.0e}"),
            value if self.logarithmic => format!("{value:.0}"),
            value => ((value * 1e6).round() / 1e6).to_string(),
        }
    }
}

pub struct Line<'a> {
    pub label: &'a str,
    /// A point with no value is one at which runs diverged.
    pub points: Vec<(f64, Option<f64>)>,
}

pub struct Plot<'a> {
    pub title: &'a str,
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line<'a>>,
}

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl Plot<'_> {
    pub fn to_svg(&self) -> String {
        let mut svg = String::new();
        self.draw(&SVGBackend::with_string(&mut svg, SIZE).into_drawing_area())
            .expect("writing to a string cannot fail");
        svg
    }

    fn draw(&self, page: &DrawingArea<SVGBackend, Shift>) -> Drawn {
        page.fill(&WHITE)?;
        page.draw(&Text::new(self.title, (20, 14), (FONT, 21)))?;
        let (area, legend) = page.split_horizontally(SIZE.0 - LEGEND_WIDTH);
        let mut builder = ChartBuilder::on(&area);
        builder.margin(16).margin_top(50).x_label_area_size(46).y_label_area_size(62);
        let mut chart = builder.build_cartesian_2d(self.x.range(), self.y.range())?;
        (chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style((FONT, 16)))
        .x_desc(self.x.label)
        .y_desc(self.y.label)
        .x_label_formatter(&|&place| self.x.tick(place))
        .y_label_formatter(&|&place| self.y.tick(place))
        .draw()?;

        let mut entry = 56;
        for (line, colour) in self.lines.iter().zip(COLOURS.iter().cycle()) {
            let [_, red, green, blue] = colour.to_be_bytes();
            let style = RGBColor(red, green, blue).stroke_width(2);
            for piece in self.visible_pieces(line) {
                chart.draw_series(LineSeries::new(piece, style))?;
            }
            let first_divergence = line.points.iter().find(|(_, value)| value.is_none());
            chart.draw_series(
                first_divergence
                    .map(|&(x, _)| Cross::new((self.x.place(x), self.y.range().end), 4, style)),
            )?;
            legend.draw(&PathElement::new([(8, entry + 6), (30, entry + 6)], style))?;
            legend.draw(&Text::new(line.label, (38, entry), (FONT, 16)))?;
            entry += 22;
        }
        if self.lines.iter().flat_map(|line| &line.points).any(|(_, value)| value.is_none()) {
            legend.draw(&Cross::new((19, entry + 6), 4, BLACK.stroke_width(2)))?;
            legend.draw(&Text::new("diverged", (38, entry), (FONT, 16)))?;
        }
        page.present()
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
