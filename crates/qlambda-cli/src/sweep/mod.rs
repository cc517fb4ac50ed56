//! `sweep`: many runs, a ranking, and a check of the winner on fresh seeds.

mod grid;
pub mod job;
mod local;
mod record;
mod schedule;
mod worker;

use std::{
    cell::LazyCell,
    fs::{self, File, TryLockError},
    ops::Range,
    path::{Path, PathBuf},
};

use grid::{Cell, Variant};
use itertools::Itertools;
use job::Job;
use qlambda::{Error, Result};
use record::Best;
pub use schedule::{Capacity, Order, Workers};
use serde_json::json;
pub use worker::work;

use crate::{
    Context,
    arguments::Sweep,
    output::{Report, counted, file_name, note, quoted, quoted_path},
    overwriting::{MARKUP, TOML, replace_own, require_own, sealed},
    report::{Comparison, Run, Status},
};

pub const PAGE_FILE: &str = "report.html";
pub const BEST_FILE: &str = "best.toml";
/// The seeds that confirm a winner are this far on, so that a sweep with more seeds has none of them.
const FRESH_SEEDS: u64 = 1_000_000;

struct Manager<'a> {
    arguments: &'a Sweep,
    context: &'a Context<'a>,
    workers: Box<dyn Workers>,
}

pub fn sweep(arguments: &Sweep, as_json: bool, context: &Context) -> Result<Report> {
    let [page, best_path] = [PAGE_FILE, BEST_FILE].map(|name| arguments.out.join(name));
    require_own(&page).and(require_own(&best_path))?;
    let mut variants = grid::variants(arguments, context.host)?;
    let manager = Manager { arguments, context, workers: workers(arguments, context)? };
    let _lock = lock(&arguments.out)?;
    follow_moved_models(&mut variants, &arguments.out);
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

    // The files cover the whole folder, so that a command for a part of it loses no result.
    let all = record::runs_in(&arguments.out);
    let best = is_complete().then(|| Best::among(&all).or_else(|| Best::among(&folders))).flatten();
    let Report { mut text, mut json } = comparison.summary(&page);
    json["best"] = json!(null);
    if let Some(Best { variant, env, config }) = best {
        replace_own(&best_path, sealed(&config.to_string(), TOML))?;
        json["best"] = json!({ "variant": variant, "config": best_path.to_string_lossy() });
        let (env, path) = (quoted(&env), quoted_path(&best_path));
        text += &format!(
            "Train with the best settings in the folder, those of {variant}:\n  qlambda train {env} --config {path}\n"
        );
    }
    let whole = (all.len() != folders.len()).then(|| read(&all));
    replace_own(&page, sealed(&whole.as_ref().unwrap_or(&comparison).to_html(), MARKUP))?;
    if !is_complete() {
        text += "Stopped and saved. The same command goes on from here.\n";
    }
    let report = Report { text, json };
    if comparison.runs().all(|run| matches!(run.status, Status::Failed(_))) {
        report.print(as_json);
        let place = arguments.out.display().to_string();
        return Err(Error::User { place, source: "every run of the sweep failed".into() });
    }
    Ok(report)
}

/// A task is named by the path of its MDP file, and keeps that name when the file moves.
fn follow_moved_models(variants: &mut [Variant], out: &Path) {
    let earlier = LazyCell::new(|| record::jobs_of(&record::runs_in(out)));
    for cell in
        variants.iter_mut().flat_map(|entry| &mut entry.cells).filter(|entry| entry.file.is_some())
    {
        if let Some(job) = earlier.iter().find(|job| job.has_moved_to(cell)) {
            cell.task.clone_from(&job.task);
        }
    }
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
    fs::create_dir_all(out).map_err(Error::io(out))?;
    let lock = lock_file(&out.join("sweep.lock"))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::Invalid(format!("{shown} is being written by another sweep")))
        }
        _ => Ok(lock),
    }
}

/// Opens a file only to lock it, so whatever it holds stays.
fn lock_file(path: &Path) -> Result<File> {
    File::options().write(true).create(true).truncate(false).open(path).map_err(Error::io(path))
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
        let cells = variants
            .iter()
            .flat_map(|variant| variant.cells.iter().map(move |cell| (variant, cell)));
        let plan = |(seed, (variant, cell))| self.plan(variant, cell, seed, confirms);
        let planned: Vec<_> = seeds.cartesian_product(cells).map(plan).try_collect()?;
        // A run's earlier result stands until its turn comes, in case this command was a mistake.
        // A finished one is written again only to say where its MDP file is now.
        let mut new = planned.iter().filter(|(job, _, has_begun)| {
            !has_begun || (job.outcome.is_some() && job.file.is_some())
        });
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
