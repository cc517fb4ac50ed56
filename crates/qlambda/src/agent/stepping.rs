//! One step of every environment, in parts between which the learner can work.

use super::{Agent, Envs, Journal, Run, episodes::Episode};
use crate::{
    Error, Result, Step,
    base::{error::ensure, monitor::Poller},
    learner::{Learner, Outcome, failure},
    run::Store,
};

impl Agent {
    /// Begins the episodes that are due and chooses the next actions, unless that is done.
    pub(super) fn choose_actions(&mut self, poller: &mut Poller) -> Result<()> {
        if self.envs.as_ref().is_some_and(|envs| !envs.in_step) {
            self.rebuild_episodes(poller)?;
        }
        let Run { learner, journal: Some(journal), .. } = &mut self.run else { return Ok(()) };
        let Some(Envs { training, in_step, streams, .. }) = &mut self.envs else { return Ok(()) };
        if journal.has_chosen {
            return Ok(());
        }
        attempt(journal, in_step, learner, |journal| journal.restart_ended(training))?;
        for (lane, stream) in streams.iter_mut().enumerate() {
            *stream = (!training.has_ended(lane)).then_some(lane);
            if stream.is_some() {
                self.bounds.check(training.observation(lane), &mut self.store.warnings)?;
            }
        }
        let masks = training.frames.masked.then_some(&training.frames.masks[..]);
        learner
            .explore(streams, &training.frames.observations, masks, &mut journal.actions)
            .inspect_err(|error| self.broken = Some(error.to_string()))?;
        journal.has_chosen = true;
        Ok(())
    }

    /// Lets environments that work on their own begin.
    pub(super) fn send_actions(&mut self) -> Result<()> {
        match (&mut self.run.journal, &mut self.envs) {
            (Some(journal), Some(Envs { training, in_step, .. })) if !training.is_stepping => {
                attempt(journal, in_step, &self.run.learner, |journal| {
                    training.send(&journal.actions)
                })
            }
            _ => Ok(()),
        }
    }

    /// Takes the chosen actions, and shows the learner what they led to.
    pub(super) fn finish_step(&mut self) -> Result<()> {
        let run = &mut self.run;
        let (Some(journal), Some(Envs { training, in_step, .. })) =
            (&mut run.journal, &mut self.envs)
        else {
            run.learner.offline_step();
            return Ok(());
        };
        attempt(journal, in_step, &run.learner, |journal| journal.step(training))?;
        ensure!(
            run.learner.metadata.duration.is_none() || training.duration(0).is_some(),
            "`duration` is set, but this environment gives no durations"
        );
        for lane in 0..training.lanes() {
            if let Some(step) = training.transition(lane) {
                let mask = training.frames.masked.then(|| training.mask(lane));
                let outcome = Outcome {
                    step,
                    duration: training.duration(lane),
                    observation: training.observation(lane),
                    mask,
                };
                let observed = run.learner.observe(lane, outcome);
                observed.inspect_err(|error| self.broken = Some(error.to_string()))?;
                run.count(lane, step, &mut self.store, &mut self.reported_episodes);
            }
        }
        Ok(())
    }

    fn rebuild_episodes(&mut self, poller: &mut Poller) -> Result<()> {
        let progress = self.progress();
        let (Some(journal), Some(envs)) = (&mut self.run.journal, &mut self.envs) else {
            return Ok(());
        };
        let lost = journal.synchronize(&mut envs.training, &mut || {
            !poller.is_due() || poller.poll(&progress).is_ok()
        });
        journal.is_at_fault = lost.is_err();
        let lost = lost.map_err(failure(progress.steps))?.ok_or(Error::Interrupted)?;
        envs.in_step = true;
        let Some(warning) = lost.warning() else { return Ok(()) };
        poller.monitor.warn(&warning);
        self.abandon_episodes(lost.lanes)
    }
}

/// If the environments fail halfway through `work`, they are rebuilt before they are used again.
#[inline(always)]
fn attempt(
    journal: &mut Journal,
    in_step: &mut bool,
    learner: &Learner,
    work: impl FnOnce(&mut Journal) -> Result<(), crate::UserError>,
) -> Result<()> {
    work(journal)
        .inspect_err(|_| (*in_step, journal.is_at_fault) = (false, true))
        .map_err(failure(learner.steps() + 1))
}

impl Run {
    /// Adds a step to its episode, and logs or reports the episode if it has ended.
    pub(super) fn count(
        &mut self,
        stream: usize,
        step: Step,
        store: &mut Store,
        reported: &mut Option<Vec<Episode>>,
    ) {
        match (self.stats.add(stream, step, self.learner.steps()), reported) {
            (None, _) => {}
            (Some(episode), Some(reported)) => reported.push(episode),
            (Some(episode), None) => {
                store.logs.episode(self.learner.steps(), episode.total_reward, episode.length)
            }
        }
    }
}
