//! Making a new agent, and giving an agent its environments.

use super::{Agent, Envs, EpisodeStats, Evaluator, Journal, Run, bounds::Bounds, saving::Timers};
use crate::{
    Config, Dataset, Environment, Error, Result, Settings, Shaping, Spaces,
    base::{
        error::{ensure, invalid},
        settings::{ActionHead, Device},
    },
    config::{Feed, Plan, Task},
    parts::features::Encoder,
    run::Store,
    task::env::Runner,
};

impl Run {
    pub(super) fn new(task: &Task, config: &Config) -> Result<Self> {
        let seed = config.seed.unwrap_or(0);
        ensure!(i64::try_from(seed).is_ok(), "`seed` must be below 2^63");
        let Plan { make_learner, given_policy, running, settings, .. } = Plan::new(config, task)?;
        let (mut learner, agent) = (make_learner(), Some(config.preset()?.name.to_owned()));
        learner.reserve()?;
        Ok(Self {
            config: Config {
                agent,
                seed: Some(seed),
                settings,
                inherited: Default::default(),
                ..config.clone()
            },
            running,
            learner,
            given_policy,
            dataset_rows: if let Feed::Dataset { rows, .. } = task.feed {
                Some(rows)
            } else {
                None
            },
            journal: if let Feed::Environments(lanes) = task.feed {
                Some(Journal::new(seed, lanes, task.spaces.entries()))
            } else {
                None
            },
            evaluates_elsewhere: false,
            model_checksum: None,
            stacks: Default::default(),
            stats: EpisodeStats::new(),
            evaluator: Evaluator::new(seed),
            diagnostics: None,
            diagnosed_at: 0,
            gpu: None,
        })
    }
}

impl Agent {
    pub(crate) fn cold(mut environment: Environment, config: &Config) -> Result<Self> {
        let (mut agent, training) = config.with_suitable_head(|settings| {
            environment.adapt_to(settings);
            let first_guess = Plan::lanes(config, None)?;
            let mut training = Runner::new(environment.make(first_guess)?)?;
            let lanes = Plan::lanes(config, Some(&training.spec))?;
            if lanes != first_guess && environment.can_make_more() {
                drop(training);
                training = Runner::new(environment.make(lanes)?)?;
            }
            let task = Task::in_copies_of(&environment, &training.spec, training.lanes());
            let (agent, can_be_joint) =
                (Self::for_task(&task, config), training.spec.spaces.can_be_joint());
            Ok((agent.map(|agent| (agent, training)), can_be_joint))
        })?;
        agent.run.learner.metadata.schema.clone_from(&training.spec.schema);
        let training = training.stacked_like(agent.spaces())?;
        agent.connect_runner(environment, training, false)?;
        Ok(agent)
    }

    pub(crate) fn cold_for_spaces(spaces: &Spaces, config: &Config) -> Result<Self> {
        let mut agent = config.with_suitable_head(|settings| {
            let spaces = spaces.clone().shaped(&Shaping::of(settings), false)?;
            Ok((Self::for_task(&Task::new(&spaces, Feed::Caller), config), spaces.can_be_joint()))
        })?;
        if agent.spaces().can_be_joint() && config.chosen().action_head.is_none() {
            agent.until_masked = Some(Box::new((spaces.clone(), config.clone())));
        }
        Ok(agent)
    }

    /// In the user's own loop, only the first mask shows whether masks name whole combinations. If it does,
    /// the agent begins again with joint values.
    pub fn follow_first_mask(&mut self, mask: Option<&[bool]>) -> Result<()> {
        let combinations = self.spaces().grid.as_ref().map(|grid| grid.combinations());
        let names_combinations = mask.map(<[bool]>::len) == combinations
            && combinations != Some(self.spaces().actions.n);
        let Some(made_from) = self.until_masked.take().filter(|_| names_combinations) else {
            return Ok(());
        };
        let (spaces, config) = *made_from;
        let joint = Settings { action_head: Some(ActionHead::Joint), ..Settings::default() };
        Self { run: self.run, bounds: self.bounds, .. } =
            Self::for_spaces(&spaces, &config.with(joint))?;
        Ok(())
    }

    /// An agent that learns from fixed transitions. Each of its steps is one round of updates.
    pub fn for_dataset(dataset: &Dataset, config: &Config) -> Result<Self> {
        Self::for_transitions(dataset, false, None, config)
    }

    /// With `is_fit`, it is the main agent of a fit, for which the settings of fitting are in effect.
    pub(crate) fn for_transitions(
        dataset: &Dataset,
        is_fit: bool,
        trees: Option<&Encoder>,
        config: &Config,
    ) -> Result<Self> {
        let feed = Feed::Dataset {
            rows: dataset.len(),
            observations: &dataset.rows.observations.numbers,
            is_fit,
            trees,
        };
        let mut agent = Self::for_task(&Task::new(&dataset.spaces, feed), config)?;
        agent.run.learner.fill(dataset);
        Ok(agent)
    }

    fn for_task(task: &Task, config: &Config) -> Result<Self> {
        let run = Run::new(task, config)?;
        let mut store = Store::in_memory();
        if config.chosen().device.is_none() {
            store.warnings.extend(run.learner.hardware.gpu_hint());
        }
        Self::assemble(run, store, 0.0, true)
    }

