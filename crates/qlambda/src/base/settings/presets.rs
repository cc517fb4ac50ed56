//! The named agents. Each is a few settings and nothing more.

use super::{Settings, Table, auto_layers, image_presets as images};
use crate::base::{
    actions::ActionLayout,
    error::{Result, invalid, suggestion},
};

/// A named choice of settings.
#[derive(Clone, Copy, Debug)]
pub struct Preset {
    /// What `--agent` takes.
    pub name: &'static str,
    /// The method in a few words.
    pub summary: &'static str,
    toml: &'static str,
    /// Tuning that only suits a network.
    network_toml: &'static str,
    /// Further tuning for a network that acts, each layer over those before it.
    layers: &'static [auto_layers::Layer],
    /// What it does with a table, if that is all that it takes besides a network.
    table_toml: Option<&'static str>,
    /// Tuning for small images and for large ones, which overrides the rest.
    image_toml: [&'static str; 2],
}

/// What lets a network learn from each step as it comes, with no replay to steady it.
const STEADY_NETWORK: &str = "layer_norm = true
                              normalize_obs = true
                              scale_rewards = true";

const fn preset(name: &'static str, summary: &'static str, toml: &'static str) -> Preset {
    Preset {
        name,
        summary,
        toml,
        network_toml: STEADY_NETWORK,
        layers: &[],
        table_toml: None,
        image_toml: ["", ""],
    }
}

impl Preset {
    /// The agent used when none is named.
    pub const DEFAULT: &str = "auto";

    /// Every agent.
    pub const ALL: &[Self] = &[
        Self {
            name: "auto",
            summary: "Parts chosen from the spaces, for rewards and observations of any scale",
            toml: "n_envs = 4",
            network_toml: "source = 'replay'
                           n_steps = 3
                           cut_returns_from = 20_000
                           double = true
                           layer_norm = true
                           normalize_obs = true
                           popart = true
                           average_updates = 2000
                           exploration_duration = 100
                           exploration_steps = 10_000
                           exploration_final_eps = 0.02",
            layers: auto_layers::ALL,
            table_toml: Some(
                "source = 'model'
                 gamma = 'auto'
                 center_rewards = true
                 exploration_duration = 1000",
            ),
            image_toml: images::AUTO,
        },
        preset("q-learning", "One-step Q-learning", "backup = 'max'"),
        preset("double-q", "Q-learning with twin estimators", "double = 'twin'"),
        preset("sarsa", "Sarsa, of one step or of n_steps", "backup = 'sarsa'"),
        preset("expected-sarsa", "Expected Sarsa", "backup = 'expected'"),
        preset(
            "monte-carlo",
            "Every-visit Monte Carlo control",
            "backup = 'sarsa'
             n_steps = 'episode'",
        ),
        preset(
            "lambda-return",
            "The off-line λ-return",
            "backup = 'sarsa'
             td_lambda = 0.9
             source = 'episode'",
        ),
        preset(
            "sarsa-lambda",
            "Sarsa(λ) with eligibility traces",
            "backup = 'sarsa'
             td_lambda = 0.9",
        ),
        preset(
            "q-lambda",
            "Watkins's Q(λ)",
            "td_lambda = 0.9
             correction = 'watkins'",
        ),
        preset("td", "TD(0): the state values of a given policy", "estimate = 'state-values'"),
        preset(
            "td-lambda",
            "TD(λ): the state values of a given policy",
            "estimate = 'state-values'
             td_lambda = 0.8",
        ),
        preset(
            "dqn",
            "Deep Q-network: replay and a target network",
            "approximator = 'network'
             source = 'replay'",
        )
        .for_networks("")
        .for_images(images::DQN),
        preset(
            "double-dqn",
            "DQN in which the online network picks the next action",
            "approximator = 'network'
             source = 'replay'
             double = true",
        )
        .for_networks("")
        .for_images(images::DQN),
        preset(
            "c51",
            "DQN that learns a categorical distribution of returns",
            "approximator = 'network'
             source = 'replay'
             head = 'categorical'",
        )
        .for_networks("")
        .for_images(images::C51),
        preset(
            "qr-dqn",
            "DQN that learns the quantiles of returns",
            "approximator = 'network'
             source = 'replay'
             head = 'quantile'",
        )
        .for_networks("")
        .for_images(images::QR_DQN),
        preset(
            "rainbow",
            "DQN with Double, priorities, dueling, 3 steps, a categorical head and noise",
            "approximator = 'network'
             source = 'replay'
             double = true
             prioritized = true
             dueling = true
             n_steps = 3
             head = 'categorical'
             exploration = 'noisy'",
        )
        .for_networks("normalize_obs = true")
        .for_images(images::RAINBOW),
        preset(
            "der",
            "Data-efficient Rainbow: 20 steps, and an update after every step",
            "approximator = 'network'
             source = 'replay'
             double = true
             prioritized = true
             dueling = true
             n_steps = 20
             head = 'categorical'
             exploration = 'noisy'
             noise_scale = 0.1
             net_arch = [256]
             batch_size = 32
             train_freq = 1
             gradient_steps = -1
             learning_starts = 1600
             random_starts = false
             learning_rate = 1e-4
             optimizer_eps = 1.5e-4
             target_update_interval = 2000",
        )
        .for_networks("normalize_obs = true")
        .for_images(images::DER),
        preset(
            "async-q",
            "Asynchronous n-step Q-learning: actors on threads share their weights",
            "approximator = 'network'
             source = 'rollout'
             actors = 2
             n_steps = 5
             target_network = true
             gradient_steps = 1",
        )
        .for_networks("layer_norm = true"),
        preset(
            "dqn-lambda",
            "λ-returns over blocks of replay, with no target network",
            "approximator = 'network'
             source = 'replay'
             td_lambda = 0.8",
        )
        .for_networks(""),
        preset(
            "pqn",
            "Parallel Q-network: λ-returns over rollouts, LayerNorm, no replay",
            "approximator = 'network'
             source = 'rollout'
             td_lambda = 0.65
             n_envs = 16",
        )
        .for_networks("layer_norm = true")
        .for_images(images::PQN),
        preset(
            "stream-q",
            "Stream Q(λ): a network with traces, one sample at a time",
            "approximator = 'network'
             td_lambda = 0.8
             correction = 'watkins'",
        )
        .for_networks(
            "optimizer = 'obgd'
             layer_norm = true
             sparse_init = 0.9
             normalize_obs = true
             scale_rewards = true",
        )
        .for_images(images::STREAM_Q),
    ];

