//! `sweep`: many runs, a ranking, and a check of the winner on fresh seeds.

mod grid;
pub mod job;
mod local;
mod schedule;
mod worker;

use std::{
    fs::{self, File, TryLockError},
    ops::Range,
    path::{Path, PathBuf},
};

use grid::{Cell, Variant};
use itertools::Itertools;
use job::Job;
use qlambda::{Config, Error, Result, replace_file};
pub use schedule::{Capacity, Order, Workers};
use serde_json::json;
pub use worker::work;

use crate::{
    Context,
    arguments::Sweep,
    output::{Report, counted, file_name, note, quoted, quoted_path},
    report::{Comparison, Run},
};

/// The seeds that confirm a winner are this far on, so that a sweep with more seeds has none of them.
const FRESH_SEEDS: u64 = 1_000_000;

struct Manager<'a> {
    arguments: &'a Sweep,
    context: &'a Context<'a>,
    workers: Box<dyn Workers>,
}

pub fn sweep(arguments: &Sweep, context: &Context) -> Result<Report> {
    let variants = grid::variants(arguments, context.host)?;
    let manager = Manager { arguments, context, workers: workers(arguments, context)? };
    let _lock = lock(&arguments.out)?;
    let first = variants[0].config.seed.unwrap_or(0);
    let seeds = |from: u64| first + from..first + from + arguments.seeds;

    let mut folders = manager.train(&variants, seeds(0), false)?;
    let read =
        |folders: &[PathBuf]| Comparison::of(Run::read_all(folders), arguments.target_return);
    let mut comparison = read(&folders);
    let is_complete = || context.signals.exit_status().is_none();
    let winner = comparison.winner().filter(|_| is_complete());
    let winner = variants.iter().find(|variant| Some(variant.name.as_str()) == winner);
    if let Some(winner) = winner.filter(|_| variants.len() > 1) {
        note(format_args!("Confirming {} on fresh seeds.", winner.name));
        folders.extend(manager.train(std::slice::from_ref(winner), seeds(FRESH_SEEDS), true)?);
        comparison = read(&folders);
    }

    let page = arguments.out.join("report.html");
    replace_file(&page, comparison.to_html().as_bytes())?;
    let Report { mut text, mut json } = comparison.summary(&page);
    json["best"] = json!(null);
    if let Some(winner) = winner {
        let path = write_best(winner, &arguments.out)?;
        json["best"] = json!({ "variant": winner.name, "config": path.to_string_lossy() });
        let (env, path) = (quoted(&winner.cells[0].env), quoted_path(&path));
        text += &format!("Train with the best settings:\n  qlambda train {env} --config {path}\n");
    }
    if !is_complete() {
        text += "Stopped and saved. The same command goes on from here.\n";
    }
    Ok(Report { text, json })
}

fn workers(arguments: &Sweep, context: &Context) -> Result<Box<dyn Workers>> {
    if arguments.memory.is_some_and(|size| size.is_nan() || size <= 0.0) {
        return Err(Error::Invalid("--memory must be above 0".into()));
    }
    let memory = arguments.memory.map(|gibibytes| gibibytes * f64::from(1 << 30));
    match &arguments.ray {
        Some(address) => context.host.cluster(address),
        None => Ok(Box::new(local::Processes { program: context.host.program()?, memory })),
    }
}

fn lock(out: &Path) -> Result<File> {
    let shown = out.display();
    if qlambda::is_run(out) || out.is_file() {
        return Err(Error::Invalid(format!("{shown} is a run or a file; choose another --out")));
    }
    let lock = fs::create_dir_all(out).and_then(|()| File::create(out.join("sweep.lock")));
    let lock = lock.map_err(Error::io(out))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::Invalid(format!("{shown} is being written by another sweep")))
        }
        _ => Ok(lock),
    }
}

fn write_best(winner: &Variant, out: &Path) -> Result<PathBuf> {
    let only = winner.cells.iter().exactly_one().ok();
    let config = Config {
        env: only.map(|cell| cell.env.clone()),
        env_args: winner.cells[0].config.env_args.clone(),
        seed: None,
        ..winner.config.clone()
    };
    let path = out.join("best.toml");
    replace_file(&path, config.to_string().as_bytes()).map(|()| path)
}

impl Manager<'_> {
    /// Does what is left of these runs, and gives the folders of all. Every variant gets its
    /// first seed before any gets its second, so that an early report is a fair one.
    fn train(
        &self,
        variants: &[Variant],
        seeds: Range<u64>,
        confirms: bool,
    ) -> Result<Vec<PathBuf>> {
        let cells = variants.iter().flat_map(|own| own.cells.iter().map(move |cell| (own, cell)));
        let plan = |(seed, (variant, cell))| self.plan(variant, cell, seed, confirms);
        let planned: Vec<_> = seeds.cartesian_product(cells).map(plan).try_collect()?;
        // A run's earlier result stands until its turn comes, in case this command was a mistake.
        let mut new = planned.iter().filter(|(_, _, has_begun)| !has_begun);
        new.try_for_each(|(job, order, _)| job.write(&order.run))?;
        let left = planned.iter().filter(|(job, ..)| job.outcome.is_none());
        note(format_args!(
            "{} in {}, {} to do.",
            counted(planned.len(), "run"),
            self.arguments.out.display(),
            left.clone().count()
        ));
        let (orders, jobs) =
            (left.map(|(job, order, _)| (order.clone(), job)), self.arguments.jobs);
        schedule::complete(
            orders.collect(),
            &*self.workers,
            jobs.map(usize::from),
            &self.context.signals,
        )?;
        Ok(planned.into_iter().map(|(_, order, _)| order.run).collect())
    }

    /// With the job and the order, it gives whether the run has begun.
    fn plan(
        &self,
        variant: &Variant,
        cell: &Cell,
        seed: u64,
        confirms: bool,
    ) -> Result<(Job, Order, bool)> {
        let name = format!("{}-{seed}", if confirms { "fresh" } else { "seed" });
        let run = self
            .arguments
            .out
            .join(file_name(&cell.task))
            .join(file_name(&variant.name))
            .join(name);
        let mut job = Job {
            task: cell.task.clone(),
            variant: variant.name.clone(),
            confirms,
            config: cell.config.clone().seed(seed),
            file: cell.file.clone(),
            description: cell.description.clone(),
            episodes: self.arguments.episodes,
            outcome: None,
        };
        let has_begun = job.follow(&run)?;
        let actors = cell.description.get("actors").and_then(|count| count.parse().ok());
        let threads = cell.config.settings.threads.or(actors.filter(|&count| count > 1));
        Ok((
            job,
            Order { run, env: cell.env.clone(), threads: threads.unwrap_or(0), bytes: cell.bytes },
            has_begun,
        ))
    }
}
