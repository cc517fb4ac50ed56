//! All of a learner's value functions: one, two twins, or more.

use super::{QFunction, Weights, predict_mean};
use crate::{
    UserError,
    base::{
        settings::Clock,
        space::Observed,
        state::{List, stateful},
    },
};

/// When and how far the target networks move.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TargetUpdates {
    pub clock: Clock,
    pub every: u64,
    pub tau: f64,
}

pub(crate) struct Ensemble {
    pub members: List<Box<dyn QFunction>>,
    schedule: Option<TargetUpdates>,
    pub target_updates: u64,
    spare: Vec<f64>,
}

stateful!(Ensemble; "members": members, "target_updates": target_updates, "schedule": schedule);
// A run keeps its interval, even if a later release would derive another from its settings.
stateful!(TargetUpdates; "every": every);

impl Ensemble {
    pub fn new(members: Vec<Box<dyn QFunction>>, schedule: Option<TargetUpdates>) -> Self {
        Self { members: List(members), schedule, target_updates: 0, spare: Vec::new() }
    }

    /// The mean of the members' values.
    #[inline]
    pub fn predict(
        &mut self,
        weights: Weights,
        observations: Observed,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        predict_mean(self.members.len(), values, &mut self.spare, |member, values| {
            self.members[member].predict(weights, observations, values)
        })
    }

    #[inline]
    pub fn update_normalizers(&mut self, observation: Observed, discounted_return: f64) {
        self.members
            .iter_mut()
            .for_each(|member| member.update_normalizers(observation, discounted_return));
    }

    /// Updates the target networks if `clock`, which has just reached `time`, says so.
    #[inline]
    pub fn tick(&mut self, clock: Clock, time: u64) {
        if let Some(schedule) = self
            .schedule
            .filter(|schedule| schedule.clock == clock && time.is_multiple_of(schedule.every))
        {
            self.members.iter_mut().for_each(|member| member.update_target(schedule.tau));
            self.target_updates += 1;
        }
    }
}
