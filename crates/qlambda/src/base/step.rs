//! What one step gives.

use crate::{
    Result,
    base::state::{State, Stateful, misfit, stateful},
};

/// Whether and why a step ended its episode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The episode goes on.
    #[default]
    Continuing,
    /// The task itself ended, so nothing more can be earned.
    Terminated,
    /// The episode was cut short, and the last observation still has a value.
    Truncated,
    /// The episode goes on, but nothing later counts toward the values before it.
    LifeLost,
}

impl Ending {
    /// From Gymnasium's two flags. Termination wins when both are set.
    pub fn from_flags(terminated: bool, truncated: bool) -> Self {
        match (terminated, truncated) {
            (true, _) => Self::Terminated,
            (false, true) => Self::Truncated,
            (false, false) => Self::Continuing,
        }
    }

    /// Whether the environment must be reset.
    pub fn ends_episode(self) -> bool {
        matches!(self, Self::Terminated | Self::Truncated)
    }

    /// The weight of the next observation's value.
    pub(crate) fn discount(self, gamma: f64) -> f64 {
        match self {
            Self::Terminated | Self::LifeLost => 0.0,
            Self::Continuing | Self::Truncated => gamma,
        }
    }
}

/// What one step gave, besides the next observation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    /// The reward.
    pub reward: f64,
    /// Whether and why the episode ended.
    pub ending: Ending,
}

stateful!(Step = Step::default; "reward": reward, "ending": ending);

impl Stateful for Ending {
    fn save(&self, name: &str, state: &mut State) {
        state.scalars.insert(name.into(), crate::base::state::Scalar::Whole(*self as u64));
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let all = [Self::Continuing, Self::Terminated, Self::Truncated, Self::LifeLost];
        *self = *all.get(state.read::<usize>(name)?).ok_or_else(|| misfit(name))?;
        Ok(())
    }
}

impl Step {
    /// A step that either terminates the episode or lets it go on.
    pub fn new(reward: f64, terminated: bool) -> Self {
        Self { reward, ending: Ending::from_flags(terminated, false) }
    }
}

/// One transition of a [`Dataset`](crate::Dataset) or an evaluation.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// Where the step began.
    pub observation: &'a [f32],
    /// What was done, in the action space's own numbering.
    pub action: i64,
    /// What it paid.
    pub reward: f64,
    /// Where it led.
    pub next_observation: &'a [f32],
    /// Whether and why the episode ended.
    pub ending: Ending,
    /// The actions allowed at `next_observation`, if not all.
    pub next_mask: Option<&'a [bool]>,
}

/// One step of an evaluation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Played<'a> {
    /// Its transition. Of a factored action, that has only the index of the first entry's level.
    pub sample: Sample<'a>,
    /// The actions that were allowed where it began, if not all.
    pub mask: Option<&'a [bool]>,
    /// The action, as [`Spaces::decode`](crate::Spaces::decode) takes it.
    pub indices: &'a [usize],
    /// The chance with which the action was taken.
    pub propensity: f64,
    /// How long it took, if steps have durations.
    pub duration: Option<f64>,
}
