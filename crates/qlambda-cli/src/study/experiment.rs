//! Runs what a study describes, on all cores.

use qlambda::{
    Agent, Builtin, Config, Dataset, Ending, Error, Goal, Result, Sample,
    settings::{Table, Value, parse_value},
};
use rayon::prelude::*;

use crate::{progress::bar, signals::Signals};

pub type Measure = fn(&mut Agent, u64) -> Result<f64>;

/// One agent on one task, and what is measured as it learns.
#[derive(Clone)]
pub struct Run {
    pub env: &'static str,
    /// This and `settings` are the inside of a TOML inline table.
    pub env_args: String,
    pub settings: String,
    pub plan: Plan,
    /// Takes the agent, and the steps since the last measurement.
    pub measure: Measure,
}

#[derive(Clone, Copy)]
pub enum Plan {
    /// Measures after each of `count` episodes. A run that needs over `most_steps` has diverged.
    Episodes { count: u64, most_steps: u64 },
    /// Measures `count` times, with this many steps between.
    Steps { count: u64, between: u64 },
    /// Counts episodes until one has a measurement of 1 or more, but no more than `most`.
    EpisodesUntil { most: u64 },
    /// Learns from the outcomes of one action in the task's model, and measures `count` times.
    Dataset { action: usize, count: u64, updates_between: u64 },
}

pub struct Curve {
    pub label: String,
    shape: Shape,
}

enum Shape {
    History(Run),
    Sweep(Vec<(f64, Run)>),
}

impl Curve {
    /// Each measurement of a run in turn.
    pub fn history(label: impl ToString, run: Run) -> Self {
        Self { label: label.to_string(), shape: Shape::History(run) }
    }

    /// For each of `values`, the mean of all measurements of a run.
    pub fn sweep(
        label: impl ToString,
        values: impl IntoIterator<Item = f64>,
        run: impl Fn(f64) -> Run,
    ) -> Self {
        Self {
            label: label.to_string(),
            shape: Shape::Sweep(values.into_iter().map(|x| (x, run(x))).collect()),
        }
    }

    pub fn is_sweep(&self) -> bool {
        matches!(self.shape, Shape::Sweep(_))
    }
}

pub struct Point {
    pub x: f64,
    /// `None` if any run had diverged: a mean of the others would flatter the method.
    pub mean: Option<f64>,
    pub standard_error: Option<f64>,
    pub diverged: usize,
}

impl Point {
    fn over_seeds(x: f64, values: impl Iterator<Item = Option<f64>> + Clone) -> Self {
        let (count, diverged) =
            (values.clone().count() as f64, values.clone().filter(Option::is_none).count());
        let mean = values.clone().sum::<Option<f64>>().map(|sum| sum / count);
        // Squares of values that are blowing up would overflow.
        let spread = |mean: f64| {
            values.clone().flatten().fold(0.0, |norm: f64, value| norm.hypot(value - mean))
        };
        let standard_error =
            mean.filter(|_| count > 1.0).map(|mean| spread(mean) / ((count - 1.0) * count).sqrt());
        Self { x, mean, standard_error, diverged }
    }
}

/// The points of each curve. Every run uses the seeds from 0, so that curves share their luck.
pub fn measure(curves: &[Curve], seeds: u64, signals: &Signals) -> Result<Vec<Vec<Point>>> {
    let runs = curves
        .iter()
        .map(|curve| if let Shape::Sweep(runs) = &curve.shape { runs.len() } else { 1 });
    let progress = bar(
        runs.sum::<usize>() as u64 * seeds,
        "{bar:32.cyan/dim} {human_pos}/{human_len} runs  {eta} left",
    );
    let histories = |run: &Run| -> Result<Vec<_>> {
        let (config, args) = (run.config()?, table(&run.env_args));
        let history = |seed| {
            progress.inc(1);
            signals.exit_status().map_or_else(
                || run.history(&config.clone().seed(seed), &args),
                |_| Err(Error::Interrupted),
            )
        };
        (0..seeds).into_par_iter().map(history).collect()
    };
    let points = |curve: &Curve| match &curve.shape {
        Shape::History(run) => {
            let histories = histories(run)?;
            let point = |index: u64| {
                Point::over_seeds(
                    run.plan.time(index),
                    histories.iter().map(|h| h.get(index as usize).copied()),
                )
            };
            Ok((0..run.plan.count()).map(point).collect())
        }
        Shape::Sweep(runs) => runs
            .par_iter()
            .map(|(x, run)| {
                let mean = |history: &Vec<f64>| {
                    (history.len() as u64 == run.plan.count())
                        .then(|| history.iter().sum::<f64>() / history.len() as f64)
                };
                Ok(Point::over_seeds(*x, histories(run)?.iter().map(mean)))
            })
            .collect(),
    };
    curves.par_iter().map(points).collect()
}

