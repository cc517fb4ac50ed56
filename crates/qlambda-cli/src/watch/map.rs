//! The value and the best action everywhere, for observations of one or two numbers.

use itertools::Itertools;
use plotters::{coord::types::RangedCoordf64, prelude::*};
use qlambda::{Labels, Policy, Result};

use super::{
    canvas::{Area, Canvas, Drawn, FAINT, INK, write},
    scene::action_name,
    sketches::Sketch,
};
use crate::{
    output::figure,
    plot::{Axis, FONT, colour},
};

const PANEL: [u32; 2] = [560, 500];
/// Cells along each side of a map, and along a map of one number.
const CELLS: [usize; 2] = [110, 4096];
/// Bounds wider than this stand for none.
const UNBOUNDED: f32 = 1e9;

pub fn can_show(policy: &Policy) -> bool {
    let (frame, frames) = policy.spaces().observations.frames();
    frames == 1 && !policy.has_memory() && frame.width() <= 2 && policy.spaces().columns().is_none()
}

/// One number of the observation, cut into cells of equal width.
struct Side<'a> {
    name: String,
    /// The names of its values, if they have any.
    labels: Option<&'a Labels>,
    axis: Axis,
    cells: usize,
    is_whole: bool,
}

impl<'a> Side<'a> {
    fn of(policy: &'a Policy, number: usize, sketch: Option<&Sketch>, path: &[Vec<f32>]) -> Self {
        let space = &policy.spaces().observations;
        let [low, high] = space.bounds().map(|bounds| bounds[number]);
        let is_whole = space.is_whole(number);
        let axis = if high - low < UNBOUNDED {
            let half = if is_whole { 0.5 } else { 0.0 };
            Axis::around("", [f64::from(low) - half, f64::from(high) + half].into_iter(), 0.0)
        } else {
            let visited =
                Axis::around("", path.iter().map(|seen| seen[number].into()), 0.5).range();
            Axis::around(
                "",
                [visited.start.max(low.into()), visited.end.min(high.into())].into_iter(),
                0.0,
            )
        };
        let most = CELLS[usize::from(space.width() == 1)];
        // A feature of categories may take several numbers.
        let schema = policy.schema().filter(|schema| schema.features().len() == space.width());
        let (named, labels) = schema.and_then(|schema| schema.features().nth(number)).unzip();
        let name = match named.or(sketch.and_then(|sketch| sketch.axes.get(number).copied())) {
            Some(name) => name.into(),
            None if is_whole && space.width() == 1 => "state".into(),
            None => format!("observation {number}"),
        };
        Self {
            name,
            labels: labels.flatten().filter(|_| is_whole),
            axis,
            cells: if is_whole { most.min((high - low) as usize + 1) } else { most },
            is_whole,
        }
    }

    /// The place this many cells along.
    fn at(&self, cells: f64) -> f64 {
        let range = self.axis.range();
        range.start + (range.end - range.start) * cells / self.cells as f64
    }

    fn edges(&self, cell: usize) -> [f64; 2] {
        [cell, cell + 1].map(|edge| self.at(edge as f64))
    }

    fn observed(&self, cell: usize) -> f32 {
        let middle = self.at(cell as f64 + 0.5);
        (if self.is_whole { middle.round() } else { middle }) as f32
    }

    fn tick(&self, place: f64) -> String {
        let index = (place - self.axis.range().start) as usize;
        match self.labels {
            _ if self.is_whole && (place - place.round()).abs() > 1e-6 => String::new(),
            Some(labels) if index < labels.count() => labels.text(index).chars().take(12).collect(),
            _ => self.axis.tick(place),
        }
    }
}

struct Cell {
    /// Its edges along each side.
    edges: Vec<[f64; 2]>,
    action: usize,
    value: f64,
}

/// `path` holds the observations of an episode, which are drawn over the map.
pub fn draw(policy: &Policy, sketch: Option<&Sketch>, path: &[Vec<f32>]) -> Result<Canvas> {
    let numbers = 0..policy.spaces().observations.width();
    let sides = numbers.map(|number| Side::of(policy, number, sketch, path)).collect_vec();
    let cell = |place: Vec<usize>| {
        let along = || sides.iter().zip(&place);
        let (action, value) =
            policy.outlook(&along().map(|(side, &at)| side.observed(at)).collect_vec())?;
        Ok(Cell { edges: along().map(|(side, &at)| side.edges(at)).collect(), action, value })
    };
    let cells: Vec<_> = sides
        .iter()
        .map(|side| 0..side.cells)
        .multi_cartesian_product()
        .map(cell)
        .collect::<Result<_>>()?;
    let map = Map {
        values: Axis::around("", cells.iter().map(|cell| cell.value), 0.0),
        sides,
        cells,
        path,
    };
    let panels = 1 + u32::from(policy.has_action_values());
    Ok(Canvas::of(panels * PANEL[0], PANEL[1], |area| {
        let (left, right) = area.split_horizontally(PANEL[0]);
        map.draw_values(&left)?;
        let name = |action| action_name(policy.spaces(), policy.schema(), sketch, action);
        if policy.has_action_values() { map.draw_actions(&right, &name) } else { Ok(()) }
    }))
}

