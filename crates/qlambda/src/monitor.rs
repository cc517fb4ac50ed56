//! How a caller watches long work, and stops it. The library itself prints nothing.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use serde::Serialize;

use crate::{Diagnostics, Error, Result, Sample};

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

    /// Something happened that the user should know, and the work goes on.
    fn warn(&mut self, _message: &str) {}
}

impl Monitor for () {}

/// Polls a monitor on time, without reading the clock in every quick step.
pub(crate) struct Pulse<'a> {
    pub monitor: &'a mut dyn Monitor,
    skips: u32,
    read: Instant,
    polled: Instant,
}

impl<'a> Pulse<'a> {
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
