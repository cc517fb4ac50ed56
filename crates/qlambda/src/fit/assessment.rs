//! Estimates a saved policy's gain on a new log.

use super::{Fitting, Log, Reading, following::opinions, gain};
use crate::{
    Config, DataTable, Estimate, FitOptions, Gain, Monitor, Policy, Result, Settings,
    base::{
        error::{ensure, invalid},
        settings::{Approximator, Memory},
    },
};

/// A policy that an earlier release trained does not say what its values are discounted by.
const USUAL_GAMMA: f64 = 0.99;

/// How a policy compares with the decisions in a log, from [`assess`].
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Assessment {
    /// The policy's value less the log's own.
    pub gain: Gain,
    /// Those two values.
    pub estimate: Estimate,
    /// Their discount, which is the policy's.
    pub gamma: f64,
    /// Whether they are costs.
    pub costs: bool,
}

/// Estimates the gain of `policy` as [`fit`](super::fit) does, on all of a log that it was not fitted on. The log has
/// the policy's features, and `order_by` names a column that gives the order of each episode's rows.
pub fn assess(
    policy: &Policy,
    data: DataTable,
    order_by: Option<&str>,
    monitor: &mut dyn Monitor,
) -> Result<Assessment> {
    policy.require_action_values()?;
    let (spaces, source) = (policy.spaces(), data.source().to_owned());
    ensure!(
        spaces.columns().is_none() && spaces.observations.frames().1 == 1,
        "a gain is estimated for actions that are one number, and observations with no lists and no `frame_stack`"
    );
    ensure!(
        !policy.needs_mask() || !policy.metadata.known_masks.is_empty(),
        "this policy was trained with action masks, which a log does not hold"
    );
    let gamma =
        policy.gamma().or(policy.report().map(|report| report.gamma)).unwrap_or(USUAL_GAMMA);
    let schema = policy.table_schema().into_owned();
    schema.warnings(&data).iter().for_each(|warning| monitor.warn(warning));
    let options = FitOptions {
        features: schema.features().map(|(name, _)| name.into()).collect(),
        order_by: order_by
            .or(policy.metadata.order_by.as_deref().filter(|&name| data.has(name)))
            .map(String::from),
        out: None,
    };
    let settings = Settings {
        duration: policy.duration_key().map(String::from),
        memory: policy.has_memory().then_some(Memory::On),
        ..Settings::default()
    };
    let log = Log::read(data, &options, &settings, gamma, Reading::As(schema))?.0.in_pieces();
    log.doubt_propensities().iter().for_each(|doubt| monitor.warn(doubt));
    let fits = |numbers| spaces.observations.check(numbers);
    let mut checks = log
        .transitions()
        .map(|step| fits(step.observation.numbers).and(fits(step.next_observation.numbers)));
    checks.try_for_each(|checked| checked.map_err(|problem| invalid!("{source}: {problem}")))?;

    let has_indices = log.schema.features.iter().any(|feature| feature.is_indexed);
    let approximator = if has_indices { Approximator::Trees } else { Approximator::Network };
    let mut fitting = Fitting {
        config: Config::default(),
        approximator,
        gamma,
        min_support: None,
        out: None,
        monitor,
    };
    let opinions = opinions(policy, &log)?;
    let ratios = fitting.ratios(&log, &opinions, Some((&log, policy)))?;
    let (estimate, gain) = gain::estimate(&log, gamma, &opinions, &ratios);
    Ok(Assessment { gain, estimate, gamma, costs: log.schema.has_costs })
}
