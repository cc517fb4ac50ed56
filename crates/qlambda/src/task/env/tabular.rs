//! An MDP as an environment that samples from its table.

use std::{fs::File, io, path::Path, sync::Arc};

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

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
const DEFAULT_FILE_LIMIT: u64 = 1000;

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
        observation[0] = self.mdp.state_labels().numbering().number(state) as f32;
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
        let outcomes = self
            .spec
            .spaces
            .actions
            .index(action)
            .and_then(|action| self.mdp.outcomes(self.state, action));
        let outcome = outcomes.and_then(|mut outcomes| {
            outcomes.nth(pick(outcomes.clone().map(|o| o.probability), self.rng.random()))
        });
        let outcome = outcome
            .ok_or_else(|| format!("state {} does not offer action {action}", self.state))?;
        let noisy = self.noisy_state == Some(self.state);
        let noise = if noisy { self.rng.sample(StandardNormal) } else { 0.0 };
        self.enter(outcome.next_state, observation);
        Ok(Step::new(outcome.reward + noise, outcome.terminated))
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

/// The environment of an MDP file, which takes `start`, `terminal` and `max_episode_steps`.
pub(super) fn from_file(path: &Path, args: &Table) -> Result<Environment> {
    let mut arguments = Arguments::new(args);
    let (start, terminal): (Option<NamedStates>, Option<NamedStates>) =
        (arguments.optional("start")?, arguments.optional("terminal")?);
    let limit = arguments.time_limit(Some(DEFAULT_FILE_LIMIT))?;
    arguments.refuse_unknown("an MDP file")?;
    let terminal: Vec<String> =
        terminal.into_iter().flat_map(|states| states.0).map(|(name, _)| name).collect();
    let mdp = Mdp::read(path, &terminal)?;
    let starts = match start {
        Some(NamedStates(named)) => named
            .iter()
            .map(|(name, weight)| Ok((mdp.state_labels().require(name, "start state")?, *weight)))
            .collect::<Result<_>>()?,
        None => Vec::from_iter(
            (0..mdp.states()).find(|&state| mdp.offered(state).len() > 0).map(|first| (first, 1.0)),
        ),
    };
    let schema = mdp.schema();
    let mut env = MdpEnv::new(Arc::new(mdp.with_starts(&starts)?), limit)?;
    Arc::make_mut(&mut env.spec).schema = Some(Arc::new(schema));
    // The run must find the file again from any directory.
    let id = std::path::absolute(path)
        .map_err(Error::io(path))?
        .into_os_string()
        .into_string()
        .map_err(|_| invalid!("{} is not a UTF-8 path", path.display()))?;
    let mut sum = crc32c::Crc32cWriter::new(io::sink());
    File::open(path).and_then(|mut file| io::copy(&mut file, &mut sum)).map_err(Error::io(path))?;
    let mut environment = Environment::from_fn(move || env.clone()).named(&id, args);
    environment.checksum = Some(sum.crc32c());
    Ok(environment)
}
