//! Python's environments as the engine's. Python is entered once for each step of a batch.

use std::sync::Arc;

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::{intern, prelude::*, types::PyDict};
use qlambda::{
    Demand, Ending, EnvSpec, Environment, Frames, Mdp, Reset, Restart, Screen, Step, UserError,
    VecEnv,
};

use crate::{
    convert::{PlainSpaces, from_table, to_settings, to_table},
    errors::{call, set_up, to_python},
    planning,
    spaces::{grouped, stacked},
};

/// The fields of `qlambda._sources.Source`.
#[derive(FromPyObject)]
pub struct Source<'py> {
    id: Option<String>,
    args: Bound<'py, PyDict>,
    /// Makes a batch; `None` for a built-in environment or a file.
    make: Option<Py<PyAny>>,
    single_use: bool,
    model: Option<PyRef<'py, planning::Mdp>>,
}

impl Source<'_> {
    pub fn into_environment(self) -> qlambda::Result<Environment> {
        let args =
            to_table(&self.args).map_err(|error| qlambda::Error::Invalid(error.to_string()))?;
        if let Some(model) = self.model {
            return Environment::from_model(model.0.clone(), &args);
        }
        let Some(make) = self.make else {
            return Environment::from_id(self.id.as_deref().unwrap_or_default(), &args);
        };
        let mut environment = Environment::from_shaped_batches(move |demand, shaping| {
            set_up("making the environment", |py| {
                let Demand { lanes, threads, thread_limit, renders, processes, .. } = demand;
                let shaping = from_table(py, &shaping.to_settings().to_table())?;
                let demand = py.import("qlambda._batches")?.call_method1(
                    "Demand",
                    (lanes, threads, thread_limit, shaping, renders, processes),
                )?;
                Ok(Box::new(Batch::new(make.bind(py).call1((demand,))?)?) as _)
            })
        });
        if let Some(id) = &self.id {
            environment = environment.named(id, &args);
        }
        Ok(if self.single_use { environment.single_use() } else { environment })
    }
}

/// The training environment, evaluated on the other one if that is given.
pub fn pair(env: Source, eval_env: Option<Source>) -> PyResult<Environment> {
    let environment = env.into_environment().map_err(to_python)?;
    Ok(match eval_env {
        Some(other) => environment.evaluated_on(other.into_environment().map_err(to_python)?),
        None => environment,
    })
}

#[pyfunction]
pub fn is_file(id: &str) -> bool {
    Environment::is_file(id)
}

/// Those of an agent with these settings.
#[pyfunction]
pub fn spaces_of(env: Source, keys: &Bound<PyDict>) -> PyResult<String> {
    let (mut environment, settings) =
        (env.into_environment().map_err(to_python)?, to_settings(keys)?);
    environment.adapt_to(&settings);
    let EnvSpec { spaces, defaults, .. } = environment.make(1).map_err(to_python)?.spec();
    Ok(stacked(PlainSpaces(spaces), settings.frame_stack.or(defaults.frame_stack).unwrap_or(1)))
}

/// A `qlambda._batches.Batch`, whose methods fill its arrays and say whether there are masks.
struct Batch {
    object: Py<PyAny>,
    spec: EnvSpec,
    lanes: usize,
    restart: Restart,
    steps_on_its_own: bool,
    observations: Py<PyArray1<f32>>,
    masks: Py<PyArray1<bool>>,
    /// Reward, terminated, truncated and a lost life, of each lane in turn.
    results: Py<PyArray1<f64>>,
    /// Empty where steps have no durations.
    durations: Py<PyArray1<f64>>,
    /// `[lane, entry]`
    actions: Vec<i64>,
}

