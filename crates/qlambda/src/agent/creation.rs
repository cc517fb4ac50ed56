//! Making a new agent, and giving an agent its environments.

use super::{Agent, Envs, Evaluator, Journal, State, Tally, bounds::Bounds, saving::Timers};
use crate::{
    Config, Dataset, Environment, Error, Result, Spaces,
    env::Runner,
    error::{ensure, invalid},
    learner::Learner,
    plan::{Feed, Plan, Task},
    run::Store,
    settings::Device,
};

impl Agent {
    /// An agent that trains in copies of `environment`.
    pub fn new(mut environment: Environment, config: &Config) -> Result<Self> {
        environment.adapt_to(&config.chosen());
        let first_guess = Plan::lanes(config, None)?;
        let mut training = Runner::new(environment.make(first_guess)?)?;
        let lanes = Plan::lanes(config, Some(&training.spec))?;
        if lanes != first_guess && environment.can_make_more() {
            drop(training);
            training = Runner::new(environment.make(lanes)?)?;
        }
        let task = Task::in_copies_of(&environment, &training.spec, training.lanes());
        let mut agent = Self::for_task(&task, config)?;
        agent.state.learner.schema.clone_from(&training.spec.schema);
        let training = training.stacked_like(agent.spaces())?;
        agent.connect_runner(environment, training, false)?;
        Ok(agent)
    }

    /// An agent for the user's own loop of [`explore`](Self::explore) and
    /// [`observe`](Self::observe).
    pub fn for_spaces(spaces: &Spaces, config: &Config) -> Result<Self> {
        Self::for_task(
            &Task {
                spaces,
                feed: Feed::Caller,
                defaults: None,
                can_evaluate: false,
                can_make_more: false,
            },
            config,
        )
    }

    /// An agent that learns from fixed transitions. Each of its steps is one round of updates.
    pub fn for_dataset(dataset: &Dataset, config: &Config) -> Result<Self> {
        Self::for_transitions(dataset, false, config)
    }

    /// The main agent of a fit, for which the settings of fitting are in effect.
    pub(crate) fn for_log(dataset: &Dataset, config: &Config) -> Result<Self> {
        Self::for_transitions(dataset, true, config)
    }

    fn for_transitions(dataset: &Dataset, is_fit: bool, config: &Config) -> Result<Self> {
        let task = Task {
            spaces: &dataset.spaces,
            feed: Feed::Dataset { dataset, is_fit },
            defaults: None,
            can_evaluate: false,
            can_make_more: false,
        };
        let mut agent = Self::for_task(&task, config)?;
        agent.state.learner.load(dataset);
        Ok(agent)
    }

    fn for_task(task: &Task, config: &Config) -> Result<Self> {
        let seed = config.seed.unwrap_or(0);
        ensure!(i64::try_from(seed).is_ok(), "`seed` must be below 2^63");
        let Plan { spaces, learner, running, settings, .. } = Plan::new(config, task)?;
        let mut learner =
            Learner::new(learner, spaces, seed, settings.initial_value.unwrap_or(0.0));
        learner.attach(&config.extensions)?;
        let agent = Some(config.preset()?.name.to_owned());
        let state = State {
            config: Config {
                agent,
                seed: Some(seed),
                settings,
                inherited: Default::default(),
                ..config.clone()
            },
            running,
            learner,
            journal: if let Feed::Environments(lanes) = task.feed {
                Some(Journal::new(seed, lanes))
            } else {
                None
            },
            evaluates_elsewhere: false,
            model_checksum: None,
            stacks: Vec::new(),
            tally: Tally::new(),
            judge: Evaluator::new(seed),
            diagnostics: None,
            diagnosed_at: 0,
            gpu: None,
        };
        let mut store = Store::homeless();
        if config.chosen().device.is_none() {
            store.warnings.extend(state.learner.gpu_hint());
        }
        Self::assemble(state, store, 0.0, true)
    }

    /// Unless the user `insists` on the device in the settings, the CPU may stand in for it.
    pub(super) fn assemble(
        mut state: State,
        mut store: Store,
        seconds: f64,
        insists: bool,
    ) -> Result<Self> {
        let mut settings = state.config.settings.clone();
        // `auto` chooses once, so a run that was saved on the CPU goes on there with the same bits.
        if !insists && state.gpu.is_none() && settings.device == Some(Device::Auto) {
            settings.device = Some(Device::Cpu);
        }
        let warning = state.learner.equip(&settings, insists)?;
        let earlier = std::mem::replace(&mut state.gpu, state.learner.gpu().map(str::to_owned));
        let has_moved = state.learner.updates > 0 && earlier != state.gpu;
        store.warnings.extend(warning.or_else(|| {
            let [was, is] = [&earlier, &state.gpu].map(|gpu| gpu.as_deref().unwrap_or("the CPU"));
            has_moved
                .then(|| format!("this run moves from {was} to {is}, which rounds differently"))
        }));
        let timers = Timers::new(seconds, state.learner.steps);
        Ok(Self {
            bounds: Bounds::new(&state.learner.spaces.observations, &state.config.settings),
            state,
            envs: None,
            store,
            timers,
            broken: None,
            actors: None,
            planned: Default::default(),
            reported_episodes: None,
        })
    }

    /// Gives a loaded agent its environment again. Episodes that were in progress are rebuilt
    /// when training goes on.
    pub fn connect(&mut self, mut environment: Environment) -> Result<()> {
        let journal = self.state.journal.as_ref();
        let lanes = journal
            .ok_or_else(|| {
                invalid!("this agent was not trained in an environment, so it cannot go on in one")
            })?
            .lanes();
        environment.adapt_to(self.settings());
        let training = Runner::new(environment.make(lanes)?)?.stacked_like(self.spaces())?;
        self.spaces().require_same(&training.spec.spaces)?;
        let names = self.state.learner.schema.as_ref().zip(training.spec.schema.as_ref());
        ensure!(
            names.is_none_or(|(own, given)| own == given),
            "the file's states or actions are not those that the agent was trained on, in the same order"
        );
        ensure!(
            training.lanes() == lanes,
            "the agent was trained in {lanes} environments at once, but {} were given",
            training.lanes()
        );
        let keeps_evaluation = environment.evaluates_elsewhere() || !self.state.evaluates_elsewhere;
        ensure!(
            keeps_evaluation || self.state.running.eval_every == 0,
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
            let own = config.env.as_deref().unwrap_or_default();
            ensure!(
                self.folder().is_none(),
                "this run is of {own} with {{{}}}, so it cannot go on in {id} with {{{}}}",
                config.env_args.to_string().trim(),
                args.to_string().trim()
            );
            may_differ = true;
        }
        if self.state.model_checksum.zip(environment.checksum()).is_some_and(|(was, is)| was != is)
        {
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
        if self.state.learner.needs_model() {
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
            self.state.learner.set_model(model);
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
        if self.state.running.eval_every > 0 && envs.source.can_evaluate() {
            envs.for_evaluation()?;
        }
        if let Some(name) = name {
            (self.state.config.env, self.state.config.env_args) = name;
        }
        self.state.model_checksum = envs.source.checksum();
        self.state.evaluates_elsewhere = envs.source.evaluates_elsewhere();
        self.envs = Some(envs);
        Ok(())
    }
}
