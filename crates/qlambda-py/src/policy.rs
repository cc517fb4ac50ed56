//! `qlambda._native.Policy`, and the batching that it shares with the agent.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use qlambda::{Evaluation, Schema, Spaces, Trial};

use crate::{
    convert::describe,
    environment::Source,
    errors::to_python,
    explanation::{Explained, explained},
    functions::Functions,
    monitor::PythonMonitor,
    tables::{Data, labels},
};

pub type Floats<'py> = PyReadonlyArray1<'py, f32>;
pub type Masks<'py> = Option<PyReadonlyArray1<'py, bool>>;

pub fn mask_slice<'a>(masks: &'a Masks) -> PyResult<Option<&'a [bool]>> {
    Ok(masks.as_ref().map(|masks| masks.as_slice()).transpose()?)
}

/// Applies `each` to every observation and its mask.
pub fn per_row<T>(
    spaces: &Spaces,
    observations: &[f32],
    masks: Option<&[bool]>,
    mut each: impl FnMut(&[f32], Option<&[bool]>) -> qlambda::Result<T>,
) -> qlambda::Result<Vec<T>> {
    let mut masks = masks.map(|masks| masks.chunks(spaces.actions.n));
    let rows = observations.chunks(spaces.observations.width());
    rows.map(|observation| each(observation, masks.as_mut().and_then(Iterator::next))).collect()
}

/// The numbers of the actions that `choose` writes for the observations, `[row, entry]`.
fn actions(
    spaces: &Spaces,
    observations: &[f32],
    masks: Option<&[bool]>,
    mut choose: impl FnMut(&[f32], Option<&[bool]>, &mut [usize]) -> qlambda::Result<()>,
) -> qlambda::Result<Vec<i64>> {
    let (mut indices, mut numbers) = (vec![0; spaces.entries()], Vec::new());
    per_row(spaces, observations, masks, |row, mask| {
        choose(row, mask, &mut indices)?;
        numbers.extend(indices.iter().map(|&index| spaces.actions.start + index as i64));
        Ok(())
    })?;
    Ok(numbers)
}

/// The fields of `qlambda.Evaluation`.
pub type Evaluated = (Vec<f64>, usize, Option<f64>);

pub fn evaluated(evaluation: Evaluation) -> Evaluated {
    let rate = evaluation.reward_rate();
    (evaluation.returns, evaluation.capped, rate)
}

#[pyclass(frozen)]
pub struct Policy(pub qlambda::Policy);

#[pymethods]
impl Policy {
    #[staticmethod]
    fn load(py: Python, path: PathBuf, last: bool) -> PyResult<Self> {
        let load =
            || if last { qlambda::Policy::load_last(path) } else { qlambda::Policy::load(path) };
        py.detach(load).map(Self).map_err(to_python)
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        qlambda::Policy::from_bytes(bytes).map(Self).map_err(to_python)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn export_onnx(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.export_onnx(path)).map_err(to_python)
    }

    fn with_functions(&self, functions: Functions) -> PyResult<Self> {
        let mut policy = self.0.clone();
        policy.attach(&functions.into()).map_err(to_python)?;
        Ok(Self(policy))
    }

    fn with_capacities(&self, capacities: Vec<usize>) -> PyResult<Self> {
        self.0.with_capacities(&capacities).map(Self).map_err(to_python)
    }

    fn needs_mask(&self) -> bool {
        self.0.needs_mask()
    }

    fn spaces(&self) -> String {
        describe(self.0.spaces())
    }

    fn weights(&self) -> Option<Vec<f64>> {
        self.0.weights().map(<[f64]>::to_vec)
    }

    fn names(&self) -> Option<Names> {
        Names::of(self.0.schema(), self.0.spaces())
    }

    /// As JSON.
    fn report(&self) -> Option<String> {
        self.0.report().map(|report| serde_json::json!(report).to_string())
    }

    fn count_unseen(&self, observations: Floats) -> PyResult<usize> {
        Ok(self.0.count_unseen(observations.as_slice()?))
    }

    fn gamma(&self) -> Option<f64> {
        self.0.gamma()
    }

    fn steps(&self) -> u64 {
        self.0.steps()
    }

