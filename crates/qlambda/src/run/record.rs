//! A run's `config.toml`.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use crate::{
    Config, Environment, Result,
    base::{error::ensure, layout::CONFIG_FILE, settings::Value},
    config::MODEL_FROM_RUN,
};

const HEADING: &str = "# The record of a run. To change it, give a copy to `train --config`.";

pub(super) fn text(config: &Config, run: &Path) -> String {
    let model = config.env.as_deref().filter(|id| Environment::is_file(id));
    let way = model.and_then(|model| way_to(model.as_ref(), run)).map(Value::String);
    let way = way.map(|way| format!("{MODEL_FROM_RUN} = {way}\n")).unwrap_or_default();
    format!("{HEADING}\n{way}{config}")
}

/// The relative path from `folder` to `file`, as every system reads it.
fn way_to(file: &Path, folder: &Path) -> Option<String> {
    let file = file.parent()?.canonicalize().ok()?.join(file.file_name()?);
    let folder = folder.canonicalize().ok()?;
    let (up, shared) =
        folder.ancestors().enumerate().find(|(_, ancestor)| file.starts_with(ancestor))?;
    let down = file.strip_prefix(shared).ok()?.components();
    let way: PathBuf = std::iter::repeat_n(Component::ParentDir, up).chain(down).collect();
    Some(way.to_str()?.replace(std::path::MAIN_SEPARATOR, "/"))
}

/// Whether the file in `run` says anything but `expected`, the text of a [`Config`].
pub(super) fn was_edited(run: &Path, expected: &str) -> bool {
    let counts = |line: &&str| {
        ![HEADING, MODEL_FROM_RUN, "format_version"].iter().any(|start| line.starts_with(start))
    };
    fs::read(run.join(CONFIG_FILE)).is_ok_and(|found| {
        String::from_utf8_lossy(&found).lines().filter(counts).ne(expected.lines().filter(counts))
    })
}

impl Config {
    /// Reads a run folder's `config.toml`.
    pub fn of_run(run: &Path) -> Result<Self> {
        ensure!(run.is_dir(), "{} is not a run folder", run.display());
        Self::read(&run.join(CONFIG_FILE))
    }
}