    const fn for_images(self, image_toml: [&'static str; 2]) -> Self {
        Self { image_toml, ..self }
    }

    const fn for_networks(self, network_toml: &'static str) -> Self {
        Self { network_toml, ..self }
    }

    /// The agent with this name.
    pub fn named(name: &str) -> Result<&'static Self> {
        let wanted = name.trim().to_lowercase().replace('_', "-");
        Self::ALL.iter().find(|preset| preset.name == wanted).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|preset| preset.name).collect();
            let (all, hint) = (names.join(", "), suggestion(name, names));
            invalid!("unknown agent `{name}` (there are {all}){hint}")
        })
    }

    /// The settings that make this agent what it is.
    pub fn settings(&self) -> Settings {
        read(self.toml)
    }

    /// Further settings that it uses when its approximator is a network.
    pub fn network_settings(&self) -> Settings {
        read(self.network_toml)
    }

    /// What overrides those for a network that acts, as far as the `chosen` settings allow.
    pub(crate) fn acting_settings(
        &self,
        chosen: &Settings,
        layout: ActionLayout,
        actions: usize,
    ) -> Settings {
        let (outputs, last) = match layout {
            ActionLayout::Flat => (actions, ["", ""]),
            ActionLayout::Factored => (0, auto_layers::FACTORED),
            ActionLayout::Candidates => (0, auto_layers::CANDIDATES),
        };
        let layers = self.layers.iter().take_while(|layer| layer.suits(chosen, outputs));
        let (layers, all) = (Vec::from_iter(layers.map(|layer| layer.toml)), self.layers.len());
        let last = &last[..usize::from(all > 0) + usize::from(all > 0 && layers.len() == all)];
        let layers = layers.iter().chain(last);
        layers.fold(Settings::default(), |earlier, toml| read(toml).or(earlier))
    }

    /// Further settings for a table, if it has any. It then takes a network where others take tiles.
    pub fn table_settings(&self) -> Option<Settings> {
        self.table_toml.map(read)
    }

    /// The settings that it prefers for small images, or for large ones.
    pub fn image_settings(&self, is_large: bool) -> Settings {
        read(self.image_toml[usize::from(is_large)])
    }
}

fn read(toml: &str) -> Settings {
    const CHECKED: &str = "presets are valid, which a test checks";
    let mut settings = Settings::default();
    for (key, value) in toml.parse::<Table>().expect(CHECKED) {
        settings.set(&key, &value).expect(CHECKED);
    }
    settings
}
