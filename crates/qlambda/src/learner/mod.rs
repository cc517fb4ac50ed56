//! The one learner. It is handed observations and transitions, and never calls an environment.
//!
//! The [`Actor`] chooses actions, an [`Update`] learns from what they led to, and both work on the
//! same [`Ensemble`] of value functions.

mod actor;
mod diagnostics;
mod hardware;
mod memories;
mod offline;
mod outcomes;
mod planning;
mod replanning;
mod selection;
mod targets;
mod td;
mod trials;
mod unrolling;
mod update;
mod values;

use std::sync::Arc;

pub(crate) use actor::Actor;
pub(crate) use diagnostics::Recorder;
pub(crate) use hardware::{Hardware, Workload};
pub(crate) use memories::Memories;
pub(crate) use outcomes::Outcomes;
pub(crate) use planning::Planning;
use qlambda_nn::{ParameterBuffer, device::Device};
pub(crate) use replanning::Replanning;
pub(crate) use selection::Selection;
pub(crate) use targets::{TargetSpec, Targets};
pub(crate) use td::{Gradient, TdUpdate};
pub(crate) use unrolling::Unrolling;
pub(crate) use update::Update;

use crate::{
    Error, Result, Spaces, Step, UserError,
    base::{
        actions::Mask,
        device::require_working,
        duration::{check_horizon, discount_over},
        settings::Clock,
        space::{Observations, Observed, Packing},
        state::{Added, stateful},
    },
    parts::{
        explore::{Choice, States},
        qfunction::Ensemble,
        replay::{Record, Sampler, Transition},
        returns::TaskStats,
    },
    policy::Metadata,
};

const STEPS_PER_MEMORY_CHECK: u64 = 1024;

pub(crate) struct Learner {
    /// What its policies say of themselves, with the count of steps.
    pub metadata: Metadata,
    pub updates: u64,
    pub packing: Packing,
    /// The discount that transitions are stored with. Under `gamma = "auto"`, [`gamma`](Self::gamma) differs.
    pub gamma: f64,
    pub clips_rewards: bool,
    pub q: Ensemble,
    pub actor: Actor,
    /// For a network with memory.
    pub memories: Option<Memories>,
    pub update: Box<dyn Update>,
    /// For a network with several objectives, or with a table beside it.
    pub selection: Option<Selection>,
    pub stats: Added<TaskStats>,
    pub recorder: Recorder,
    pub hardware: Hardware,
    pub scratch: Scratch,
}

#[derive(Default)]
pub(crate) struct Scratch {
    packed: Observations,
    /// `[row, action]`
    values: Vec<f64>,
    /// `[row, objective, 2]`
    pairs: Vec<f64>,
    /// `[action]`
    probabilities: Vec<f64>,
    unpacked: Vec<f32>,
}

stateful!(Learner; "updates": updates, "q": q, "actor": actor, "memories": memories, "update": update, "selection": selection,
    "stats": stats, "recorder": recorder;
    if |learner| learner.actor.fits(&learner.packing));

/// What an action led to.
#[derive(Clone, Copy)]
pub(crate) struct Outcome<'a> {
    pub step: Step,
    pub duration: Option<f64>,
    pub observation: &'a [f32],
    pub mask: Mask<'a>,
}

/// For `map_err` on the user's own code.
pub(crate) fn failure(step: u64) -> impl FnOnce(UserError) -> Error {
    move |source| Error::user(format_args!("step {step}"))(source)
}

impl Learner {
    pub fn spaces(&self) -> &Spaces {
        &self.metadata.spaces
    }

