//! The first half of a step: from observations to actions.

use super::{Learner, Selection, failure};
use crate::{Result, base::actions::Mask, parts::explore::States};

impl Learner {
    /// Chooses an action for each row of checked `observations` that has a stream. `actions` are `[row, entry]`.
    pub fn explore(
        &mut self,
        streams: &[Option<usize>],
        observations: &[f32],
        masks: Mask,
        actions: &mut [usize],
    ) -> Result<()> {
        let (count, entries) = (self.spaces().actions.n, self.spaces().entries());
        let rows =
            || streams.iter().enumerate().filter_map(|(row, stream)| Some((row, (*stream)?)));
        self.packed(observations, masks, |learner, packed| {
            let (states, mut has_abandoned) = (States { observations, packed, masks }, false);
            for (row, stream) in rows() {
                let state = states.row(row, &learner.packing, count);
                learner.metadata.note_mask(state.observations, state.masks);
                let step = learner.steps() + row as u64;
                learner.metadata.visited.note(
                    learner.max_visited,
                    step,
                    state.observations,
                    state.masks,
                    count,
                );
                if !learner.actor.can_continue(stream, state) {
                    learner.count_as_truncated(stream);
                    learner.abandon(stream);
                    has_abandoned = true;
                }
                if let Some(memories) = &mut learner.memories
                    && learner.actor.is_between_episodes(stream)
                {
                    memories.begin_episode(stream);
                }
                learner.actor.arrive(stream, state);
            }
            if has_abandoned {
                learner.run_due_updates()?;
            }
            learner.with_past(streams, states, |learner, states| learner.choose(rows(), states))?;
            for (row, stream) in rows() {
                let indices = &mut actions[row * entries..][..entries];
                learner.actor.take_action(stream, indices);
                if !learner.recorder.has_forecast(stream) {
                    let state = states.row(row, &learner.packing, count);
                    learner.with_past(&[Some(stream)], state, Self::predict)?;
                    let output = if learner.metadata.has_action_values { indices[0] } else { 0 };
                    learner.recorder.begin_forecast(stream, learner.scratch.values[output]);
                }
            }
            Ok(())
        })
    }

    /// Gives each of these rows' streams a pending action, unless it has one.
    #[inline]
    pub(super) fn choose(
        &mut self,
        rows: impl Iterator<Item = (usize, usize)>,
        states: States,
    ) -> Result<()> {
        if !self.actor.request(rows) {
            return Ok(());
        }
        let Self { guide, actor, selection, stats, metadata, .. } = self;
        guide
            .iter_mut()
            .for_each(|guide| guide.assign(actor, selection.as_mut(), &stats.0, metadata.steps));
        self.choose_requested(states)?;
        let Self { guide, actor, update, packing, metadata, .. } = self;
        if let Some(guide) = guide {
            guide
                .steer(actor, &metadata.spaces, packing, states)
                .map_err(failure(metadata.steps))?;
        }
        for choice in actor.choices().iter().filter(|choice| choice.is_exploring) {
            update.sampler().into_iter().for_each(|sampler| sampler.cut(choice.stream));
        }
        if let Self { memories: Some(memories), q, actor, hardware, .. } = self {
            let choices = actor.choices();
            hardware.for_acting(|| memories.take_in(&mut *q.members[0], states.packed, choices));
        }
        Ok(())
    }

    #[inline]
    fn choose_requested(&mut self, states: States) -> Result<()> {
        let Self {
            q, actor, update, selection, stats, packing, recorder, hardware, metadata, ..
        } = self;
        let step = metadata.steps;
        if actor.entries > 0 {
            let decided = actor.decide(
                &mut *q.members[0],
                packing,
                (selection.as_mut(), &stats.0),
                states,
                step,
            );
            return recorder.require_bounded(decided.map_err(failure(step))?, step);
        }
        let values = hardware.for_acting(|| match selection {
            Some(selection) => actor.predict_candidates(q, selection, &stats.0, states, step),
            None => actor.predict(q, states.packed, step),
        });
        recorder.require_bounded(values.map_err(failure(step))?, step)?;
        let model = selection.as_ref().map_or(update.count_model(), Selection::model);
        actor.choose(q, packing, model, states, step).map_err(failure(step))
    }

    /// Replaces the action of a stream that awaits an outcome with the one that was really taken.
    pub fn override_action(&mut self, stream: usize, indices: &[usize]) -> Result<()> {
        if !self.actor.replace_taken(stream, indices) {
            return Ok(());
        }
        // Earlier returns must not run on through it, unless a correction will read it from this transition.
        if self.actor.cuts_before_overrides {
            self.update.sampler().into_iter().for_each(|sampler| sampler.cut(stream));
        }
        self.q.members.iter_mut().for_each(|member| member.clear_trace(stream));
        self.selection.iter_mut().for_each(|selection| selection.spoil_trial(stream));
        self.guide.iter_mut().for_each(|guide| guide.spoil_trial(stream));
        self.run_due_updates()
    }
}
