//! A network, with all that lies before and after it, as operations of a graph.

use qlambda_nn::{Image, Network, Op};

use super::{Graph, Observed, Tensor, Values, lists};
use crate::parts::{
    heads::{Readout, Scale},
    qfunction::{
        Column, EMBEDDING_WIDTH, Embeddings, FAINT_SWITCH, Input, MAX_STANDARD_SCORE, NetworkModel,
        View,
    },
};

/// As [`qlambda_nn::Choose`], but it gives the features.
pub(super) type Choose<'a, 'g> = dyn FnMut(usize, Tensor<'g>) -> Option<Tensor<'g>> + 'a;

pub(super) fn values<'g>(model: &NetworkModel, observed: &Observed<'g>) -> Values<'g> {
    let readout = &model.readout;
    let mut outputs = forward(&model.network, model, observed, &mut |_, _| None)[0];
    if let Some(prior) = &model.prior {
        outputs = outputs + forward(prior, model, observed, &mut |_, _| None)[0];
    }
    scaled(model, |objective| means(readout, outputs.pick(readout.outputs_of(objective))))
}

/// The policy's values in the reward's units, given each objective's in the network's.
pub(super) fn scaled<'g>(
    model: &NetworkModel,
    values_of: impl Fn(usize) -> Tensor<'g>,
) -> Values<'g> {
    let scaled = |objective: usize| {
        let (values, Scale { unit, offset }) = (values_of(objective), model.scales.0[objective]);
        (values * values.graph.float(unit), values.graph.float(offset))
    };
    let View { objective, center, length, gamma } = model.view.unwrap_or_default();
    let (rounded, mut offset) = scaled(objective);
    if center != 0.0 {
        let ((lengths, length_offset), graph) = (scaled(length), rounded.graph);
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

/// The inputs that `input` makes of these `sources` along the last axis.
pub(super) fn numbers<'g>(
    input: &Input,
    observations: Tensor<'g>,
    sources: impl Iterator<Item = usize>,
) -> Option<Tensor<'g>> {
    let graph = observations.graph;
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
            Column::Embedded(set) => (set.start as f64 - 1.0, 1.0),
            Column::Graded(set) if index > 0 => (set.number(index) as f64, 1.0),
            Column::Standardized(_) | Column::Winsorized(_) | Column::Graded(_) => column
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
    let amounts = select(
        |column, _| matches!(column, Column::Scaled(_) | Column::Embedded(_)),
        scores,
        clipped,
    );
    let is_one_hot = |column: &Column, index| {
        matches!((column, index), (Column::OneHot(_), _) | (Column::Coded { .. }, 1..))
    };
    let faint = is_on("GreaterOrEqual") * graph.scalar(FAINT_SWITCH);
    let amounts =
        select(|column, index| matches!(column, Column::Graded(_)) && index > 0, faint, amounts);
    let coded = select(is_one_hot, is_on("Equal"), amounts);
    Some(select(
        |column, _| matches!(column, Column::Thermometer(_)),
        is_on("GreaterOrEqual"),
        coded,
    ))
}

/// Fills the slots among this many `inputs` along the last axis.
fn look_up<'g>(embeddings: &Embeddings, inputs: Tensor<'g>, width: usize) -> Tensor<'g> {
    let (graph, mut parts, mut order) = (inputs.graph, vec![inputs], Vec::from_iter(0..width));
    for (index, (slot, weights)) in embeddings.tables().enumerate() {
        // The index 0 stands for no member, and so does one outside the set, as with switches.
        let none = [0.0; EMBEDDING_WIDTH];
        let table =
            graph.array(&[slot.members + 2, EMBEDDING_WIDTH], &[&none, weights, &none].concat());
        let rows = inputs.pick([slot.first_input]).clip(0.0, slot.members as f64 + 1.0);
        parts.push(table.op("GatherND", &[rows.cast::<i64>()]));
        let sources = width + index * EMBEDDING_WIDTH..;
        order[slot.first_input..][..EMBEDDING_WIDTH]
            .iter_mut()
            .zip(sources)
            .for_each(|(own, at)| *own = at);
    }
    if embeddings.is_empty() { inputs } else { graph.concat(&parts).pick(order) }
}