    /// Unless the device in the settings `is_required`, the CPU may replace it.
    pub(super) fn assemble(
        mut run: Run,
        mut store: Store,
        seconds: f64,
        is_required: bool,
    ) -> Result<Self> {
        let mut settings = run.config.settings.clone();
        // `auto` chooses once, so a run that was saved on the CPU goes on there with the same bits.
        if !is_required && run.gpu.is_none() && settings.device == Some(Device::Auto) {
            settings.device = Some(Device::Cpu);
        }
        let (device, warning) = run.learner.hardware.open(&settings, is_required)?;
        let earlier =
            std::mem::replace(&mut run.gpu, device.as_ref().map(|device| device.name().to_owned()));
        run.learner.move_to(device)?;
        let has_moved = run.learner.updates > 0 && earlier != run.gpu;
        store.warnings.extend(warning.or_else(|| {
            let [was, is] = [&earlier, &run.gpu].map(|gpu| gpu.as_deref().unwrap_or("the CPU"));
            has_moved
                .then(|| format!("this run moves from {was} to {is}, which rounds differently"))
        }));
        let timers = Timers::new(seconds, run.learner.steps());
        Ok(Self {
            bounds: Bounds::new(&run.learner.metadata.spaces.observations, &run.config.settings),
            run,
            envs: None,
            store,
            timers,
            broken: None,
            actors: None,
            planned: Default::default(),
            reported_episodes: None,
            unreported_endings: 0,
            until_masked: None,
        })
    }

    /// Gives a loaded agent its environment again. Episodes that were in progress are rebuilt
    /// when training goes on.
    pub fn connect(&mut self, mut environment: Environment) -> Result<()> {
        let journal = self.run.journal.as_ref();
        let lanes = journal
            .ok_or_else(|| {
                invalid!("this agent was not trained in an environment, so it cannot go on in one")
            })?
            .lanes();
        environment.adapt_to(self.settings());
        environment.shaping = self.run.learner.metadata.shaping();
        let training = Runner::new(environment.make(lanes)?)?.stacked_like(self.spaces())?;
        self.spaces().require_same(&training.spec.spaces)?;
        let names = self.run.learner.metadata.schema.as_ref().zip(training.spec.schema.as_ref());
        ensure!(
            names.is_none_or(|(trained, given)| trained == given),
            "the file's states or actions are not those that the agent was trained on, in the same order"
        );
        ensure!(
            training.lanes() == lanes,
            "the agent was trained in {lanes} environments at once, but {} were given",
            training.lanes()
        );
        let keeps_evaluation = environment.evaluates_elsewhere() || !self.run.evaluates_elsewhere;
        ensure!(
            keeps_evaluation || self.run.running.eval_every == 0,
            "this run was evaluated in an environment of its own; pass that `eval_env` again"
        );
        // Nothing tells whether a function makes the same environment as before. In the run's own
        // folder it must.
        let mut may_differ = self.folder().is_none()
            && (environment.name().is_none()
                || self.config().env.is_none()
                || environment.evaluates_elsewhere());
        let config = self.config();
        if let Some((id, args)) = environment.name().filter(|&(id, args)| {
            !config.is_for(id) || config.env.is_some() && *args != config.env_args
        }) {
            let trained = config.env.as_deref().unwrap_or_default();
            ensure!(
                self.folder().is_none(),
                "this run is of {trained} with {{{}}}, so it cannot go on in {id} with {{{}}}",
                config.env_args.to_string().trim(),
                args.to_string().trim()
            );
            may_differ = true;
        }
        if self.run.model_checksum.zip(environment.checksum()).is_some_and(|(was, is)| was != is) {
            ensure!(
                self.folder().is_none(),
                "{} was changed since this run began, so the run cannot go on in it",
                environment.name().map_or("the file", |(id, _)| id)
            );
            may_differ = true;
        }
        self.connect_runner(environment, training, may_differ)
    }

    fn connect_runner(
        &mut self,
        source: Environment,
        mut training: Runner,
        may_differ: bool,
    ) -> Result<()> {
        if self.settings().use_model == Some(true) {
            let model =
                training.env.model().map_err(Error::user("reading the environment's model"))?;
            let model = model.ok_or_else(|| {
                invalid!("`use_model` needs an environment with a model, and this one has none")
            })?;
            let states = if let crate::Space::Discrete(states) = self.spaces().observations {
                states.n
            } else {
                0
            };
            let fits = (model.states(), model.actions()) == (states, self.spaces().actions.n);
            ensure!(
                fits,
                "`use_model` needs observations and actions that are those of the environment's model"
            );
            ensure!(!model.has_durations(), "`use_model` cannot use a model with durations");
            self.run.learner.update.set_model(model);
        }
        let name = source.name().map(|(id, args)| (Some(id.to_owned()), args.clone()));
        let streams = vec![None; training.lanes()];
        let mut envs = Envs {
            source,
            training,
            in_step: false,
            evaluation: None,
            evaluation_lanes: 1,
            may_differ,
            streams,
        };
        if self.run.running.eval_every > 0 && envs.source.can_evaluate() {
            envs.for_evaluation()?;
        }
        if let Some(name) = name {
            (self.run.config.env, self.run.config.env_args) = name;
        }
        self.run.model_checksum = envs.source.checksum();
        self.run.evaluates_elsewhere = envs.source.evaluates_elsewhere();
        self.envs = Some(envs);
        Ok(())
    }
}