impl Batch {
    fn new(object: Bound<PyAny>) -> PyResult<Self> {
        let flat = |name| object.getattr(name)?.call_method1("reshape", (-1,));
        let spec = EnvSpec {
            defaults: to_settings(object.getattr("defaults")?.cast()?)?,
            spaces: object.getattr("spaces")?.extract::<PlainSpaces>()?.0,
            max_episode_steps: object.getattr("max_episode_steps")?.extract()?,
            reward_threshold: object.getattr("reward_threshold")?.extract()?,
            schema: None,
        };
        let restart = match object.getattr("restart_kind")?.extract::<String>()?.as_str() {
            "same-step" => Restart::SameStep,
            "next-step" => Restart::NextStep,
            _ => match object.getattr("steps_between_seeds")?.extract()? {
                0 => Restart::Seeded,
                steps => Restart::SeededAfter(steps),
            },
        };
        Ok(Self {
            spec,
            lanes: object.getattr("lanes")?.extract()?,
            restart,
            steps_on_its_own: object.getattr("steps_on_its_own")?.extract()?,
            observations: flat("observations")?.extract()?,
            masks: flat("masks")?.extract()?,
            results: flat("results")?.extract()?,
            durations: flat("durations")?.extract()?,
            actions: Vec::new(),
            object: object.unbind(),
        })
    }

    fn deliver(&self, py: Python, masked: Py<PyAny>, frames: &mut Frames) -> PyResult<()> {
        frames.observations.copy_from_slice(self.observations.bind(py).try_readonly()?.as_slice()?);
        frames.masked = masked.is_truthy(py)?;
        if frames.masked {
            frames.masks.copy_from_slice(self.masks.bind(py).try_readonly()?.as_slice()?);
        }
        Ok(())
    }
}

impl VecEnv for Batch {
    fn spec(&self) -> EnvSpec {
        self.spec.clone()
    }

    fn lanes(&self) -> usize {
        self.lanes
    }

    fn restart_kind(&self) -> Restart {
        self.restart
    }

    fn parallel_lanes(&self) -> usize {
        Python::attach(|py| self.object.getattr(py, "parallel_lanes")?.extract(py)).unwrap_or(1)
    }

    fn reset(&mut self, seeds: &[u64], frames: &mut Frames) -> Result<(), UserError> {
        call(|py| {
            self.deliver(py, self.object.call_method1(py, intern!(py, "reset"), (seeds,))?, frames)
        })
    }

    fn restart(&mut self, resets: &[Option<Reset>], frames: &mut Frames) -> Result<(), UserError> {
        let seeds: Vec<_> = resets.iter().map(|reset| reset.and_then(Reset::seed)).collect();
        let lanes: Vec<_> = (0..self.lanes).filter(|&lane| resets[lane].is_some()).collect();
        call(|py| {
            self.deliver(
                py,
                self.object.call_method1(py, intern!(py, "restart"), (seeds, lanes))?,
                frames,
            )
        })
    }

    fn send(&mut self, actions: &[i64]) -> Result<(), UserError> {
        actions.clone_into(&mut self.actions);
        if self.steps_on_its_own {
            call(|py| self.object.call_method1(py, intern!(py, "send"), (actions,)).map(drop))?;
        }
        Ok(())
    }

    fn receive(&mut self, frames: &mut Frames) -> Result<(), UserError> {
        call(|py| {
            let actions = grouped(py, &self.spec.spaces, &self.actions)?;
            self.deliver(
                py,
                self.object.call_method1(py, intern!(py, "step"), (actions,))?,
                frames,
            )?;
            self.durations.bind(py).try_readonly()?.as_slice()?.clone_into(&mut frames.durations);
            let results = self.results.bind(py).try_readonly()?;
            for (step, &[reward, terminated, truncated, lost_life]) in
                frames.steps.iter_mut().zip(results.as_slice()?.as_chunks().0)
            {
                let ending = match Ending::from_flags(terminated != 0.0, truncated != 0.0) {
                    Ending::Continuing if lost_life != 0.0 => Ending::LifeLost,
                    ending => ending,
                };
                *step = Step { reward, ending };
            }
            Ok(())
        })
    }

    fn render(&mut self) -> Result<Option<Screen>, UserError> {
        call(|py| {
            let picture: Option<PyReadonlyArray3<u8>> =
                self.object.bind(py).call_method0("render")?.extract()?;
            let Some(picture) = picture else { return Ok(None) };
            let pixels = picture.as_slice()?.as_chunks().0.to_vec();
            Ok(Some(Screen { width: picture.shape()[1], pixels }))
        })
    }

    fn model(&mut self) -> Result<Option<Arc<Mdp>>, UserError> {
        call(|py| {
            Ok(self
                .object
                .call_method0(py, "model")?
                .extract::<Option<Py<planning::Mdp>>>(py)?
                .map(|mdp| mdp.get().0.clone()))
        })
    }
}
