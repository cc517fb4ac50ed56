//! Tables, tiles and linear features as operations of a graph.

use super::Tensor;
use crate::{
    Discrete, Result,
    approximator::LinearModel,
    error::invalid,
    features::{Encoder, Fourier, Lookup, TILE, Tiles, Unit},
};

pub(super) fn values<'g>(model: &LinearModel, observations: Tensor<'g>) -> Result<Tensor<'g>> {
    let (graph, numbers) = (observations.graph, observations.cast::<f64>());
    let weights = graph.array(&[model.encoder.count(), model.outputs], &model.weights);
    let (row_at, weigh) = (
        |index| weights.op("Gather", &[index]),
        |features: Tensor<'g>| features.op("MatMul", &[weights]),
    );
    let sums = match &model.encoder {
        Encoder::OneHot(states) => row_at(state(&[*states], observations)),
        Encoder::Joint(sets) => row_at(state(sets, observations)),
        Encoder::Lookup(lookup) => row_at(nearest(lookup, observations)),
        Encoder::Tiles(tiles) => row_at(active_tiles(tiles, numbers)).sum(1),
        Encoder::Raw { .. } => weigh(numbers),
        Encoder::Rows { states, rows } => {
            let features = graph.array(&[rows.len(), model.encoder.count()], &rows.concat());
            weigh(features.op("Gather", &[state(&[*states], observations)]))
        }
        Encoder::Scaled(units) => {
            let (zero, one) = (graph.scalar(0.0), graph.scalar(1.0));
            let centred = in_units(units.iter().copied(), numbers) * graph.scalar(2.0) - one;
            weigh(graph.concat(&[centred, centred.pick([0]) * zero + one]))
        }
        Encoder::Fourier(fourier) => weigh(waves(fourier, numbers)),
        Encoder::Function { .. } => {
            return Err(invalid!(
                "`features` is a function, and an ONNX file holds no code; compute the features in the environment, and use features = \"raw\""
            ));
        }
    };
    Ok(sums + graph.scalar(model.offset))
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
fn in_units(units: impl Iterator<Item = Unit>, numbers: Tensor) -> Tensor {
    let graph = numbers.graph;
    let column = |(index, unit)| {
        let (number, constant) = (numbers.pick([index]), |value: f64| graph.scalar(value));
        let squash = |x| x / (constant(1.0) + Tensor::op(x, "Abs", &[]));
        match unit {
            Unit::Between { low, scale } => {
                ((number - constant(low)) * constant(scale)).clip(0.0, 1.0)
            }
            Unit::Beyond { bound } => squash((number - constant(bound)).op("Abs", &[])),
            Unit::Open => constant(0.5) + constant(0.5) * squash(number),
        }
    };
    graph.concat(&units.enumerate().map(column).collect::<Vec<_>>())
}

/// One index for each tiling.
fn active_tiles<'g>(tiles: &Tiles, numbers: Tensor<'g>) -> Tensor<'g> {
    let (graph, (across, axes)) = (numbers.graph, tiles.grids());
    let (cells, depth) = (i64::from(across) + 1, axes.len() / tiles.tilings());
    let scaled = in_units(tiles.units(), numbers)
        * graph.scalar(f64::from(across))
        * graph.scalar(f64::from(TILE));
    let shifted = scaled.cast::<i64>().pick(axes.iter().map(|axis| axis.0))
        + graph.vector(axes.iter().map(|axis| i64::from(axis.1)));
    let digits = (shifted / graph.scalar(i64::from(TILE))).rows_of(&[tiles.tilings(), depth]);
    let within =
        (digits * graph.vector((0..depth as u32).rev().map(|power| cells.pow(power)))).sum(2);
    within
        + graph.vector((0..tiles.tilings() as i64).map(|tiling| tiling * cells.pow(depth as u32)))
}

fn waves<'g>(fourier: &Fourier, numbers: Tensor<'g>) -> Tensor<'g> {
    use std::f64::consts::{FRAC_PI_2, PI};
    let (graph, count) = (numbers.graph, fourier.count());
    let mut frequencies = vec![0.0; fourier.units.len() * count];
    for (index, wave) in fourier.waves.iter().enumerate() {
        wave.frequencies
            .iter()
            .for_each(|&(at, frequency)| frequencies[at * count + index] = frequency.into());
    }
    let frequencies = graph.array(&[fourier.units.len(), count], &frequencies);
    let phases = in_units(fourier.units.iter().copied(), numbers).op("MatMul", &[frequencies]);
    // onnxruntime has had the sine of an `f64` for much longer than its cosine.
    let cosines = (phases * graph.scalar(PI) + graph.scalar(FRAC_PI_2)).op("Sin", &[]);
    cosines * graph.vector(fourier.waves.iter().map(|wave| wave.amplitude))
}
