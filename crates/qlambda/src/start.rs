//! Making an agent, which may start from a policy, a log or a rule.

use std::path::Path;

use crate::{
    Agent, Config, DataTable, Environment, FitOptions, LOG_COLUMNS, Policy, Result, Settings,
    Spaces, WarmStart,
    agent::imitate,
    base::error::invalid,
    fit,
    learner::{Guide, Teacher},
    policy::columns_of,
};

/// The setting `warm_start` where that is no file.
const GIVEN: &str = "given";

impl Agent {
    /// An agent that trains in copies of `environment`.
    pub fn new(environment: Environment, config: &Config) -> Result<Self> {
        Self::started(config, |config| Self::cold(environment, config))
    }

    /// An agent for the user's own loop of [`explore`](Self::explore) and
    /// [`observe`](Self::observe).
    pub fn for_spaces(spaces: &Spaces, config: &Config) -> Result<Self> {
        Self::started(config, |config| Self::cold_for_spaces(spaces, config))
    }

    fn started(config: &Config, make: impl FnOnce(&Config) -> Result<Self>) -> Result<Self> {
        let mut config = config.clone();
        let start = match (config.extensions.warm_start.clone(), config.chosen().warm_start) {
            (Some(start), _) => {
                config.settings.warm_start = Some(GIVEN.into());
                start
            }
            (None, Some(path)) => read(&path).map_err(blame)?,
            (None, None) => return make(&config),
        };
        if let WarmStart::Policy(policy) = &start
            && policy.schema().is_none()
        {
            let frame_stack = Some(policy.spaces().observations.frames().1);
            let shaping = Settings { frame_stack, ..policy.spaces().shaping().to_settings() };
            config.inherited = config.inherited.or(shaping);
        }
        let mut agent = make(&config)?;
        let mut teacher = agent.teacher(start, &config).map_err(blame)?;
        teacher.list_states(agent.spaces());
        if !teacher.is_imitated() && !teacher.has_stand_in(&agent.learner_mut().metadata) {
            agent.warn("with such observations `warm_start` only acts in training, and the policy is the agent's own from the start".into());
        }
        agent.learner_mut().start_with(Guide::new(teacher, config.seed.unwrap_or(0)))?;
        Ok(agent)
    }

    fn teacher(&mut self, start: WarmStart, config: &Config) -> Result<Teacher> {
        let mut policy = match start {
            WarmStart::Rule(rule) => {
                return Ok(Teacher::of_rule(Some(rule), &self.learner_mut().metadata, imitate));
            }
            WarmStart::Policy(policy) => Policy::clone(&policy),
            WarmStart::Log(log) => self.fitted(DataTable::clone(&log), config)?,
        };
        policy.attach(&config.extensions)?;
        let has_memory = self.settings().has_memory();
        Teacher::of_policy(&policy, &self.learner_mut().metadata, has_memory, imitate)
    }

    /// The features are the columns with a `next_` twin, or else those that are named after the observation's numbers.
    fn fitted(&mut self, log: DataTable, config: &Config) -> Result<Policy> {
        let has_twins = log.names().any(|name| log.has(&format!("next_{name}")));
        let named = columns_of(self.spaces().observations.frames().0, log.names());
        if !has_twins && named.is_empty() {
            return Err(invalid!(
                "no column of {} is named after a part of the observation, or has a `next_` twin; `fit` the log with its features, and start from that run",
                log.source()
            ));
        }
        if !has_twins && named.len() < self.spaces().observations.frames().0.width() {
            self.warn(format!(
                "`warm_start` finds no column for some of the observation, and uses only {}",
                named.join(", ")
            ));
        }
        let Settings { gamma, duration, threads, .. } = config.chosen();
        let settings = Settings {
            gamma: gamma.filter(|&gamma| (0.0..1.0).contains(&gamma)),
            duration: duration.filter(|column| log.has(column)),
            threads,
            holdout: Some(0.0),
            ..Settings::default()
        };
        let options = FitOptions {
            features: if has_twins { Vec::new() } else { named },
            ..FitOptions::default()
        };
        Ok(fit(
            log,
            &options,
            &Config { settings, seed: config.seed, ..Config::default() },
            &mut (),
        )?
        .agent
        .policy())
    }
}

fn read(path: &str) -> Result<WarmStart> {
    let file = Path::new(path);
    if path == GIVEN && !file.exists() {
        return Err(invalid!("it was given from Python or Rust, and must be given again"));
    }
    if file.is_dir() || file.extension().is_none_or(|ending| ending == "safetensors") {
        return Ok(WarmStart::Policy(Policy::load(file)?.into()));
    }
    Ok(WarmStart::Log(DataTable::read(file, LOG_COLUMNS)?.into()))
}

fn blame(error: crate::Error) -> crate::Error {
    match error {
        crate::Error::Invalid(problem) => invalid!("`warm_start`: {problem}"),
        other => other,
    }
}
