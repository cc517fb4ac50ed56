//! The one validator: flat settings go in, and parts that fit together come out.
//!
//! Each setting is read where it takes effect, and reading records it. The record becomes the
//! run's `config.toml`, and a setting of the user's that is missing from it had no effect.

mod behaviour;
mod convolutions;
mod data;
mod head;
mod images;
mod network;
mod target;
mod values;

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use crate::{
    Config, Dataset, EnvSpec, Environment, Extensions, Result, Settings, Spaces,
    error::{ensure, invalid},
    learner::LearnerPlan,
    machine::require_memory,
    settings::{Approximator, Device, Exploration, Interval},
    source::Layout,
    space::Packing,
};

/// What settings are checked against.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub spaces: &'a Spaces,
    pub feed: Feed<'a>,
    /// The environment's own.
    pub defaults: Option<&'a Settings>,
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
    pub checkpoint_every: Interval,
    pub callback_every: u64,
    pub overlap: bool,
}

pub(crate) struct Plan {
    /// The task's, with frames stacked.
    pub spaces: Spaces,
    pub learner: LearnerPlan,
    pub running: Running,
    /// Every setting in effect.
    pub settings: Settings,
    /// About the memory of the large parts.
    pub bytes: f64,
}

/// What an agent would be, from [`Config::preview`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// Every setting that would be in effect.
    pub settings: Settings,
    /// About the memory that it would take, without its environments.
    pub bytes: f64,
}

impl Config {
    /// Checks this as [`Agent::new`](crate::Agent::new) would, but makes no agent.
    pub fn preview(&self, environment: &mut Environment) -> Result<Preview> {
        environment.adapt_to(&self.chosen());
        let spec = environment.make(1)?.spec();
        let task = Task::in_copies_of(environment, &spec, Plan::lanes(self, Some(&spec))?);
        Plan::new(self, &task).map(|Plan { settings, bytes, .. }| Preview { settings, bytes })
    }
}

impl<'a> Task<'a> {
    pub fn in_copies_of(environment: &Environment, spec: &'a EnvSpec, lanes: usize) -> Self {
        Self {
            spaces: &spec.spaces,
            feed: Feed::Environments(lanes),
            defaults: Some(&spec.defaults),
            can_evaluate: environment.can_evaluate(),
            can_make_more: environment.can_make_more(),
        }
    }
}

struct Planner<'a> {
    task: &'a Task<'a>,
    extensions: &'a Extensions,
    user: &'a Settings,
    /// Those, over the ones of a run that is being repeated.
    chosen: Settings,
    /// The user's settings over the preset's.
    wanted: Settings,
    in_effect: Settings,
    packing: Packing,
    claimed_bytes: Cell<f64>,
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
pub(crate) use take;

impl Plan {
    pub fn new(config: &Config, task: &Task) -> Result<Self> {
        task.spaces.validate()?;
        config.chosen().check_ranges()?;
        let wanted = wanted_settings(config, &task.spaces.observations, task.defaults)?;
        let frame_stack =
            (!matches!(task.feed, Feed::Dataset { .. })).then(|| wanted.frame_stack.unwrap_or(1));
        let observations = task.spaces.observations.stacked(frame_stack.unwrap_or(1));
        let spaces = Spaces { observations, ..task.spaces.clone() };
        spaces.validate()?;
        let mut planner = Planner {
            task: &Task { spaces: &spaces, ..*task },
            extensions: &config.extensions,
            user: &config.settings,
            chosen: config.chosen(),
            wanted,
            in_effect: Settings { frame_stack, ..Settings::default() },
            packing: Packing::new(&spaces.observations, Vec::new()),
            claimed_bytes: Cell::default(),
        };
        planner.choose_approximator(config.preset()?);
        planner.in_effect.action_bins = spaces.action_bins();

        let encoder = planner.encoder()?;
        let returns = planner.returns(encoder.as_ref())?;
        let source = planner.source(&returns)?;
        let mut rule = planner.rule(&returns, encoder.as_ref())?;
        let behaviour = planner.behaviour(&returns, &mut rule)?;
        let (counts, estimators) = (planner.counts(&behaviour)?, planner.estimators(&rule)?);
        let approximator = planner.approximator(encoder, &returns, &rule)?;
        planner.actors(estimators)?;
        let running = planner.running(rule.backup.is_some())?;
        planner.refuse_unused()?;
        let (layout, workload) = (planner.layout(), planner.workload(&approximator));
        let Planner { packing, in_effect: settings, claimed_bytes, .. } = planner;
        let learner = LearnerPlan {
            rule,
            approximator,
            behaviour,
            source,
            counts,
            estimators,
            packing,
            layout,
            workload,
        };
        Ok(Self { spaces, learner, running, settings, bytes: claimed_bytes.get() })
    }

    /// How many environments to ask for. The first must be made before their `spec` is known.
    pub fn lanes(config: &Config, spec: Option<&EnvSpec>) -> Result<usize> {
        config.chosen().check_ranges()?;
        let wanted = match spec {
            Some(spec) => wanted_settings(config, &spec.spaces.observations, Some(&spec.defaults))?,
            None => config.chosen().or(config.preset()?.settings()),
        };
        Ok(wanted.n_envs.unwrap_or(1))
    }
}

/// The user's settings, over the environment's, over the preset's for these observations.
fn wanted_settings(
    config: &Config,
    space: &crate::Space,
    defaults: Option<&Settings>,
) -> Result<Settings> {
    let (preset, chosen) =
        (config.preset()?, config.chosen().or(defaults.cloned().unwrap_or_default()));
    let pictures = images::pictures(space, &chosen.clone().or(preset.settings()));
    let for_images = images::are_large(&pictures).map(|is_large| preset.image_settings(is_large));
    Ok(chosen.or(for_images.unwrap_or_default()).or(preset.settings()))
}

impl Planner<'_> {
    fn is_network(&self) -> bool {
        self.in_effect.approximator == Some(Approximator::Network)
    }

    fn claim_memory(&self, bytes: f64, part: &str, advice: &str) -> Result<()> {
        self.claimed_bytes.update(|claimed| claimed + bytes);
        require_memory(bytes, part, advice)
    }

    fn layout(&self) -> Layout {
        let Packing { numbers: width, pixel_bytes, .. } = self.packing;
        Layout { width, pixel_bytes, actions: self.task.spaces.actions.n }
    }

    fn explores_by(&self, exploration: Exploration) -> bool {
        self.wanted.exploration == Some(exploration)
    }

    fn running(&mut self, has_action_values: bool) -> Result<Running> {
        let seeks_policy = has_action_values && self.in_effect.policy.is_none();
        if !(self.task.can_evaluate && seeks_policy) {
            self.wanted.eval_every.get_or_insert(0);
        }
        // Left unset, these follow the length of the episodes.
        self.in_effect.eval_episodes = self.wanted.eval_episodes;
        self.in_effect.eval_max_steps = self.wanted.eval_max_steps;
        let eval_every = take!(self.eval_every).unwrap_or(match self.has_large_images() {
            None => 5_000,
            Some(false) => 50_000,
            Some(true) => 250_000,
        });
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
        take!(self.device, Device::Cpu);
        let has_own_envs =
            matches!(self.task.feed, Feed::Environments(_)) && self.in_effect.actors <= Some(1);
        Ok(Running {
            overlap: has_own_envs && take!(self.overlap, false),
            eval_every,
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
