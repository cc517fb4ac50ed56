//! The names of a run's files, and the version of their format.

use std::path::Path;

use crate::{Result, base::error::ensure};

/// The version of the files that this release writes.
pub const FORMAT_VERSION: u64 = 2;

pub(crate) const CONFIG_FILE: &str = "config.toml";
pub(crate) const POLICY_FILE: &str = "policy.safetensors";
pub(crate) const LAST_POLICY_FILE: &str = "checkpoint/last.safetensors";
pub(crate) const INDEX_FILE: &str = "checkpoint/state.bin";
pub(crate) const PREVIOUS_FILE: &str = "checkpoint/previous.bin";
pub(crate) const LOG_FILES: [&str; 3] =
    ["episodes.csv", "evaluations.csv", "events.out.tfevents.0.qlambda"];

pub(crate) fn require_known_format(version: u64) -> Result<()> {
    ensure!(
        version <= FORMAT_VERSION,
        "its format is version {version}, but this qlambda reads only up to {FORMAT_VERSION}; upgrade qlambda"
    );
    Ok(())
}

/// Whether `path` is a folder with a saved run.
pub fn is_run(path: &Path) -> bool {
    [INDEX_FILE, PREVIOUS_FILE].iter().any(|file| path.join(file).is_file())
}

/// Whether `path` is one of the files that a run keeps for itself.
pub(crate) fn is_part_of_run(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let is_own = |inner: &Path| {
        let mut names = [CONFIG_FILE, POLICY_FILE, "checkpoint"].iter().chain(&LOG_FILES);
        names.any(|name| inner.starts_with(name))
    };
    path.ancestors().any(|run| path.strip_prefix(run).is_ok_and(is_own) && is_run(run))
}
