//! The one way in which a file is replaced: written under another name, synced, and renamed.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use tempfile::TempPath;

/// A file that takes its place only when it is whole. If it is dropped before
/// [`commit`](Self::commit), or the process dies, the file that was there stays as it was.
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    /// Where it is being written, and where it belongs. A stream has neither.
    places: Option<(TempPath, PathBuf)>,
}

impl AtomicFile {
    /// Begins a file for `path`, and makes its folder. It gets the permissions of the file that it
    /// replaces. A symbolic link at `path` is replaced, not followed.
    ///
    /// The only writer of a folder gives a fixed name as `partial`, so that kills leave no litter.
    pub fn create(path: &Path, partial: Option<&Path>) -> io::Result<Self> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let (file, partial) = match partial {
            Some(partial) => {
                let file = retry_while_in_use(|| {
                    fs::remove_file(partial).ok();
                    File::create_new(partial)
                })?;
                (file, TempPath::try_from_path(partial)?)
            }
            None => tempfile::Builder::new()
                .make_in(folder, |name| File::create_new(name))?
                .into_parts(),
        };
        if let Some(earlier) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) {
            // Not every user may give a file away, and not every file system has permissions.
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                fchown(&file, None, Some(earlier.gid())).ok();
                fchown(&file, Some(earlier.uid()), None).ok();
            }
            file.set_permissions(earlier.permissions()).ok();
        }
        Ok(Self { file, places: Some((partial, path.to_owned())) })
    }

    /// Writes straight to a pipe or a device, which cannot be replaced.
    pub(crate) fn stream(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::options().append(true).open(path)?, places: None })
    }

    /// Puts the file in its place.
    pub fn commit(self) -> io::Result<()> {
        let Some((mut partial, path)) = self.places else { return Ok(()) };
        sync(&self.file)?;
        drop(self.file);
        retry_while_in_use(|| fs::rename(&partial, &path))?;
        partial.disable_cleanup(true);
        Ok(())
    }

    /// Writes `bytes`, and puts the file in its place.
    pub fn commit_with(mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes).and_then(|()| self.commit())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Waits until `file` is on its disk, as far as its file system can tell.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    let synced = file.sync_all();
    #[cfg(unix)]
    {
        use rustix::io::Errno;
        let is_refusal = |error| [Errno::NOTSUP, Errno::NOTTY, Errno::INVAL].contains(&error);
        // On macOS `sync_all` is F_FULLFSYNC, which SMB shares refuse though they take `fsync`.
        if synced.as_ref().err().and_then(Errno::from_io_error).is_some_and(is_refusal) {
            return rustix::fs::fsync(file)
                .or_else(|error| if is_refusal(error) { Ok(()) } else { Err(error.into()) });
        }
    }
    synced
}

/// On Windows, a virus scanner or an indexer shuts others out of a new file for a moment.
pub(crate) fn retry_while_in_use<T>(operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    // ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION.
    retry(if cfg!(windows) { &[5, 32, 33] } else { &[] }, operation)
}

/// Tries for about eight seconds, while the system's error is one of `codes`.
fn retry<T>(codes: &[i32], mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for doublings in 0..13 {
        match operation() {
            Err(error) if error.raw_os_error().is_some_and(|code| codes.contains(&code)) => {
                thread::sleep(Duration::from_millis(1 << doublings));
            }
            result => return result,
        }
    }
    operation()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_errors_are_waited_out() {
        let mut errors = [32, 5, 32, 28, 32].into_iter().map(io::Error::from_raw_os_error);
        let mut next = || errors.next().map_or(Ok(()), Err);
        assert_eq!(retry(&[5, 32], &mut next).unwrap_err().raw_os_error(), Some(28));
        retry(&[5, 32], &mut next).unwrap();
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_file_that_cannot_be_synced_is_no_failure() {
        let file = File::open("/dev/null").unwrap();
        assert!(file.sync_all().is_err());
        sync(&file).unwrap();
    }
}
