//! Updates of a head that predicts the distribution of returns.

use std::ops::Range;

use super::{Learner, Scratch};
use crate::approximator::Atom;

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
    pub(super) fn step_distributions(&mut self, span: Range<usize>, rate: f64) -> Option<f64> {
        let (estimator, Scratch { next, positions, .. }) =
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
        Some(estimator.step_on_comparisons(rate))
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
