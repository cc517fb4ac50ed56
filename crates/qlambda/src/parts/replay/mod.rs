//! Which experience is learned from, and when.

mod batch;
mod count_model;
mod dataset;
mod episode;
mod frames;
mod online;
mod priorities;
mod ring;
mod rollout;
mod sequences;
mod transitions;

use std::collections::VecDeque;

pub(crate) use batch::Batch;
pub(crate) use count_model::CountModel;
pub use dataset::Dataset;
pub(crate) use episode::Episodes;
pub(crate) use frames::FrameStore;
pub(crate) use online::Online;
pub(crate) use priorities::Priorities;
pub(crate) use ring::{Draw, Replay};
pub(crate) use rollout::Rollout;
pub(crate) use sequences::Sequences;
pub(crate) use transitions::{Layout, Record, Stored, Transition, Transitions};

use crate::{
    Result,
    base::state::{State, Stateful, join, misfit},
};

/// Keeps transitions, and says which are learned when.
pub(crate) trait Sampler: Stateful + Send {
    /// Takes the newest transition of a stream. `steps` counts it.
    fn push(&mut self, stream: usize, transition: Transition, steps: u64);

    /// Comes before each [`push`](Self::push) for a network with memory, with the one that it acted on.
    fn note_memory(&mut self, _stream: usize, _memory: &[f32]) {}

    /// Ends a stream's episode after its newest transition, as a truncation would.
    fn cut(&mut self, stream: usize);

    /// Fills the empty `batch` if anything is due to be learned.
    fn sample(&mut self, batch: &mut Batch, steps: u64);

    /// Takes the TD error of each sample of the last batch, if that had weights.
    fn update_priorities(&mut self, _errors: &[f64]) {}

    /// Asks for a round of updates now.
    fn begin_round(&mut self) {}

    /// Gives the next rounds of replay this many times fewer updates.
    fn set_stride(&mut self, _stride: usize) {}

    /// Fails if what it has stored so far shows that it will not fit into memory.
    fn require_room(&self) -> Result<()> {
        Ok(())
    }

    /// Takes the memory that will be needed, so that training allocates nothing.
    fn reserve(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Updates that fall due at regular steps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rounds {
    /// Steps between rounds, over all environments.
    pub every: u64,
    /// No round falls on or before this step.
    pub after: u64,
    pub updates: usize,
}

impl Rounds {
    fn is_due(self, steps: u64) -> bool {
        steps > self.after && steps.is_multiple_of(self.every)
    }
}

/// The transitions that each stream has not yet handed on.
struct Queues {
    layout: Layout,
    queues: Vec<Transitions>,
    /// The streams that have some to learn, in order.
    ready: VecDeque<usize>,
}

impl Queues {
    fn new(layout: Layout) -> Self {
        Self { layout, queues: Vec::new(), ready: VecDeque::new() }
    }

    fn of(&mut self, stream: usize) -> &mut Transitions {
        if stream >= self.queues.len() {
            self.queues.resize_with(stream + 1, || Transitions::new(self.layout));
        }
        &mut self.queues[stream]
    }

    /// Ends the returns of what a stream holds, and makes that ready.
    fn cut(&mut self, stream: usize) {
        self.of(stream).cut();
        if self.of(stream).len() > 0 && !self.ready.contains(&stream) {
            self.ready.push_back(stream);
        }
    }
}

impl Stateful for Queues {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        state.put_list(name, &self.queues);
        state.put(
            &join(name, "ready"),
            &[self.ready.len()],
            Vec::from_iter(self.ready.iter().map(|&stream| stream as u64)),
        );
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        for stream in 0..state.take_count(name)? {
            self.of(stream).load(&join(name, stream), state)?;
        }
        self.ready = state.read::<Vec<usize>>(&join(name, "ready"))?.into();
        let has_rows =
            |&stream: &usize| self.queues.get(stream).is_some_and(|queue| queue.len() > 0);
        if self.ready.iter().all(has_rows) { Ok(()) } else { Err(misfit(name)) }
    }
}
