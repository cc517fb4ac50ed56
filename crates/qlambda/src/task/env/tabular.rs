//! An MDP as an environment that samples from its table.

use std::{fs::File, io, path::Path, sync::Arc};

use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use super::{Env, EnvSpec, Environment, Step, builtin::Arguments};
use crate::{
    Error, Mdp, Result, UserError,
    base::{
        error::{ensure, invalid},
        random::{Rng, pick},
        settings::{Setting, Table, Value},
    },
};

/// Many models never end, and an episode has to.
const DEFAULT_LIMIT: u64 = 1000;

/// Samples episodes from an [`Mdp`], in the numbering of [`Mdp::spaces`].
#[derive(Clone, Debug)]
pub struct MdpEnv {
    mdp: Arc<Mdp>,
    spec: Arc<EnvSpec>,
    /// The running sum of the start states' probabilities.
    start_sums: Arc<[f64]>,
    /// A state whose rewards have standard normal noise, which no finite table can hold.
    noisy_state: Option<usize>,
    state: usize,
    rng: Rng,
    mask: Vec<bool>,
    /// Of the last step.
    duration: f64,
}

impl MdpEnv {
    /// Episodes begin in the model's start states, which it must have.
    pub fn new(mdp: Arc<Mdp>, max_episode_steps: Option<u64>) -> Result<Self> {
        ensure!(!mdp.starts().is_empty(), "the model does not say where episodes begin");
        let sums = mdp.starts().iter().scan(0.0, |sum, (_, chance)| {
            *sum += chance;
            Some(*sum)
        });
        Ok(Self {
            spec: Arc::new(EnvSpec { max_episode_steps, ..EnvSpec::new(mdp.spaces()) }),
            start_sums: sums.collect(),
            noisy_state: None,
            duration: 0.0,
            state: 0,
            rng: Rng::seed_from_u64(0),
            mask: vec![true; mdp.actions()],
            mdp,
        })
    }

    pub(super) fn with_noise_in(self, state: usize) -> Self {
        Self { noisy_state: Some(state), ..self }
    }

    pub(super) fn with_threshold(mut self, threshold: f64) -> Self {
        Arc::make_mut(&mut self.spec).reward_threshold = Some(threshold);
        self
    }

    fn enter(&mut self, state: usize, observation: &mut [f32]) {
        self.state = state;
        self.mdp.observe(state, observation);
        if self.mdp.restricts_actions() {
            self.mdp.write_mask(state, &mut self.mask);
        }
    }
}

impl Env for MdpEnv {
    fn spec(&self) -> EnvSpec {
        (*self.spec).clone()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        self.rng = Rng::seed_from_u64(seed);
        let uniform: f64 = self.rng.random();
        let index = self.start_sums.partition_point(|&sum| sum <= uniform);
        self.enter(self.mdp.starts()[index.min(self.start_sums.len() - 1)].0, observation);
        Ok(())
    }

    fn step(&mut self, action: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        let (mdp, index) = (&self.mdp, self.spec.spaces.actions.index(action));
        let choice = index.and_then(|index| mdp.choice(self.state, index));
        let choice = choice.ok_or_else(|| {
            format!("state {} does not offer action {action}", mdp.state_name(self.state))
        })?;
        let outcomes = mdp.outcome_range(choice);
        let picked =
            outcomes.start + pick(mdp.probabilities[outcomes].iter().copied(), self.rng.random());
        let outcome = mdp.outcome(choice, picked);
        let spread: f64 = if mdp.is_continuous { self.rng.sample(Exp1) } else { 1.0 };
        self.duration = spread * mdp.outcome_duration(choice, picked);
        let noisy = self.noisy_state == Some(self.state);
        let noise = if noisy { self.rng.sample(StandardNormal) } else { 0.0 };
        self.enter(outcome.next_state, observation);
        Ok(Step::new(outcome.reward + noise, outcome.terminated))
    }

    fn duration(&self) -> Option<f64> {
        self.mdp.has_durations().then_some(self.duration)
    }

    fn action_mask(&self) -> Option<&[bool]> {
        self.mdp.restricts_actions().then_some(&self.mask)
    }

    fn model(&self) -> Option<Arc<Mdp>> {
        Some(self.mdp.clone())
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        rmp_serde::to_vec(&(self.state, &self.rng)).ok()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), UserError> {
        let state;
        (state, self.rng) = rmp_serde::from_slice(snapshot)?;
        if state >= self.mdp.states() {
            return Err("the snapshot is of another model".into());
        }
        self.enter(state, &mut [0.0]);
        Ok(())
    }
}

