//! How a caller watches long work, and stops it. The library itself prints nothing.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use serde::Serialize;

use crate::{Error, Result, Sample, base::state::stateful};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Where training stands.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// Transitions so far, over all environments.
    pub steps: u64,
    /// Optimiser steps so far.
    pub updates: u64,
    /// Updates of the target network so far.
    pub target_updates: u64,
    /// Training episodes that have ended.
    pub episodes: u64,
    /// Time spent in training, with that before any resume.
    pub seconds: f64,
    /// The return of the last training episode.
    pub last_return: Option<f64>,
    /// The mean return of the last 100 training episodes.
    pub recent_return: Option<f64>,
    /// The mean return of the last evaluation.
    pub eval_return: Option<f64>,
    /// Whether `eval_return` counts episodes that were stopped before their end.
    pub eval_capped: bool,
    /// The mean return of the policy that the latest evaluation chose.
    pub best_return: Option<f64>,
    /// Whether `best_return` counts episodes that were stopped before their end.
    pub best_capped: bool,
    /// The probability of a random action.
    pub epsilon: Option<f64>,
    /// Means over the updates of a recent 1,000 steps.
    pub diagnostics: Option<Diagnostics>,
    /// In [`solve`](crate::solve), the share of the periods or of the digits of accuracy that are done.
    #[serde(skip)]
    pub done: Option<f64>,
}

/// Means over recent updates and episodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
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

stateful!(Diagnostics = Diagnostics::default; "loss": loss, "td_error": td_error, "value": value,
    "gradient_norm": gradient_norm, "predicted_return": predicted_return, "earned_return": earned_return);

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

/// Watches training or an evaluation. `()` is the monitor that does nothing.
pub trait Monitor {
    /// Called about twenty times a second. Stopping here changes no result of a later call.
    fn poll(&mut self, _progress: &Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Called every `callback_every` steps.
    fn callback(&mut self, _progress: &Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// A stage of [`fit`](crate::fit) begins, which will take this many steps.
    fn begin(&mut self, _stage: &str, _steps: u64) {}

    /// Called with each step that [`Policy::evaluate`](crate::Policy::evaluate) plays.
    fn transition(&mut self, _episode: usize, _sample: Sample) -> Result<()> {
        Ok(())
    }

    /// The same with all entries of a factored action, and the duration. By default it calls
    /// [`transition`](Self::transition).
    fn played(&mut self, episode: usize, played: crate::Played) -> Result<()> {
        self.transition(episode, played.sample)
    }

    /// Something happened that the user should know, and the work goes on.
    fn warn(&mut self, _message: &str) {}
}

impl Monitor for () {}

/// Polls a monitor on time, without reading the clock in every quick step.
pub(crate) struct Poller<'a> {
    pub monitor: &'a mut dyn Monitor,
    skips: u32,
    read: Instant,
    polled: Instant,
}

impl<'a> Poller<'a> {
    pub fn new(monitor: &'a mut dyn Monitor) -> Self {
        Self { monitor, skips: 0, read: Instant::now(), polled: Instant::now() }
    }

    pub fn is_due(&mut self) -> bool {
        if self.skips > 0 {
            self.skips -= 1;
            return false;
        }
        let before = std::mem::replace(&mut self.read, Instant::now());
        self.skips = match (self.read - before).as_micros() {
            0..10 => 15,
            10..100 => 3,
            _ => 0,
        };
        self.read - self.polled >= POLL_INTERVAL
    }

    pub fn poll(&mut self, progress: &Progress) -> Result<()> {
        self.polled = self.read;
        self.monitor.poll(progress).continue_value().ok_or(Error::Interrupted)
    }
}
