//! What learns from transitions.

use std::sync::Arc;

use qlambda_nn::device::Device;

use super::{Pace, Recorder};
use crate::{
    Mdp, Result,
    base::{need::Need, space::Packing, state::Stateful},
    parts::{
        explore::{Counts, Explorer, Rarity},
        qfunction::{Ensemble, Model},
        replay::{CountModel, Sampler, Transition},
        returns::{Objectives, TaskStats},
    },
};

/// What the learner lends for one update.
pub(crate) struct Context<'a> {
    pub q: &'a mut Ensemble,
    /// Its policy is the one that an expected backup values.
    pub explorer: &'a mut dyn Explorer,
    pub counts: Option<&'a Counts>,
    pub rarity: Option<&'a Rarity>,
    pub stats: &'a TaskStats,
    /// A network's, if it has several, and the one that its policy follows.
    pub objectives: Option<&'a mut Objectives>,
    pub leader: usize,
    pub pace: Pace,
    pub packing: &'a Packing,
    pub recorder: &'a mut Recorder,
    pub device: Option<&'a dyn Device>,
    pub step: u64,
}

pub(crate) trait Update: Stateful + Send {
    /// Takes the newest transition of a stream. `step` counts it.
    fn push(&mut self, stream: usize, transition: Transition, step: u64, stats: &TaskStats);

    /// Whether there is an update to [`run`](Self::run). It may draw that update's samples.
    fn is_due(&mut self, step: u64) -> bool;

    fn run(&mut self, context: Context) -> Result<()>;

    /// Whether its targets have this need, which the actor then meets.
    fn needs(&self, _need: Need) -> bool {
        false
    }

    /// What keeps its transitions, unless it only counts them.
    fn sampler(&mut self) -> Option<&mut dyn Sampler> {
        None
    }

    /// Gives it the environment's own model, for `use_model`.
    fn set_model(&mut self, _model: Arc<Mdp>) {}

    /// The model that it learns, if it plans.
    fn count_model(&self) -> Option<&CountModel> {
        None
    }

    /// Plans to convergence, and writes the values into a copy of the weights.
    fn refine(&self, _model: &mut Model, _stats: &TaskStats) {}
}