/// One state, a list of states, or a table of their weights.
struct NamedStates(Vec<(String, f64)>);

impl Setting for NamedStates {
    fn expected() -> String {
        "a state, a list of states, or weights as in {new = 0.9, worn = 0.1}".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let named =
            |value: &Value| (value.as_str().map_or_else(|| value.to_string(), str::to_owned), 1.0);
        Some(Self(match value {
            Value::Table(weights) => weights
                .iter()
                .map(|(name, weight)| Some((name.clone(), f64::from_value(weight)?)))
                .collect::<Option<_>>()?,
            Value::Array(states) => states.iter().map(named).collect(),
            state => vec![named(state)],
        }))
    }

    fn to_value(&self) -> Value {
        Value::Table(
            self.0.iter().map(|(name, weight)| (name.clone(), weight.to_value())).collect(),
        )
    }
}

/// The arguments that every model takes as an environment.
struct Episodes {
    start: Option<NamedStates>,
    limit: Option<u64>,
}

impl Episodes {
    fn read(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self {
            start: arguments.optional("start")?,
            limit: arguments.time_limit(Some(DEFAULT_LIMIT))?,
        })
    }

    fn of(&self, mut mdp: Arc<Mdp>) -> Result<MdpEnv> {
        let starts = match &self.start {
            Some(NamedStates(named)) => {
                let find = mdp.state_finder();
                let index = |name: &str| match mdp.schema() {
                    Some(_) => mdp.state_labels().require(name, "start state"),
                    None => find(name)
                        .ok_or_else(|| invalid!("the start state `{name}` is not in the model")),
                };
                named
                    .iter()
                    .map(|(name, weight)| Ok((index(name)?, *weight)))
                    .collect::<Result<_>>()?
            }
            None => mdp.starts_or_first(),
        };
        if starts != mdp.starts() {
            mdp = Arc::new(Arc::unwrap_or_clone(mdp).with_starts(&starts)?);
        }
        let (schema, mut env) = (mdp.schema(), MdpEnv::new(mdp, self.limit)?);
        Arc::make_mut(&mut env.spec).schema = schema.map(Arc::new);
        Ok(env)
    }
}

impl Environment {
    /// Samples episodes from a model. It takes the arguments `start` and `max_episode_steps`.
    pub fn from_model(mdp: Arc<Mdp>, args: &Table) -> Result<Self> {
        let mut arguments = Arguments::new(args);
        let episodes = Episodes::read(&mut arguments)?;
        arguments.refuse_unknown("a model")?;
        let env = episodes.of(mdp)?;
        Ok(Self::from_fn(move || env.clone()))
    }
}

/// The environment of an MDP file, which also takes `terminal`.
pub(super) fn from_file(path: &Path, args: &Table) -> Result<Environment> {
    let mut arguments = Arguments::new(args);
    let episodes = Episodes::read(&mut arguments)?;
    let terminal: Option<NamedStates> = arguments.optional("terminal")?;
    arguments.refuse_unknown("an MDP file")?;
    let terminal: Vec<String> =
        terminal.into_iter().flat_map(|states| states.0).map(|(name, _)| name).collect();
    let file = std::path::absolute(path).map_err(Error::io(path))?;
    let read = move |path: &Path, duration: Option<&str>| {
        episodes.of(Mdp::read_timed(path, &terminal, duration)?.into())
    };
    let (mut env, mut column) = (read(path, None)?, None);
    // The run must find the file again from any directory.
    let id = file
        .clone()
        .into_os_string()
        .into_string()
        .map_err(|_| invalid!("{} is not a UTF-8 path", path.display()))?;
    let mut sum = crc32c::Crc32cWriter::new(io::sink());
    File::open(path).and_then(|mut file| io::copy(&mut file, &mut sum)).map_err(Error::io(path))?;
    let mut environment = Environment::from_shaped_fn(move |shaping| {
        // The setting `duration` names a column, and is known only now.
        if shaping.duration != column && !env.mdp.is_continuous {
            (env, column) = (read(&file, shaping.duration.as_deref())?, shaping.duration.clone());
        }
        Ok(Box::new(env.clone()))
    })
    .named(&id, args);
    environment.checksum = Some(sum.crc32c());
    Ok(environment)
}
