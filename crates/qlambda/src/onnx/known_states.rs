//! The values of known states in place of a network's, as operations of a graph.

use super::{Tensor, Values};
use crate::policy::KnownStates;

/// A binary search with one round of operations for each bit of a state's index.
pub(super) fn values<'g>(
    known: &KnownStates,
    observations: Tensor<'g>,
    otherwise: &Values<'g>,
) -> Values<'g> {
    let (graph, count) = (observations.graph, known.count());
    let states = graph.array(&[count, known.width], &known.observations);
    // `[batch]`: the sign of the first difference between each observation and the state at its index.
    let order = |index: Tensor<'g>| {
        let state = states.op("Gather", &[index]);
        let [above, below] = [(observations, state), (state, observations)]
            .map(|(a, b)| a.op("Greater", &[b]).cast::<f32>());
        let places = graph.vector(0..known.width as i64);
        let is_first = places.op("Equal", &[(above + below).best().rows_of(&[1])]).cast::<f32>();
        ((above - below) * is_first).sum(1)
    };
    let (zero, last) = (graph.float(0.0), graph.scalar(count as i64 - 1));
    let mut index = observations.best() * graph.scalar(0i64);
    for bit in (0..=count.ilog2()).rev() {
        let further = (index + graph.scalar(1i64 << bit)).op("Min", &[last]);
        index = order(further).op("GreaterOrEqual", &[zero]).op("Where", &[further, index]);
    }
    let is_known = order(index).op("Equal", &[zero]).rows_of(&[1]);
    let [rounded, remainder] = graph
        .split(&[count, known.actions], &known.values)
        .map(|table| table.op("Gather", &[index]));
    Values {
        rounded: is_known.op("Where", &[rounded, otherwise.rounded]),
        remainder: Some(is_known.op("Where", &[remainder, zero])),
        offset: is_known.op("Where", &[zero, otherwise.offset]),
    }
}
