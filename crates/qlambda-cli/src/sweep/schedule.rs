//! Keeps the workers busy within their cores and memory, and tries again where one is lost.

use std::{collections::VecDeque, path::PathBuf, sync::mpsc, thread};

use qlambda::{Policy, Result};

use super::{
    job::{Job, Outcome},
    local::OUTPUT_FILE,
};
use crate::{output::note, progress::bar, signals::Signals};

/// A run fails when this many of its workers in a row were lost with no new save.
const PATIENCE: usize = 3;

/// Where the runs of a sweep are done.
pub trait Workers: Sync {
    /// What all runs may use together.
    fn capacity(&self) -> Result<Capacity>;

    /// Has `qlambda work` done on a run's folder until it ends or `should_stop`, and says how the
    /// worker ended. The folder then holds the last save, and the outcome if there is one.
    fn attempt(&self, order: &Order, should_stop: &dyn Fn() -> bool) -> Result<String>;
}

/// The size of some [`Workers`].
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// In all.
    pub cores: usize,
    /// Memory in all.
    pub bytes: f64,
    /// Whether one run can use any of the cores, so that few runs should divide them up.
    pub shares_cores: bool,
}

/// One run for [`Workers`] to do.
#[derive(Clone, Debug)]
pub struct Order {
    /// Its folder.
    pub run: PathBuf,
    /// Its environment, as the user typed it.
    pub env: String,
    /// The most threads that it may use.
    pub threads: usize,
    /// About the memory that it takes.
    pub bytes: f64,
}

/// Does every order, or as many as it can before a signal. An order with no threads gets its
/// share of the cores.
pub fn complete(
    mut orders: VecDeque<(Order, &Job)>,
    workers: &dyn Workers,
    most_at_once: Option<usize>,
    signals: &Signals,
) -> Result<()> {
    let (capacity, total) = (workers.capacity()?, orders.len());
    let at_once = most_at_once.unwrap_or(capacity.cores).min(total).max(1);
    let share = if capacity.shares_cores { (capacity.cores / at_once).max(1) } else { 1 };
    orders
        .iter_mut()
        .map(|(order, _)| order)
        .filter(|order| order.threads == 0)
        .for_each(|order| order.threads = share);
    let fits = |running: &[Order], next: &Order| {
        let together = || running.iter().chain([next]);
        let has_cores = match most_at_once {
            Some(most) => running.len() < most,
            None => together().map(|order| order.threads).sum::<usize>() <= capacity.cores,
        };
        let has_memory = together().map(|order| order.bytes).sum::<f64>() <= capacity.bytes;
        running.is_empty() || has_cores && has_memory
    };

    let progress = bar(total as u64, "{bar:32.cyan/dim} {human_pos}/{human_len} runs  {eta} left");
    let should_stop = || signals.exit_status().is_some();
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        let mut running: Vec<Order> = Vec::new();
        loop {
            while !should_stop() && orders.front().is_some_and(|(next, _)| fits(&running, next)) {
                let (Some((order, job)), sender) = (orders.pop_front(), sender.clone()) else {
                    break;
                };
                running.push(order.clone());
                scope.spawn(move || {
                    sender.send((see_through(&order, job, workers, &should_stop), order))
                });
            }
            let next = (!running.is_empty()).then(|| receiver.recv().ok()).flatten();
            let Some((outcome, Order { run, .. })) = next else { break };
            running.retain(|order| order.run != run);
            let ending = match outcome {
                Ok(None) => continue,
                Ok(Some(Outcome::Scored { score, capped, .. })) => {
                    format!("scored {}", crate::progress::score(score, capped))
                }
                Ok(Some(Outcome::Failed(cause))) => format!("failed: {cause}"),
                Err(error) => format!("failed: {error}"),
            };
            progress.inc(1);
            let line = format!("[{}/{total}] {} {ending}", progress.position(), run.display());
            progress.suspend(|| note(line));
        }
    });
    progress.finish_and_clear();
    Ok(())
}

/// Gives no outcome if it was stopped.
fn see_through(
    order: &Order,
    job: &Job,
    workers: &dyn Workers,
    should_stop: &dyn Fn() -> bool,
) -> Result<Option<Outcome>> {
    job.write(&order.run)?;
    let (mut saved_steps, mut losses) = (0, 0);
    loop {
        let attempt = workers.attempt(order, should_stop);
        let Some(mut job) = Job::read(&order.run)? else { return attempt.map(|_| None) };
        if job.outcome.is_some() || should_stop() {
            return Ok(job.outcome);
        }
        let steps = Policy::load_last(&order.run).map_or(0, |policy| policy.steps());
        losses = if steps > saved_steps { 1 } else { losses + 1 };
        saved_steps = steps;
        let cause = match attempt {
            Err(error) => error.to_string(),
            Ok(_) if losses < PATIENCE => continue,
            Ok(ending) => format!(
                "its worker was lost {PATIENCE} times with no progress ({ending}); see its {OUTPUT_FILE}"
            ),
        };
        job.outcome = Some(Outcome::Failed(cause));
        return job.write(&order.run).map(|()| job.outcome);
    }
}
