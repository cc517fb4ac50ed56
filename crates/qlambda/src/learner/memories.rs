//! What each stream remembers of its episode while it acts.

use crate::{
    base::{
        space::{MemorySpec, Observed, Past},
        state::{List, stateful},
    },
    parts::{
        explore::Choice,
        qfunction::{QFunction, Weights},
    },
};

pub(crate) struct Memories {
    pub spec: MemorySpec,
    streams: List<Stream>,
    /// Scratch for the rows that are being predicted.
    pub past: Past,
    states: Vec<f32>,
}

#[derive(Default)]
struct Stream {
    /// From before its observation. Empty at the start of an episode.
    memory: Vec<f32>,
    /// The state after its observation, once an action has been chosen there.
    next_state: Vec<f32>,
}

stateful!(Memories; "streams": streams; if |memories| memories.is_consistent());
stateful!(Stream = Stream::default; "memory": memory, "next_state": next_state);

impl Memories {
    pub fn new(spec: MemorySpec) -> Self {
        Self { spec, streams: List::default(), past: Past::default(), states: Vec::new() }
    }

    fn is_consistent(&self) -> bool {
        self.streams.iter().all(|stream| self.spec.are_valid(&stream.memory))
    }

    pub fn of(&self, stream: usize) -> &[f32] {
        self.streams.get(stream).map_or(&[], |stream| &stream.memory)
    }

    /// The past of one step of each of `streams`. It should be put back, so that its memory is used again.
    pub fn lend_past(&mut self, streams: &[Option<usize>]) -> Past {
        let mut past = std::mem::take(&mut self.past);
        past.clear();
        streams
            .iter()
            .for_each(|stream| past.push(&self.spec, stream.map_or(&[], |stream| self.of(stream))));
        past
    }

    pub fn begin_episode(&mut self, stream: usize) {
        self.streams.of(stream).memory.clear();
    }

    /// Lets the streams that have made `choices` take in their `observations`, with the weights that they acted on.
    pub fn take_in(&mut self, q: &mut dyn QFunction, observations: Observed, choices: &[Choice]) {
        for (is_trial, weights) in [(false, Weights::Online), (true, Weights::Policy)] {
            let mut own = choices.iter().filter(|choice| choice.is_trial() == is_trial).peekable();
            if own.peek().is_some() {
                q.unroll(weights, observations, &mut self.states);
            }
            for choice in own {
                let state =
                    &self.states[choice.row * self.spec.state_width..][..self.spec.state_width];
                state.clone_into(&mut self.streams.of(choice.stream).next_state);
            }
        }
    }

    /// Completes a stream's step, as [`MemorySpec::push_previous`] takes it.
    pub fn advance(
        &mut self,
        stream: usize,
        indices: impl IntoIterator<Item = usize>,
        row: &[f32],
        reward: f64,
    ) {
        let Stream { memory, next_state } = self.streams.of(stream);
        memory.clone_from(next_state);
        memory.resize(self.spec.state_width, 0.0);
        self.spec.push_previous(indices, row, reward, memory);
    }
}
