//! Making a new agent, and giving an agent its environments.

use super::{Agent, Envs, Journal, Judge, State, Tally, saving::Timers};
use crate::{
    Config, Dataset, Environment, Error, Result, Spaces,
    env::Runner,
    error::{ensure, invalid},
    learner::Learner,
    plan::{Feed, Plan, Task},
    run::Store,
};

impl Agent {
    /// An agent that trains in copies of `environment`.
    pub fn new(mut environment: Environment, config: &Config) -> Result<Self> {
        let training = Runner::new(environment.make(Plan::lanes(config)?)?)?;
        let task = Task {
            spaces: &training.spec.spaces,
            feed: Feed::Environments(training.lanes()),
            can_evaluate: environment.can_evaluate(),
            max_episode_steps: training.spec.max_episode_steps,
        };
        let mut agent = Self::for_task(&task, config)?;
        agent.connect_runner(environment, training)?;
        Ok(agent)
    }

    /// An agent for the user's own loop of [`explore`](Self::explore) and
    /// [`observe`](Self::observe).
    pub fn for_spaces(spaces: &Spaces, config: &Config) -> Result<Self> {
        Self::for_task(
            &Task { spaces, feed: Feed::Caller, can_evaluate: false, max_episode_steps: None },
            config,
        )
    }

    /// An agent that learns from fixed transitions. Each of its steps is one round of updates.
    pub fn for_dataset(dataset: &Dataset, config: &Config) -> Result<Self> {
        let (spaces, feed) = (&dataset.spaces, Feed::Dataset(dataset.len()));
        let mut agent = Self::for_task(
            &Task { spaces, feed, can_evaluate: false, max_episode_steps: None },
            config,
        )?;
        agent.state.learner.load(dataset);
        Ok(agent)
    }

    fn for_task(task: &Task, config: &Config) -> Result<Self> {
        let seed = config.seed.unwrap_or(0);
        ensure!(i64::try_from(seed).is_ok(), "`seed` must be below 2^63");
        let Plan { learner, running, settings } = Plan::new(config, task)?;
        let mut learner =
            Learner::new(learner, task.spaces.clone(), seed, settings.initial_value.unwrap_or(0.0));
        learner.attach(&config.extensions)?;
        let agent = Some(config.preset()?.name.to_owned());
        let state = State {
            config: Config { agent, seed: Some(seed), settings, ..config.clone() },
            running,
            learner,
            journal: if let Feed::Environments(lanes) = task.feed {
                Some(Journal::new(seed, lanes))
            } else {
                None
            },
            tally: Tally::new(),
            judge: Judge::new(seed),
            diagnostics: None,
            diagnosed_at: 0,
        };
        Ok(Self::assemble(state, Store::homeless(), 0.0))
    }

    pub(super) fn assemble(state: State, store: Store, seconds: f64) -> Self {
        let timers = Timers::new(seconds, state.learner.steps);
        Self { state, envs: None, store, timers, broken: None }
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
        let training = Runner::new(environment.make(lanes)?)?;
        self.spaces().require_same(&training.spec.spaces)?;
        ensure!(
            training.lanes() == lanes,
            "the agent was trained in {lanes} environments at once, but {} were given",
            training.lanes()
        );
        self.connect_runner(environment, training)
    }

    fn connect_runner(&mut self, source: Environment, mut training: Runner) -> Result<()> {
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
        let mut envs = Envs { source, training, in_step: false, evaluation: None, streams };
        if self.state.running.eval_every > 0 && envs.source.can_evaluate() {
            envs.for_evaluation()?;
        }
        (self.state.config.env, self.state.config.env_args) = name.unwrap_or_default();
        self.envs = Some(envs);
        Ok(())
    }
}
