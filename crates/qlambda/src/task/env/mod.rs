//! Environments: the traits that users implement, and the tasks that are built in.

mod builtin;
mod classic;
mod environment;
mod lanes;
mod runner;
mod stack;
mod tabular;
mod textbook;

use std::{borrow::Cow, sync::Arc};

pub use builtin::{BUILTIN_ENVS, Builtin};
pub use environment::{Demand, Environment};
pub(crate) use runner::Runner;
pub use stack::push_frame;
pub use tabular::MdpEnv;

use crate::{Mdp, Schema, Settings, Spaces, Step, UserError};

/// The facts about an environment.
#[derive(Clone, Debug)]
pub struct EnvSpec {
    /// Its observations and actions.
    pub spaces: Spaces,
    /// Steps after which an episode is truncated. An [`Env`] need not count them itself.
    pub max_episode_steps: Option<u64>,
    /// The mean return at which the task counts as solved.
    pub reward_threshold: Option<f64>,
    /// The user's names for its states and actions, if it came from a file.
    pub schema: Option<Arc<Schema>>,
    /// Settings that belong to its usual protocol. They override a preset's, and not the user's.
    pub defaults: Settings,
}

impl EnvSpec {
    /// A task with no time limit and no threshold.
    pub fn new(spaces: Spaces) -> Self {
        Self {
            spaces,
            max_episode_steps: None,
            reward_threshold: None,
            schema: None,
            defaults: Settings::default(),
        }
    }

    /// Each number of an observation as text, or a state's name if it has one.
    pub fn describe(&self, observation: &[f32]) -> impl Iterator<Item = Cow<'_, str>> {
        let names = self.schema.as_ref().and_then(|schema| schema.features().next()?.1);
        observation.iter().map(move |&number| match names {
            Some(names) => names.text(names.numbering().observed(number)),
            None => number.to_string().into(),
        })
    }
}

/// One environment.
///
/// If each episode follows from its seed and its actions, a saved run resumes to the same bits
/// with no more work: the episode in progress is replayed.
pub trait Env: Send {
    /// Its spaces, time limit and threshold.
    fn spec(&self) -> EnvSpec;

    /// Begins an episode and writes its first observation.
    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError>;

    /// Takes an action and writes the next observation.
    fn step(&mut self, _action: i64, _observation: &mut [f32]) -> Result<Step, UserError> {
        Err("an environment whose action is one number must implement `step`".into())
    }

    /// Takes the place of [`step`](Self::step) where actions have [entries](Spaces::with_entries).
    fn step_entries(
        &mut self,
        _action: &[f64],
        _observation: &mut [f32],
    ) -> Result<Step, UserError> {
        Err("an environment whose actions have entries must implement `step_entries`".into())
    }

    /// How long the last step took, if steps are of unequal length.
    fn duration(&self) -> Option<f64> {
        None
    }

    /// Which actions are allowed now, if not always all. Where actions have entries, it has each one's levels in turn.
    fn action_mask(&self) -> Option<&[bool]> {
        None
    }

    /// Its transition probabilities, if its observations are the states of a known model.
    fn model(&self) -> Option<Arc<Mdp>> {
        None
    }

    /// Its whole state, for resuming without a replay.
    fn snapshot(&self) -> Option<Vec<u8>> {
        None
    }

    /// Goes back to a [`snapshot`](Self::snapshot).
    fn restore(&mut self, _snapshot: &[u8]) -> Result<(), UserError> {
        Err("this environment takes no snapshots".into())
    }
}

/// The latest output of a batch of environments, lane after lane.
#[derive(Clone, Debug, Default)]
pub struct Frames {
    /// Each lane's observation, `[lane, number]`. After an ending it is the episode's true last one.
    pub observations: Vec<f32>,
    /// Each lane's allowed actions, `[lane, action]`. Environments without masks leave them all true.
    pub masks: Vec<bool>,
    /// Set by environments that write masks.
    pub masked: bool,
    /// Each lane's reward and ending.
    pub steps: Vec<Step>,
    /// How long each lane's step took. Environments without durations leave it empty.
    pub durations: Vec<f64>,
}

/// A picture of an environment, for people.
#[derive(Clone, Debug)]
pub struct Screen {
    /// Pixels in a row.
    pub width: usize,
    /// The red, green and blue of each pixel, row after row from the top.
    pub pixels: Vec<[u8; 3]>,
}

/// How the lanes of a [`VecEnv`] begin their next episodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// [`VecEnv::restart`] resets any lane with the given seed.
    Seeded,
    /// The same, but seeding is slow. A lane is only given a seed once it has taken this many
    /// steps since its last, so that resuming has few to replay.
    SeededAfter(usize),
    /// A lane resets itself as it ends, and [`VecEnv::restart`] only delivers the result.
    SameStep,
    /// A lane spends its next step on resetting itself. That step is no transition.
    NextStep,
}

/// How one lane begins an episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    /// From this seed.
    Seeded(u64),
    /// From where its generator stands. A [`Restart::Seeded`] lane is never asked to.
    Next,
}

impl Restart {
    /// The reset of an episode that needs no seed of its own.
    pub(crate) fn cheapest_reset(self, seed: u64) -> Reset {
        if self == Self::Seeded { Reset::Seeded(seed) } else { Reset::Next }
    }

    /// The steps after which a lane's next episode gets a seed, if ever.
    pub(crate) fn steps_between_seeds(self) -> Option<usize> {
        match self {
            Self::Seeded => Some(0),
            Self::SeededAfter(steps) => Some(steps),
            Self::SameStep | Self::NextStep => None,
        }
    }
}

impl Reset {
    /// Its seed, if it has one.
    pub fn seed(self) -> Option<u64> {
        if let Self::Seeded(seed) = self { Some(seed) } else { None }
    }
}

/// A batch of environments, called lanes, that step together.
pub trait VecEnv: Send {
    /// The spaces, time limit and threshold of one lane. The lanes enforce the limit.
    fn spec(&self) -> EnvSpec;

    /// How many lanes there are.
    fn lanes(&self) -> usize;

    /// How lanes begin their next episodes.
    fn restart_kind(&self) -> Restart {
        Restart::Seeded
    }

    /// How many of its lanes step at the same time, as things stand.
    fn parallel_lanes(&self) -> usize {
        1
    }

    /// Begins an episode in every lane.
    fn reset(&mut self, seeds: &[u64], frames: &mut Frames) -> Result<(), UserError>;

    /// Begins an episode in the lanes that have an entry, and leaves the others' frames alone.
    fn restart(&mut self, resets: &[Option<Reset>], frames: &mut Frames) -> Result<(), UserError>;

    /// Hands each lane its action, or the index of a level for each entry of a factored one. Slow lanes may start work now.
    fn send(&mut self, actions: &[i64]) -> Result<(), UserError>;

    /// Delivers the results of the actions that were sent.
    fn receive(&mut self, frames: &mut Frames) -> Result<(), UserError>;

    /// What the first lane looks like now, if the [`Demand`] was for one that draws itself.
    fn render(&mut self) -> Result<Option<Screen>, UserError> {
        Ok(None)
    }

    /// See [`Env::model`].
    fn model(&mut self) -> Result<Option<Arc<Mdp>>, UserError> {
        Ok(None)
    }

    /// See [`Env::snapshot`].
    fn snapshot(&self) -> Option<Vec<u8>> {
        None
    }

    /// See [`Env::restore`].
    fn restore(&mut self, _snapshot: &[u8]) -> Result<(), UserError> {
        Err("this environment takes no snapshots".into())
    }
}
