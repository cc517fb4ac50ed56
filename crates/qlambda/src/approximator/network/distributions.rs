//! A network whose head predicts distributions, between the reward's units and its own.

use super::{NetworkEstimator, Surroundings};
use crate::{
    approximator::{Atom, Distributions, Norm, head::Distribution},
    source::Record,
    space::Observed,
};

fn distribution(surroundings: &Surroundings) -> &dyn Distribution {
    surroundings.head.distribution().expect("only such a head is asked")
}

impl Distributions for NetworkEstimator {
    fn cover(&mut self, records: &[Record]) {
        if let Some(head) = self.online.surroundings.head.distribution_mut() {
            head.cover(records);
        }
    }

    fn push_atoms(&self, position: usize, record: Record, weight: f64, atoms: &mut Vec<Atom>) {
        let (head, output) =
            (distribution(&self.online.surroundings), self.online.surroundings.output);
        let (stretch, shift) =
            (record.discount * output.unit, record.reward + record.discount * output.offset);
        let ([stretch, shift, weight], first) =
            ([stretch, shift, weight].map(|own| own as f32), atoms.len());
        head.push_atoms(&self.scratch.outputs[position * head.width()..][..head.width()], atoms);
        for atom in &mut atoms[first..] {
            *atom = Atom { location: shift + stretch * atom.location, mass: weight * atom.mass };
        }
    }

    fn clips(&self, target: f64) -> bool {
        distribution(&self.online.surroundings).clips(target as f32)
    }

    fn compare(&mut self, position: usize, target: &mut [Atom], weight: f64) -> f64 {
        let (head, output) =
            (distribution(&self.online.surroundings), self.online.surroundings.output);
        let (offset, per_unit) = (output.offset as f32, (1.0 / output.unit) as f32);
        target.iter_mut().for_each(|atom| atom.location = (atom.location - offset) * per_unit);
        self.descent.resize(self.scratch.outputs.len(), 0.0);
        let span = position * head.width()..(position + 1) * head.width();
        let descent = &mut self.descent[span.clone()];
        let loss = head.loss(&self.scratch.outputs[span], target, descent);
        descent.iter_mut().for_each(|descent| *descent *= weight as f32);
        loss.into()
    }

    fn step_on_comparisons(&mut self, observations: Observed, rate: f64) -> Norm {
        let norm = self.descend(observations, rate);
        self.descent.clear();
        norm
    }
}
