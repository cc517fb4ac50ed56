//! What a fit took from the data, and how far its policy can be trusted.

use serde::{Deserialize, Serialize};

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
    /// `table`, `trees`, `tiles`, `linear` or `network`.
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
    /// The same, or for a fit by an earlier release.
    #[serde(default)]
    pub gain: Option<Gain>,
}

/// A policy's value less the log's own. Positive is better, also for costs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gain {
    /// By a doubly robust method.
    pub estimate: f64,
    /// The lower end of a 95% interval. A gain is shown only if this is above 0.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// Whether the log took the policy's actions often enough to tell. If not, the interval is at least as wide as
    /// the range of the log's returns, and holds 0.
    pub has_overlap: bool,
    /// Whether the log gave the chance of each action. If not, the features are assumed to hold all that it depended on.
    pub has_propensities: bool,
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
    /// The log's value with the policy's [`Gain`].
    pub policy_value: f64,
    /// What those episodes really earned, plus an estimate for what a truncation cut off.
    pub log_value: f64,
}