    pub fn steps(&self) -> u64 {
        self.metadata.steps
    }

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
    fn choose(&mut self, rows: impl Iterator<Item = (usize, usize)>, states: States) -> Result<()> {
        if !self.actor.request(rows) {
            return Ok(());
        }
        self.choose_requested(states)?;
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
        let cut = |update: &mut dyn Update, choices: &[Choice]| {
            for choice in choices.iter().filter(|choice| choice.is_exploring) {
                update.sampler().into_iter().for_each(|sampler| sampler.cut(choice.stream));
            }
        };
        if actor.entries > 0 {
            let decided = actor.decide(
                &mut *q.members[0],
                packing,
                (selection.as_mut(), &stats.0),
                states,
                step,
            );
            let (choices, values) = decided.map_err(failure(step))?;
            cut(&mut **update, choices);
            return recorder.require_bounded(values, step);
        }
        let values = hardware.for_acting(|| match selection {
            Some(selection) => actor.predict_candidates(q, selection, &stats.0, states, step),
            None => actor.predict(q, states.packed, step),
        });
        recorder.require_bounded(values.map_err(failure(step))?, step)?;
        let model = selection.as_ref().map_or(update.count_model(), Selection::model);
        let choices = actor.choose(q, packing, model, states, step);
        cut(&mut **update, choices.map_err(failure(step))?);
        Ok(())
    }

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
            let forecast_discount =
                if discount > 0.0 { discount_over(learner.gamma(), duration) } else { 0.0 };
            let Self {
                metadata,
                q,
                actor,
                update,
                selection,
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
            if !selection.as_ref().is_some_and(|selection| selection.is_on_trial(stream)) {
                actor.explorer.observe(stream, reward, record.last);
            }
            let (transition, discounted_return) =
                actor.complete(stream, record, next, packing, *gamma);
            q.update_normalizers(
                Observed { past: next.packed.past, ..transition.observation },
                discounted_return,
            );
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

    /// Makes one update if any is due, and says whether it did.
    #[inline]
    pub fn update(&mut self) -> Result<bool> {
        let Self {
            q,
            actor,
            update,
            selection,
            stats: Added(stats),
            packing,
            recorder,
            hardware,
            metadata,
            ..
        } = self;
        if !update.is_due(metadata.steps) {
            return Ok(false);
        }
        let (explorer, counts) = (&mut *actor.explorer, actor.counts.as_ref());
        let (step, device) = (metadata.steps, hardware.device());
        let (rarity, leader) =
            (actor.rarity.as_ref(), selection.as_ref().map_or(0, |selection| selection.leader));
        let objectives = selection
            .as_mut()
            .map(|selection| &mut selection.objectives)
            .filter(|all| all.list.len() > 1);
        let context = update::Context {
            q,
            explorer,
            counts,
            rarity,
            stats,
            objectives,
            leader,
            packing,
            recorder,
            device,
            step,
        };
        hardware.for_update(|| update.run(context))?;
        self.updates += 1;
        self.q.tick(Clock::Updates, self.updates);
        Ok(true)
    }

    /// Makes every update that is due.
    pub fn run_due_updates(&mut self) -> Result<()> {
        while self.update()? {}
        Ok(())
    }

    /// Whether `observation` is not where the stream's episode stands, so that it begins another.
    pub fn breaks_episode(&mut self, stream: usize, observation: &[f32], mask: Mask) -> bool {
        self.packed(observation, mask, |learner, packed| {
            learner.actor.observation_differs(stream, packed)
        })
    }

    /// A user's loop may end an episode by simply beginning another. Its return still counts.
    fn count_as_truncated(&mut self, stream: usize) {
        if self.stats.0.is_at_start(stream) {
            return;
        }
        self.stats.0.end_episode(stream);
        match &mut self.selection {
            Some(selection) if selection.is_on_trial(stream) => {
                selection.truncate(stream, self.metadata.steps)
            }
            _ => self.actor.explorer.observe(stream, 0.0, true),
        }
    }

    /// Gives up a stream's episode. No terminal state is invented: what was seen still bootstraps.
    pub fn abandon(&mut self, stream: usize) {
        self.update.sampler().into_iter().for_each(|sampler| sampler.cut(stream));
        self.q.members.iter_mut().for_each(|member| member.clear_trace(stream));
        self.actor.advance(stream, None);
        self.selection.iter_mut().for_each(|selection| selection.abandon(stream));
        self.stats.0.abandon(stream);
        self.recorder.drop_forecast(stream);
    }

    /// Moves the weights to a device, or with none to the host.
    pub fn move_to(&mut self, device: Option<Arc<dyn Device>>) -> Result<()> {
        self.q.members.iter_mut().for_each(|member| member.move_to(device.as_ref()));
        self.hardware.device = device;
        require_working(self.hardware.device())
    }

    /// Takes the memory that replay will need, so that training allocates nothing.
    pub fn reserve(&mut self) -> Result<()> {
        self.update.sampler().map_or(Ok(()), Sampler::reserve)
    }

    pub fn epsilon(&self) -> Option<f64> {
        self.actor.explorer.epsilon(self.steps())
    }

    /// Does `work` with checked `observations` in their packed form.
    #[inline(always)]
    fn packed<T>(
        &mut self,
        observations: &[f32],
        masks: Mask,
        work: impl FnOnce(&mut Self, Observed) -> T,
    ) -> T {
        if self.packing.is_identity() {
            return work(self, observations.into());
        }
        let mut buffer = std::mem::take(&mut self.scratch.packed);
        let packed = self.packing.pack(observations, masks, &mut buffer);
        let result = work(self, packed);
        self.scratch.packed = buffer;
        result
    }

    /// Does `work` with the `states` of these `streams` and what they remember.
    #[inline(always)]
    fn with_past<T>(
        &mut self,
        streams: &[Option<usize>],
        states: States,
        work: impl FnOnce(&mut Self, States) -> T,
    ) -> T {
        let past = self.memories.as_mut().map(|memories| memories.lend_past(streams));
        let result = work(
            self,
            States { packed: Observed { past: past.as_ref(), ..states.packed }, ..states },
        );
        self.memories.iter_mut().zip(past).for_each(|(memories, past)| memories.past = past);
        result
    }

    /// As [`packed`](Self::packed) and then [`with_past`](Self::with_past), for one stream.
    #[inline(always)]
    fn packed_with_past<T>(
        &mut self,
        stream: usize,
        observations: &[f32],
        masks: Mask,
        work: impl FnOnce(&mut Self, States) -> T,
    ) -> T {
        self.packed(observations, masks, |learner, packed| {
            learner.with_past(&[Some(stream)], States { observations, packed, masks }, work)
        })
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

    /// Waits for what a device has yet to report, and fails if the device has.
    pub fn synchronize(&mut self) -> Result<()> {
        for member in self.q.members.iter_mut() {
            self.recorder.add_norm(
                member.synchronize(),
                self.hardware.device(),
                self.metadata.steps,
            )?;
        }
        require_working(self.hardware.device())
    }

    pub fn require_finite_weights(&mut self) -> Result<()> {
        let is_finite = self.q.members.iter().all(|member| member.is_finite());
        self.synchronize()?;
        self.recorder.require_bounded(&[if is_finite { 0.0 } else { f64::INFINITY }], self.steps())
    }

    /// The weights that asynchronous actors exchange.
    pub fn shared_weights(&mut self) -> &mut ParameterBuffer {
        self.q.members[0].parameters_mut().expect("the plan gives actors only to a network")
    }

    /// As an asynchronous actor, joins a run that is `steps` along.
    pub fn start_from(&mut self, weights: &ParameterBuffer, steps: u64) {
        self.shared_weights().clone_from(weights);
        self.q.members[0].update_target(1.0);
        self.metadata.steps = steps;
    }

    /// Takes over what an asynchronous actor has seen since the last time.
    pub fn absorb(&mut self, actor: &mut Self) {
        self.metadata.masked |= actor.metadata.masked;
        self.q.target_updates = self.q.target_updates.max(actor.q.target_updates);
        self.recorder.absorb(&mut actor.recorder);
    }
}
