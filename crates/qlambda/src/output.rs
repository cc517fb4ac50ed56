//! Files that the user names for a result. Each appears only when it is whole.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use tempfile::TempPath;

use crate::{Error, Result, error::ensure, run::is_part_of_run};

/// Opens a file that is to take the place of `path` when it is whole, and makes its folder.
pub(crate) fn open_beside(path: &Path) -> Result<(File, Option<TempPath>)> {
    ensure!(!is_part_of_run(path), "{} is part of a run, so it is not replaced", path.display());
    // A pipe or a device cannot be replaced.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Ok((File::create(path).map_err(Error::io(path))?, None));
    }
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let made = fs::create_dir_all(folder)
        .and_then(|()| tempfile::Builder::new().make_in(folder, |path| File::create_new(path)));
    let (file, partial) = made.map_err(Error::io(path))?.into_parts();
    Ok((file, Some(partial)))
}

/// Writes a file, which appears only when it is whole, and makes its folder.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let (mut file, partial) = open_beside(path)?;
    let written = file.write_all(bytes).and_then(|()| {
        let Some(partial) = partial else { return Ok(()) };
        file.sync_all()?;
        drop(file);
        Ok(partial.persist(path)?)
    });
    written.map_err(Error::io(path))
}
