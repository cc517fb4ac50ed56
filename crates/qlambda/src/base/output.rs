//! Files that the user names for a result.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    AtomicFile, Error, Result,
    base::{error::ensure, layout::is_part_of_run},
};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The file that `path` leads to through symbolic links, whether or not it exists. A pipe, a device
/// or an open descriptor such as `/dev/stdout` gives none.
fn destination(path: &Path) -> Result<Option<PathBuf>> {
    let mut target = path.to_owned();
    for _ in 0..MAX_LINKS {
        let is_system = target.starts_with("/dev") || target.starts_with("/proc");
        if is_system && target.parent().is_some_and(|folder| folder.ends_with("fd")) {
            return Ok(None);
        }
        let Ok(next) = fs::read_link(&target) else { break };
        target.set_file_name(next);
    }
    ensure!(!target.is_symlink(), "{} is a loop of symbolic links", path.display());
    ensure!(!target.is_dir(), "{} is a folder, but the result is a file", path.display());
    Ok(target.metadata().map_or(true, |found| found.is_file()).then_some(target))
}

pub(crate) fn require_outside_runs(path: &Path) -> Result<()> {
    ensure!(!is_part_of_run(path), "{} is part of a run, so it is not replaced", path.display());
    Ok(())
}

/// Begins a result, which goes to the file that `path` leads to.
pub(crate) fn create(path: &Path) -> Result<AtomicFile> {
    let file = match destination(path)? {
        None => AtomicFile::stream(path),
        Some(target) => {
            // The folders that the path passes through must exist before it can be told apart.
            fs::create_dir_all(target.parent().unwrap_or(&target)).map_err(Error::io(path))?;
            require_outside_runs(path)?;
            AtomicFile::create(&target, None)
        }
    };
    file.map_err(Error::io(path))
}

/// Writes a file, which appears only when it is whole, and makes its folder. It follows a symbolic
/// link, and keeps the permissions of the file that it replaces.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    create(path)?.commit_with(bytes).map_err(Error::io(path))
}

/// Refuses a name that says another format than one of `endings`. A name with no ending says
/// nothing, so it may only be that of a new or empty file.
pub fn require_ending(path: &Path, endings: &[&str]) -> Result<()> {
    let Some(target) = destination(path)? else { return Ok(()) };
    let is_wanted = |name: &Path| {
        name.extension()
            .map(|found| endings.iter().any(|ending| found.eq_ignore_ascii_case(ending)))
    };
    let fits = match [path, &target].map(is_wanted) {
        [None, None] => target.metadata().map_or(true, |found| found.len() == 0),
        verdicts => !verdicts.contains(&Some(false)),
    };
    let link = if target == path { String::new() } else { format!(" ({})", target.display()) };
    ensure!(fits, "the result is a .{} file, so it cannot be {}{link}", endings[0], path.display());
    Ok(())
}
