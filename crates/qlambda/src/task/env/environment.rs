//! Where an agent gets its environments.

use super::{Builtin, Env, VecEnv, lanes::Lanes};
use crate::{
    Settings, Shaping,
    base::{
        error::{Result, ensure, invalid},
        machine,
        settings::Table,
    },
};

/// What is wanted of a new batch of environments.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Demand {
    /// Its size. Another is accepted unless the user set `n_envs`.
    pub lanes: usize,
    /// The most threads that it should compute on.
    pub threads: usize,
    /// The user's own limit, which also holds for lanes that only wait.
    pub thread_limit: Option<usize>,
    /// The levels into which it should cut continuous actions.
    pub action_bins: Option<usize>,
    /// Whether it will be asked to [`render`](VecEnv::render).
    pub renders: bool,
    /// The processes that it should step in, if the user chose. With 0 it stays in this one.
    pub processes: Option<usize>,
}

type Maker = Box<dyn FnMut(Demand, &Shaping) -> Result<Box<dyn VecEnv>> + Send>;

/// A way to make environments for training, and separate ones for evaluation.
pub struct Environment {
    /// The id and arguments from which the same environment can be made again.
    name: Option<(String, Table)>,
    pub(super) checksum: Option<u32>,
    make: Maker,
    evaluation: Evaluation,
    is_single_use: bool,
    thread_limit: Option<usize>,
    pub(crate) shaping: Shaping,
    processes: Option<usize>,
}

enum Evaluation {
    Alike,
    Other(Maker),
    Unavailable,
}

impl Environment {
    /// A built-in task with its default arguments.
    pub fn builtin(id: &str) -> Result<Self> {
        Builtin::named(id)?.environment(&Table::new())
    }

    /// Whether `id` is one that [`from_id`](Self::from_id) takes for a file.
    pub fn is_file(id: &str) -> bool {
        [".csv", ".tsv", ".npz", ".parquet", ".pq", ".xlsx", ".xlsm"]
            .iter()
            .any(|ending| id.to_lowercase().ends_with(ending))
    }

    /// A built-in task, or an MDP file.
    pub fn from_id(id: &str, args: &Table) -> Result<Self> {
        if Self::is_file(id) {
            super::tabular::from_file(id.as_ref(), args)
        } else {
            Builtin::named(id)?.environment(args)
        }
    }

    /// Calls `make` for each copy that is needed.
    pub fn from_fn<E: Env + 'static>(mut make: impl FnMut() -> E + Send + 'static) -> Self {
        Self::from_shaped_fn(move |_| Ok(Box::new(make())))
    }

    pub(crate) fn from_shaped_fn(
        mut make: impl FnMut(&Shaping) -> Result<Box<dyn Env>> + Send + 'static,
    ) -> Self {
        Self::from_shaped_batches(move |Demand { lanes, processes, .. }, shaping| {
            ensure!(processes <= Some(0), "`processes` needs an environment written in Python");
            Ok(Box::new(Lanes::new(
                (0..lanes).map(|_| make(shaping)).collect::<Result<_>>()?,
                shaping,
            )?))
        })
    }

    /// Calls `make` for each batch that is needed.
    pub fn from_batches(
        mut make: impl FnMut(Demand) -> Result<Box<dyn VecEnv>> + Send + 'static,
    ) -> Self {
        Self::from_shaped_batches(move |demand, _| make(demand))
    }

    /// The same for batches with entries, candidates or durations, whose spaces must be [`shaped`](crate::Spaces::shaped).
    pub fn from_shaped_batches(
        make: impl FnMut(Demand, &Shaping) -> Result<Box<dyn VecEnv>> + Send + 'static,
    ) -> Self {
        Self {
            name: None,
            checksum: None,
            make: Box::new(make),
            evaluation: Evaluation::Alike,
            is_single_use: false,
            thread_limit: None,
            shaping: Shaping::default(),
            processes: None,
        }
    }

    /// Records the id and arguments in the run's files.
    pub fn named(self, id: &str, args: &Table) -> Self {
        Self { name: Some((id.to_owned(), args.clone())), ..self }
    }

    /// Evaluates on `other` instead.
    pub fn evaluated_on(self, other: Self) -> Self {
        Self { evaluation: Evaluation::Other(other.make), ..self }
    }

    /// Says that only one batch exists, so that none is left for evaluation.
    pub fn single_use(self) -> Self {
        Self { evaluation: Evaluation::Unavailable, is_single_use: true, ..self }
    }

    /// The id and arguments from which it can be made again, if it has them.
    pub fn name(&self) -> Option<(&str, &Table)> {
        self.name.as_ref().map(|(id, args)| (id.as_str(), args))
    }

    /// That of the MDP file that it was read from, if it was.
    pub fn checksum(&self) -> Option<u32> {
        self.checksum
    }

    /// Makes a batch, with `lanes` environments if that can be chosen.
    pub fn make(&mut self, lanes: usize) -> Result<Box<dyn VecEnv>> {
        let demand = self.demand(lanes);
        (self.make)(demand, &self.shaping)
    }

    /// Makes later batches as an agent with these settings needs them.
    pub fn adapt_to(&mut self, settings: &Settings) {
        (self.thread_limit, self.shaping) = (settings.threads, Shaping::of(settings));
        self.processes = settings.processes;
    }

    fn demand(&self, lanes: usize) -> Demand {
        let Self { thread_limit, processes, .. } = *self;
        Demand {
            lanes,
            threads: machine::threads(thread_limit),
            thread_limit,
            action_bins: self.shaping.action_bins,
            renders: false,
            processes,
        }
    }

    pub(crate) fn make_for_watching(&mut self) -> Result<Box<dyn VecEnv>> {
        let demand = Demand { renders: true, ..self.demand(1) };
        (self.make)(demand, &self.shaping)
    }

    /// Its transition probabilities, if it has a model.
    pub fn model(&mut self) -> Result<Option<std::sync::Arc<crate::Mdp>>> {
        self.make(1)?.model().map_err(crate::Error::user("reading the environment's model"))
    }

    pub(crate) fn evaluates_elsewhere(&self) -> bool {
        matches!(self.evaluation, Evaluation::Other(_))
    }

    pub(crate) fn can_make_more(&self) -> bool {
        !self.is_single_use
    }

    pub(crate) fn can_evaluate(&self) -> bool {
        !matches!(self.evaluation, Evaluation::Unavailable)
    }

    pub(crate) fn make_for_evaluation(&mut self, lanes: usize) -> Result<Box<dyn VecEnv>> {
        let demand = self.demand(lanes);
        match &mut self.evaluation {
            Evaluation::Alike => (self.make)(demand, &self.shaping),
            Evaluation::Other(make) => make(demand, &self.shaping),
            Evaluation::Unavailable => Err(invalid!(
                "evaluation never touches a training environment, and there is no other; pass `eval_env`"
            )),
        }
    }
}
