//! What `auto` adds to a network that acts. Each layer assumes some things of the rest, so a user's
//! setting that contradicts one leaves out that layer and those after it.

use super::{Correction, Double, Exploration, Settings, Table};

#[derive(Debug)]
pub(super) struct Layer {
    pub toml: &'static str,
    /// The only value that a user may give each of these keys. No value equals "unset".
    assumes: &'static str,
    /// Whether it makes the network learn several objectives.
    has_objectives: bool,
}

/// Each objective has an output for each action, and so multiplies the cost of the last layer.
const MAX_ACTIONS_OF_OBJECTIVES: usize = 1024;

pub(super) const ALL: &[Layer] = &[
    Layer {
        toml: "winsorize = true
               one_hot_codes = true
               input_decay = 0.02",
        assumes: "",
        has_objectives: false,
    },
    Layer {
        toml: "gamma = 'auto'
               center_rewards = true
               tabulate = true
               dueling = true
               max_grad_norm = 100",
        assumes: "estimate = 'action-values'
                  backup = 'max'
                  head = 'scalar'
                  popart = true
                  traces = 'none'
                  gradient = 'semi'
                  use_model = false
                  munchausen = 0.0
                  count_bonus = 0.0
                  initial_value = 0.0
                  actors = 1
                  scale_rewards = 'unset'
                  policy = 'unset'",
        has_objectives: true,
    },
    Layer {
        toml: "n_steps = 'episode'
               td_lambda = 0.9
               correction = 'watkins'
               double = false
               block_size = 16
               train_freq = 16",
        assumes: "source = 'replay'
                  n_steps = 'episode'
                  double = false
                  target_network = false
                  compound = 'unset'
                  cut_returns_from = 'unset'
                  prioritized = 'unset'
                  target_update_interval = 'unset'
                  target_clock = 'unset'
                  tau = 'unset'",
        has_objectives: true,
    },
    Layer {
        toml: "exploration = 'novelty'
               exploration_duration = 1000
               exploration_final_eps = 0.2",
        assumes: "exploration = 'novelty'
                  correction = 'watkins'",
        has_objectives: true,
    },
];

/// What overrides those layers where actions are factored: always, and if all of them apply. Every entry
/// explores, so each does less.
pub(super) const FACTORED: [&str; 2] = [
    "double = false
     input_decay = 0.0
     net_arch = [128, 128]",
    "correction = 'adaptive'
     exploration_steps = 50_000
     exploration_final_eps = 0.05
     exploration_duration = 10",
];

/// The same for candidates. To hold the number of a row would mean nothing.
pub(super) const CANDIDATES: [&str; 2] = ["double = false\nexploration_duration = 1", ""];

impl Layer {
    pub fn suits(&self, chosen: &Settings, actions: usize) -> bool {
        let assumed: Table = self.assumes.parse().expect("presets are valid, which a test checks");
        let mut given = chosen.to_table();
        let is_one_network = chosen.exploration != Some(Exploration::Thompson)
            && chosen.double != Some(Double::Twin);
        // Adaptive cuts are a kind of Watkins's.
        given.retain(|key, _| {
            key != "correction" || chosen.correction != Some(Correction::Adaptive)
        });
        assumed.iter().all(|(key, value)| given.get(key).is_none_or(|given| given == value))
            && (!self.has_objectives || (is_one_network && actions <= MAX_ACTIONS_OF_OBJECTIVES))
    }
}
