//! The rows of lists, as a network's inputs and in its pooling. Lists may have any length.

use qlambda_nn::pooled_columns;

use super::{Observed, Tensor, network::numbers};
use crate::parts::qfunction::{Input, SIZE_SCALE, USUAL_SIZE};

/// One list of a batch.
#[derive(Clone, Copy)]
pub(super) struct List<'g> {
    /// `[batch, rows, number]`, with zeros in rows that are absent.
    pub rows: Tensor<'g>,
    /// `[batch, rows, 1]`: 1 for a row that is present, and otherwise 0.
    pub presence: Tensor<'g>,
}

impl<'g> List<'g> {
    /// `is_present` broadcasts to `[batch, rows]`.
    pub fn new(rows: Tensor<'g>, is_present: Tensor<'g>) -> Self {
        let (graph, is_present) = (rows.graph, is_present.rows_of(&[0, 1]));
        let rows = is_present.op("Where", &[rows, graph.float(0.0)]);
        Self { rows, presence: rows.pick([0]) * graph.float(0.0) + is_present.cast::<f32>() }
    }

    /// `[batch, 1]`
    fn size(self) -> Tensor<'g> {
        self.presence.sum(1)
    }
}

/// As [`Input::prepare_rows`]: the row of the observation as a whole, and then each list's rows.
/// Each ends with the inputs of any `previous` numbers.
pub(super) fn rows<'g>(
    input: &Input,
    observed: &Observed<'g>,
    previous: Option<Tensor<'g>>,
) -> Vec<Tensor<'g>> {
    let (graph, width) = (observed.graph(), input.network_width());
    let held = |numbers: Tensor<'g>, indices: std::ops::Range<usize>| {
        let [low, high] =
            [0, 1].map(|end| graph.vector(indices.clone().map(|index| input.range(index)[end])));
        numbers.op("Max", &[low]).op("Min", &[high])
    };
    let count = input.columns.len();
    let plain = observed.numbers.and_then(|flat| numbers(input, held(flat, 0..count), 0..count));
    let size = |(index, list): (usize, &List<'g>)| {
        let size = held(list.size(), index..index + 1);
        ((size + graph.float(1.0)) / graph.scalar(USUAL_SIZE)).op("Log", &[])
            * graph.scalar(SIZE_SCALE)
    };
    let shared = Vec::from_iter(plain.into_iter().chain((count..).zip(&observed.lists).map(size)));
    let mut first = 0;
    // Moves the next `count` inputs to their columns.
    let mut place = |inputs: Tensor<'g>, count: usize| {
        let switches = Vec::from_iter(
            (0..count * width).map(|at| f32::from(at % width == first + at / width)),
        );
        first += count;
        inputs.op("MatMul", &[graph.array(&[count, width], &switches)])
    };
    let whole = place(graph.concat(&shared), input.width + input.lists.len()).rows_of(&[1, width]);
    let own = input.lists.iter().zip(&observed.lists).map(|(input, list)| {
        let inputs = numbers(input, list.rows, 0..input.columns.len()).expect("a row has numbers");
        whole + place(graph.concat(&[list.presence, inputs]), 1 + input.width)
    });
    let rows = Vec::from_iter([whole].into_iter().chain(own));
    match previous.zip(input.previous.as_ref()) {
        Some((previous, input)) => {
            let previous = place(previous, input.width).rows_of(&[1, width]);
            rows.into_iter().map(|rows| rows + previous).collect()
        }
        None => rows,
    }
}

/// [`Op::Pool`](qlambda_nn::Op::Pool) on results of that form, each `width` wide.
pub(super) fn pool<'g>(
    results: &[Tensor<'g>],
    observed: &Observed<'g>,
    width: usize,
) -> Vec<Tensor<'g>> {
    let graph = observed.graph();
    let presences =
        [graph.float(0.0)].into_iter().chain(observed.lists.iter().map(|list| list.presence));
    let columns = results
        .iter()
        .zip(presences)
        .map(|(&rows, presence)| (rows * presence).transpose(&[0, 2, 1]));
    // `[batch, width, rows]`
    let present = graph.concat(&Vec::from_iter(columns));
    let count =
        super::sum(observed.lists.iter().map(|list| list.size())).clip(1.0, f32::MAX.into());
    let [means, maxima] = pooled_columns(width);
    let only = |columns: std::ops::Range<usize>| {
        graph.vector((0..width).map(|column| f32::from(columns.contains(&column))))
    };
    let own = only(0..means.start);
    let summary = present.sum(2) / count * only(means)
        + present.reduce("ReduceMax", 2).rows_of(&[width]) * only(maxima);
    results.iter().map(|&rows| rows * own + summary.rows_of(&[1, width])).collect()
}
