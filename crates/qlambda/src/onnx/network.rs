//! A network, with all that lies before and after it, as operations of a graph.

use qlambda_nn::{Image, LayerValues, Network};

use super::{Tensor, Values};
use crate::approximator::{Column, Head, Input, MAX_STANDARD_SCORE, NetworkModel, Surroundings};

pub(super) fn values<'g>(model: &NetworkModel, observations: Tensor<'g>) -> Values<'g> {
    let (graph, Surroundings { input, head, output }) = (observations.graph, &model.surroundings);
    let (images, numbers) = (images(input, observations), numbers(input, observations));
    let mut outputs = forward(&model.network, &images, numbers);
    if let Some(prior) = &model.prior {
        outputs = outputs + forward(prior, &images, numbers);
    }
    let rounded = means(head, outputs) * graph.float(output.unit);
    Values { rounded, remainder: None, offset: output.offset }
}

/// Each with its channels first.
fn images<'g>(input: &Input, observations: Tensor<'g>) -> Vec<Tensor<'g>> {
    let (graph, mut first, mut images) = (observations.graph, 0, Vec::new());
    for picture in &input.packing.pictures {
        let image @ Image { planes, height, width, depth, scale, .. } = picture.image;
        let order = input
            .packing
            .frame_starts()
            .flat_map(|frame| picture.stored_order().map(move |at| frame + picture.start + at));
        let (samples, span) = (observations.pick(order), first..first + image.samples());
        let scaled = match &input.pixels {
            None => samples * graph.scalar(scale),
            Some(moments) => {
                let [means, scales] = [&moments.means, &moments.scales]
                    .map(|all| graph.vector(all[span.clone()].iter().copied()));
                ((samples - means) * scales).clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
            }
        };
        let planar = scaled.rows_of(&[planes, height, width, depth]).transpose(&[0, 1, 4, 2, 3]);
        images.push(planar.rows_of(&[image.channels(), height, width]));
        first = span.end;
    }
    images
}

fn numbers<'g>(input: &Input, observations: Tensor<'g>) -> Option<Tensor<'g>> {
    let (graph, packing) = (observations.graph, &input.packing);
    let sources = packing
        .frame_starts()
        .flat_map(|frame| packing.spans.iter().cloned().flatten().map(move |at| frame + at));
    if input.columns.is_empty() {
        return (input.width > 0).then(|| observations.pick(sources));
    }
    let each = sources
        .zip(&input.columns)
        .flat_map(|(source, column)| (0..column.width()).map(move |index| (source, column, index)));
    let inputs: Vec<_> = each.collect();
    let (shifts, scales): (Vec<_>, Vec<_>) = inputs
        .iter()
        .map(|&(_, column, index)| match column {
            Column::Scaled(scale) => (0.0, f64::from(*scale)),
            Column::Standardized(moments) => (moments.mean, 1.0 / moments.scale()),
            Column::OneHot(set) | Column::Thermometer(set) => (set.number(index) as f64, 1.0),
        })
        .unzip();
    let picked = observations.pick(inputs.iter().map(|own| own.0));
    // A mean may be so much larger than its deviation that rounding it would move the scores.
    let [shifts, remainders] = graph.split(&[inputs.len()], &shifts);
    let mut scores = (picked - shifts - remainders) * graph.rounded(&[inputs.len()], &scales);
    if input.columns.iter().any(|column| matches!(column, Column::Standardized(_))) {
        scores = scores.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE);
    }
    let switch = |others: Tensor<'g>, comparison, is_own: fn(&Column) -> bool| {
        let is_on = others.op(comparison, &[graph.scalar(0f32)]).cast::<f32>();
        graph.vector(inputs.iter().map(|own| is_own(own.1))).op("Where", &[is_on, others])
    };
    let coded = switch(scores, "Equal", |column| matches!(column, Column::OneHot(_)));
    Some(switch(coded, "GreaterOrEqual", |column| matches!(column, Column::Thermometer(_))))
}

fn forward<'g>(
    network: &Network,
    images: &[Tensor<'g>],
    numbers: Option<Tensor<'g>>,
) -> Tensor<'g> {
    let graph = images.iter().chain(&numbers).next().expect("a network has some input").graph;
    let (architecture, values) = (network.architecture(), network.to_layers(network.parameters()));
    let sizes = architecture.layer_sizes().unwrap_or_default();
    let mut layers = sizes.iter().zip(&values).map(|(size, LayerValues { weights, biases })| {
        (size, graph.array(&size.weight_shape(), weights), graph.array(&[size.outputs], biases))
    });
    let activate = |sums: Tensor<'g>, width: usize| {
        let normalize =
            || sums.op("LayerNormalization", &[1f32, 0.0].map(|x| graph.vector(vec![x; width])));
        if architecture.layer_norm { normalize() } else { sums }.op("Relu", &[])
    };
    let mut features = Vec::new();
    for (tower, &image) in architecture.towers.iter().zip(images) {
        let (mut map, mut flat) = (image, None);
        for (convolution, (size, weights, biases)) in tower.convolutions.iter().zip(&mut layers) {
            let sums = map.convolve(weights, biases, convolution.stride).transpose(&[0, 2, 3, 1]);
            let by_position = activate(sums, size.outputs);
            (map, flat) = (
                by_position.transpose(&[0, 3, 1, 2]),
                Some((by_position, size.positions * size.outputs)),
            );
        }
        features.extend(flat.map(|(map, width)| map.rows_of(&[width])));
    }
    features.extend(numbers);
    layers.enumerate().fold(graph.concat(&features), |input, (index, (size, weights, biases))| {
        let sums = input.dense(weights, biases);
        if index < architecture.hidden.len() { activate(sums, size.outputs) } else { sums }
    })
}

fn means<'g>(head: &Head, outputs: Tensor<'g>) -> Tensor<'g> {
    let (width, own) = (head.width(), head.actions * head.width());
    let mut by_action = outputs.pick(0..own).rows_of(&[head.actions, width]);
    if head.dueling {
        let state = outputs.pick(own..own + width).rows_of(&[1, width]);
        by_action = by_action + (state - by_action.reduce("ReduceMean", 1));
    }
    match head.distribution() {
        Some(distribution) => distribution.export_means(by_action),
        None => by_action.rows_of(&[head.actions]),
    }
}
