//! A folder that one process at a time writes to, file by whole file.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{Error, Result, error::invalid};

pub(super) const CHUNKS_FOLDER: &str = "checkpoint/chunks";
const LOCK_FILE: &str = "checkpoint/lock";
const PARTIAL_FILE: &str = "checkpoint/partial";

/// The right to write to a run's folder. The system ends it with the process, however that ends.
pub(super) struct LockedFolder {
    pub path: PathBuf,
    _lock: File,
}

impl LockedFolder {
    pub fn new(path: &Path) -> Result<Self> {
        fs::create_dir_all(path.join(CHUNKS_FOLDER)).map_err(Error::io(path))?;
        let lock = File::create(path.join(LOCK_FILE)).map_err(Error::io(path))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(invalid!("{} is being written by another process or agent", path.display()))
            }
            // Some network file systems have no locks, and runs on them should still work.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self { path: path.to_owned(), _lock: lock }),
        }
    }

    /// After a crash at any moment, the file is either as it was or whole.
    pub fn replace_with(
        &self,
        name: &str,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<()> {
        let (partial, path) = (self.path.join(PARTIAL_FILE), self.path.join(name));
        let written = File::create(&partial).and_then(|mut file| {
            write(&mut file)?;
            file.sync_all()?;
            fs::rename(&partial, &path)
        });
        if written.is_err() {
            // On a full disk, this gives the space back.
            fs::remove_file(&partial).ok();
        }
        written.map_err(Error::io(&path))
    }

    pub fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.replace_with(name, |file| file.write_all(bytes))
    }

    /// Makes the renames in a subfolder last through a power cut, where the system allows it.
    pub fn sync(&self, subfolder: &str) {
        File::open(self.path.join(subfolder)).and_then(|folder| folder.sync_all()).ok();
    }
}