struct Map<'a> {
    sides: Vec<Side<'a>>,
    cells: Vec<Cell>,
    values: Axis,
    path: &'a [Vec<f32>],
}

type Chart<'a, 'b> =
    ChartContext<'a, BitMapBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

fn heat(share: f64) -> RGBColor {
    let colorous::Color { r, g, b } = colorous::VIRIDIS.eval_continuous(share);
    RGBColor(r, g, b)
}

impl Map<'_> {
    fn draw_values(&self, area: &Area) -> Drawn {
        write(area, "Value", 20, (76, 14), 21, INK)?;
        let range = self.values.range();
        if self.sides.len() == 2 {
            for at in 0..200 {
                let corners = [(150 + at, 46), (151 + at, 58)];
                area.draw(&Rectangle::new(corners, heat(f64::from(at) / 199.0).filled()))?;
            }
            write(area, &figure(range.start), 10, (76, 46), 15, INK)?;
            write(area, &figure(range.end), 10, (360, 46), 15, INK)?;
        }
        let axis = Axis::around("", [range.start, range.end, 0.0].into_iter(), 0.05);
        let height = Side { name: "value".into(), labels: None, axis, cells: 1, is_whole: false };
        self.draw_cells(area, &height, |cell| {
            let shade =
                if self.sides.len() == 2 { heat(self.values.share(cell.value)) } else { colour(0) };
            ([0.0, cell.value], shade)
        })
    }

    fn draw_actions(&self, area: &Area, name: &dyn Fn(usize) -> String) -> Drawn {
        write(area, "Best action", 20, (76, 14), 21, INK)?;
        let actions = self.cells.iter().map(|cell| cell.action).sorted().dedup().collect_vec();
        let rank = |action| actions.partition_point(|&other| other < action);
        let shade = |action| match actions.len() {
            count @ 6.. => heat(rank(action) as f64 / (count - 1) as f64),
            _ => colour(rank(action)),
        };
        let keyed = actions.iter().step_by(actions.len().div_ceil(5));
        for (left, &action) in (76..).step_by(470 / keyed.len().max(4)).zip(keyed) {
            area.draw(&Rectangle::new([(left, 46), (left + 12, 58)], shade(action).filled()))?;
            write(area, &name(action), 10, (left + 18, 46), 15, INK)?;
        }
        let axis = Axis::linear("", -0.5, actions[actions.len() - 1] as f64 + 0.5);
        let height = Side {
            name: "index of the action".into(),
            labels: None,
            axis,
            cells: 1,
            is_whole: true,
        };
        self.draw_cells(area, &height, |cell| {
            ([-0.4, 0.4].map(|end| cell.action as f64 + end), shade(cell.action))
        })
    }

    /// `look` gives a cell's colour, and its extent along `height`, for a map of one number.
    fn draw_cells(
        &self,
        area: &Area,
        height: &Side,
        look: impl Fn(&Cell) -> ([f64; 2], RGBColor),
    ) -> Drawn {
        let (across, up) = (&self.sides[0], self.sides.get(1).unwrap_or(height));
        let mut builder = ChartBuilder::on(area);
        builder
            .margin_top(72)
            .margin_left(10)
            .margin_right(24)
            .margin_bottom(8)
            .x_label_area_size(46)
            .y_label_area_size(66);
        let mut chart: Chart = builder.build_cartesian_2d(across.axis.range(), up.axis.range())?;
        chart.draw_series(self.cells.iter().map(|cell| {
            let (extent, shade) = look(cell);
            let ([left, right], [low, high]) =
                (cell.edges[0], *cell.edges.get(1).unwrap_or(&extent));
            Rectangle::new([(left, low), (right, high)], shade.filled())
        }))?;
        if self.sides.len() == 2 {
            let visit =
                |seen: &Vec<f32>| Circle::new((seen[0].into(), seen[1].into()), 2, WHITE.filled());
            chart.draw_series(self.path.iter().map(visit))?;
        }
        (chart.configure_mesh().disable_mesh().x_labels(8).y_labels(8))
            .axis_style(FAINT)
            .label_style((FONT, 15))
            .x_desc(&across.name)
            .y_desc(&up.name)
            .x_label_formatter(&|&place| across.tick(place))
            .y_label_formatter(&|&place| up.tick(place))
            .draw()?;
        Ok(())
    }
}
