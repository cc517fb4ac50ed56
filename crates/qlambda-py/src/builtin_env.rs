//! One built-in environment, for Gymnasium to wrap.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};
use qlambda::{BUILTIN_ENVS, Builtin, Ending, Env, UserError};

use crate::{
    convert::{describe, to_table},
    errors::to_python,
};

#[pyfunction]
pub fn builtin_ids() -> Vec<&'static str> {
    BUILTIN_ENVS.iter().map(|builtin| builtin.id).collect()
}

#[pyclass(frozen)]
pub struct BuiltinEnv {
    env: Mutex<Box<dyn Env>>,
    width: usize,
    #[pyo3(get)]
    max_episode_steps: Option<u64>,
    #[pyo3(get)]
    reward_threshold: Option<f64>,
}

fn refused(error: UserError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

impl BuiltinEnv {
    fn env(&self) -> MutexGuard<'_, Box<dyn Env>> {
        self.env.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl BuiltinEnv {
    #[new]
    fn new(id: &str, args: &Bound<PyDict>) -> PyResult<Self> {
        let args = to_table(args)?;
        let env = Builtin::named(id).and_then(|builtin| builtin.make(&args)).map_err(to_python)?;
        let spec = env.spec();
        let (max_episode_steps, reward_threshold) = (spec.max_episode_steps, spec.reward_threshold);
        Ok(Self {
            env: Mutex::new(env),
            width: spec.spaces.observations.width(),
            max_episode_steps,
            reward_threshold,
        })
    }

    fn spaces(&self) -> String {
        describe(&self.env().spec().spaces)
    }

    fn reset(&self, seed: u64) -> PyResult<Vec<f32>> {
        let mut observation = vec![0.0; self.width];
        self.env().reset(seed, &mut observation).map_err(refused)?;
        Ok(observation)
    }

    fn step(&self, action: i64) -> PyResult<(Vec<f32>, f64, bool)> {
        let mut observation = vec![0.0; self.width];
        let step = self.env().step(action, &mut observation).map_err(refused)?;
        Ok((observation, step.reward, step.ending == Ending::Terminated))
    }

    fn action_mask(&self) -> Option<Vec<bool>> {
        self.env().action_mask().map(<[bool]>::to_vec)
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        self.env().snapshot()
    }

    /// State, action, next state, probability, reward and whether it ends.
    fn model(&self) -> Vec<(usize, usize, usize, f64, f64, bool)> {
        let (Some(mdp), mut rows) = (self.env().model(), Vec::new()) else { return Vec::new() };
        for (state, action) in (0..mdp.states())
            .flat_map(|state| mdp.offered(state).map(move |action| (state, action)))
        {
            let outcomes = mdp.outcomes(state, action).into_iter().flatten();
            rows.extend(
                outcomes
                    .map(|o| (state, action, o.next_state, o.probability, o.reward, o.terminated)),
            );
        }
        rows
    }

    fn starts(&self) -> Vec<(usize, f64)> {
        self.env().model().map(|mdp| mdp.starts().to_vec()).unwrap_or_default()
    }
}
