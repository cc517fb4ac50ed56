//! Drawings of the built-in control tasks, from their observations.

use plotters::{coord::types::RangedCoordf64, prelude::*};

use super::canvas::{Area, Drawn, FAINT, INK, WASH};
use crate::plot::colour;

/// The width and height that a sketch is drawn for.
pub const SIZE: [u32; 2] = [880, 600];

pub struct Sketch {
    id: &'static str,
    pub actions: &'static [&'static str],
    /// What the numbers of an observation are, where they are few enough to map.
    pub axes: &'static [&'static str],
    pub draw: fn(&Area, &[f64]) -> Drawn,
}

const SKETCHES: [Sketch; 3] = [
    Sketch { id: "CartPole-v1", actions: &["push left", "push right"], axes: &[], draw: cart_pole },
    Sketch {
        id: "MountainCar-v0",
        actions: &["push left", "coast", "push right"],
        axes: &["position", "velocity"],
        draw: mountain_car,
    },
    Sketch {
        id: "Acrobot-v1",
        actions: &["torque −1", "none", "torque +1"],
        axes: &[],
        draw: acrobot,
    },
];

pub fn of(id: &str) -> Option<&'static Sketch> {
    SKETCHES.iter().find(|sketch| sketch.id == id)
}

type World<'a> = DrawingArea<BitMapBackend<'a>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// `area` in a task's own units, this wide around `centre`.
fn world<'a>(area: &Area<'a>, (x, y): (f64, f64), width: f64) -> World<'a> {
    let (across, up) = (width / 2.0, width / 2.0 * f64::from(SIZE[1]) / f64::from(SIZE[0]));
    let pixels = (0..SIZE[0] as i32, 0..SIZE[1] as i32);
    area.apply_coord_spec(Cartesian2d::new(x - across..x + across, y + up..y - up, pixels))
}

fn rod(world: &World, ends: [(f64, f64); 2], thickness: u32, colour: RGBColor) -> Drawn {
    world.draw(&PathElement::new(ends, colour.stroke_width(thickness)))?;
    Ok(ends
        .iter()
        .try_for_each(|&end| world.draw(&Circle::new(end, thickness / 2, colour.filled())))?)
}

fn cart_pole(area: &Area, state: &[f64]) -> Drawn {
    let (world, x, (sin, cos)) = (world(area, (0.0, 0.6), 5.4), state[0], state[2].sin_cos());
    rod(&world, [(-2.4, -0.22), (2.4, -0.22)], 6, FAINT)?;
    world.draw(&Rectangle::new([(x - 0.3, -0.14), (x + 0.3, 0.14)], INK.filled()))?;
    for wheel in [x - 0.18, x + 0.18] {
        world.draw(&Circle::new((wheel, -0.14), 11, INK.filled()))?;
    }
    rod(&world, [(x, 0.1), (x + 1.4 * sin, 0.1 + 1.4 * cos)], 16, colour(1))
}

fn mountain_car(area: &Area, state: &[f64]) -> Drawn {
    let (world, ground) = (world(area, (-0.3, 0.1), 1.9), |x: f64| (x, 0.33 * (3.0 * x).sin()));
    let hill = (0..=95).map(|at| ground(-1.25 + 0.02 * f64::from(at)));
    world
        .draw(&Polygon::new(hill.chain([(0.65, -0.6), (-1.25, -0.6)]).collect::<Vec<_>>(), WASH))?;
    let (x, y) = ground(0.5);
    rod(&world, [(x, y), (x, y + 0.2)], 4, INK)?;
    world.draw(&Polygon::new([(x, y + 0.2), (x + 0.1, y + 0.16), (x, y + 0.12)], colour(2)))?;

    let ((x, y), (sin, cos)) = (ground(state[0]), (3.0 * state[0]).cos().atan().sin_cos());
    let on_car = |along: f64, up: f64| (x + along * cos - up * sin, y + along * sin + up * cos);
    rod(&world, [on_car(-0.045, 0.055), on_car(0.045, 0.055)], 28, colour(1))?;
    Ok([-0.04, 0.04]
        .iter()
        .try_for_each(|&at| world.draw(&Circle::new(on_car(at, 0.02), 10, INK.filled())))?)
}

fn acrobot(area: &Area, state: &[f64]) -> Drawn {
    let world = world(area, (0.0, 0.0), 6.6);
    let (shoulder, elbow) = (state[1].atan2(state[0]), state[3].atan2(state[2]));
    let joint = (shoulder.sin(), -shoulder.cos());
    let tip = (joint.0 + (shoulder + elbow).sin(), joint.1 - (shoulder + elbow).cos());
    rod(&world, [(-2.6, 1.0), (2.6, 1.0)], 4, FAINT)?;
    rod(&world, [(0.0, 0.0), joint], 20, INK)?;
    rod(&world, [joint, tip], 20, colour(1))
}
