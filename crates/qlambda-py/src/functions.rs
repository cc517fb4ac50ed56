//! The user's Python functions as features, a policy and a rule.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::{exceptions::PyKeyboardInterrupt, prelude::*};
use qlambda::{DataTable, Extensions, Features, LOG_COLUMNS, PolicyFunction, UserError, WarmStart};

use crate::{errors::call, policy::Policy, tables::Data};

/// The fields of `qlambda._functions.Functions`. Each takes a flat observation, and gives a
/// vector whose length the Python half has checked.
#[derive(FromPyObject)]
pub struct Functions {
    features: Option<Py<PyAny>>,
    feature_count: usize,
    policy: Option<Py<PyAny>>,
    greedy: Option<Py<Policy>>,
    start_policy: Option<Py<Policy>>,
    #[pyo3(from_py_with = read_log)]
    start_log: Option<DataTable>,
    start_rule: Option<Py<PyAny>>,
}

fn read_log(log: &Bound<PyAny>) -> PyResult<Option<DataTable>> {
    log.extract::<Option<Data>>()?.map(|data| data.read(log.py(), LOG_COLUMNS)).transpose()
}

impl From<Functions> for Extensions {
    fn from(functions: Functions) -> Self {
        let count = functions.feature_count;
        Self {
            features: functions
                .features
                .map(|function| Arc::new(Function { function, count }) as _),
            policy: functions.policy.map(|function| Arc::new(Function { function, count: 0 }) as _),
            greedy: functions.greedy.map(|policy| policy.get().0.clone()),
            warm_start: (functions
                .start_policy
                .map(|policy| WarmStart::Policy(policy.get().0.clone().into())))
            .or(functions.start_log.map(|log| WarmStart::Log(log.into())))
            .or(functions.start_rule.map(|function| Function { function, count: 0 }.into_rule())),
        }
    }
}

struct Function {
    function: Py<PyAny>,
    count: usize,
}

impl Function {
    fn into_rule(self) -> WarmStart {
        WarmStart::Rule(Arc::new(move |observation| {
            let mut action = Vec::new();
            self.apply(observation, |entries| action.extend(entries)).map(|()| action)
        }))
    }

    fn apply(&self, observation: &[f32], take: impl FnOnce(&[f64])) -> Result<(), UserError> {
        call(|py| {
            // The learner cannot stop in the middle of an update. So on Ctrl-C the call is made
            // again, and the interrupt is raised anew for the next place that can take it.
            let attempt = || self.function.bind(py).call1((PyArray1::from_slice(py, observation),));
            let result = match attempt() {
                Err(raised) if raised.is_instance_of::<PyKeyboardInterrupt>(py) => {
                    let result = attempt();
                    py.import("_thread")?.call_method0("interrupt_main")?;
                    result
                }
                result => result,
            };
            take(result?.extract::<PyReadonlyArray1<f64>>()?.as_slice()?);
            Ok(())
        })
    }
}

impl Features for Function {
    fn count(&self) -> usize {
        self.count
    }

    fn encode(
        &self,
        observation: &[f32],
        emit: &mut dyn FnMut(usize, f64),
    ) -> Result<(), UserError> {
        self.apply(observation, |values| {
            values
                .iter()
                .enumerate()
                .filter(|(_, value)| **value != 0.0)
                .for_each(|(index, &value)| emit(index, value));
        })
    }
}

impl PolicyFunction for Function {
    fn probabilities(
        &self,
        observation: &[f32],
        probabilities: &mut [f64],
    ) -> Result<(), UserError> {
        self.apply(observation, |values| probabilities.copy_from_slice(values))
    }
}
