//! A network, with all that lies before and after it, as operations of a graph.

use qlambda_nn::{Image, Network, Op};

use super::{Graph, Tensor, Values};
use crate::parts::{
    heads::{Readout, Scale},
    qfunction::{Column, Input, MAX_STANDARD_SCORE, NetworkModel, View},
};

pub(super) fn values<'g>(model: &NetworkModel, observations: Tensor<'g>) -> Values<'g> {
    let (graph, NetworkModel { input, readout, scales, view, .. }) = (observations.graph, model);
    let (images, numbers) = (images(input, observations), numbers(input, observations));
    let mut outputs = forward(graph, &model.network, &images, numbers);
    if let Some(prior) = &model.prior {
        outputs = outputs + forward(graph, prior, &images, numbers);
    }
    let scaled = |objective: usize| {
        let Scale { unit, offset } = scales.0[objective];
        (
            means(readout, outputs.pick(readout.outputs_of(objective))) * graph.float(unit),
            graph.float(offset),
        )
    };
    let View { objective, center, length, gamma } = view.unwrap_or_default();
    let (rounded, mut offset) = scaled(objective);
    if center != 0.0 {
        let (lengths, length_offset) = scaled(length);
        let (one, discount) = (graph.float(1.0), graph.float(gamma));
        let steps = (lengths.pick([0]) + length_offset).clip(1.0, f32::MAX.into());
        let discounted = if gamma == 1.0 {
            steps
        } else {
            (one - discount.op("Pow", &[steps])) / graph.float(1.0 - gamma)
        };
        offset = offset + discounted * graph.float(center);
    }
    Values { rounded, remainder: None, offset }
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
            Column::Standardized(_) | Column::Winsorized(_) => column
                .center_and_scale()
                .map(|(center, scale)| (center, 1.0 / scale))
                .unwrap_or_default(),
            Column::Coded { set, scale } if index == 0 => (set.start as f64, f64::from(*scale)),
            Column::OneHot(set) | Column::Thermometer(set) | Column::Coded { set, .. } => {
                (set.number(index) as f64, 1.0)
            }
        })
        .unzip();
    let picked = observations.pick(inputs.iter().map(|input| input.0));
    // A mean may be so much larger than its deviation that rounding it would move the scores.
    let [shifts, remainders] = graph.split(&[inputs.len()], &shifts);
    let scores = (picked - shifts - remainders) * graph.rounded(&[inputs.len()], &scales);
    let select = |is_kind: fn(&Column, usize) -> bool, own: Tensor<'g>, others: Tensor<'g>| {
        graph
            .vector(inputs.iter().map(|input| is_kind(input.1, input.2)))
            .op("Where", &[own, others])
    };
    let is_on = |comparison| scores.op(comparison, &[graph.scalar(0f32)]).cast::<f32>();
    let clipped = scores.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE);
    let amounts = select(|column, _| matches!(column, Column::Scaled(_)), scores, clipped);
    let is_one_hot = |column: &Column, index| {
        matches!((column, index), (Column::OneHot(_), _) | (Column::Coded { .. }, 1..))
    };
    let coded = select(is_one_hot, is_on("Equal"), amounts);
    Some(select(
        |column, _| matches!(column, Column::Thermometer(_)),
        is_on("GreaterOrEqual"),
        coded,
    ))
}

/// The network's nodes, one by one. Feature maps have their channels first, as ONNX's `Conv` needs.
fn forward<'g>(
    graph: &'g Graph,
    network: &Network,
    images: &[Tensor<'g>],
    vector: Option<Tensor<'g>>,
) -> Tensor<'g> {
    let (arrays, mut images, mut results) = (network.to_arrays(), images.iter(), Vec::new());
    let mut parameters = arrays.iter().map(|array| graph.array(&array.shape, &array.values));
    let mut parameter = || parameters.next().expect("each layer has weights and then biases");
    let channels_last = |map: Tensor<'g>| map.transpose(&[0, 2, 3, 1]);
    for (index, node) in network.graph().nodes().iter().enumerate() {
        let inputs: Vec<Tensor> = node.inputs.iter().map(|&input| results[input]).collect();
        let shape = network.graph().shape(index);
        let normalize = |input: Tensor<'g>| {
            let gain_and_bias = [1f32, 0.0].map(|x| graph.vector(vec![x; shape[shape.len() - 1]]));
            input.op("LayerNormalization", &gain_and_bias)
        };
        results.push(match node.op {
            Op::Image(_) => *images.next().expect("the observation has this image"),
            Op::Vector(_) => vector.expect("the observation has numbers"),
            Op::Convolution(layer) => inputs[0].convolve(parameter(), parameter(), layer.stride),
            Op::Dense(_) => inputs[0].dense(parameter(), parameter()),
            Op::LayerNorm if shape.len() == 1 => normalize(inputs[0]),
            Op::LayerNorm => normalize(channels_last(inputs[0])).transpose(&[0, 3, 1, 2]),
            Op::Relu => inputs[0].op("Relu", &[]),
            Op::Flatten => channels_last(inputs[0]).rows_of(shape),
            Op::Concat => graph.concat(&inputs),
        });
    }
    results[results.len() - 1]
}

/// From `[batch, output]` to `[batch, action]`.
fn means<'g>(readout: &Readout, outputs: Tensor<'g>) -> Tensor<'g> {
    let (graph, head) = (outputs.graph, readout.head());
    let (width, advantages) = (head.width(), readout.actions * head.width());
    let mut by_action = outputs.pick(0..advantages).rows_of(&[readout.actions, width]);
    if readout.dueling {
        let state = outputs.pick(advantages..advantages + width).rows_of(&[1, width]);
        by_action = by_action + (state - by_action.reduce("ReduceMean", 1));
    }
    match head.support() {
        Some(support) => (by_action.op("Softmax", &[]) * graph.vector(support.locations())).sum(2),
        None if width == 1 => by_action.rows_of(&[readout.actions]),
        None => by_action.sum(2) * graph.scalar(1.0 / width as f32),
    }
}