    fn q_values<'py>(
        &self,
        py: Python<'py>,
        observations: Floats,
        masks: Masks,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (observations, masks) = (observations.as_slice()?, mask_slice(&masks)?);
        Ok(py
            .detach(|| self.0.q_values_under(observations, masks))
            .map_err(to_python)?
            .into_pyarray(py))
    }

    fn state_values(&self, py: Python, observations: Floats, masks: Masks) -> PyResult<Vec<f64>> {
        let (observations, masks) = (observations.as_slice()?, mask_slice(&masks)?);
        py.detach(|| self.0.state_values(observations, masks)).map_err(to_python)
    }

    fn act<'py>(
        &self,
        py: Python<'py>,
        observations: Floats,
        masks: Masks,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let (observations, masks) = (observations.as_slice()?, mask_slice(&masks)?);
        Ok(py.detach(|| self.0.act_batch(observations, masks)).map_err(to_python)?.into_pyarray(py))
    }

    /// The numbers of an action that the environment takes as these `values`, if there is one.
    fn encode_action(&self, values: Vec<f64>) -> Option<Vec<i64>> {
        let spaces = self.0.spaces();
        Some(
            spaces
                .encode(&values)?
                .into_iter()
                .map(|index| spaces.actions.start + index as i64)
                .collect(),
        )
    }

    /// As JSON.
    fn assess(&self, py: Python, data: Data, order_by: Option<&str>) -> PyResult<String> {
        let (table, mut monitor) = (data.read(py, qlambda::LOG_COLUMNS)?, PythonMonitor::default());
        let assessed = py.detach(|| qlambda::assess(&self.0, table, order_by, &mut monitor));
        monitor.finish(assessed).map(|assessment| serde_json::json!(assessment).to_string())
    }

    fn explain(
        &self,
        py: Python,
        data: Option<Data>,
        env: Option<Source>,
        rules: Option<usize>,
    ) -> PyResult<Explained> {
        let rules = rules.unwrap_or(qlambda::Explanation::DEFAULT_RULES);
        let (schema, mut monitor) = (self.0.table_schema(), PythonMonitor::default());
        let features = Vec::from_iter(schema.features().map(|(name, _)| name));
        let table = data.map(|data| data.read(py, &features)).transpose()?;
        let environment = env.map(Source::into_environment).transpose().map_err(to_python)?;
        let result = py.detach(|| match (table, environment) {
            (Some(table), _) => self.0.explain_on(&table, rules),
            (_, Some(mut environment)) => self.0.explain_in(&mut environment, rules, &mut monitor),
            _ => self.0.explain(rules),
        });
        monitor.finish(result).map(explained)
    }

    fn state_width(&self) -> usize {
        self.0.state_width()
    }

    /// Acts after each row's state, which becomes the next one. Also gives the values.
    fn act_after<'py>(
        &self,
        py: Python<'py>,
        observations: Floats,
        masks: Masks,
        mut states: PyReadwriteArray1<f32>,
        rewards: Option<Vec<f64>>,
    ) -> PyResult<(Vec<i64>, Bound<'py, PyArray1<f64>>)> {
        let (observations, masks, mut actor) =
            (observations.as_slice()?, mask_slice(&masks)?, self.0.actor());
        let (mut states, mut rewards, mut values) =
            (states.as_slice_mut()?, rewards.into_iter().flatten(), Vec::new());
        let chosen = py.detach(|| {
            actions(self.0.spaces(), observations, masks, |row, mask, indices| {
                let state = states.split_off_mut(..self.0.state_width()).unwrap_or_default();
                actor.set_state(state)?;
                rewards.next().map_or(Ok(()), |reward| actor.observe_reward(reward))?;
                actor.act_indices(row, mask, indices)?;
                state.copy_from_slice(actor.state());
                values.extend(actor.values());
                Ok(())
            })
        });
        Ok((chosen.map_err(to_python)?, values.into_pyarray(py)))
    }

    /// Makes a state that `act_after` gave for `frame` remember the action with these numbers.
    fn override_action(
        &self,
        frame: Floats,
        mut state: PyReadwriteArray1<f32>,
        numbers: Vec<i64>,
    ) -> PyResult<()> {
        let (frame, state, mut actor) = (frame.as_slice()?, state.as_slice_mut()?, self.0.actor());
        let indices = Vec::from_iter(
            numbers.iter().map(|number| (number - self.0.spaces().actions.start) as usize),
        );
        actor
            .set_state(state)
            .and_then(|()| actor.override_action(frame, &indices))
            .map_err(to_python)?;
        state.copy_from_slice(actor.state());
        Ok(())
    }

    fn evaluate(
        &self,
        py: Python,
        env: Source,
        episodes: usize,
        seed: u64,
        max_steps: Option<u64>,
    ) -> PyResult<Evaluated> {
        let (mut environment, mut monitor) =
            (env.into_environment().map_err(to_python)?, PythonMonitor::default());
        let result = py.detach(|| {
            self.0.evaluate(
                &mut environment,
                Trial { seed, max_steps, ..Trial::of(episodes) },
                &mut monitor,
            )
        });
        monitor.finish(result).map(evaluated)
    }
}

/// The user's names for a policy's features and actions.
#[pyclass(frozen)]
pub struct Names {
    schema: Schema,
    /// Whether they are of a log. Those of an MDP file go with numbered states.
    #[pyo3(get)]
    is_fitted: bool,
}

impl Names {
    pub fn of(schema: Option<&Schema>, spaces: &Spaces) -> Option<Self> {
        schema.map(|schema| Self { schema: schema.clone(), is_fitted: schema.is_of_log(spaces) })
    }
}

#[pymethods]
impl Names {
    #[getter]
    fn features(&self) -> Vec<&str> {
        self.schema.features().map(|(name, _)| name).collect()
    }

    #[getter]
    fn has_costs(&self) -> bool {
        self.schema.has_costs()
    }

    fn actions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        labels(py, self.schema.actions())
    }

    /// The observations, and any warnings.
    fn encode<'py>(
        &self,
        py: Python<'py>,
        data: Data,
    ) -> PyResult<(Bound<'py, PyArray1<f32>>, Vec<String>)> {
        let table = data.read(py, &self.features())?;
        Ok((
            self.schema.encode(&table).map_err(to_python)?.into_pyarray(py),
            self.schema.warnings(&table),
        ))
    }

    fn masks(&self, py: Python, data: Data) -> PyResult<Vec<Option<Vec<bool>>>> {
        self.schema.masks(&data.read(py, &self.features())?).map_err(to_python)
    }
}
