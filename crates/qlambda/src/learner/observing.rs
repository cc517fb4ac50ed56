//! The second half of a step: from what an action led to, to a transition.

use super::Learner;
use crate::{
    Error, Result, Step,
    base::{
        actions::Mask,
        duration::{check_horizon, discount_over},
        settings::Clock,
        space::Observed,
        state::Added,
    },
    parts::replay::{Record, Transition},
};

const STEPS_PER_MEMORY_CHECK: u64 = 1024;

/// What an action led to.
#[derive(Clone, Copy)]
pub(crate) struct Outcome<'a> {
    pub step: Step,
    pub duration: Option<f64>,
    pub observation: &'a [f32],
    pub mask: Mask<'a>,
}

impl Learner {
    /// Completes the step that `explore` began. The updates that fall due are left to `update`.
    pub fn observe(&mut self, stream: usize, outcome: Outcome) -> Result<()> {
        let Outcome {
            step: Step { reward, ending },
            duration,
            observation: observations,
            mask: masks,
        } = outcome;
        let (whole_reward, reward) =
            (reward, if self.clips_rewards { reward.clamp(-1.0, 1.0) } else { reward });
        let can_act =
            !ending.ends_episode() || self.spaces().check_choice(observations, masks).is_ok();
        duration.inspect(|&duration| self.stats.0.add_duration(duration));
        let duration = duration.unwrap_or(1.0);
        let discount =
            if can_act { ending.discount(discount_over(self.gamma, duration)) } else { 0.0 };
        let record =
            Record { reward, discount, duration, last: ending.ends_episode(), ..Record::default() };
        self.remember(stream, reward);
        self.packed_with_past(stream, observations, masks, |learner, next| {
            if learner.actor.chooses_ahead && can_act && (discount > 0.0 || !record.last) {
                learner.choose([(0, stream)].into_iter(), next)?;
            }
            let is_on_trial = learner.is_on_trial(stream);
            let forecast_discount =
                if discount > 0.0 { discount_over(learner.gamma(), duration) } else { 0.0 };
            let Self {
                metadata,
                q,
                actor,
                update,
                selection,
                guide,
                stats: Added(stats),
                recorder,
                packing,
                gamma,
                scratch,
                ..
            } = learner;
            (metadata.steps, metadata.masked) =
                (metadata.steps + 1, metadata.masked || masks.is_some());
            stats.add(stream, Step { reward, ending });
            if !is_on_trial {
                actor.explorer.observe(stream, reward, record.last);
            }
            if let Some(guide) = guide {
                guide.observe(stream, Record { reward: whole_reward, ..record }, metadata.steps);
            }
            guide.take_if(|guide| guide.is_spent(metadata.steps));
            let (transition, discounted_return) =
                actor.complete(stream, record, next, packing, *gamma);
            q.update_normalizers(
                Observed { past: next.packed.past, ..transition.observation },
                discounted_return,
            );
            if let Some((selection, sampler)) =
                selection.as_ref().and_then(|own| Some((own, update.sampler()?)))
            {
                sampler.set_stride(selection.pace(stats).stride);
            }
            update.push(stream, transition, metadata.steps, stats);
            if let Some(selection) = selection {
                let observation = match selection.model() {
                    Some(_) => packing.unpack(transition.observation, &mut scratch.unpacked),
                    None => &[],
                };
                let unpacked = Transition {
                    observation: observation.into(),
                    next_observation: observations.into(),
                    ..transition
                };
                selection.push(stream, unpacked, whole_reward, metadata.steps, stats);
            }
            actor.advance(stream, (!record.last).then_some(next));
            if let Some(forecast) =
                recorder.add_reward(stream, Record { discount: forecast_discount, ..record })
            {
                let mut rest = 0.0;
                if forecast.discount > 0.0 {
                    learner.predict(next)?;
                    rest = learner.predicted_state_value(observations, masks)?;
                }
                learner.recorder.end_forecast(forecast, rest);
            }
            Ok::<_, Error>(())
        })?;
        self.q.tick(Clock::Steps, self.steps());
        if self.stats.0.has_set_time() && self.gamma() == self.gamma {
            self.recorder.warning = check_horizon(self.gamma, self.stats.0.usual_duration()).err();
        }
        if self.steps().is_multiple_of(STEPS_PER_MEMORY_CHECK) {
            self.update.sampler().map_or(Ok(()), |sampler| sampler.require_room())
        } else {
            Ok(())
        }
    }

    /// Whether `observation` is not where the stream's episode stands, so that it begins another.
    pub fn breaks_episode(&mut self, stream: usize, observation: &[f32], mask: Mask) -> bool {
        self.packed(observation, mask, |learner, packed| {
            learner.actor.observation_differs(stream, packed)
        })
    }

    /// A user's loop may end an episode by simply beginning another. Its return still counts.
    pub(super) fn count_as_truncated(&mut self, stream: usize) {
        if self.stats.0.is_at_start(stream) {
            return;
        }
        self.stats.0.end_episode(stream);
        if !self.is_on_trial(stream) {
            self.actor.explorer.observe(stream, 0.0, true);
        }
        self.selection
            .iter_mut()
            .for_each(|selection| selection.truncate(stream, self.metadata.steps));
        self.guide.iter_mut().for_each(|guide| guide.truncate(stream, self.metadata.steps));
    }

    /// Whether a stream's actions are not the explorer's.
    #[inline]
    fn is_on_trial(&self, stream: usize) -> bool {
        self.selection.as_ref().is_some_and(|selection| selection.is_on_trial(stream))
            || self.guide.as_ref().is_some_and(|guide| guide.has_part_in(stream))
    }

    /// Gives up a stream's episode. No terminal state is invented: what was seen still bootstraps.
    pub fn abandon(&mut self, stream: usize) {
        self.update.sampler().into_iter().for_each(|sampler| sampler.cut(stream));
        self.q.members.iter_mut().for_each(|member| member.clear_trace(stream));
        self.actor.advance(stream, None);
        self.selection.iter_mut().for_each(|selection| selection.abandon(stream));
        self.guide.iter_mut().for_each(|guide| guide.abandon(stream));
        self.stats.0.abandon(stream);
        self.recorder.drop_forecast(stream);
    }

    /// Adds the action that a stream took, and its `reward`, to what it remembers.
    #[inline]
    fn remember(&mut self, stream: usize, reward: f64) {
        let Some(memories) = &mut self.memories else { return };
        self.update
            .sampler()
            .into_iter()
            .for_each(|sampler| sampler.note_memory(stream, memories.of(stream)));
        let (observation, indices) = self.actor.taken(stream);
        let index = indices.clone().next().unwrap_or(0);
        let row = self.packing.candidate(observation, self.metadata.spaces.candidates, index);
        memories.advance(stream, indices, row, reward);
    }
}
