//! `qlambda._native.Agent`.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use numpy::{IntoPyArray, PyArray1};
use pyo3::{exceptions::PyRuntimeError, prelude::*, types::PyDict};
use qlambda::{Config, Ending, Goal, Progress, Step, Stop, Trial};

use crate::{
    convert::{PlainSpaces, describe, from_table, to_table},
    environment::{Source, pair},
    errors::to_python,
    functions::Functions,
    monitor::PythonMonitor,
    policy::{Evaluated, Floats, Masks, Names, Policy, evaluated, mask_slice, per_row},
};

#[pyclass(frozen)]
pub struct Agent {
    agent: Mutex<qlambda::Agent>,
    /// What other threads see while the agent trains.
    last_progress: Mutex<Progress>,
}

pub fn config(keys: &Bound<PyDict>, functions: Functions) -> PyResult<Config> {
    let mut config = Config { extensions: functions.into(), ..Config::default() };
    to_table(keys)?
        .iter()
        .try_for_each(|(key, value)| config.set(key, value))
        .map_err(to_python)?;
    Ok(config)
}

impl Agent {
    /// Makes an agent while other Python threads run, and gives it a folder if one is named.
    fn make(
        py: Python,
        out: Option<PathBuf>,
        make: impl FnOnce() -> qlambda::Result<qlambda::Agent> + Send,
    ) -> PyResult<Self> {
        let agent = py
            .detach(|| out.into_iter().try_fold(make()?, qlambda::Agent::in_folder))
            .map_err(to_python)?;
        Ok(Self { last_progress: Mutex::new(agent.progress()), agent: Mutex::new(agent) })
    }

    fn lock(&self) -> PyResult<MutexGuard<'_, qlambda::Agent>> {
        self.agent.try_lock().map_err(|_| {
            PyRuntimeError::new_err(
                "the agent is busy in another call; use it from a callback instead",
            )
        })
    }

    fn current_progress(&self) -> Progress {
        match self.agent.try_lock() {
            Ok(agent) => agent.progress(),
            Err(_) => *self.last_progress.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// Works on the agent while other Python threads run.
    fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut qlambda::Agent) -> qlambda::Result<T> + Send,
    ) -> PyResult<T> {
        let agent = &mut *self.lock()?;
        py.detach(|| work(agent)).map_err(to_python)
    }
}

#[pymethods]
impl Agent {
    #[staticmethod]
    fn new(
        py: Python,
        env: Source,
        eval_env: Option<Source>,
        keys: &Bound<PyDict>,
        functions: Functions,
        out: Option<PathBuf>,
    ) -> PyResult<Self> {
        let (config, environment) = (config(keys, functions)?, pair(env, eval_env)?);
        Self::make(py, out, || qlambda::Agent::new(environment, &config))
    }

    #[staticmethod]
    fn for_spaces(
        py: Python,
        spaces: PlainSpaces,
        keys: &Bound<PyDict>,
        functions: Functions,
        out: Option<PathBuf>,
    ) -> PyResult<Self> {
        let config = config(keys, functions)?;
        Self::make(py, out, || qlambda::Agent::for_spaces(&spaces.0, &config))
    }

    #[staticmethod]
    fn resume(
        py: Python,
        run: PathBuf,
        keys: &Bound<PyDict>,
        functions: Functions,
    ) -> PyResult<Self> {
        let config = config(keys, functions)?;
        Self::make(py, None, || qlambda::Agent::resume(run, &config))
    }

    #[staticmethod]
    fn load(
        py: Python,
        run: PathBuf,
        keys: &Bound<PyDict>,
        functions: Functions,
    ) -> PyResult<Self> {
        let config = config(keys, functions)?;
        Self::make(py, None, || qlambda::Agent::load_with(run, &config))
    }

    fn require_spaces(&self, py: Python, spaces: PlainSpaces) -> PyResult<()> {
        self.with(py, |agent| agent.require_spaces(&spaces.0))
    }

    #[staticmethod]
    fn is_run(path: PathBuf) -> bool {
        qlambda::is_run(&path)
    }

    fn connect(&self, py: Python, env: Source, eval_env: Option<Source>) -> PyResult<()> {
        let environment = pair(env, eval_env)?;
        self.with(py, |agent| agent.connect(environment))
    }

    fn spaces(&self) -> PyResult<String> {
        Ok(describe(self.lock()?.spaces()))
    }

    fn names(&self) -> PyResult<Option<Names>> {
        let agent = self.lock()?;
        Ok(Names::of(agent.schema(), agent.spaces()))
    }

