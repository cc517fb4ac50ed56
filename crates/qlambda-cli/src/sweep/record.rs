//! What a sweep's folder holds from all the commands that have written to it.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use qlambda::Config;
use walkdir::WalkDir;

use super::job::{JOB_FILE, Job};
use crate::report::{Comparison, Run, Status};

/// The runs, each of which is `OUT/ENV/VARIANT/SEED`.
pub fn runs_in(out: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(out)
        .follow_links(true)
        .min_depth(3)
        .max_depth(3)
        .sort_by_file_name()
        .into_iter();
    entries
        .flatten()
        .map(|entry| entry.into_path())
        .filter(|run| run.join(JOB_FILE).is_file())
        .collect()
}

pub fn jobs_of<'a>(runs: impl IntoIterator<Item = &'a PathBuf>) -> Vec<Job> {
    runs.into_iter().filter_map(|run| Job::read(run).ok()?).collect()
}

/// A winning variant, and the settings that train it.
pub struct Best {
    pub variant: String,
    /// The first of its environments.
    pub env: String,
    pub config: Config,
}

impl Best {
    /// Of those `runs` that have ended, if some variant has runs in all their environments.
    pub fn among(runs: &[PathBuf]) -> Option<Self> {
        let mut runs = Run::read_all(runs);
        runs.retain(|run| run.status != Status::Unfinished && !run.confirms);
        let comparison = Comparison::of(runs, None);
        let is_fair = comparison.tasks.len() == 1 || comparison.overall.is_some();
        let variant = comparison.winner().filter(|_| is_fair)?;
        let groups =
            comparison.tasks.iter().flat_map(|task| task.ranking.rows.iter().zip(&task.groups));
        let won = groups.filter(|(row, _)| row.variant == variant);
        let jobs = jobs_of(won.map(|(_, runs)| &runs[0].folder));
        let first = jobs.first()?;
        // Each job has only the settings that have an effect in its environment.
        let settings = jobs.iter().map(|job| job.config.settings.clone()).reduce(|a, b| a.or(b))?;
        let env = jobs.iter().exactly_one().ok().map(|job| job.env().to_owned());
        let config = Config { env, seed: None, settings, ..first.config.clone() };
        Some(Self { variant: variant.to_owned(), env: first.env().to_owned(), config })
    }
}
