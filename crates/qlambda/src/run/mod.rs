//! A run's folder: its logs, its policies and its checkpoint.

mod checkpoint;
mod folder;
mod history;
mod logs;
mod store;
mod tensorboard;

use std::path::Path;

pub use history::{History, Series};
pub(crate) use store::{Contents, Store};

use crate::{Config, Result, error::ensure};

/// The version of the files that this release writes.
pub const FORMAT_VERSION: u64 = 1;

const CONFIG_FILE: &str = "config.toml";
pub(crate) const POLICY_FILE: &str = "policy.safetensors";
pub(crate) const LAST_POLICY_FILE: &str = "checkpoint/last.safetensors";

pub(crate) fn require_known_format(version: u64) -> Result<()> {
    ensure!(
        version <= FORMAT_VERSION,
        "its format is version {version}, but this qlambda reads only up to {FORMAT_VERSION}; upgrade qlambda"
    );
    Ok(())
}

/// Whether `path` is a folder with a saved run.
pub fn is_run(path: &Path) -> bool {
    [checkpoint::INDEX_FILE, checkpoint::PREVIOUS_FILE].iter().any(|file| path.join(file).is_file())
}

impl Config {
    /// Reads a run folder's `config.toml`.
    pub fn of_run(run: &Path) -> Result<Self> {
        ensure!(run.is_dir(), "{} is not a run folder", run.display());
        Self::read(&run.join(CONFIG_FILE))
    }
}
