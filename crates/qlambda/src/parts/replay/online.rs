//! Learns each transition as soon as its window of rewards is complete.

use super::{Batch, Layout, Queues, Sampler, Transition};
use crate::base::state::stateful;

pub(crate) struct Online {
    window: usize,
    waiting: Queues,
}

stateful!(Online; "streams": waiting);

impl Online {
    pub fn new(layout: Layout, window: usize) -> Self {
        Self { window, waiting: Queues::new(layout) }
    }
}

impl Sampler for Online {
    fn push(&mut self, stream: usize, transition: Transition, _: u64) {
        let queue = self.waiting.of(stream);
        queue.push(transition);
        if transition.record.last || queue.len() == self.window {
            self.waiting.ready.push_back(stream);
        }
    }

    fn cut(&mut self, stream: usize) {
        self.waiting.cut(stream);
    }

    fn sample(&mut self, batch: &mut Batch, _: u64) {
        let Some(&stream) = self.waiting.ready.front() else { return };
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
            self.waiting.ready.pop_front();
        }
    }
}
