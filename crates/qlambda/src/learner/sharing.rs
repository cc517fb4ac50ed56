//! What asynchronous actors exchange with the learner that holds their shared weights.

use qlambda_nn::Floats;

use super::Learner;
use crate::approximator::Estimator;

impl Learner {
    pub fn shared_weights(&mut self) -> &mut Floats {
        match &mut self.estimators[0] {
            Estimator::Network(estimator) => estimator.online.network.parameters_mut(),
            Estimator::Linear(_) => unreachable!("the plan gives actors only to a network"),
        }
    }

    /// Joins a run that is `steps` along.
    pub fn start_from(&mut self, weights: &Floats, steps: u64) {
        self.shared_weights().clone_from(weights);
        self.estimators[0].update_target(1.0);
        self.steps = steps;
    }

    /// Takes over what an actor has seen since the last time.
    pub fn absorb(&mut self, actor: &mut Self) {
        self.masked |= actor.masked;
        self.scale = self.scale.max(actor.scale);
        self.target_updates = self.target_updates.max(actor.target_updates);
        self.statistics.add(std::mem::take(&mut actor.statistics));
    }
}
