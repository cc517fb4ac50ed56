//! The one validator: flat settings go in, and parts that fit together come out.
//!
//! Each setting is read where it takes effect, and reading records it. The record becomes the
//! run's `config.toml`, and a setting of the user's that is missing from it had no effect.

use std::{cell::Cell, sync::Arc};

use super::images;
use crate::{
    Config, EnvSpec, Environment, Extensions, Policy, Result, Settings, Spaces,
    base::{
        error::{ensure, invalid},
        machine::require_memory,
        need::Need,
        random::{self, Rng},
        settings::{ActionHead, Approximator, Device, Exploration, Interval},
        space::{MemorySpec, Packing},
    },
    learner::{Hardware, Learner, Memories, Recorder},
    parts::{
        features::Encoder,
        qfunction::{Ensemble, ModelSpec},
        replay::Layout,
        returns::Objective,
    },
    policy::{Metadata, Visited},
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
    pub resumed: Option<&'a Resumed>,
}

/// What a saved run holds besides its settings, since defaults and other files may change.
pub(crate) struct Resumed {
    pub model: ModelSpec,
    pub given_policy: Option<Arc<Policy>>,
}

/// Where transitions come from.
#[derive(Clone, Copy)]
pub(crate) enum Feed<'a> {
    /// A batch of this many environments.
    Environments(usize),
    /// The user's own loop.
    Caller,
    Dataset {
        rows: usize,
        /// `[row, number]`; none for a run that is resumed.
        observations: &'a [f32],
        is_fit: bool,
        /// The features that boosting has learned from it.
        trees: Option<&'a Encoder>,
    },
}

/// The settings of everything around the learner.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Running {
    pub eval_every: u64,
    pub checkpoint_every: Interval,
    pub callback_every: u64,
    pub overlap: bool,
}

pub(crate) struct Plan {
    /// Takes the memory of the weights, which a preview must not.
    pub make_learner: Box<dyn FnOnce() -> Learner>,
    /// The greedy policy whose values it learns, if there is one.
    pub given_policy: Option<Arc<Policy>>,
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
        self.with_suitable_head(|settings| {
            environment.adapt_to(settings);
            let spec = environment.make(1)?.spec();
            let task = Task::in_copies_of(environment, &spec, Plan::lanes(self, Some(&spec))?);
            let preview = Plan::new(self, &task)
                .map(|Plan { settings, bytes, .. }| Preview { settings, bytes });
            Ok((preview, spec.spaces.can_be_joint()))
        })
    }

    /// Calls `plan` with the chosen settings. It gives its result, and whether its actions were factored but
    /// could be joint. If only the default made them so and the plan was refused, it is tried with joint ones.
    /// So is the record of a run from before `action_head`.
    pub(crate) fn with_suitable_head<T>(
        &self,
        mut plan: impl FnMut(&Settings) -> Result<(Result<T>, bool)>,
    ) -> Result<T> {
        let settings = self.chosen();
        settings.check_ranges()?;
        match plan(&settings)? {
            (planned, true)
                if settings.action_head.is_none() && (planned.is_err() || self.is_record) =>
            {
                drop(planned);
                plan(&Settings { action_head: Some(ActionHead::Joint), ..settings })?.0
            }
            (planned, _) => planned,
        }
    }
}

impl<'a> Task<'a> {
    /// One with no environment.
    pub fn new(spaces: &'a Spaces, feed: Feed<'a>) -> Self {
        Self {
            spaces,
            feed,
            defaults: None,
            can_evaluate: false,
            can_make_more: false,
            resumed: None,
        }
    }

    pub fn in_copies_of(environment: &Environment, spec: &'a EnvSpec, lanes: usize) -> Self {
        Self {
            spaces: &spec.spaces,
            feed: Feed::Environments(lanes),
            defaults: Some(&spec.defaults),
            can_evaluate: environment.can_evaluate(),
            can_make_more: environment.can_make_more(),
            resumed: None,
        }
    }
}

