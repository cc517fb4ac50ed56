//! The learner's two doors: `explore` chooses actions, and `observe` takes what they led to.

use serde::{Deserialize, Serialize};

use super::{Learner, choosing::Resolve, forecast::Forecast};
use crate::{
    Result, Step,
    behaviour::{Mask, allows},
    settings::Clock,
    source::{Record, Transition},
    space::{Observations, Observed},
};

const STEPS_PER_MEMORY_CHECK: u64 = 1024;

/// One trajectory's place between the two calls.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stream {
    /// The latest observation, unless the episode has ended.
    observation: Observations,
    /// The action that `explore` gave and `observe` has not yet completed.
    taken: Option<usize>,
    /// The next action, if a target needed it before `explore` asked for it.
    promised: Option<usize>,
    discounted_return: f64,
    pub resolve: Resolve,
    pub forecast: Option<Forecast>,
}

/// What an action led to.
#[derive(Clone, Copy)]
pub(crate) struct Outcome<'a> {
    pub step: Step,
    pub observation: &'a [f32],
    pub mask: Mask<'a>,
}

impl Learner {
    /// Chooses an action for each row of checked `observations` that has a stream.
    pub fn explore(
        &mut self,
        streams: &[Option<usize>],
        observations: &[f32],
        masks: Mask,
        actions: &mut [usize],
    ) -> Result<()> {
        self.packed(observations, |learner, packed| {
            learner.explore_packed(streams, observations, packed, masks, actions)
        })
    }

    fn explore_packed(
        &mut self,
        streams: &[Option<usize>],
        observations: &[f32],
        packed: Observed,
        masks: Mask,
        actions: &mut [usize],
    ) -> Result<()> {
        let (width, count) = (self.packing.width(), self.spaces.actions.n);
        let rows = || {
            let row = move |(row, stream): (usize, &Option<usize>)| {
                let mask = masks.map(|masks| &masks[row * count..][..count]);
                Some((row, (*stream)?, &observations[row * width..][..width], mask))
            };
            streams.iter().enumerate().filter_map(row)
        };
        self.masked |= masks.is_some();
        let (mut abandoned, mut undecided) = (false, false);
        for (row, stream, observation, mask) in rows() {
            self.known_masks.note(&self.spaces, observation, mask);
            abandoned |= self.arrive(stream, self.packing.row(packed, row), mask);
            undecided |= self.streams[stream].promised.is_none();
        }
        if abandoned {
            self.catch_up()?;
        }
        if undecided {
            self.predict_for_acting(packed)?;
        }
        for (row, stream, observation, mask) in rows() {
            actions[row] = match self.streams[stream].promised.take() {
                Some(action) => action,
                None => {
                    self.choose(stream, row, observation, self.packing.row(packed, row), mask)?.0
                }
            };
            self.streams[stream].taken = Some(actions[row]);
        }
        for (row, stream, ..) in rows() {
            if self.streams[stream].forecast.is_none() {
                self.open_episode(stream, self.packing.row(packed, row), actions[row])?;
            }
        }
        Ok(())
    }

    /// Whether `explore` has begun a step of this stream.
    pub fn awaits_outcome(&self, stream: usize) -> bool {
        self.streams.get(stream).is_some_and(|stream| stream.taken.is_some())
    }

    /// Completes the step that `explore` began. The updates that fall due are left to `update`.
    pub fn observe(&mut self, stream: usize, outcome: Outcome) -> Result<()> {
        self.packed(outcome.observation, |learner, packed| {
            learner.observe_packed(stream, outcome, packed)
        })
    }

    fn observe_packed(
        &mut self,
        stream: usize,
        outcome: Outcome,
        next_observation: Observed,
    ) -> Result<()> {
        let Outcome { step: Step { reward, ending }, mask: next_mask, .. } = outcome;
        let reward = if self.rule.clips_rewards { reward.clamp(-1.0, 1.0) } else { reward };
        let discount = ending.discount(self.rule.gamma);
        let can_act = next_mask.is_none_or(|mask| mask.contains(&true));
        let mut next = None;
        if self.rule.needs_next_action() && can_act && (discount > 0.0 || !ending.ends_episode()) {
            self.predict_for_acting(next_observation)?;
            next =
                Some(self.choose(stream, 0, outcome.observation, next_observation, next_mask)?);
        }

        let state = &mut self.streams[stream];
        let (next_action, next_probability) = next.unwrap_or((0, 1.0));
        let record = Record {
            reward,
            discount: if can_act { discount } else { 0.0 },
            next_probability,
            action: state.taken.take().expect("callers check `awaits_outcome`") as u16,
            next_action: next_action as u16,
            last: ending.ends_episode(),
            ..Record::default()
        };
        self.steps += 1;
        self.masked |= next_mask.is_some();
        self.scale = self.scale.max(reward.abs());
        state.discounted_return = self.rule.gamma * state.discounted_return + reward;
        let observation = state.observation.view();
        for estimator in &mut self.estimators {
            estimator.notice(observation, state.discounted_return);
        }
        if let Some(counts) = &mut self.counts {
            counts.visit(
                self.packing.unpack(observation, &mut self.scratch.unpacked),
                record.action.into(),
            );
        }
        let transition = Transition { observation, record, next_observation, next_mask };
        self.source.push(stream, transition, self.steps);

        self.add_to_forecast(stream, record, outcome, next_observation)?;
        let state = &mut self.streams[stream];
        state.observation.clear();
        if ending.ends_episode() {
            (state.discounted_return, state.resolve, state.forecast) =
                (0.0, Resolve::default(), None);
        } else {
            state.observation.push(next_observation);
            state.promised = next.map(|(action, _)| action);
        }
        self.tick(Clock::Steps, self.steps);
        if self.steps.is_multiple_of(STEPS_PER_MEMORY_CHECK) {
            self.source.require_room()
        } else {
            Ok(())
        }
    }

    /// Whether `observation` is not where the stream's episode stands, so that it begins another.
    pub fn breaks_episode(&mut self, stream: usize, observation: &[f32]) -> bool {
        self.packed(observation, |learner, packed| learner.is_elsewhere(stream, packed))
    }

    fn is_elsewhere(&self, stream: usize, observation: Observed) -> bool {
        self.streams.get(stream).is_some_and(|state| {
            !state.observation.is_empty() && state.observation.view() != observation
        })
    }

    /// Gives up a stream's episode. No terminal state is invented: what was seen still bootstraps.
    pub fn abandon(&mut self, stream: usize) {
        self.source.cut(stream);
        self.estimators.iter_mut().for_each(|estimator| estimator.clear_trace(stream));
        if let Some(state) = self.streams.get_mut(stream) {
            *state = Stream::default();
        }
    }

    /// Brings a stream to the observation that it is about to act on, and says whether that
    /// abandoned an episode.
    fn arrive(&mut self, stream: usize, observation: Observed, mask: Mask) -> bool {
        if stream >= self.streams.len() {
            self.streams.resize_with(stream + 1, Stream::default);
        }
        let state = &self.streams[stream];
        let withdrawn = state.taken.is_some() && self.rule.needs_next_action();
        let forbidden = state.promised.is_some_and(|action| !allows(mask, action));
        let abandons = withdrawn || forbidden || self.is_elsewhere(stream, observation);
        if abandons {
            self.abandon(stream);
        }
        if self.streams[stream].observation.is_empty() {
            self.streams[stream].observation.push(observation);
        }
        abandons
    }
}
