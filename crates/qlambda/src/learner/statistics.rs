//! What the updates looked like, for logs and callbacks.

use serde::{Deserialize, Serialize};

use super::Learner;

/// Means over recent updates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostics {
    /// The loss, in the reward's units.
    pub loss: f64,
    /// The size of the difference between target and prediction.
    pub td_error: f64,
    /// The predicted value of what was learned.
    pub value: f64,
    /// The norm of the gradient, before clipping.
    pub gradient_norm: f64,
}

impl Diagnostics {
    /// Calls `visit` with each figure and its tag in TensorBoard.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&str, f64)) {
        visit("learner/loss", self.loss);
        visit("learner/td_error", self.td_error);
        visit("learner/value", self.value);
        visit("learner/gradient_norm", self.gradient_norm);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sums {
    totals: Diagnostics,
    samples: u64,
    updates: u64,
}

impl Sums {
    pub fn add_sample(&mut self, value: f64, error: f64, loss: f64) {
        self.totals.value += value;
        self.totals.td_error += error.abs();
        self.totals.loss += loss;
        self.samples += 1;
    }

    pub fn add_update(&mut self, gradient_norm: f64) {
        self.totals.gradient_norm += gradient_norm;
        self.updates += 1;
    }
}

impl Learner {
    /// The means since the last call, if there was an update.
    pub fn take_diagnostics(&mut self) -> Option<Diagnostics> {
        let Sums { totals, samples, updates } = std::mem::take(&mut self.statistics);
        (updates > 0).then(|| Diagnostics {
            loss: totals.loss / samples as f64,
            td_error: totals.td_error / samples as f64,
            value: totals.value / samples as f64,
            gradient_norm: totals.gradient_norm / updates as f64,
        })
    }

    pub fn epsilon(&self) -> Option<f64> {
        self.behaviour.epsilon(self.steps)
    }
}
