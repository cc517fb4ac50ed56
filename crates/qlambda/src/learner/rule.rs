//! How transitions become errors.

use serde::{Deserialize, Serialize};

use crate::{
    schedule::Schedule,
    settings::{Backup, Clock, Correction, Double, Loss},
    target::Horizon,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub gamma: f64,
    /// `None` for state values, which have nothing to choose among.
    pub backup: Option<Backup>,
    pub horizon: Horizon,
    pub correction: Correction,
    pub backward_view: bool,
    pub double: Double,
    pub use_model: bool,
    pub residual: bool,
    pub loss: Loss,
    pub learning_rate: Schedule,
    pub target_updates: Option<TargetUpdates>,
    pub max_value: Option<f64>,
    /// Steps at the start in which actions are uniform.
    pub random_steps: u64,
    /// The most steps for which a random action is held.
    pub longest_hold: u64,
    pub seeks_novelty: bool,
    /// The step from which replay's windows end before an exploring action.
    pub cuts_from: Option<u64>,
    pub distributional: bool,
    pub clips_rewards: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TargetUpdates {
    pub clock: Clock,
    pub every: u64,
    pub tau: f64,
}

impl Rule {
    /// Whether each return is a sum of rewards plus one discounted value.
    pub fn has_single_bootstrap(&self) -> bool {
        let plain = |lambdas: &[f64]| lambdas.iter().all(|&lambda| lambda == 1.0);
        self.correction == Correction::None
            && matches!(&self.horizon, Horizon::Window(lambdas) if plain(lambdas))
    }

    /// Whether a target depends on the action that follows its transition.
    pub(super) fn needs_next_action(&self) -> bool {
        let samples_it = self.backup == Some(Backup::Sarsa) && !self.use_model;
        self.backup.is_some()
            && (samples_it || self.backward_view || self.correction != Correction::None)
    }
}
