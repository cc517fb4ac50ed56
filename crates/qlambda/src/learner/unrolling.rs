//! Gives a batch of sequences the past that a network with memory reads beside it.

use crate::{
    base::space::{ListField, MemorySpec, Observations, Observed, Packing, Past},
    parts::{
        qfunction::{QFunction, Weights},
        replay::{Batch, Transition},
    },
};

pub(crate) struct Unrolling {
    spec: MemorySpec,
    candidates: Option<ListField>,
    /// The past of the batch's observations, and that of its next observations.
    pub current: Past,
    next: Past,
    /// The first observation of each sequence.
    firsts: Observations,
}

impl Unrolling {
    pub fn new(spec: MemorySpec, candidates: Option<ListField>) -> Self {
        let (current, next, firsts) = Default::default();
        Self { spec, candidates, current, next, firsts }
    }

    /// Reads the actions and rewards of a new batch.
    pub fn begin(&mut self, Batch { rows, past, .. }: &Batch, packing: &Packing) {
        let Self { spec, candidates, current, next, firsts } = self;
        let (width, mut first) = (spec.width() - spec.state_width, 0);
        current.clear();
        next.clear();
        firsts.clear();
        let sequences = rows.records.split_inclusive(|record| record.last);
        for (records, first_previous) in sequences.zip(past.previous.chunks(width)) {
            firsts.push(rows.get(first).observation);
            for row in first..first + records.len() {
                let Transition { observation, record, levels, .. } = rows.get(row);
                let levels = if levels.is_empty() { &[record.action] } else { levels };
                let picked = packing.candidate(observation, *candidates, levels[0].into());
                spec.push_previous(
                    levels.iter().map(|&level| level.into()),
                    picked,
                    record.reward,
                    &mut next.previous,
                );
            }
            current.previous.extend(first_previous);
            current.previous.extend(&next.previous[first * width..next.previous.len() - width]);
            current.lengths.push(records.len());
            first += records.len();
        }
        current.states.clone_from(&past.states);
        next.lengths.clone_from(&current.lengths);
    }

    /// The next observations. Their sequences begin one step later, from the state that `weights` give there.
    pub fn next<'a>(
        &'a mut self,
        q: &mut dyn QFunction,
        weights: Weights,
        batch: &'a Batch,
    ) -> Observed<'a> {
        q.unroll(
            weights,
            Observed { past: Some(&batch.past), ..self.firsts.view() },
            &mut self.next.states,
        );
        Observed { past: Some(&self.next), ..batch.rows.next_observations.view() }
    }
}
