//! A progress bar on a terminal, and plain lines anywhere else.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use qlambda::{Monitor, Progress};

use crate::{
    output::{figure, note},
    signals::Signals,
};

/// Lines come often at first and then ever more seldom, so that a long run's log stays short.
const LINE_INTERVALS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

/// Stops on a signal, and shows nothing.
impl Monitor for &Signals {
    fn poll(&mut self, _: &Progress) -> ControlFlow<()> {
        if self.exit_status().is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn warn(&mut self, message: &str) {
        note(format_args!("warning: {message}"));
    }
}

/// A mean return, marked if it counts episodes that were stopped before their end.
pub fn score(mean_return: f64, is_capped: bool) -> String {
    figure(mean_return) + if is_capped { " (capped)" } else { "" }
}

/// A bar that draws only on a terminal, and clears itself.
pub fn bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    ProgressBar::new(length).with_style(style)
}

/// Shows nothing of a solve that is soon done.
pub struct SolvingDisplay<'a> {
    signals: &'a Signals,
    bar: ProgressBar,
    started: Instant,
    next_line: Duration,
}

impl<'a> SolvingDisplay<'a> {
    pub fn new(signals: &'a Signals) -> Self {
        let bar = bar(100, "{bar:16.cyan/dim} {wide_msg}").with_finish(ProgressFinish::AndClear);
        Self { signals, bar, started: Instant::now(), next_line: 2 * LINE_INTERVALS[0] }
    }
}

impl Monitor for SolvingDisplay<'_> {
    fn poll(&mut self, progress: &Progress) -> ControlFlow<()> {
        let (elapsed, percent) = (self.started.elapsed(), 100.0 * progress.done.unwrap_or(0.0));
        let line = format!(
            "{percent:.0}%  {} iterations  {:#}",
            HumanCount(progress.steps),
            HumanDuration(elapsed)
        );
        if elapsed >= LINE_INTERVALS[0] / 2 {
            show(&self.bar, percent as u64, || line, elapsed, &mut self.next_line);
        }
        self.signals.poll(progress)
    }

    fn warn(&mut self, message: &str) {
        let mut signals = self.signals;
        self.bar.suspend(|| signals.warn(message));
    }
}

/// Moves the bar, or with no terminal writes the line if one is due.
fn show(
    bar: &ProgressBar,
    position: u64,
    line: impl FnOnce() -> String,
    elapsed: Duration,
    next_line: &mut Duration,
) {
    if !bar.is_hidden() {
        bar.set_position(position);
        bar.set_message(line());
    } else if elapsed >= *next_line {
        note(line());
        *next_line = elapsed + (elapsed / 4).clamp(LINE_INTERVALS[0], LINE_INTERVALS[1]);
    }
}

pub struct TrainingDisplay<'a> {
    signals: &'a Signals,
    bar: ProgressBar,
    budget: u64,
    first_step: u64,
    started: Instant,
    next_line: Duration,
}

impl<'a> TrainingDisplay<'a> {
    pub fn new(signals: &'a Signals, first_step: u64, budget: u64) -> Self {
        let bar = bar(budget, "{bar:16.cyan/dim} {wide_msg}");
        Self {
            signals,
            bar,
            budget,
            first_step,
            started: Instant::now(),
            next_line: Duration::ZERO,
        }
    }

    fn describe(&self, progress: &Progress) -> String {
        let rate = (progress.steps - self.first_step) as f64 / self.started.elapsed().as_secs_f64();
        let (steps, budget) = (HumanCount(progress.steps), HumanCount(self.budget));
        let mut line = format!("{steps}/{budget} steps  {}/s", HumanCount(rate as u64));
        if let Some(recent) = progress.recent_return {
            line += &format!("  return {}", figure(recent));
        }
        if let Ok(left) =
            Duration::try_from_secs_f64(self.budget.saturating_sub(progress.steps) as f64 / rate)
        {
            line += &format!("  {:#} left", HumanDuration(left));
        }
        if let Some(best) = progress.best_return {
            line += &format!("  evaluation {}", score(best, progress.best_capped));
        }
        line
    }

    pub fn finish(self, progress: &Progress) {
        if self.bar.is_hidden() && progress.steps > self.first_step {
            note(self.describe(progress));
        }
    }
}

impl Monitor for TrainingDisplay<'_> {
    fn poll(&mut self, progress: &Progress) -> ControlFlow<()> {
        let (elapsed, mut next_line) = (self.started.elapsed(), self.next_line);
        show(&self.bar, progress.steps, || self.describe(progress), elapsed, &mut next_line);
        self.next_line = next_line;
        self.signals.poll(progress)
    }

    fn begin(&mut self, stage: &str, steps: u64) {
        self.bar.suspend(|| note(stage));
        self.bar.set_length(steps);
        (self.budget, self.started, self.next_line) = (steps, Instant::now(), LINE_INTERVALS[0]);
    }

    fn warn(&mut self, message: &str) {
        let mut signals = self.signals;
        self.bar.suspend(|| signals.warn(message));
    }
}

impl Drop for TrainingDisplay<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
