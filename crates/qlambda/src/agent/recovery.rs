//! What training does when an environment fails.
//!
//! The first failure at a step goes to the caller. Going on tries that step again, so a fault that
//! has passed changes no result. If it fails again, new episodes begin.

use super::Agent;
use crate::{Error, Interruption, Monitor, Result, learner::Learner};

impl Agent {
    /// Says that something else has used the training environments. The episodes in progress are
    /// rebuilt when training goes on.
    pub fn mark_disturbed(&mut self) {
        self.envs.iter_mut().for_each(|envs| envs.in_step = false);
    }

    /// Returns `Ok` if training can go on at once, and otherwise what it should end with.
    pub(super) fn recover(&mut self, error: Error, monitor: &mut dyn Monitor) -> Result<()> {
        let (steps, progress) = (self.steps(), self.progress());
        let (Error::User { .. } | Error::BadOutput { .. }, Some(journal), None) =
            (&error, &mut self.run.journal, &self.broken)
        else {
            return Err(error);
        };
        let was_training = std::mem::take(&mut journal.is_at_fault);
        // A signal to a whole job also ends the processes that a simulator relies on.
        if monitor.poll(&progress).is_break() {
            return Err(Error::Interrupted);
        }
        if !is_fault(&error) {
            return Err(error);
        }
        if journal.failed_at.replace(steps) != Some(steps) {
            // The agent is sound, and the save lets a resumed run know of this failure. Output
            // that is wrong casts doubt on the steps before it, so then the last save stands.
            if let Error::User { .. } = error
                && let Err(unsaved) = self.checkpoint()
            {
                monitor.warn(&format!("the run could not be saved: {unsaved}"));
            }
            return Err(error);
        }
        journal.failed_at = None;
        if !was_training {
            monitor
                .warn(&format!("{error}; it failed there before, so this evaluation is left out"));
            self.run.evaluator.evaluated_at = steps;
            return Ok(());
        }
        monitor.warn(&format!("{error}; it failed there before, so new episodes begin"));
        journal.give_up_episodes();
        let lanes = journal.lanes();
        self.abandon_episodes(0..lanes)
    }

    /// Learns from the episodes in progress as if they were truncated, and does not log them.
    pub(super) fn abandon_episodes(
        &mut self,
        lanes: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        for lane in lanes {
            self.run.learner.abandon(lane);
            self.run.stats.abandon(lane);
        }
        self.guarded(Learner::run_due_updates)
    }
}

/// Whether an environment failed by itself, and was not stopped from outside.
pub(super) fn is_fault(error: &Error) -> bool {
    match error {
        Error::User { source, .. } => !source.is::<Interruption>(),
        error => matches!(error, Error::BadOutput { .. }),
    }
}
