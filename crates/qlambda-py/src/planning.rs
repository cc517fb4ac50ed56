//! `qlambda._native.Mdp`, `Solution` and `fit`.

use std::{path::PathBuf, sync::Arc};

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};
use qlambda::{FitOptions, FunctionOptions, LOG_COLUMNS, MDP_COLUMNS, Problem, StatePolicy};

use crate::{
    agent::config,
    dynamics::{self, Key},
    errors::to_python,
    explanation::{Explained, explained},
    functions::Functions,
    monitor::PythonMonitor,
    policy::Policy,
    tables::{Data, labels},
};

#[pyclass(frozen)]
pub struct Mdp(pub Arc<qlambda::Mdp>);

type Values<'py> = Vec<Bound<'py, PyAny>>;

fn pickling_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[derive(FromPyObject)]
enum GivenPolicy<'py> {
    Probabilities(PyReadonlyArray1<'py, f64>),
    /// With -1 for none.
    Actions(PyReadonlyArray1<'py, i64>),
    Greedy(PyRef<'py, Policy>),
    Table(Data<'py>),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options<'py> {
    gamma: f64,
    average: bool,
    tolerance: f64,
    horizon: Option<usize>,
    policy: Option<GivenPolicy<'py>>,
    method: String,
    max_iterations: u64,
    threads: Option<usize>,
}

#[pymethods]
impl Mdp {
    #[new]
    #[pyo3(signature = (data, terminal, starts, duration=None))]
    fn new(
        py: Python,
        data: Data,
        terminal: Vec<String>,
        starts: Vec<(usize, f64)>,
        duration: Option<String>,
    ) -> PyResult<Self> {
        let table = data.read(py, MDP_COLUMNS)?;
        let mdp = py.detach(|| {
            qlambda::Mdp::from_timed_table(table, &terminal, duration.as_deref())
                .and_then(|mdp| if starts.is_empty() { Ok(mdp) } else { mdp.with_starts(&starts) })
        });
        Ok(Self(Arc::new(mdp.map_err(to_python)?)))
    }

    /// With the states and the actions.
    #[staticmethod]
    fn from_function<'py>(
        outcomes: Bound<'py, PyAny>,
        starts: Vec<(Bound<'py, PyAny>, f64)>,
        actions: Bound<'py, PyAny>,
        options: (usize, bool, bool),
        display: Option<Py<PyAny>>,
    ) -> PyResult<(Self, Values<'py>, Values<'py>)> {
        let actions = match actions.extract::<Values>() {
            Ok(all) => dynamics::Actions::Listed(
                all.into_iter()
                    .map(|action| Key::new(action, "an action"))
                    .collect::<PyResult<_>>()?,
            ),
            Err(_) => dynamics::Actions::Found(actions),
        };
        let start = |(state, weight)| Ok((Key::new(state, "`start`")?, weight));
        let starts = starts.into_iter().map(start).collect::<PyResult<_>>()?;
        let ((max_states, costs, rates), mut monitor) = (options, PythonMonitor::showing(display));
        let (functions, options) = (
            &mut dynamics::Functions { outcomes, actions },
            FunctionOptions { max_states, costs, rates },
        );
        let reached = qlambda::Mdp::from_function(functions, starts, options, &mut monitor);
        let qlambda::Reached { mdp, states, actions } = monitor.finish(reached)?;
        let values = |keys: Vec<Key<'py>>| keys.into_iter().map(|key| key.value).collect();
        Ok((Self(Arc::new(mdp)), values(states), values(actions)))
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        rmp_serde::from_slice(bytes).map(Self).map_err(pickling_error)
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        rmp_serde::to_vec(&self.0).map_err(pickling_error)
    }

    fn with_actions(&self, count: usize) -> PyResult<Self> {
        Ok(Self(Arc::new((*self.0).clone().with_actions(count).map_err(to_python)?)))
    }

    fn states<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        labels(py, self.0.state_labels())
    }

    fn actions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        labels(py, self.0.action_labels())
    }

    fn has_durations(&self) -> bool {
        self.0.has_durations()
    }

    fn state_name(&self, state: usize) -> String {
        self.0.state_name(state).into()
    }

    fn terminal(&self) -> Vec<bool> {
        (0..self.0.states()).map(|state| self.0.offered(state).len() == 0).collect()
    }

    fn solve(
        &self,
        py: Python,
        options: Options,
        display: Option<Py<PyAny>>,
    ) -> PyResult<Solution> {
        let Options { gamma, average, tolerance, horizon, policy, method, max_iterations, threads } =
            options;
        let policy = match policy {
            None => Ok(None),
            Some(GivenPolicy::Table(Data::File(name))) if name.as_os_str() == "uniform" => {
                Ok(Some(StatePolicy::Uniform))
            }
            Some(GivenPolicy::Table(data)) => {
                StatePolicy::from_table(data.read(py, &["state", "action"])?, &self.0).map(Some)
            }
            Some(GivenPolicy::Greedy(policy)) => policy.0.in_model(&self.0).map(Some),
            Some(GivenPolicy::Actions(array)) => {
                let indices =
                    array.as_array().into_iter().map(|&index| usize::try_from(index).ok());
                Ok(Some(StatePolicy::Actions(indices.collect())))
            }
            Some(GivenPolicy::Probabilities(array)) => {
                Ok(Some(StatePolicy::Probabilities(array.as_array().to_vec())))
            }
        };
        let (policy, method) = (policy.map_err(to_python)?, method.parse().map_err(to_python)?);
        let (problem, mut monitor) = (
            Problem { gamma, average, tolerance, horizon, policy, method, max_iterations, threads },
            PythonMonitor::showing(display),
        );
        let solved = py.detach(|| qlambda::solve(&self.0, &problem, &mut monitor));
        monitor.finish(solved).map(Solution)
    }
}

#[pyclass(frozen)]
pub struct Solution(qlambda::Solution);

#[pymethods]
impl Solution {
    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        rmp_serde::from_slice(bytes).map(Self).map_err(pickling_error)
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        rmp_serde::to_vec(&self.0).map_err(pickling_error)
    }

    fn states<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        labels(py, self.0.mdp().state_labels())
    }

    fn actions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        labels(py, self.0.mdp().action_labels())
    }

    fn explain(&self, py: Python, rules: Option<usize>) -> PyResult<Explained> {
        let rules = rules.unwrap_or(qlambda::Explanation::DEFAULT_RULES);
        py.detach(|| self.0.explain(rules)).map(explained).map_err(to_python)
    }

    fn outcome(&self) -> (Option<f64>, u64, usize) {
        (self.0.error_bound, self.0.iterations, self.0.mdp().states())
    }

    fn values<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.0.values)
    }

    fn gain<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray1<f64>>> {
        self.0.gain.as_ref().map(|gain| PyArray1::from_slice(py, gain))
    }

    fn margins<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        py.detach(|| self.0.margins()).into_pyarray(py)
    }

    fn shares<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let mut monitor = PythonMonitor::default();
        let shares = py.detach(|| self.0.shares(&mut monitor));
        Ok(monitor.finish(shares)?.into_pyarray(py))
    }

    fn q<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(py.detach(|| self.0.q_values()).map_err(to_python)?.into_pyarray(py))
    }

    /// With -1 for a terminal state.
    fn policy<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(
            py,
            self.0.policy().map(|action| action.map_or(-1, |action| action as i64)),
        )
    }

    fn write(&self, py: Python, path: PathBuf, details: bool) -> PyResult<()> {
        let mut monitor = PythonMonitor::default();
        let written = py.detach(|| {
            let columns = if details { self.0.details(&mut monitor)? } else { Vec::new() };
            self.0.write_with(&path, &columns)
        });
        monitor.finish(written)
    }
}

#[pyfunction]
pub fn fit(
    py: Python,
    data: Data,
    options: (Vec<String>, Vec<String>, Option<String>, Option<PathBuf>),
    keys: &Bound<PyDict>,
    functions: Functions,
) -> PyResult<Policy> {
    let ((features, categorical, order_by, out), config) = (options, config(keys, functions)?);
    let (table, mut monitor) = (data.read(py, LOG_COLUMNS)?, PythonMonitor::default());
    let fitted = py.detach(|| {
        qlambda::fit(
            table.with_categorical(&categorical)?,
            &FitOptions { features, order_by, out },
            &config,
            &mut monitor,
        )
    });
    monitor.finish(fitted).map(|fit| Policy(fit.agent.policy()))
}
