//! The files that only grow. A checkpoint records their lengths, and resuming cuts them back to
//! those, so that no row is lost or doubled. The event file is not cut, since an open TensorBoard
//! would lose its place: a record withdraws the unsaved events instead.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::Path,
};

use super::{
    folder::LockedFolder,
    tensorboard::{self, EventWriter},
};
use crate::{
    Error, Result,
    base::{atomic, layout::LOG_FILES, state::stateful},
};

const EPISODES: usize = 0;
const EVALUATIONS: usize = 1;
const EVENTS: usize = 2;
const BUFFER_BYTES: usize = 1 << 16;

/// How much of a log was written, and its checksum.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    bytes: u64,
    checksum: u32,
}

stateful!(Extent; "bytes": bytes, "checksum": checksum);

impl Extent {
    fn with(self, more: &[u8]) -> Self {
        Self {
            bytes: self.bytes + more.len() as u64,
            checksum: crc32c::crc32c_append(self.checksum, more),
        }
    }

    /// Copies this much of the file at `path`.
    fn copy(self, path: &Path, to: &mut impl Write) -> io::Result<()> {
        match self.bytes == 0
            || io::copy(&mut File::open(path)?.take(self.bytes), to)? == self.bytes
        {
            true => Ok(()),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    fn begins(self, path: &Path) -> bool {
        let mut sum = crc32c::Crc32cWriter::new(io::sink());
        self.copy(path, &mut sum).is_ok() && sum.crc32c() == self.checksum
    }
}

pub(super) type Extents = [Extent; 3];

pub(crate) struct Logs {
    logs: [Log; 3],
    events: EventWriter,
}

struct Log {
    pending: Vec<u8>,
    written: Extent,
    /// The run's own file, or a temporary one for an agent that has no folder.
    file: Option<File>,
}

impl Log {
    fn at(index: usize, written: Extent) -> Self {
        let mut pending = Vec::with_capacity(2 * BUFFER_BYTES);
        match index {
            _ if written.bytes > 0 => {}
            EPISODES => pending.extend(b"step,return,length\n"),
            EVALUATIONS => pending.extend(b"step,return,deviation,episodes,capped\n"),
            _ => EventWriter::header(&mut pending),
        }
        Self { pending, written, file: None }
    }

    fn attach(&mut self, path: &Path, is_events: bool) -> io::Result<()> {
        let mut file = atomic::retry_while_in_use(|| {
            File::options().read(true).write(true).create(true).truncate(false).open(path)
        })?;
        if is_events && file.metadata()?.len() > self.written.bytes {
            let (whole, restart) = tensorboard::restart(BufReader::new(&file), self.written.bytes);
            let mut unsaved = vec![0; (whole - self.written.bytes) as usize];
            file.seek(SeekFrom::Start(self.written.bytes))?;
            file.read_exact(&mut unsaved)?;
            self.written = self.written.with(&unsaved);
            self.pending.splice(..0, restart);
        }
        file.set_len(self.written.bytes)?;
        self.file = Some(file);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            absent => absent.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(self.written.bytes))?;
        file.write_all(&self.pending)?;
        self.written = self.written.with(&self.pending);
        self.pending.clear();
        Ok(())
    }
}

impl Logs {
    /// Logs that go on from these extents, once they are given their files.
    pub(super) fn at(extents: Extents) -> Self {
        let logs = std::array::from_fn(|index| Log::at(index, extents[index]));
        Self { logs, events: EventWriter::default() }
    }

    pub fn episode(&mut self, step: u64, episode_return: f64, length: u64) {
        writeln!(self.logs[EPISODES].pending, "{step},{episode_return:?},{length}").ok();
        self.scalar("episode/return", step, episode_return);
    }

    pub fn evaluation(&mut self, step: u64, evaluation: &crate::Evaluation) {
        let (mean, deviation) = (evaluation.mean_return(), evaluation.deviation());
        let (episodes, capped) = (evaluation.returns.len(), evaluation.capped);
        writeln!(
            self.logs[EVALUATIONS].pending,
            "{step},{mean:?},{deviation:?},{episodes},{capped}"
        )
        .ok();
        let tag = if capped > 0 { "evaluation/capped_return" } else { "evaluation/return" };
        self.scalar(tag, step, mean);
    }

    pub fn scalar(&mut self, tag: &str, step: u64, value: f64) {
        self.events.scalar(tag, step, value, &mut self.logs[EVENTS].pending);
    }

    pub(super) fn is_full(&self) -> bool {
        self.logs.iter().any(|log| log.pending.len() > BUFFER_BYTES)
    }

    /// The extents with all that is pending.
    pub(super) fn extents(&self) -> Extents {
        self.logs.each_ref().map(|log| log.written.with(&log.pending))
    }

    /// Whether the files in `run` hold exactly what was written so far.
    pub(super) fn match_files(&self, run: &Path) -> bool {
        let length = |name| run.join(name).metadata().map_or(0, |file| file.len());
        self.logs.iter().zip(LOG_FILES).all(|(log, name)| length(name) == log.written.bytes)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.logs.iter_mut().try_for_each(Log::flush)
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.logs.iter().flat_map(|log| &log.file).try_for_each(atomic::sync)
    }

    /// Goes on in the folder's own files, cut back to what was written so far. Gives warnings.
    pub(super) fn attach(&mut self, folder: &LockedFolder) -> Result<Vec<String>> {
        let warnings = self.restart_changed(&folder.path, |name| folder.set_aside(name))?;
        for (log, name) in self.logs.iter_mut().zip(LOG_FILES) {
            let path = folder.path.join(name);
            // Writing through a link would change a file outside the run.
            if path.is_symlink() {
                folder.replace_with(name, |copy| log.written.copy(&path, copy))?;
            }
            log.attach(&path, name == LOG_FILES[EVENTS]).map_err(Error::io(&path))?;
        }
        Ok(warnings)
    }

    /// Goes on in temporary copies of the files in `run`. Gives warnings.
    pub(super) fn copy_from(&mut self, run: &Path) -> Result<Vec<String>> {
        let warnings = self.restart_changed(run, |_| Ok(String::new()))?;
        for (log, name) in
            self.logs.iter_mut().zip(LOG_FILES).filter(|(log, _)| log.written.bytes > 0)
        {
            let (path, mut copy) =
                (run.join(name), tempfile::tempfile().map_err(Error::io(&std::env::temp_dir()))?);
            log.written.copy(&path, &mut copy).map_err(Error::io(&path))?;
            log.file = Some(copy);
        }
        Ok(warnings)
    }

    /// Begins anew each log that was deleted or edited, since that must not cost the run.
    fn restart_changed(
        &mut self,
        run: &Path,
        set_aside: impl Fn(&str) -> Result<String>,
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (index, name) in LOG_FILES.into_iter().enumerate() {
            let path = run.join(name);
            if !self.logs[index].written.begins(&path) {
                self.logs[index] = Log::at(index, Extent::default());
                warnings.push(format!(
                    "{} is missing or was changed since the last save, so it begins anew{}",
                    path.display(),
                    set_aside(name)?
                ));
            }
        }
        Ok(warnings)
    }

    pub(super) fn copy_to(&mut self, folder: &LockedFolder) -> Result<()> {
        for (log, name) in self.logs.iter_mut().zip(LOG_FILES) {
            folder.replace_with(name, |copy| {
                if let Some(file) = &mut log.file {
                    file.rewind()?;
                    io::copy(&mut file.take(log.written.bytes), copy)?;
                }
                copy.write_all(&log.pending)
            })?;
        }
        Ok(())
    }
}
