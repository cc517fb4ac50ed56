//! The types of settings that are neither numbers nor switches.

use serde::{Deserialize, Serialize};

use super::value::{Setting, Table, Value};

fn is_word(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
}

/// Defines an enum whose variants are written as the given TOML values.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $written:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl Setting for $name {
            fn expected() -> String {
                format!("one of {}", [$($written.to_string()),*].join(", "))
            }

            fn from_value(value: &Value) -> Option<Self> {
                $(if *value == Value::from($written) || is_word(value, &$written.to_string()) {
                    return Some(Self::$variant);
                })*
                None
            }

            fn to_value(&self) -> Value {
                match self {
                    $(Self::$variant => $written.into(),)*
                }
            }
        }
    };
}

choice! {
    /// What represents the values.
    Approximator {
        /// One number for each state and action.
        Table = "table",
        /// Overlapping grids over a vector.
        Tiles = "tiles",
        /// A weighted sum of features.
        Linear = "linear",
        /// A neural network.
        Network = "network",
    }
}

choice! {
    /// Where a network learns.
    Device {
        /// On a real GPU if that is likely to be faster, and otherwise on the CPU.
        Auto = "auto",
        /// On the CPU.
        Cpu = "cpu",
        /// On the best adapter that there is, even one in software.
        Gpu = "gpu",
    }
}

choice! {
    /// Which values are learned.
    Estimate {
        /// One for each action in a state.
        ActionValues = "action-values",
        /// One for each state, under a given policy.
        StateValues = "state-values",
    }
}

choice! {
    /// How the next state's action values become one number.
    Backup {
        /// The best action's, as in Q-learning.
        Max = "max",
        /// That of the action taken next.
        Sarsa = "sarsa",
        /// The mean under the policy.
        Expected = "expected",
    }
}

choice! {
    /// The kind of eligibility trace.
    Traces {
        /// The forward view: no traces.
        None = "none",
        /// Each visit adds the gradient.
        Accumulating = "accumulating",
        /// Each visit sets the active features' traces to 1.
        Replacing = "replacing",
        /// True online TD(λ).
        Dutch = "dutch",
    }
}

choice! {
    /// How a return of several steps allows for exploring actions.
    Correction {
        /// It does not: Sarsa(λ), or Peng's Q(λ).
        None = "none",
        /// The return is cut at an action that is not greedy.
        Watkins = "watkins",
        /// Tree backup: each step is weighted by its probability under the target policy.
        Tree = "tree",
        /// Retrace: each step is weighted by its importance ratio, capped at 1.
        Retrace = "retrace",
    }
}

choice! {
    /// Whether picking the next action is kept apart from valuing it.
    Double {
        /// One set of weights does both.
        Off = false,
        /// The online weights pick, and the target network values.
        Target = true,
        /// Two estimators learn in turns; each picks while the other values.
        Twin = "twin",
    }
}

choice! {
    /// What an interval counts.
    Clock {
        /// Transitions, over all environments.
        Steps = "steps",
        /// Optimiser steps.
        Updates = "updates",
    }
}

choice! {
    /// Which experience is learned from, and when.
    Source {
        /// Each transition, as soon as its target is known.
        Online = "online",
        /// Each episode, when it ends.
        Episode = "episode",
        /// Fresh steps of all environments, which are then dropped.
        Rollout = "rollout",
        /// Samples from a buffer of past transitions.
        Replay = "replay",
        /// Planning in a model of counts, for a table.
        Model = "model",
        /// Samples from transitions that were given at the start.
        Dataset = "dataset",
    }
}

choice! {
    /// How a gradient becomes a step.
    Optimizer {
        /// Adam, with β₁ = 0.9 and β₂ = 0.999.
        Adam = "adam",
        /// RMSProp, with a decay of 0.99.
        RmsProp = "rmsprop",
        /// RMSProp over the gradient's deviation, with a decay of 0.95, as in the DQN paper.
        CenteredRmsProp = "centered-rmsprop",
        /// Plain gradient descent.
        Sgd = "sgd",
        /// Descent along a trace, with a step too short to overshoot.
        Obgd = "obgd",
    }
}

choice! {
    /// The penalty on an error.
    Loss {
        /// Quadratic up to 1, then linear. It does not learn a mean.
        Huber = "huber",
        /// Half the squared error.
        Mse = "mse",
    }
}

choice! {
    /// What the error is differentiated through.
    Gradient {
        /// The prediction only.
        Semi = "semi",
        /// The prediction and the target.
        Residual = "residual",
    }
}

choice! {
    /// How actions are chosen while learning.
    Exploration {
        /// The best action, or with probability ε any action.
        Epsilon = "epsilon",
        /// In proportion to `exp(value / temperature)`.
        Boltzmann = "boltzmann",
        /// Greedily, under weights with learned noise.
        Noisy = "noisy",
        /// Greedily, under a member of an ensemble that is drawn for each episode.
        Thompson = "thompson",
        /// As ε-greedy, but the share ε of episodes heads for what a learned model knows least.
        Novelty = "novelty",
    }
}

choice! {
    /// What a network predicts for each action.
    Head {
        /// The mean return.
        Scalar = "scalar",
        /// The probabilities of evenly spaced returns.
        Categorical = "categorical",
        /// The returns at evenly spaced probabilities.
        Quantile = "quantile",
    }
}

