//! Collects fresh steps from every environment, learns from them, and drops them.

use super::{Batch, Layout, Queues, Rounds, Sampler, Transition};
use crate::base::state::stateful;

pub(crate) struct Rollout {
    rounds: Rounds,
    batch_size: usize,
    collected: Queues,
    due: bool,
}

stateful!(Rollout; "streams": collected, "due": due);

impl Rollout {
    pub fn new(layout: Layout, rounds: Rounds, batch_size: usize) -> Self {
        Self { rounds, batch_size, collected: Queues::new(layout), due: false }
    }
}

impl Sampler for Rollout {
    fn push(&mut self, stream: usize, transition: Transition, steps: u64) {
        self.collected.of(stream).push(transition);
        self.due |= self.rounds.is_due(steps);
    }

    fn cut(&mut self, stream: usize) {
        self.collected.of(stream).cut();
    }

    fn sample(&mut self, batch: &mut Batch, _: u64) {
        if std::mem::take(&mut self.due) {
            for queue in &mut self.collected.queues {
                batch.add_stretch(queue, 0..queue.len());
                queue.clear();
            }
            batch.learn_shuffled(self.batch_size, self.rounds.updates);
        }
    }
}
