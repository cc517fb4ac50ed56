//! The user's Python functions as features and as a policy.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::{exceptions::PyKeyboardInterrupt, prelude::*};
use qlambda::{Extensions, Features, PolicyFunction, UserError};

use crate::{errors::call, policy::Policy};

/// The fields of `qlambda._functions.Functions`. Each takes a flat observation, and gives a
/// vector whose length the Python half has checked.
#[derive(FromPyObject)]
pub struct Functions {
    features: Option<Py<PyAny>>,
    feature_count: usize,
    policy: Option<Py<PyAny>>,
    greedy: Option<Py<Policy>>,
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
        }
    }
}

struct Function {
    function: Py<PyAny>,
    count: usize,
}

impl Function {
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
