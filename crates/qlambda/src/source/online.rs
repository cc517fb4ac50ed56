//! Learns each transition as soon as its window of rewards is complete.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Batch, Layout, Queues, Supply, Transition};

#[derive(Serialize, Deserialize)]
pub(crate) struct Online {
    window: usize,
    waiting: Queues,
    /// Streams whose oldest transition can be learned.
    ready: VecDeque<usize>,
}

impl Online {
    pub fn new(layout: Layout, window: usize) -> Self {
        Self { window, waiting: Queues::new(layout), ready: VecDeque::new() }
    }
}

impl Supply for Online {
    fn push(&mut self, stream: usize, transition: Transition, _: u64) {
        let queue = self.waiting.of(stream);
        queue.push(transition);
        if transition.record.last || queue.len() == self.window {
            self.ready.push_back(stream);
        }
    }

    fn cut(&mut self, stream: usize) {
        let queue = self.waiting.of(stream);
        queue.cut();
        if queue.len() > 0 && !self.ready.contains(&stream) {
            self.ready.push_back(stream);
        }
    }

    fn fill(&mut self, batch: &mut Batch, _: u64) {
        let Some(&stream) = self.ready.front() else { return };
        let queue = self.waiting.of(stream);
        batch.stream = stream;
        if self.window == 1 {
            // Keeps `last` as it is, since a trace runs on past the batch.
            std::mem::swap(&mut batch.rows, queue);
            batch.samples.push(0);
        } else {
            batch.add_window(queue, 0, 1..queue.len());
            queue.remove_oldest();
        }
        batch.learn_in_order(1);
        if !queue.ends_episode() {
            self.ready.pop_front();
        }
    }
}