/// The network's nodes, one by one. Feature maps have their channels first, as ONNX's `Conv` needs.
///
/// With lists, a result is `[batch, rows, width]` for the observation as a whole and then for each list,
/// until pooling leaves only the first.
pub(super) fn forward<'g>(
    network: &Network,
    NetworkModel { input, embeddings, .. }: &NetworkModel,
    observed: &Observed<'g>,
    choose: &mut Choose<'_, 'g>,
) -> Vec<Tensor<'g>> {
    let (graph, packing): (&Graph, _) = (observed.graph(), &input.packing);
    let sources = packing
        .frame_starts()
        .flat_map(|frame| packing.spans.iter().cloned().flatten().map(move |at| frame + at));
    let previous = input.previous.as_ref().zip(observed.memory.as_ref());
    let previous = previous
        .and_then(|(input, memory)| numbers(input, memory.previous, 0..input.columns.len()));
    let vectors = match observed.numbers {
        Some(flat) if observed.lists.is_empty() => {
            match (numbers(input, flat, sources), previous) {
                (Some(own), Some(previous)) => vec![graph.concat(&[own, previous])],
                (own, previous) => Vec::from_iter(own.or(previous)),
            }
        }
        _ => lists::rows(input, observed, previous),
    };
    let mut images = observed.numbers.into_iter().flat_map(|flat| images(input, flat));
    let (arrays, mut results) = (network.to_arrays(), Vec::<Vec<Tensor>>::new());
    let mut parameters = arrays.iter().map(|array| graph.array(&array.shape, &array.values));
    let mut parameter = || parameters.next().expect("each layer has weights and then biases");
    let (channels_last, mut branches, mut features) =
        (|map: Tensor<'g>| map.transpose(&[0, 2, 3, 1]), 0, None);
    for (index, node) in network.graph().nodes().iter().enumerate() {
        let inputs = Vec::from_iter(node.inputs.iter().flat_map(|&input| results[input].clone()));
        let each = |op: &dyn Fn(Tensor<'g>) -> Tensor<'g>| inputs.iter().copied().map(op).collect();
        let shape = network.graph().shape(index);
        let normalize = |input: Tensor<'g>| {
            let gain_and_bias = [1f32, 0.0].map(|x| graph.vector(vec![x; shape[shape.len() - 1]]));
            input.op("LayerNormalization", &gain_and_bias)
        };
        results.push(match node.op {
            Op::Image(_) => vec![images.next().expect("the observation has this image")],
            Op::Vector(width) => {
                vectors.iter().map(|&inputs| look_up(embeddings, inputs, width)).collect()
            }
            Op::Convolution(layer) => {
                vec![inputs[0].convolve(parameter(), parameter(), layer.stride)]
            }
            Op::Dense(_) if inputs.len() == 1 => vec![inputs[0].dense(parameter(), parameter())],
            Op::Dense(_) => {
                let (weights, biases) = (parameter(), parameter());
                each(&|rows| rows.dense_rows(weights, biases))
            }
            Op::LayerNorm if shape.len() == 1 => each(&normalize),
            Op::LayerNorm => vec![normalize(channels_last(inputs[0])).transpose(&[0, 3, 1, 2])],
            Op::Relu => each(&|input| input.op("Relu", &[])),
            Op::Flatten => vec![channels_last(inputs[0]).rows_of(shape)],
            Op::Concat => vec![graph.concat(&inputs)],
            Op::Add => {
                let (left, right) = inputs.split_at(inputs.len() / 2);
                left.iter().zip(right).map(|(&left, &right)| left + right).collect()
            }
            Op::Recurrence => {
                let memory = observed.memory.as_ref().expect("a recurrence has its state");
                let state = memory.step(inputs[0].rows_of(shape), shape[0]);
                vec![
                    if inputs.len() == 1 { state } else { state.rows_of(&[1, shape[0]]) };
                    inputs.len()
                ]
            }
            Op::Pool { keeps_rows: true } => lists::pool(&inputs, observed, shape[0]),
            Op::Pool { keeps_rows: false } => {
                vec![lists::pool(&inputs, observed, shape[0])[0].rows_of(shape)]
            }
            Op::Branch(_) => {
                branches += 1;
                features =
                    choose(branches, inputs[0].op("Relu", &[]).dense(parameter(), parameter()));
                inputs
            }
            Op::Condition(_) => vec![
                inputs[0]
                    + features
                        .or_else(|| choose(0, inputs[0]))
                        .expect("a condition has features")
                        .dense(parameter(), parameter()),
            ],
        });
    }
    results.pop().expect("a network has nodes")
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
