//! Learns each episode when it ends, from its first transition to its last.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Batch, Layout, Queues, Supply, Transition};

/// An episode is learned in pieces of at most this many steps, or of this much memory, so that
/// one that never ends still teaches something.
const MAX_STEPS: usize = 100_000;
const MAX_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
pub(crate) struct Episodes {
    batch_size: usize,
    running: Queues,
    ended: VecDeque<usize>,
}

impl Episodes {
    pub fn new(layout: Layout, batch_size: usize) -> Self {
        Self { batch_size, running: Queues::new(layout), ended: VecDeque::new() }
    }
}

impl Supply for Episodes {
    fn push(&mut self, stream: usize, transition: Transition, _: u64) {
        let queue = self.running.of(stream);
        queue.push(transition);
        if transition.record.last
            || queue.len() >= MAX_STEPS
            || queue.len() * queue.layout.bytes() >= MAX_BYTES
        {
            self.ended.push_back(stream);
        }
    }

    fn cut(&mut self, stream: usize) {
        if self.running.of(stream).len() > 0 && !self.ended.contains(&stream) {
            self.ended.push_back(stream);
        }
    }

    fn fill(&mut self, batch: &mut Batch, _: u64) {
        if let Some(stream) = self.ended.pop_front() {
            let queue = self.running.of(stream);
            batch.add_stretch(queue, 0..queue.len());
            batch.learn_in_order(self.batch_size);
            queue.clear();
        }
    }
}
