//! Fitted Q-iteration on a log of decisions.
//!
//! Each regression is an ordinary agent on a dataset: its target network holds the last
//! iteration's values. For a table the regression is a mean, so its fixed point is solved exactly.

mod assessment;
mod censoring;
mod encoding;
mod features;
mod following;
mod gain;
mod log;
mod logged_actions;
mod order;
mod outliers;
mod propensity;
mod regression;
mod report;
mod strata;
mod table;
mod trees;

use std::path::PathBuf;

pub use assessment::{Assessment, assess};
use log::{Log, Reading};

use crate::{
    Agent, Config, DataTable, FitReport, Monitor, Result, Settings,
    base::{
        duration::check_horizon,
        error::{ensure, invalid},
        settings::{Approximator, Preset},
    },
    run::Store,
};

/// How to read a log, and where to put the result.
#[derive(Clone, Debug, Default)]
pub struct FitOptions {
    /// The columns that describe a state. By default, those that have a `next_` twin.
    pub features: Vec<String>,
    /// A column that gives the order of each episode's rows, if the file does not.
    pub order_by: Option<String>,
    /// The run's folder.
    pub out: Option<PathBuf>,
}

/// What [`fit`] made.
pub struct Fit {
    /// Holds the policy.
    pub agent: Agent,
    /// What the data was, and how far the policy can be trusted.
    pub report: FitReport,
}

/// The columns by which the header of a log is found.
pub const LOG_COLUMNS: &[&str] = &["action", "reward", "cost"];

const DEFAULT_AGENT: &str = "q-learning";
/// Keys that a run may hold, but that need an environment or a longer life than a fit has.
const IDLE_KEYS: [&str; 7] = [
    "env",
    "env_args",
    "target_return",
    "eval_episodes",
    "eval_max_steps",
    "checkpoint_every",
    "callback_every",
];

/// All that a table or trees take.
const GENERAL_KEYS: [&str; 6] =
    ["approximator", "gamma", "duration", "min_support", "holdout", "threads"];

/// What the stages of one fit share.
struct Fitting<'a> {
    config: Config,
    approximator: Approximator,
    gamma: f64,
    min_support: Option<f64>,
    out: Option<PathBuf>,
    monitor: &'a mut dyn Monitor,
}

/// Learns a policy from a table with one row for each logged step. `config.steps` counts updates.
pub fn fit(
    data: DataTable,
    options: &FitOptions,
    config: &Config,
    monitor: &mut dyn Monitor,
) -> Result<Fit> {
    let mut config = config.clone();
    let settings = config.chosen();
    settings.check_ranges()?;
    let given = config.to_table();
    for key in IDLE_KEYS.into_iter().filter(|&key| !config.is_record || key == "target_return") {
        ensure!(
            !given.contains_key(key),
            "`{key}` would have no effect here: a log is fitted in one go, with no environment"
        );
    }
    // It is about the log, which the agent never reads.
    config.settings.max_reward = None;
    let preset = Preset::named(config.agent.get_or_insert(DEFAULT_AGENT.into()))?;
    let mut settings = settings.or(preset.settings());
    ensure!(
        settings.policy.is_none()
            && settings
                .estimate
                .is_none_or(|estimate| estimate == crate::base::settings::Estimate::ActionValues),
        "`fit` seeks the best policy, so it takes no `policy` and no state values"
    );
    if let Some(out) = &options.out {
        Store::in_memory().require_free(out)?;
    }

    let gamma = settings.gamma.unwrap_or(0.99);
    ensure!(
        gamma != Settings::AUTO_GAMMA,
        "gamma = \"auto\" chooses by trying policies, which a log cannot do; give `gamma` a number"
    );
    let implied = (settings.features.is_some() || config.extensions.features.is_some())
        .then_some(Approximator::Linear);
    settings.approximator = settings
        .approximator
        .or(implied)
        .or(settings.has_memory().then_some(Approximator::Network));
    let reading = Reading::Fresh { may_use_trees: gradient_key(&config)?.is_none() };
    let (log, approximator) = Log::read(data, options, &settings, gamma, reading)?;
    ensure!(
        !settings.has_memory() || log.episodes().len() < log.rows.len(),
        "`memory` needs rows that follow each other in episodes, but each row of this log stands alone; add a column `episode`"
    );
    let time: f64 = log.rows.records.iter().map(|record| record.duration).sum();
    if let Err(problem) = check_horizon(gamma, time / log.rows.len() as f64) {
        ensure!(settings.gamma.is_some(), "{problem}");
        monitor.warn(&problem);
    }
    log.doubt_propensities().iter().for_each(|doubt| monitor.warn(doubt));
    let holdout = settings.holdout.unwrap_or(0.2);
    let (training, held_out) = log.split(holdout, config.seed.unwrap_or(0));
    if held_out.is_none() && config.settings.holdout > Some(0.0) {
        monitor.warn("`holdout` has no effect, since the log is too short to be split");
    }
    config.inherited = config.inherited.or(Settings {
        approximator: Some(approximator),
        holdout: Some(holdout),
        ..Settings::default()
    });
    let mut fitting = Fitting {
        config,
        approximator,
        gamma,
        min_support: settings.min_support,
        out: options.out.clone(),
        monitor,
    };
    let (mut agent, estimate) = match approximator {
        Approximator::Table => fitting.fit_table(&log, &training, held_out.as_ref())?,
        _ => fitting.fit_by_regression(&training, held_out.as_ref())?,
    };
    let (report, explanation) =
        FitReport::new(&log, &agent.policy(), approximator, gamma, estimate)?;
    agent.learner_mut().metadata.report = Some((report.clone(), agent.steps()));
    agent.learner_mut().metadata.explanation = Some(explanation.into());
    agent.learner_mut().metadata.order_by = options.order_by.clone();
    fitting.save(&mut agent)?;
    Ok(Fit { agent, report })
}

/// A key that the user gave, and that only gradient steps use.
fn gradient_key(config: &Config) -> Result<Option<String>> {
    let has_agent = !config.is_record && config.preset()?.name != DEFAULT_AGENT;
    let keys = config.settings.to_table().into_iter().map(|(key, _)| key);
    let mut given =
        keys.chain(config.steps.map(|_| "steps".into())).chain(has_agent.then(|| "agent".into()));
    Ok(given.find(|key| !GENERAL_KEYS.contains(&key.as_str())))
}

impl Fitting<'_> {
    fn refuse_gradient_settings(&self, method: &str) -> Result<()> {
        gradient_key(&self.config)?.map_or(Ok(()), |key| Err(invalid!(
            "`{key}` would have no effect here: this log is fitted with {method}; set approximator = \"network\" to change that"
        )))
    }

    fn save(&self, agent: &mut Agent) -> Result<()> {
        self.out.iter().try_for_each(|out| agent.save(out))
    }
}
