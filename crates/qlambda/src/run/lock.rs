//! A lock on a file that ends with its process, and that a forked child does not inherit.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// A POSIX lock belongs to a whole process, and ends when that closes any handle of the file. So
/// agents within one process are kept apart here, before the file is opened.
static HELD: Mutex<Vec<(u32, PathBuf)>> = Mutex::new(Vec::new());

fn held() -> MutexGuard<'static, Vec<(u32, PathBuf)>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Lock {
    /// The process and the file.
    entry: (u32, PathBuf),
    file: Option<File>,
}

impl Lock {
    /// Gives `None` if another holds it.
    pub fn take(folder: &Path, name: &str) -> io::Result<Option<Self>> {
        let (entry, mut held) = ((process::id(), folder.canonicalize()?.join(name)), held());
        if held.contains(&entry) {
            return Ok(None);
        }
        let file = File::create(&entry.1)?;
        if is_taken(&file) {
            return Ok(None);
        }
        held.push(entry.clone());
        Ok(Some(Self { entry, file: Some(file) }))
    }

    /// False in a child that was forked while it was held.
    pub fn is_own(&self) -> bool {
        self.entry.0 == process::id()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut held = held();
        self.file = None;
        held.retain(|entry| *entry != self.entry);
    }
}

/// Tries to lock it. Some network file systems have no locks, and runs on them should still work.
#[cfg(unix)]
fn is_taken(file: &File) -> bool {
    use rustix::{fs, io::Errno};
    // `File::try_lock` is `flock`, which a simulator's forked helper would hold for all its life.
    let locked = fs::fcntl_lock(file, fs::FlockOperation::NonBlockingLockExclusive);
    matches!(locked, Err(Errno::AGAIN | Errno::ACCESS))
}

#[cfg(not(unix))]
fn is_taken(file: &File) -> bool {
    matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock))
}
