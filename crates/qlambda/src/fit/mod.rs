//! Fitted Q-iteration on a log of decisions.
//!
//! Each regression is an ordinary agent on a dataset: its target network holds the last
//! iteration's values. For a table the regression is a mean, so its fixed point is solved exactly.

mod log;
mod order;
mod regression;
mod report;
mod table;

use std::path::PathBuf;

use log::Log;
pub use report::{Coverage, Estimate, FitReport};

use crate::{
    Agent, Config, DataTable, Monitor, Result, Settings,
    error::ensure,
    run::Store,
    settings::{Approximator, Preset},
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

/// What the stages of one fit share.
struct Fitting<'a> {
    config: Config,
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
    ensure!(
        config.target_return.is_none(),
        "`target_return` would have no effect here: a log gives no environment to evaluate in"
    );
    let preset = Preset::named(config.agent.get_or_insert("q-learning".into()))?;
    let settings = settings.or(preset.settings());
    ensure!(
        settings.policy.is_none()
            && settings
                .estimate
                .is_none_or(|estimate| estimate == crate::settings::Estimate::ActionValues),
        "`fit` seeks the best policy, so it takes no `policy` and no state values"
    );
    if let Some(out) = &options.out {
        Store::homeless().require_free(out)?;
    }

    let gamma = settings.gamma.unwrap_or(0.99);
    let implied = (settings.features.is_some() || config.extensions.features.is_some())
        .then_some(Approximator::Linear);
    let (log, approximator) = Log::read(data, options, settings.approximator.or(implied), gamma)?;
    let holdout = settings.holdout.unwrap_or(0.2);
    let (training, held_out) = log.split(holdout, config.seed.unwrap_or(0));
    config.inherited = config.inherited.or(Settings {
        approximator: Some(approximator),
        holdout: Some(holdout),
        ..Settings::default()
    });
    let mut fitting = Fitting {
        config,
        gamma,
        min_support: settings.min_support,
        out: options.out.clone(),
        monitor,
    };
    let (mut agent, estimate) = match approximator {
        Approximator::Table => fitting.fit_table(&log, &training, held_out.as_ref())?,
        _ => fitting.fit_by_regression(&training, held_out.as_ref())?,
    };
    fitting.save(&mut agent)?;
    let report = FitReport::new(&log, &agent.policy(), approximator, gamma, estimate)?;
    Ok(Fit { agent, report })
}

impl Fitting<'_> {
    fn save(&self, agent: &mut Agent) -> Result<()> {
        self.out.iter().try_for_each(|out| agent.save(out))
    }
}
