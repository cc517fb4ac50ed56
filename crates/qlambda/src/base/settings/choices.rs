//! The settings that are one of a few words.

use super::Value;

pub(crate) fn is_word(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
}

/// Defines an enum whose variants are written as the given TOML values.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $written:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $crate::base::settings::Setting for $name {
            fn expected() -> String {
                format!("one of {}", [$($written.to_string()),*].join(", "))
            }

            fn from_value(value: &toml::Value) -> Option<Self> {
                $(if *value == toml::Value::from($written) || $crate::base::settings::is_word(value, &$written.to_string()) {
                    return Some(Self::$variant);
                })*
                None
            }

            fn to_value(&self) -> toml::Value {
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
        /// Boosted trees, for `fit` on a log of single steps.
        Trees = "trees",
    }
}

choice! {
    /// How actions with several entries are valued.
    ActionHead {
        /// One value for each combination of levels.
        Joint = "joint",
        /// One value for each level of each entry, given the entries before it.
        Factored = "factored",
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
        /// Some episodes head for what was seen least, and the others take random actions.
        Novelty = "novelty",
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

choice! {
    /// What a network predicts for each action.
    Head {
        /// The mean return.
        Scalar = "scalar",
        /// The probabilities of evenly spaced returns.
        Categorical = "categorical",
        /// The returns at evenly spaced probabilities.
        Quantile = "quantile",
        /// The mean return, learned as a histogram.
        HlGauss = "hl-gauss",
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
    /// How a return of several steps allows for exploring actions.
    Correction {
        /// It does not: Sarsa(λ), or Peng's Q(λ).
        None = "none",
        /// The return is cut at an action that is not greedy. A network with several discounts or other
        /// objectives goes on past one that is within the error of its values.
        Watkins = "watkins",
        /// The same, but a share goes on: the share of the TD errors that noise in the rewards cannot explain.
        Adaptive = "adaptive",
        /// Tree backup: each step is weighted by its probability under the target policy.
        Tree = "tree",
        /// Retrace: each step is weighted by its importance ratio, capped at 1.
        Retrace = "retrace",
    }
}
