//! A folder that one process at a time writes to, file by whole file.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::lock::Lock;
use crate::{
    AtomicFile, Error, Result,
    base::error::{ensure, invalid},
};

pub(super) const CHUNKS_FOLDER: &str = "checkpoint/chunks";
const LOCK_FILE: &str = "checkpoint/lock";
const PARTIAL_FILE: &str = "checkpoint/partial";

/// The right to write to a run's folder. The system ends it with the process, however that ends.
pub(super) struct LockedFolder {
    pub path: PathBuf,
    lock: Lock,
}

impl LockedFolder {
    pub fn new(path: &Path) -> Result<Self> {
        fs::create_dir_all(path.join(CHUNKS_FOLDER)).map_err(Error::io(path))?;
        let lock = path.join(LOCK_FILE);
        // A link in someone else's run must not lead a write out of the folder.
        if lock.is_symlink() {
            fs::remove_file(&lock).map_err(Error::io(path))?;
        }
        let lock = Lock::take(path, LOCK_FILE).map_err(Error::io(path))?.ok_or_else(|| {
            invalid!("{} is being written by another process or agent", path.display())
        })?;
        Ok(Self { path: path.to_owned(), lock })
    }

    /// After a crash at any moment, the file is either as it was or whole.
    pub fn replace_with(
        &self,
        name: &str,
        write: impl FnOnce(&mut AtomicFile) -> io::Result<()>,
    ) -> Result<()> {
        ensure!(
            self.lock.is_own(),
            "{} is being written by the process that forked this one",
            self.path.display()
        );
        let (partial, path) = (self.path.join(PARTIAL_FILE), self.path.join(name));
        AtomicFile::create(&path, Some(&partial))
            .and_then(|mut file| write(&mut file).and_then(|()| file.commit()))
            .map_err(Error::io(&path))
    }

    pub fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.replace_with(name, |file| file.write_all(bytes))
    }

    /// Gives a file that the user may have changed another name, and says so, as the end of a warning.
    pub fn set_aside(&self, name: &str) -> Result<String> {
        let (path, exists) = (self.path.join(name), |path: &Path| path.symlink_metadata().is_ok());
        let mut others = (1..).map(|number| self.path.join(format!("{name}.changed-{number}")));
        let Some(aside) = others.find(|other| !exists(other)).filter(|_| exists(&path)) else {
            return Ok(String::new());
        };
        fs::rename(&path, &aside).map_err(Error::io(&path))?;
        Ok(format!("; the old one is now {}", aside.display()))
    }

    /// Makes the renames in a subfolder last through a power cut, where the system allows it.
    pub fn sync(&self, subfolder: &str) {
        File::open(self.path.join(subfolder)).and_then(|folder| folder.sync_all()).ok();
    }
}