    fn config<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        from_table(py, &self.lock()?.config().to_table())
    }

    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        from_table(py, &self.lock()?.settings().to_table())
    }

    fn gpu(&self) -> PyResult<Option<String>> {
        Ok(self.lock()?.gpu().map(str::to_owned))
    }

    fn gamma(&self) -> PyResult<f64> {
        Ok(self.lock()?.gamma())
    }

    fn counts(&self) -> (u64, u64) {
        let progress = self.current_progress();
        (progress.steps, progress.updates)
    }

    /// As JSON, which gives every metric its name in one place.
    fn progress(&self) -> String {
        serde_json::json!(self.current_progress()).to_string()
    }

    fn total_after(&self, steps: u64) -> PyResult<u64> {
        Ok(self.lock()?.goal_after(steps).steps)
    }

    /// Trains until the goal or a callback is reached, and says whether it was a callback.
    fn advance(
        &self,
        py: Python,
        steps: u64,
        target_return: Option<f64>,
        pauses: bool,
    ) -> PyResult<bool> {
        let publish = |progress: &Progress| {
            *self.last_progress.lock().unwrap_or_else(PoisonError::into_inner) = *progress
        };
        let (agent, mut monitor) =
            (&mut *self.lock()?, PythonMonitor::for_training(pauses, &publish));
        publish(&agent.progress());
        let stop =
            py.detach(|| agent.advance(Goal { target_return, ..Goal::steps(steps) }, &mut monitor));
        Ok(monitor.finish(stop)? == Stop::Callback)
    }

    fn conclude(&self, py: Python) -> PyResult<()> {
        let (agent, mut monitor) = (&mut *self.lock()?, PythonMonitor::default());
        let result = py.detach(|| agent.conclude(&mut monitor));
        monitor.finish(result)
    }

    /// As JSON.
    fn diagnose(&self, py: Python) -> PyResult<String> {
        let (agent, mut monitor) = (&mut *self.lock()?, PythonMonitor::default());
        let result = py.detach(|| agent.diagnose(&mut monitor));
        monitor.finish(result).map(|findings| serde_json::json!(findings).to_string())
    }

    fn solved(&self) -> PyResult<Option<bool>> {
        Ok(self.lock()?.is_solved())
    }

    fn checkpoint(&self, py: Python) -> PyResult<()> {
        self.with(py, qlambda::Agent::checkpoint)
    }

    fn checkpoint_if_unsaved(&self, py: Python) -> PyResult<()> {
        self.with(py, |agent| if agent.has_unsaved_steps() { agent.checkpoint() } else { Ok(()) })
    }

    fn mark_disturbed(&self) -> PyResult<()> {
        self.lock().map(|mut agent| agent.mark_disturbed())
    }

    fn has_folder(&self) -> PyResult<bool> {
        Ok(self.lock()?.folder().is_some())
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.with(py, |agent| agent.save(path))
    }

    fn fingerprint(&self, py: Python) -> PyResult<u64> {
        self.with(py, |agent| Ok(agent.fingerprint()))
    }

    fn policy(&self, py: Python, best: bool) -> PyResult<Policy> {
        self.with(py, |agent| Ok(Policy(if best { agent.saved_policy() } else { agent.policy() })))
    }

    fn evaluate(
        &self,
        py: Python,
        episodes: usize,
        seed: u64,
        max_steps: Option<u64>,
    ) -> PyResult<Evaluated> {
        let (agent, mut monitor) = (&mut *self.lock()?, PythonMonitor::default());
        let result = py.detach(|| {
            agent.evaluate_with(Trial { seed, max_steps, ..Trial::of(episodes) }, &mut monitor)
        });
        monitor.finish(result).map(evaluated)
    }

    fn q_values<'py>(
        &self,
        py: Python<'py>,
        observations: Floats,
        masks: Masks,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (observations, masks) = (observations.as_slice()?, mask_slice(&masks)?);
        Ok(self
            .with(py, |agent| Ok(agent.q_values_under(observations, masks)?.to_vec()))?
            .into_pyarray(py))
    }

    fn state_values(&self, py: Python, observations: Floats, masks: Masks) -> PyResult<Vec<f64>> {
        let (observations, masks) = (observations.as_slice()?, mask_slice(&masks)?);
        self.with(py, |agent| {
            per_row(&agent.spaces().clone(), observations, masks, |row, mask| {
                agent.state_value(row, mask)
            })
        })
    }

    fn act<'py>(
        &self,
        py: Python<'py>,
        observations: Floats,
        masks: Masks,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let (observations, masks) = (observations.as_slice()?, mask_slice(&masks)?);
        Ok(self.with(py, |agent| agent.act_batch(observations, masks))?.into_pyarray(py))
    }

    fn explore(
        &self,
        py: Python,
        observation: Floats,
        mask: Masks,
        stream: usize,
    ) -> PyResult<Vec<i64>> {
        let (observation, mask) = (observation.as_slice()?, mask_slice(&mask)?);
        self.with(py, |agent| {
            agent.follow_first_mask(mask)?;
            let mut indices = vec![0; agent.spaces().entries()];
            agent.explore_indices(observation, mask, stream, &mut indices)?;
            Ok(indices
                .into_iter()
                .map(|index| agent.spaces().actions.start + index as i64)
                .collect())
        })
    }

    fn follow_first_mask(&self, py: Python, mask: Masks) -> PyResult<()> {
        let mask = mask_slice(&mask)?;
        self.with(py, |agent| agent.follow_first_mask(mask))
    }

    fn is_led(&self) -> PyResult<bool> {
        Ok(self.lock()?.is_led())
    }

    fn needs_mask(&self) -> PyResult<bool> {
        Ok(self.lock()?.needs_mask())
    }

    fn observe(
        &self,
        py: Python,
        result: (f64, bool, bool, Option<f64>, Option<Vec<f64>>),
        observation: Floats,
        mask: Masks,
        stream: usize,
    ) -> PyResult<Option<String>> {
        let (observation, mask) = (observation.as_slice()?, mask_slice(&mask)?);
        let step = Step { reward: result.0, ending: Ending::from_flags(result.1, result.2) };
        self.with(py, |agent| {
            agent
                .observe_taken(result.4.as_deref(), step, result.3, observation, mask, stream)
                .map(|()| agent.take_warning())
        })
    }
}
