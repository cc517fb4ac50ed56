//! Learning from a dataset.

use super::Learner;
use crate::{
    Dataset,
    base::{
        duration::discount_over,
        settings::Clock,
        space::{Observed, Past},
    },
    parts::replay::{Sampler, Transition},
};

impl Learner {
    /// Fills the replay of a learner that was planned for `dataset`.
    pub fn fill(&mut self, dataset: &Dataset) {
        let (mut discounted_return, [mut buffer, mut next_buffer, mut bounded_buffer]) =
            (0.0, Default::default());
        let ([low, high], mut bounded, mut mask) =
            (dataset.spaces.observations.bounds(), Vec::new(), None);
        let mut past = Past::default();
        for row in 0..dataset.len() {
            let Transition { observation, mut record, next_observation, next_mask, .. } =
                dataset.rows.get(row);
            // An outlier beyond the space's bounds must not set the scale of the inputs.
            let numbers = observation.numbers.iter().zip(low.iter().zip(&high));
            bounded.clear();
            bounded.extend(numbers.map(|(number, (low, high))| number.max(*low).min(*high)));
            let observation = self.packing.pack(observation.numbers, None, &mut buffer);
            let next_observation =
                self.packing.pack(next_observation.numbers, None, &mut next_buffer);
            record.discount *= discount_over(self.gamma, record.duration);
            if record.duration != 1.0 {
                self.stats.0.add_duration(record.duration);
            }
            discounted_return = self.gamma * discounted_return + record.reward;
            self.recorder.note_reward(record.reward);
            if let Some(memories) = &self.memories {
                past.clear();
                memories.spec.push_previous(
                    [record.action.into()],
                    &[],
                    record.reward,
                    &mut past.previous,
                );
            }
            self.q.update_normalizers(
                Observed {
                    past: Some(&past),
                    ..self.packing.pack(&bounded, None, &mut bounded_buffer)
                },
                discounted_return,
            );
            self.update.push(
                0,
                Transition { observation, mask, record, levels: &[], next_observation, next_mask },
                0,
                &self.stats.0,
            );
            mask = next_mask.filter(|_| self.actor.keeps_masks && !record.last);
            if record.last {
                discounted_return = 0.0;
            }
        }
    }

    /// One step on a dataset, which is one round of updates. They are left to `update`.
    pub fn offline_step(&mut self) {
        if self.steps() > 0 {
            self.q.tick(Clock::Steps, self.steps());
        }
        self.update.sampler().into_iter().for_each(Sampler::begin_round);
        self.metadata.steps += 1;
    }
}