choice! {
    /// Where an image has its channels.
    ChannelOrder {
        /// Before its height and width.
        First = "first",
        /// After them.
        Last = "last",
    }
}

pub use qlambda_nn::Convolution;

impl Setting for Convolution {
    fn expected() -> String {
        "[channels, kernel, stride]".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let [channels, kernel, stride] = Vec::from_value(value)?.try_into().ok()?;
        Some(Self { channels, kernel, stride })
    }

    fn to_value(&self) -> Value {
        vec![self.channels, self.kernel, self.stride].to_value()
    }
}

/// Defines an enum that is either a count or one special value.
macro_rules! count_or {
    ($(#[$doc:meta])* $name:ident { $count:ident, $(#[$other_doc:meta])* $other:ident = $written:expr }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            /// This many.
            $count(usize),
            $(#[$other_doc])*
            $other,
        }

        impl Setting for $name {
            fn expected() -> String {
                format!("a count or {}", $written)
            }

            fn from_value(value: &Value) -> Option<Self> {
                if *value == Value::from($written) || is_word(value, &$written.to_string()) {
                    return Some(Self::$other);
                }
                usize::from_value(value).map(Self::$count)
            }

            fn to_value(&self) -> Value {
                match self {
                    Self::$count(count) => count.to_value(),
                    Self::$other => $written.into(),
                }
            }
        }
    };
}

count_or! {
    /// How many rewards a return may hold.
    NSteps {
        Steps,
        /// All until the episode ends.
        Episode = "episode"
    }
}

count_or! {
    /// Updates in one round.
    GradientSteps {
        Updates,
        /// As many as steps were collected.
        PerStep = -1
    }
}

count_or! {
    /// Samples in one update.
    BatchSize {
        Samples,
        /// Every transition of a dataset, once.
        All = "all"
    }
}

/// The time between saves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interval {
    /// This many steps; 0 means never.
    Steps(u64),
    /// This many seconds.
    Seconds(u64),
}

impl Setting for Interval {
    fn expected() -> String {
        "a count of steps, or seconds as in \"30s\"".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value.as_str().and_then(|text| text.strip_suffix('s')) {
            Some(seconds) => super::parse_count(seconds).map(Self::Seconds),
            None => u64::from_value(value).map(Self::Steps),
        }
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Steps(steps) => steps.to_value(),
            Self::Seconds(seconds) => format!("{seconds}s").into(),
        }
    }
}

/// A weighted mean of n-step returns, as pairs of n and its weight.
#[derive(Clone, Debug, PartialEq)]
pub struct Compound(pub Vec<(usize, f64)>);

impl Setting for Compound {
    fn expected() -> String {
        "a table of weights by steps, as in {2 = 0.5, 4 = 0.5}".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let pair =
            |(steps, weight): (&String, _)| Some((steps.parse().ok()?, f64::from_value(weight)?));
        value.as_table()?.iter().map(pair).collect::<Option<_>>().map(Self)
    }

    fn to_value(&self) -> Value {
        let pairs = self.0.iter().map(|(steps, weight)| (steps.to_string(), weight.to_value()));
        Value::Table(pairs.collect::<Table>())
    }
}

/// The features of a linear approximator.
#[derive(Clone, Debug, PartialEq)]
pub enum FeatureChoice {
    /// The observation's own numbers, or one feature for each discrete state.
    Raw,
    /// Each number from -1 to 1 across its bounds, and a constant.
    Scaled,
    /// Cosines of the observation.
    Fourier,
    /// One row of features for each discrete state.
    Rows(Vec<Vec<f64>>),
    /// The user's own [`Features`](crate::Features).
    Function,
}

impl Setting for FeatureChoice {
    fn expected() -> String {
        "raw, scaled, fourier, a list with a row of features for each state, or a function".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let words = [
            ("raw", Self::Raw),
            ("scaled", Self::Scaled),
            ("fourier", Self::Fourier),
            ("function", Self::Function),
        ];
        let word = words.into_iter().find(|(word, _)| is_word(value, word));
        word.map(|(_, choice)| choice).or_else(|| Vec::from_value(value).map(Self::Rows))
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Raw => "raw".into(),
            Self::Scaled => "scaled".into(),
            Self::Fourier => "fourier".into(),
            Self::Rows(rows) => rows.to_value(),
            Self::Function => "function".into(),
        }
    }
}

/// A policy whose values are to be estimated.
#[derive(Clone, Debug, PartialEq)]
pub enum PolicyChoice {
    /// Every allowed action alike.
    Uniform,
    /// One row of action probabilities for each discrete state.
    Rows(Vec<Vec<f64>>),
    /// The greedy policy of a run folder or a policy file.
    Saved(String),
    /// The user's own [`PolicyFunction`](crate::PolicyFunction).
    Function,
}

impl Setting for PolicyChoice {
    fn expected() -> String {
        "uniform, a list with a row of probabilities for each state, the path of a run, or a function".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            _ if is_word(value, "uniform") => Some(Self::Uniform),
            _ if is_word(value, "function") => Some(Self::Function),
            Value::String(path) => Some(Self::Saved(path.clone())),
            _ => Vec::from_value(value).map(Self::Rows),
        }
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Uniform => "uniform".into(),
            Self::Rows(rows) => rows.to_value(),
            Self::Saved(path) => path.to_value(),
            Self::Function => "function".into(),
        }
    }
}
