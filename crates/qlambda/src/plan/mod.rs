//! The one validator: flat settings go in, and parts that fit together come out.
//!
//! Each setting is read where it takes effect, and reading records it. The record becomes the
//! run's `config.toml`, and a setting of the user's that is missing from it had no effect.

mod behaviour;
mod data;
mod head;
mod target;
mod values;

use serde::{Deserialize, Serialize};

use crate::{
    Config, Dataset, Extensions, Result, Settings, Spaces,
    error::{ensure, invalid},
    learner::LearnerPlan,
    settings::{Approximator, Exploration, Interval},
};

/// No single part may need more memory than this.
const MAX_BYTES: f64 = 64.0 * (1u64 << 30) as f64;

/// What settings are checked against.
pub(crate) struct Task<'a> {
    pub spaces: &'a Spaces,
    pub feed: Feed<'a>,
    pub can_evaluate: bool,
    /// Whether more environments like the first can be made.
    pub can_make_more: bool,
}

/// Where transitions come from.
#[derive(Clone, Copy)]
pub(crate) enum Feed<'a> {
    /// A batch of this many environments.
    Environments(usize),
    /// The user's own loop.
    Caller,
    Dataset {
        dataset: &'a Dataset,
        is_fit: bool,
    },
}

/// The settings of everything around the learner.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Running {
    pub eval_every: u64,
    pub eval_episodes: usize,
    pub eval_max_steps: Option<u64>,
    pub checkpoint_every: Interval,
    pub callback_every: u64,
}

pub(crate) struct Plan {
    pub learner: LearnerPlan,
    pub running: Running,
    /// Every setting in effect.
    pub settings: Settings,
}

struct Planner<'a> {
    task: &'a Task<'a>,
    extensions: &'a Extensions,
    user: &'a Settings,
    /// The user's settings over the preset's.
    wanted: Settings,
    in_effect: Settings,
}

/// Reads a setting or takes its default, and records it as in effect.
macro_rules! take {
    ($planner:ident.$key:ident, $default:expr) => {{
        let value = $planner.wanted.$key.clone().unwrap_or_else(|| $default);
        $planner.in_effect.$key = Some(value.clone());
        value
    }};
    ($planner:ident.$key:ident) => {{
        $planner.in_effect.$key = $planner.wanted.$key.clone();
        $planner.wanted.$key.clone()
    }};
}
use take;

impl Plan {
    pub fn new(config: &Config, task: &Task) -> Result<Self> {
        task.spaces.validate()?;
        config.chosen().check_ranges()?;
        let (preset, user) = (config.preset()?, &config.settings);
        let wanted = config.chosen().or(preset.settings());
        let mut planner = Planner {
            task,
            extensions: &config.extensions,
            user,
            wanted,
            in_effect: Settings::default(),
        };
        if planner.approximator_kind() == Approximator::Network {
            planner.wanted = planner.wanted.or(preset.network_settings());
        }

        let encoder = planner.encoder()?;
        let returns = planner.returns(encoder.as_ref())?;
        let source = planner.source(&returns)?;
        let mut rule = planner.rule(&returns, encoder.as_ref())?;
        let behaviour = planner.behaviour(&returns, &mut rule)?;
        let (counts, estimators) = (planner.counts(&behaviour)?, planner.estimators(&rule)?);
        let approximator = planner.approximator(encoder, &returns, &rule)?;
        let running = planner.running(rule.backup.is_some())?;
        planner.actors(estimators)?;
        planner.refuse_unused()?;
        Ok(Self {
            learner: LearnerPlan { rule, approximator, behaviour, source, counts, estimators },
            running,
            settings: planner.in_effect,
        })
    }

    /// How many environments to ask for, which must be known before their spaces are.
    pub fn lanes(config: &Config) -> Result<usize> {
        config.chosen().check_ranges()?;
        Ok(config.chosen().n_envs.or(config.preset()?.settings().n_envs).unwrap_or(1))
    }
}

impl Planner<'_> {
    fn is_network(&self) -> bool {
        self.in_effect.approximator == Some(Approximator::Network)
    }

    fn explores_by(&self, exploration: Exploration) -> bool {
        self.wanted.exploration == Some(exploration)
    }

    fn running(&mut self, has_action_values: bool) -> Result<Running> {
        let seeks_policy = has_action_values && self.in_effect.policy.is_none();
        let eval_every =
            take!(self.eval_every, if self.task.can_evaluate && seeks_policy { 5_000 } else { 0 });
        ensure!(
            eval_every == 0 || self.task.can_evaluate,
            "`eval_every` needs an environment that is not the training one; pass `eval_env`"
        );
        ensure!(
            eval_every == 0 || has_action_values,
            "`eval_every` needs action values: state values give no policy to evaluate"
        );
        if let Feed::Dataset { is_fit: true, .. } = self.task.feed {
            (self.in_effect.holdout, self.in_effect.min_support) =
                (self.wanted.holdout, self.wanted.min_support);
        }
        self.in_effect.threads = self.wanted.threads;
        Ok(Running {
            eval_every,
            eval_episodes: take!(self.eval_episodes, 10),
            eval_max_steps: take!(self.eval_max_steps),
            checkpoint_every: take!(self.checkpoint_every, Interval::Seconds(30)),
            callback_every: take!(self.callback_every, 1_000),
        })
    }

    fn refuse_unused(&self) -> Result<()> {
        let (given, used) = (self.user.to_table(), self.in_effect.to_table());
        match Settings::keys()
            .find(|key| given.contains_key(key.name) && !used.contains_key(key.name))
        {
            Some(key) => {
                Err(invalid!("`{}` would have no effect here: it needs {}", key.name, key.needs))
            }
            None => Ok(()),
        }
    }
}

/// Refuses a part that is too large, before any memory is spent on it.
pub(crate) fn require_memory(bytes: f64, part: &str, advice: &str) -> Result<()> {
    let gibibytes = |bytes: f64| bytes / f64::from(1 << 30);
    ensure!(
        bytes <= MAX_BYTES,
        "{part} would take {:.0} GiB, and the limit is {} GiB; {advice}",
        gibibytes(bytes),
        gibibytes(MAX_BYTES)
    );
    Ok(())
}
