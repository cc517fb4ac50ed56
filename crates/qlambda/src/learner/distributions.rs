//! Updates of a head that predicts the distribution of returns.

use std::ops::Range;

use super::{Learner, Scratch};
use crate::approximator::{Atom, Norm};

impl Learner {
    /// Turns the valuer's last prediction, of the next states, into each row's target.
    pub(super) fn collect_atoms(&mut self, valuer: usize) {
        let (outputs, next) = (self.outputs(), &mut self.scratch.next);
        let Some(estimator) = self.estimators[valuer].distributions() else { return };
        next.atoms.clear();
        next.first_atoms.clear();
        for (row, &record) in self.batch.rows.records.iter().enumerate() {
            next.first_atoms.push(next.atoms.len());
            for position in
                (row * outputs..(row + 1) * outputs).filter(|&position| next.policy[position] > 0.0)
            {
                estimator.push_atoms(position, record, next.policy[position], &mut next.atoms);
            }
            if record.discount == 0.0 {
                next.atoms.push(Atom { location: record.reward as f32, mass: 1.0 });
            }
        }
        next.first_atoms.push(next.atoms.len());
    }

    /// Steps the last online prediction toward those targets. Gives the gradient's norm, unless
    /// the head is scalar.
    pub(super) fn step_distributions(&mut self, span: Range<usize>, rate: f64) -> Option<Norm> {
        let (estimator, Scratch { next, positions, observations, .. }) =
            (self.estimators[self.pupil].distributions()?, &mut self.scratch);
        for (index, &row) in self.batch.samples[span].iter().enumerate() {
            let target = &mut next.atoms[next.first_atoms[row]..next.first_atoms[row + 1]];
            self.statistics.add_loss(estimator.compare(
                positions[index],
                target,
                self.batch.sample_weight(index),
            ));
            self.clipped_target = self
                .clipped_target
                .or(Some(self.targets[row]).filter(|&target| estimator.clips(target)));
        }
        Some(estimator.step_on_comparisons(super::update::learned(&self.batch, observations), rate))
    }

    /// Says so, once, if the user's `v_min` or `v_max` has cut a target off.
    pub fn take_warning(&mut self) -> Option<String> {
        let target =
            self.clipped_target.filter(|_| !std::mem::replace(&mut self.has_warned, true))?;
        Some(format!(
            "a target of {target:.3} lies beyond `v_min` or `v_max`, so values are being clipped; leave them out to have the support fit the returns"
        ))
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use crate::{Agent, Space, Spaces, Step, random, source::Record};

    /// Two steps that each pay 2 or 0, the second discounted by half.
    const CHANCE_OF_AT_MOST: [(f32, f32); 3] = [(0.5, 0.49), (1.5, 0.7), (2.5, 0.91)];

    fn learn(settings: &str) -> Agent {
        let config = format!(
            "agent = 'dqn'\ngamma = 0.5\nnet_arch = [16]\nlearning_starts = 100\ntrain_freq = 2\ngradient_steps = 1\n\
             batch_size = 16\nlearning_rate = 0.005\nlearning_rate_steps = 30000\ntarget_update_interval = 100\n{settings}"
        );
        let spaces = Spaces::new(Space::discrete(2), 1);
        let mut agent = Agent::for_spaces(&spaces, &config.parse().unwrap()).unwrap();
        let mut rng = random::stream(0, "rewards");
        for state in (0..30_000).map(|step| step % 2) {
            agent.explore(&[state as f32], None, 0).unwrap();
            let reward = 2.0 * f64::from(rng.random_bool(0.3));
            agent.observe(Step::new(reward, state == 1), &[1.0], None, 0).unwrap();
        }
        agent
    }

    #[test]
    fn each_head_recovers_a_known_distribution() {
        for settings in [
            "head = 'categorical'",
            "head = 'quantile'",
            "head = 'quantile'\npopart = true",
            "head = 'categorical'\nprioritized = true\nimportance_exponent = 1",
        ] {
            let (mut agent, mut atoms) = (learn(settings), Vec::new());
            agent.q_values(&[0.0]).unwrap();
            let unchanged = Record { discount: 1.0, ..Record::default() };
            let estimator = agent.learner_mut().estimators[0].distributions().unwrap();
            estimator.push_atoms(0, unchanged, 1.0, &mut atoms);
            for (bound, expected) in CHANCE_OF_AT_MOST {
                let below = atoms.iter().filter(|atom| atom.location <= bound);
                let found: f32 = below.map(|atom| atom.mass).sum();
                assert!((found - expected).abs() < 0.05, "{settings}: {found} at {bound}");
            }
        }
    }

    #[test]
    fn a_support_that_clips_is_reported_once() {
        let mut agent = learn("head = 'categorical'\nv_min = 0\nv_max = 1");
        assert!(agent.learner_mut().clipped_target.is_some_and(|target| target > 1.0));
        assert!(agent.learner_mut().take_warning().is_some_and(|text| text.contains("`v_max`")));
        assert_eq!(agent.learner_mut().take_warning(), None);
    }
}