pub(super) struct Planner<'a> {
    pub task: &'a Task<'a>,
    pub extensions: &'a Extensions,
    seed: u64,
    pub user: &'a Settings,
    /// Those, over the ones of a run that is being repeated.
    pub chosen: Settings,
    /// The user's settings over the preset's.
    pub wanted: Settings,
    pub in_effect: Settings,
    pub packing: Packing,
    pub memory: Option<MemorySpec>,
    pub given_policy: Option<Arc<Policy>>,
    /// A network's, unless it only learns one return.
    pub objectives: Vec<Objective>,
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
pub(super) use take;

impl Plan {
    pub fn new(config: &Config, task: &Task) -> Result<Self> {
        task.spaces.validate()?;
        // A batch that the user made may be larger than one that could be asked for.
        let n_envs = config.chosen().n_envs.filter(|_| task.resumed.is_none());
        Settings { n_envs, ..config.chosen() }.check_ranges()?;
        let wanted = match task.resumed {
            Some(_) => config.chosen(),
            None => wanted_settings(
                config,
                task.spaces,
                task.defaults,
                !matches!(task.feed, Feed::Dataset { .. }),
            )?,
        };
        let frame_stack =
            (!matches!(task.feed, Feed::Dataset { .. })).then(|| wanted.frame_stack.unwrap_or(1));
        // The spaces of a saved run are stacked already.
        let observations = task
            .spaces
            .observations
            .stacked(frame_stack.filter(|_| task.resumed.is_none()).unwrap_or(1));
        let spaces = Spaces { observations, ..task.spaces.clone() };
        spaces.validate()?;
        let mut planner = Planner {
            task: &Task { spaces: &spaces, ..*task },
            extensions: &config.extensions,
            seed: config.seed.unwrap_or(0),
            user: &config.settings,
            chosen: config.chosen(),
            wanted,
            in_effect: Settings { frame_stack, ..Settings::default() },
            packing: Packing::new(
                &spaces.observations,
                Vec::new(),
                spaces.candidates.map(|list| list.field),
            ),
            memory: None,
            given_policy: None,
            objectives: Vec::new(),
            claimed_bytes: Cell::default(),
        };
        planner.choose_approximator(config)?;
        planner.note_shaping();

        ensure!(
            planner.is_network() || !(planner.decides() || spaces.observations.has_sequence()),
            "factored actions, `candidates` and a `Sequence` need approximator = \"network\""
        );
        let encoder = planner.encoder()?;
        let method = planner.method(encoder.as_ref())?;
        planner.require_structure(&method)?;
        planner.plan_memory(&method)?;
        let selection = planner.selection(&method)?;
        let sampler = planner.sampler(&method)?;
        let (rate, target_updates) =
            (planner.learning_rate(&method, encoder.as_ref()), planner.target_updates(&method)?);
        let mut actor = planner.actor(&method)?;
        let perturbation = actor.explorer.perturbation();
        let members = method.members(perturbation)?;
        let values = planner.values(encoder, &method, perturbation)?;
        let update = planner.update(&method, sampler, values.head_needs(), rate)?;
        actor.keeps_masks = update.needs(Need::CurrentValues) || actor.entries > 0;
        // A model's outcomes draw their next actions themselves.
        actor.chooses_ahead |= update.needs(Need::NextAction) && !method.uses_model;
        planner.actors(members)?;
        planner.warm_start(method.backup.is_some())?;
        let running = planner.running(method.backup.is_some())?;
        let recorder =
            Recorder::new(take!(planner.max_value), planner.in_effect.initial_value.unwrap_or(0.0));
        planner.refuse_unused()?;

        let (hardware, mut rng) =
            (Hardware::new(planner.workload(&values)), planner.rng("initial weights"));
        let Planner { packing, in_effect: settings, claimed_bytes, given_policy, memory, .. } =
            planner;
        let metadata = Metadata {
            duration: settings.duration.clone(),
            ..Metadata::new(spaces, method.backup.is_some(), settings.policy.is_some())
        };
        let make_learner = Box::new(move || {
            let members = (0..members)
                .map(|_| values.make(&metadata.spaces.observations, &mut rng))
                .collect();
            let (q, gamma, clips_rewards) =
                (Ensemble::new(members, target_updates), method.gamma, method.clips_rewards);
            Learner {
                max_visited: Visited::capacity(&metadata.spaces),
                metadata,
                updates: 0,
                packing,
                gamma,
                clips_rewards,
                q,
                actor,
                memories: memory.map(Memories::new),
                update,
                selection,
                guide: None,
                stats: Default::default(),
                recorder,
                hardware,
                scratch: Default::default(),
            }
        });
        Ok(Self { make_learner, given_policy, running, settings, bytes: claimed_bytes.get() })
    }

