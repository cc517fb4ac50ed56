//! The one learner. It is handed observations and transitions, and never calls an environment.
//!
//! The [`Actor`] chooses actions, an [`Update`] learns from what they led to, and both work on the
//! same [`Ensemble`] of value functions.

mod acting;
mod actor;
mod diagnostics;
mod guide;
mod hardware;
mod imitation;
mod memories;
mod observing;
mod offline;
mod outcomes;
mod planning;
mod replanning;
mod selection;
mod targets;
mod td;
mod teacher;
mod trials;
mod unrolling;
mod update;
mod values;

use std::sync::Arc;

pub(crate) use actor::Actor;
pub(crate) use diagnostics::Recorder;
pub(crate) use guide::Guide;
pub(crate) use hardware::{Hardware, Workload};
pub(crate) use memories::Memories;
pub(crate) use observing::Outcome;
pub(crate) use outcomes::Outcomes;
pub(crate) use planning::Planning;
use qlambda_nn::{ParameterBuffer, device::Device};
pub(crate) use replanning::Replanning;
use selection::Pace;
pub(crate) use selection::Selection;
pub(crate) use targets::{TargetSpec, Targets};
pub(crate) use td::{Gradient, TdUpdate};
pub(crate) use teacher::Teacher;
pub(crate) use unrolling::Unrolling;
pub(crate) use update::Update;

use crate::{
    Error, Result, Spaces, UserError,
    base::{
        actions::Mask,
        device::require_working,
        settings::Clock,
        space::{Observations, Observed, Packing},
        state::{Added, stateful},
    },
    parts::{explore::States, qfunction::Ensemble, replay::Sampler, returns::TaskStats},
    policy::Metadata,
};

pub(crate) struct Learner {
    /// What its policies say of themselves, with the count of steps.
    pub metadata: Metadata,
    pub updates: u64,
    pub packing: Packing,
    /// The discount that transitions are stored with. Under `gamma = "auto"`, [`gamma`](Self::gamma) differs.
    pub gamma: f64,
    pub clips_rewards: bool,
    /// The states in its sample of those that it has visited.
    pub max_visited: usize,
    pub q: Ensemble,
    pub actor: Actor,
    /// For a network with memory.
    pub memories: Option<Memories>,
    pub update: Box<dyn Update>,
    /// For a network with several objectives, or with a table beside it.
    pub selection: Option<Selection>,
    /// For a warm start, until the agent is past it for good.
    pub guide: Option<Box<Guide>>,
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
        let pace = selection.as_ref().map_or(Pace::USUAL, |selection| selection.pace(stats));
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
            pace,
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
        self.metadata.visited.clone_from(&actor.metadata.visited);
        self.metadata.masked |= actor.metadata.masked;
        self.q.target_updates = self.q.target_updates.max(actor.q.target_updates);
        self.recorder.absorb(&mut actor.recorder);
    }
}
