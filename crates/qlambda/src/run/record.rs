//! A run's `config.toml`. Its first line is a checksum of the rest, since a file that was cut
//! short may still be TOML, and would then name another task.

use std::{fs, path::Path};

use super::CONFIG_FILE;
use crate::{Config, Error, Result, error::ensure};

fn heading<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let sum = lines.fold(0, |sum, line| crc32c::crc32c_append(sum, line.as_bytes()));
    format!(
        "# The record of a run. To change it, give a copy to `train --config`. Checksum: {sum:08x}"
    )
}

pub(super) fn text(config: &Config) -> String {
    let body = config.to_string();
    format!("{}\n{body}", heading(body.lines()))
}

impl Config {
    /// Reads a run folder's `config.toml`, and refuses one that is not as the run wrote it.
    pub fn of_run(run: &Path) -> Result<Self> {
        ensure!(run.is_dir(), "{} is not a run folder", run.display());
        let path = run.join(CONFIG_FILE);
        let config = Self::read(&path)?;
        let text = fs::read_to_string(&path).map_err(Error::io(&path))?;
        let mut lines = text.lines();
        ensure!(
            lines.next() == Some(&heading(lines)),
            "{} was edited or damaged; resuming the run writes it anew",
            path.display()
        );
        Ok(config)
    }
}
