//! What a fit took from the data, and how far its policy can be trusted.

use serde::{Deserialize, Serialize};

use super::Log;
use crate::{
    Error, Policy, Result,
    policy::PolicyScratch,
    settings::{Approximator, Setting},
};

/// Coverage is measured on at most this many of the log's steps.
const MAX_EXAMINED: usize = 200_000;

/// What [`fit`](crate::fit) took from the data, and how far its policy can be trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FitReport {
    /// The columns that the policy sees.
    pub features: Vec<String>,
    /// Those of them that hold categories, not numbers.
    pub categorical: Vec<String>,
    /// Steps that were learned from or held out.
    pub transitions: usize,
    /// Episodes that they make.
    pub episodes: usize,
    /// Unterminated last rows, which show no next state of their own.
    pub closing_rows: usize,
    /// Steps that lead to a state which a table never saw an action in, and so to the nearest one.
    pub unseen_next_states: usize,
    /// The features that have values far from all others, which were kept out of their scale.
    pub outliers: Vec<String>,
    /// `table`, `tiles`, `linear` or `network`.
    pub approximator: String,
    /// The discount.
    pub gamma: f64,
    /// Whether the estimate is in costs, so that less is better.
    pub costs: bool,
    /// One entry for each action.
    pub coverage: Vec<Coverage>,
    /// The share of logged steps at which the policy takes the logged action.
    pub agreement: f64,
    /// `None` if nothing was held out.
    pub estimate: Option<Estimate>,
}

/// How well the log covers one action. Each figure is a share of the logged steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The action's name.
    pub action: String,
    /// Where it was taken.
    pub logged: f64,
    /// Where it has enough data for the policy to be allowed it.
    pub supported: f64,
    /// Where the policy takes it.
    pub chosen: f64,
}

/// Discounted values from the first states of episodes that the policy was not fitted on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// How many episodes were held out.
    pub episodes: usize,
    /// The fitted policy's value, by fitted Q-evaluation.
    pub policy_value: f64,
    /// What those episodes really earned, plus an estimate for what a truncation cut off.
    pub log_value: f64,
}

impl Estimate {
    pub(super) fn new(
        held_out: &Log,
        gamma: f64,
        mut policy_value: impl FnMut(&[f32]) -> Result<f64>,
        mut log_value: impl FnMut(&[f32]) -> Result<f64>,
    ) -> Result<Self> {
        let (episodes, rows) = (held_out.episodes(), &held_out.rows);
        let share = if held_out.schema.has_costs { -1.0 } else { 1.0 } / episodes.len() as f64;
        let mut estimate = Self { episodes: episodes.len(), policy_value: 0.0, log_value: 0.0 };
        for episode in episodes {
            let tail = log_value(rows.get(episode.end - 1).next_observation.numbers)?;
            estimate.policy_value +=
                share * policy_value(rows.get(episode.start).observation.numbers)?;
            estimate.log_value += share
                * rows.records[episode]
                    .iter()
                    .rfold(tail, |later, record| record.reward + gamma * record.discount * later);
        }
        Ok(estimate)
    }
}

impl FitReport {
    pub(super) fn new(
        log: &Log,
        policy: &Policy,
        approximator: Approximator,
        gamma: f64,
        estimate: Option<Estimate>,
    ) -> Result<Self> {
        let (schema, mut scratch, mut agreement) = (&log.schema, PolicyScratch::default(), 0.0);
        let named =
            |action| Coverage { action: schema.actions.text(action).into(), ..Coverage::default() };
        let mut coverage: Vec<Coverage> = (0..schema.actions.count()).map(named).collect();
        let stride = log.rows.len().div_ceil(MAX_EXAMINED);
        let share = 1.0 / log.rows.len().div_ceil(stride) as f64;
        for transition in (0..log.rows.len()).step_by(stride).map(|row| log.rows.get(row)) {
            let allowed = policy
                .allowed(transition.observation.numbers, None, &mut scratch)
                .map_err(Error::user("predicting"))?;
            coverage.iter_mut().enumerate().for_each(|(action, entry)| {
                entry.supported += share * f64::from(crate::behaviour::allows(allowed, action))
            });
            let (logged, chosen) = (
                usize::from(transition.record.action),
                policy
                    .choose(transition.observation.numbers, None, &mut scratch)
                    .map_err(Error::user("predicting"))?,
            );
            coverage[logged].logged += share;
            coverage[chosen].chosen += share;
            agreement += share * f64::from(logged == chosen);
        }
        Ok(Self {
            features: schema.features().map(|(name, _)| name.into()).collect(),
            categorical: schema
                .features()
                .filter(|(_, categories)| categories.is_some())
                .map(|(name, _)| name.into())
                .collect(),
            transitions: log.rows.len() - log.completed_rows,
            episodes: log.episodes().len(),
            closing_rows: log.closing_rows,
            unseen_next_states: log
                .transitions()
                .filter(|step| step.record.last && step.record.discount > 0.0)
                .map(|step| policy.count_unseen(step.next_observation.numbers))
                .sum(),
            outliers: log.outliers.clone(),
            approximator: approximator.to_value().as_str().unwrap_or_default().into(),
            gamma,
            costs: schema.has_costs,
            coverage,
            agreement,
            estimate,
        })
    }
}
