//! Tables, tiles and linear features as operations of a graph.

use std::f64::consts::PI;

use super::{Tensor, Values, forest};
use crate::{
    Discrete, Result,
    base::error::invalid,
    parts::{
        features::{Encoder, Fourier, Lookup, TILE, Tiles, Unit},
        qfunction::LinearModel,
    },
};

pub(super) fn values<'g>(model: &LinearModel, observations: Tensor<'g>) -> Result<Values<'g>> {
    let (graph, shape) = (observations.graph, [model.encoder.count(), model.outputs]);
    let table_row = |index| {
        let entries = Vec::from_iter(model.weights.iter().map(|weight| weight + model.offset));
        let [rounded, remainder] =
            graph.split(&shape, &entries).map(|table| table.op("Gather", &[index]));
        Ok(Values { rounded, remainder: Some(remainder), offset: graph.float(0.0) })
    };
    let weights = || graph.rounded(&shape, &model.weights);
    let weigh = |features: Tensor<'g>| features.op("MatMul", &[weights()]);
    let rounded = match &model.encoder {
        Encoder::OneHot(states) => return table_row(state(&[*states], observations)),
        Encoder::Joint(sets) => return table_row(state(sets, observations)),
        Encoder::Lookup(lookup) => return table_row(nearest(lookup, observations)),
        Encoder::Tiles(tiles) => {
            weights().op("Gather", &[active_tiles(tiles, observations)]).sum(1)
        }
        Encoder::Forest(trees) => {
            weights().op("Gather", &[forest::active(trees, observations)]).sum(1)
        }
        Encoder::Raw { .. } => weigh(observations),
        Encoder::Rows { states, rows } => {
            let features = graph.rounded(&[rows.len(), model.encoder.count()], &rows.concat());
            weigh(features.op("Gather", &[state(&[*states], observations)]))
        }
        Encoder::Scaled(units) => {
            let (zero, one) = (graph.float(0.0), graph.float(1.0));
            let centred = in_units(units, observations) * graph.float(2.0) - one;
            weigh(graph.concat(&[centred, centred.pick([0]) * zero + one]))
        }
        Encoder::Fourier(fourier) => weigh(waves(fourier, observations)),
        Encoder::Function { .. } => {
            return Err(invalid!(
                "`features` is a function, and an ONNX file holds no code; compute the features in the environment, and use features = \"raw\""
            ));
        }
    };
    Ok(Values { rounded, remainder: None, offset: graph.float(model.offset) })
}

/// The index of each combination of discrete numbers.
fn state<'g>(sets: &[Discrete], observations: Tensor<'g>) -> Tensor<'g> {
    let graph = observations.graph;
    let strides =
        (1..=sets.len()).map(|after| sets[after..].iter().map(|set| set.n as i64).product::<i64>());
    let digits = observations.cast::<i64>() - graph.vector(sets.iter().map(|set| set.start));
    (digits * graph.vector(strides)).sum(1)
}

fn nearest<'g>(lookup: &Lookup, observations: Tensor<'g>) -> Tensor<'g> {
    let (graph, width) = (observations.graph, lookup.scales.len());
    let states = graph.array(&[lookup.count(), width], &lookup.states.concat());
    let gaps = (observations.rows_of(&[1, width]) - states).op("Abs", &[]);
    (gaps * graph.vector(lookup.scales.iter().map(|scale| -scale))).sum(2).best()
}

/// As [`Unit::apply`].
fn in_units<'g>(units: &[Unit], numbers: Tensor<'g>) -> Tensor<'g> {
    let graph = numbers.graph;
    let column = |(index, unit)| {
        let (number, constant) = (numbers.pick([index]), |value| graph.float(value));
        let squash = |x| x / (constant(1.0) + Tensor::op(x, "Abs", &[]));
        match unit {
            Unit::Between { low, scale } => {
                ((number - constant(low)) * constant(scale)).clip(0.0, 1.0)
            }
            Unit::Beyond { bound } => squash((number - constant(bound)).op("Abs", &[])),
            Unit::Open => constant(0.5) + constant(0.5) * squash(number),
        }
    };
    graph.concat(&units.iter().copied().enumerate().map(column).collect::<Vec<_>>())
}

/// `[batch, tilings]`: the index of each tiling's tile.
///
/// Scaling a number in `f32` would put some on the wrong side of an edge. So this counts the edges
/// that a number has passed, each of which is found here as an exact `f32`.
fn active_tiles<'g>(tiles: &Tiles, observations: Tensor<'g>) -> Tensor<'g> {
    let (graph, (across, axes)) = (observations.graph, tiles.grids());
    let (cells, depth) = (i64::from(across) + 1, axes.len() / tiles.tilings());
    let numbers = observations.pick(axes.iter().map(|axis| axis.0)).rows_of(&[axes.len(), 1]);
    let edges_passed = |sign: f32| {
        let edges = axes.iter().flat_map(|&(dimension, shift)| {
            let unit = tiles.unit(dimension);
            // Positions grow on both sides of a single bound, and otherwise only upward.
            let start = match unit {
                Unit::Beyond { bound } => sign * bound as f32,
                _ => sign * f32::MIN,
            };
            let tile = move |x: f32| (tiles.position(unit, sign * x) + shift) / TILE;
            (1..=across).map(move |edge| last_float(start, |x| tile(x) < edge))
        });
        let edges = graph.array(&[axes.len(), across as usize], &Vec::from_iter(edges));
        (numbers * graph.scalar(sign)).op("Greater", &[edges]).cast::<f32>().sum(2)
    };
    let digits = (edges_passed(1.0) + edges_passed(-1.0)).cast::<i64>();
    let digits = digits.rows_of(&[tiles.tilings(), depth]);
    let within =
        (digits * graph.vector((0..depth as u32).rev().map(|power| cells.pow(power)))).sum(2);
    within
        + graph.vector((0..tiles.tilings() as i64).map(|tiling| tiling * cells.pow(depth as u32)))
}

/// By bisection, the largest finite `f32` from `start` on for which `holds`. It must hold at
/// `start`, and never again once it has failed.
fn last_float(start: f32, holds: impl Fn(f32) -> bool) -> f32 {
    // Integers in the order of the floats that they stand for.
    let rank = |x: f32| i64::from(x.abs().to_bits()) * x.signum() as i64;
    let float = |rank: i64| f32::from_bits(rank.unsigned_abs() as u32).copysign(rank as f32);
    let (mut low, mut high) = (rank(start), rank(f32::INFINITY));
    while high - low > 1 {
        let middle = low.midpoint(high);
        *if holds(float(middle)) { &mut low } else { &mut high } = middle;
    }
    float(low)
}

fn waves<'g>(fourier: &Fourier, numbers: Tensor<'g>) -> Tensor<'g> {
    let (graph, count) = (numbers.graph, fourier.count());
    let mut frequencies = vec![0.0; fourier.units.len() * count];
    for (index, wave) in fourier.waves.iter().enumerate() {
        wave.frequencies.iter().for_each(|&(at, frequency)| {
            frequencies[at * count + index] = PI * f64::from(frequency)
        });
    }
    let frequencies = graph.rounded(&[fourier.units.len(), count], &frequencies);
    let phases = in_units(&fourier.units, numbers).op("MatMul", &[frequencies]);
    phases.op("Cos", &[]) * graph.vector(fourier.waves.iter().map(|wave| wave.amplitude as f32))
}