    /// How many environments to ask for. The first must be made before their `spec` is known.
    pub fn lanes(config: &Config, spec: Option<&EnvSpec>) -> Result<usize> {
        config.chosen().check_ranges()?;
        let wanted = match spec {
            Some(spec) => wanted_settings(config, &spec.spaces, Some(&spec.defaults), true)?,
            None => config.chosen().or(config.preset()?.settings()),
        };
        Ok(wanted.n_envs.unwrap_or(1))
    }
}

/// What the preset adds to a network, if that `acts` in search of the best policy.
pub(super) fn acting_settings(config: &Config, spaces: &Spaces, acts: bool) -> Result<Settings> {
    let settings =
        config.preset()?.acting_settings(&config.chosen(), spaces.layout(), spaces.actions.n);
    Ok(if acts && !config.extensions.has_policy() { settings } else { Settings::default() })
}

/// The user's settings, over the environment's, over the preset's for these observations.
fn wanted_settings(
    config: &Config,
    spaces: &Spaces,
    defaults: Option<&Settings>,
    acts: bool,
) -> Result<Settings> {
    let (preset, chosen) =
        (config.preset()?, config.chosen().or(defaults.cloned().unwrap_or_default()));
    let for_acting = acting_settings(config, spaces, acts)?;
    let pictures = images::pictures(spaces, &chosen.clone().or(for_acting).or(preset.settings()));
    let for_images = images::are_large(&pictures).map(|is_large| preset.image_settings(is_large));
    let mut of_preset = for_images.unwrap_or_default().or(preset.settings());
    // A preset's epsilon suits only the optimiser that it names.
    if chosen.optimizer.zip(of_preset.optimizer).is_some_and(|(wanted, named)| wanted != named) {
        of_preset.optimizer_eps = None;
    }
    Ok(chosen.or(of_preset))
}

impl Planner<'_> {
    pub fn is_network(&self) -> bool {
        self.in_effect.approximator == Some(Approximator::Network)
    }

    pub fn claim_memory(&self, bytes: f64, part: &str, advice: &str) -> Result<()> {
        self.claimed_bytes.update(|claimed| claimed + bytes);
        require_memory(bytes, part, advice)
    }

    pub fn rng(&self, purpose: &str) -> Rng {
        random::stream(self.seed, purpose)
    }

    pub fn layout(&self) -> Layout {
        let Packing { numbers: width, pixel_bytes, .. } = self.packing;
        let (spaces, is_ragged) = (self.task.spaces, !self.packing.lists.is_empty());
        let entries = if self.decides() { spaces.entries() } else { 0 };
        Layout { width, pixel_bytes, actions: spaces.actions.n, entries, is_ragged }
    }

    pub fn explores_by(&self, exploration: Exploration) -> bool {
        self.wanted.exploration == Some(exploration)
    }

    /// Only records it. The guide is made once the task's names are known.
    fn warm_start(&mut self, has_action_values: bool) -> Result<()> {
        let acts = !matches!(self.task.feed, Feed::Dataset { .. });
        if acts
            && has_action_values
            && self.in_effect.policy.is_none()
            && take!(self.warm_start).is_some()
        {
            ensure!(self.in_effect.actors <= Some(1), "several `actors` take no `warm_start`");
        }
        Ok(())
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