fn table(inside: &str) -> Table {
    match parse_value(&format!("{{{inside}}}")) {
        Value::Table(table) => table,
        _ => unreachable!("a study's settings are TOML"),
    }
}

impl Plan {
    /// Measurements in a whole history.
    fn count(self) -> u64 {
        match self {
            Self::Episodes { count, .. }
            | Self::Steps { count, .. }
            | Self::Dataset { count, .. } => count,
            Self::EpisodesUntil { .. } => 1,
        }
    }

    fn time(self, index: u64) -> f64 {
        match self {
            Self::Episodes { .. } | Self::EpisodesUntil { .. } => (index + 1) as f64,
            Self::Steps { between, .. } | Self::Dataset { updates_between: between, .. } => {
                ((index + 1) * between) as f64
            }
        }
    }

    fn goal(self, index: u64) -> Goal {
        let episodes = |most_steps| Goal { episodes: Some(index + 1), ..Goal::steps(most_steps) };
        match self {
            Self::Episodes { most_steps, .. } => episodes(most_steps),
            Self::EpisodesUntil { .. } => episodes(u64::MAX),
            Self::Steps { .. } | Self::Dataset { .. } => Goal::steps(self.time(index) as u64),
        }
    }
}

impl Run {
    fn config(&self) -> Result<Config> {
        let mut config: Config = "eval_every = 0\ncheckpoint_every = 0".parse()?;
        table(&self.settings).iter().try_for_each(|(key, value)| config.set(key, value))?;
        Ok(config)
    }

    /// The measurements, which end early if the run diverges.
    fn history(&self, config: &Config, args: &Table) -> Result<Vec<f64>> {
        let task = Builtin::named(self.env)?;
        let mut agent = match self.plan {
            Plan::Dataset { action, .. } => {
                Agent::for_dataset(&outcomes(task, args, action)?, config)?
            }
            _ => Agent::new(task.environment(args)?, config)?,
        };
        if let Plan::EpisodesUntil { most } = self.plan {
            for episodes in 0..most {
                let before = agent.steps();
                agent.advance(self.plan.goal(episodes), &mut ())?;
                let steps = agent.steps() - before;
                if (self.measure)(&mut agent, steps)? >= 1.0 {
                    return Ok(vec![(episodes + 1) as f64]);
                }
            }
            return Ok(vec![most as f64]);
        }
        let mut history = Vec::new();
        for goal in (0..self.plan.count()).map(|index| self.plan.goal(index)) {
            let before = agent.steps();
            match agent.advance(goal, &mut ()) {
                Err(Error::Diverged { .. }) => break,
                Err(error) => return Err(error),
                Ok(_) if goal.episodes.is_some() && agent.steps() == goal.steps => break,
                Ok(_) => {
                    let steps = agent.steps() - before;
                    history.push((self.measure)(&mut agent, steps)?);
                }
            }
        }
        Ok(history)
    }
}

/// One transition for each outcome of `action` in each state.
fn outcomes(task: &Builtin, args: &Table, action: usize) -> Result<Dataset> {
    let model = task
        .make(args)?
        .model()
        .ok_or_else(|| Error::Invalid(format!("{} has no model", task.id)))?;
    let mut dataset = Dataset::new(model.spaces())?;
    for state in 0..model.states() {
        for outcome in model.outcomes(state, action).into_iter().flatten() {
            dataset.push(Sample {
                observation: &[state as f32],
                action: action as i64,
                reward: outcome.reward,
                next_observation: &[outcome.next_state as f32],
                ending: Ending::from_flags(outcome.terminated, true),
                next_mask: None,
            })?;
        }
    }
    Ok(dataset)
}
