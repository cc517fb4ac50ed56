//! Learns each episode when it ends, from its first transition to its last.

use super::{Batch, Layout, Queues, Sampler, Transition};
use crate::base::state::stateful;

/// An episode is learned in pieces of at most this many steps, or of this much memory, so that
/// one that never ends still teaches something.
const MAX_STEPS: usize = 100_000;
const MAX_BYTES: usize = 1 << 30;

pub(crate) struct Episodes {
    batch_size: usize,
    running: Queues,
}

stateful!(Episodes; "streams": running);

impl Episodes {
    pub fn new(layout: Layout, batch_size: usize) -> Self {
        Self { batch_size, running: Queues::new(layout) }
    }
}

impl Sampler for Episodes {
    fn push(&mut self, stream: usize, transition: Transition, _: u64) {
        let queue = self.running.of(stream);
        queue.push(transition);
        if transition.record.last
            || queue.len() >= MAX_STEPS
            || queue.len() * queue.layout.bytes() >= MAX_BYTES
        {
            self.running.ready.push_back(stream);
        }
    }

    fn cut(&mut self, stream: usize) {
        self.running.cut(stream);
    }

    fn sample(&mut self, batch: &mut Batch, _: u64) {
        if let Some(stream) = self.running.ready.pop_front() {
            let queue = self.running.of(stream);
            batch.add_stretch(queue, 0..queue.len());
            batch.learn_in_order(self.batch_size);
            queue.clear();
        }
    }
}
