//! What learning looked like, for logs and callbacks.

use serde::{Deserialize, Serialize};

use super::Learner;

/// Means over recent updates and episodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostics {
    /// The loss; for a scalar head, in the reward's units.
    pub loss: f64,
    /// The size of the difference between target and prediction.
    pub td_error: f64,
    /// The predicted value of what was learned.
    pub value: f64,
    /// The norm of the gradient, before clipping.
    pub gradient_norm: f64,
    /// The value that was predicted for each episode's first step, if any episode ended.
    pub predicted_return: Option<f64>,
    /// The discounted return that those episodes then earned, with the value of where a
    /// truncation left them. Far less than `predicted_return` means overestimation.
    pub earned_return: Option<f64>,
}

impl Diagnostics {
    /// Calls `visit` with each figure and its tag in TensorBoard.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&str, f64)) {
        visit("learner/loss", self.loss);
        visit("learner/td_error", self.td_error);
        visit("learner/value", self.value);
        visit("learner/gradient_norm", self.gradient_norm);
        if let Some((predicted, earned)) = self.predicted_return.zip(self.earned_return) {
            visit("learner/predicted_return", predicted);
            visit("learner/earned_return", earned);
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Mean {
    total: f64,
    count: u64,
}

impl Mean {
    fn add(&mut self, number: f64) {
        self.total += number;
        self.count += 1;
    }

    fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.total / self.count as f64)
    }
}

/// In the order of the fields of [`Diagnostics`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sums([Mean; 6]);

impl Sums {
    pub fn add_loss(&mut self, loss: f64) {
        self.0[0].add(loss);
    }

    pub fn add_sample(&mut self, value: f64, error: f64) {
        self.0[1].add(error.abs());
        self.0[2].add(value);
    }

    pub fn add_update(&mut self, gradient_norm: f64) {
        self.0[3].add(gradient_norm);
    }

    pub fn add_episode(&mut self, predicted: f64, earned: f64) {
        self.0[4].add(predicted);
        self.0[5].add(earned);
    }

    pub fn add(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = Mean { total: own.total + other.total, count: own.count + other.count };
        }
    }
}

impl Learner {
    /// The means since the last time that there were any.
    pub fn take_diagnostics(&mut self) -> Option<Diagnostics> {
        let [loss, td_error, value, gradient_norm, predicted_return, earned_return] =
            self.statistics.0.map(Mean::get);
        let diagnostics = Diagnostics {
            loss: loss?,
            td_error: td_error?,
            value: value?,
            gradient_norm: gradient_norm?,
            predicted_return,
            earned_return,
        };
        self.statistics = Sums::default();
        Some(diagnostics)
    }

    pub fn epsilon(&self) -> Option<f64> {
        self.behaviour.epsilon(self.steps)
    }
}
