//! The state that a model with memory takes and gives, and one step of its recurrence.

use std::cell::Cell;

use qlambda_nn::Units;

use super::{Graph, Observed, Tensor, graph::Element};
use crate::{Policy, base::space::MemorySpec};

/// The names that such a model needs for itself.
pub(super) const NAMES: [&str; 3] = ["state", "next_state", "reward"];

pub(super) struct Recurrent<'g> {
    /// `[batch, state]`: the recurrence's, from before its step and then from after it.
    state: Cell<Tensor<'g>>,
    /// `[batch, previous]`
    pub previous: Tensor<'g>,
}

impl<'g> Recurrent<'g> {
    /// Adds the inputs `state` and `reward`. A policy whose log had costs takes the cost there.
    pub fn new(graph: &'g Graph, spec: &MemorySpec, has_costs: bool) -> Self {
        let carried = graph.input("state", f32::CODE, &[spec.carried_width()]);
        let mut previous = vec![carried.pick(spec.state_width..spec.carried_width())];
        if spec.observes_reward {
            let reward = graph.input("reward", f32::CODE, &[]).rows_of(&[1])
                * graph.float(if has_costs { -1.0 } else { 1.0 });
            let reward = if spec.clips_reward { reward.clip(-1.0, 1.0) } else { reward };
            let has_acted = carried.pick([spec.state_width]).cast::<bool>();
            previous.push(has_acted.op("Where", &[reward, graph.float(0.0)]));
        }
        Self {
            state: Cell::new(carried.pick(0..spec.state_width)),
            previous: graph.concat(&previous),
        }
    }

    /// [`Op::Recurrence`](qlambda_nn::Op::Recurrence) on `[batch, width]`.
    pub fn step(&self, sums: Tensor<'g>, width: usize) -> Tensor<'g> {
        let (graph, Units { cos, sin, gain, slope, bias }) = (sums.graph, Units::new(width));
        let [cos, sin, gain, slope, bias] =
            [cos, sin, gain, slope, bias].map(|constants| graph.vector(constants));
        let halves = |row: Tensor<'g>| [row.pick(0..width / 2), row.pick(width / 2..width)];
        let ([input, logit], [re, im]) = (halves(sums), halves(self.state.get()));
        // Runtimes approximate `Sigmoid`, too roughly for a gate that is nearly shut.
        let one = graph.float(1.0);
        let gate = one
            / (one + (graph.float(0.0) - slope * logit - bias).clip(-80.0, 80.0).op("Exp", &[]));
        let turned = [re * cos - im * sin, im * cos + re * sin].map(|half| half * (one - gate));
        self.state.set(graph.concat(&[turned[0] + gate * gain * input, turned[1]]));
        self.state.get()
    }
}

impl Policy {
    /// Adds the output `next_state`, given the index for each entry of the action.
    pub(super) fn write_next_state<'g>(&self, observed: &Observed<'g>, indices: &[Tensor<'g>]) {
        let (Some(memory), graph) = (&observed.memory, observed.graph()) else { return };
        let numbers =
            indices.iter().map(|index| index.rows_of(&[1]).cast::<f32>() + graph.float(1.0));
        let mut parts = Vec::from_iter([memory.state.get()].into_iter().chain(numbers));
        if let Some(list) = self.spaces().candidate_list() {
            parts[1] = parts[1].clip(1.0, 1.0);
            parts.push(observed.lists[list].rows.pick_row(indices[0]));
        }
        graph.concat(&parts).output::<f32>("next_state", &[self.state_width()]);
    }
}
