//! Which experience is learned from, and when.

mod batch;
mod episode;
mod frames;
mod model;
mod online;
mod priorities;
mod replay;
mod rollout;
mod transitions;

use std::ops::{Deref, DerefMut};

pub(crate) use batch::Batch;
pub(crate) use episode::Episodes;
pub(crate) use frames::FrameStore;
pub(crate) use model::LearnedModel;
pub(crate) use online::Online;
pub(crate) use priorities::Priorities;
pub(crate) use replay::{Draw, Replay};
pub(crate) use rollout::Rollout;
use serde::{Deserialize, Serialize};
pub(crate) use transitions::{Layout, Record, Stored, Transition, Transitions};

use crate::Result;

pub(crate) trait Supply {
    /// Takes the newest transition of a stream. `steps` counts it.
    fn push(&mut self, stream: usize, transition: Transition, steps: u64);

    /// Ends a stream's episode after its newest transition, as a truncation would.
    fn cut(&mut self, stream: usize);

    /// Fills the empty `batch` if anything is due to be learned.
    fn fill(&mut self, batch: &mut Batch, steps: u64);

    /// Takes the TD error of each sample of the last batch, if that had weights.
    fn take_errors(&mut self, _errors: &[f64]) {}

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
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
pub(crate) enum Source {
    Online(Online),
    Episodes(Episodes),
    Rollout(Rollout),
    Model(LearnedModel),
    Replay(Box<Replay>),
}

impl Deref for Source {
    type Target = dyn Supply;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Online(source) => source,
            Self::Episodes(source) => source,
            Self::Rollout(source) => source,
            Self::Model(source) => source,
            Self::Replay(source) => &**source,
        }
    }
}

impl DerefMut for Source {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Online(source) => source,
            Self::Episodes(source) => source,
            Self::Rollout(source) => source,
            Self::Model(source) => source,
            Self::Replay(source) => &mut **source,
        }
    }
}

/// The transitions that each stream has not yet handed on.
#[derive(Serialize, Deserialize)]
struct Queues {
    layout: Layout,
    queues: Vec<Transitions>,
}

impl Queues {
    fn new(layout: Layout) -> Self {
        Self { layout, queues: Vec::new() }
    }

    fn of(&mut self, stream: usize) -> &mut Transitions {
        if stream >= self.queues.len() {
            self.queues.resize_with(stream + 1, || Transitions::new(self.layout));
        }
        &mut self.queues[stream]
    }
}
