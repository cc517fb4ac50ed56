//! The files that only grow. A checkpoint records their lengths, and resuming cuts them back to
//! those, so that no row is lost or doubled.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use super::{folder::LockedFolder, tensorboard::EventWriter};
use crate::{Error, Result, error::invalid};

pub(super) const LOG_FILES: [&str; 3] =
    ["episodes.csv", "evaluations.csv", "events.out.tfevents.0.qlambda"];
const EPISODES: usize = 0;
const EVALUATIONS: usize = 1;
const EVENTS: usize = 2;
const BUFFER_BYTES: usize = 1 << 16;

pub(super) type Lengths = [u64; 3];

pub(crate) struct Logs {
    logs: [Log; 3],
    events: EventWriter,
}

struct Log {
    pending: Vec<u8>,
    written: u64,
    /// The run's own file, or a temporary one for an agent that has no folder.
    file: Option<File>,
}

impl Log {
    fn flush(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            absent => absent.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(self.written))?;
        file.write_all(&self.pending)?;
        self.written += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }
}

impl Logs {
    /// Logs that go on from these lengths, once they are given their files.
    pub(super) fn at(lengths: Lengths) -> Self {
        let log =
            |written| Log { pending: Vec::with_capacity(2 * BUFFER_BYTES), written, file: None };
        let mut logs = lengths.map(log);
        if lengths == [0; 3] {
            logs[EPISODES].pending.extend(b"step,return,length\n");
            logs[EVALUATIONS].pending.extend(b"step,return,deviation,episodes,capped\n");
            EventWriter::header(&mut logs[EVENTS].pending);
        }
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
        self.scalar("evaluation/return", step, mean);
    }

    pub fn scalar(&mut self, tag: &str, step: u64, value: f64) {
        self.events.scalar(tag, step, value, &mut self.logs[EVENTS].pending);
    }

    pub(super) fn is_full(&self) -> bool {
        self.logs.iter().any(|log| log.pending.len() > BUFFER_BYTES)
    }

    /// The lengths with all that is pending.
    pub(super) fn lengths(&self) -> Lengths {
        self.logs.each_ref().map(|log| log.written + log.pending.len() as u64)
    }

    /// Whether the files in `run` hold exactly what was written so far.
    pub(super) fn match_files(&self, run: &Path) -> bool {
        let length = |name| run.join(name).metadata().map_or(0, |file| file.len());
        self.logs.iter().zip(LOG_FILES).all(|(log, name)| length(name) == log.written)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.logs.iter_mut().try_for_each(Log::flush)
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.logs.iter().flat_map(|log| &log.file).try_for_each(File::sync_data)
    }

    /// Goes on in the folder's own files, cut back to what was written so far.
    pub(super) fn attach(&mut self, folder: &LockedFolder) -> Result<()> {
        self.require_whole(&folder.path)?;
        for (log, name) in self.logs.iter_mut().zip(LOG_FILES) {
            let path = folder.path.join(name);
            let file =
                File::options().read(true).write(true).create(true).truncate(false).open(&path);
            log.file = Some(
                file.and_then(|file| file.set_len(log.written).map(|()| file))
                    .map_err(Error::io(&path))?,
            );
        }
        Ok(())
    }

    /// Goes on in temporary copies of the files in `run`.
    pub(super) fn copy_from(&mut self, run: &Path) -> Result<()> {
        self.require_whole(run)?;
        for (log, name) in self.logs.iter_mut().zip(LOG_FILES).filter(|(log, _)| log.written > 0) {
            let (path, mut copy) =
                (run.join(name), tempfile::tempfile().map_err(Error::io(&std::env::temp_dir()))?);
            File::open(&path)
                .and_then(|file| io::copy(&mut file.take(log.written), &mut copy))
                .map_err(Error::io(&path))?;
            log.file = Some(copy);
        }
        Ok(())
    }

    fn require_whole(&self, run: &Path) -> Result<()> {
        for (log, name) in self.logs.iter().zip(LOG_FILES) {
            let (path, expected) = (run.join(name), log.written);
            let found = path.metadata().map_or(0, |file| file.len());
            if found < expected {
                return Err(invalid!(
                    "{} has {found} bytes, but had {expected} at the last save",
                    path.display()
                ));
            }
        }
        Ok(())
    }

    pub(super) fn copy_to(&mut self, folder: &LockedFolder) -> Result<()> {
        for (log, name) in self.logs.iter_mut().zip(LOG_FILES) {
            folder.replace_with(name, |copy| {
                if let Some(file) = &mut log.file {
                    file.rewind()?;
                    io::copy(&mut file.take(log.written), copy)?;
                }
                copy.write_all(&log.pending)
            })?;
        }
        Ok(())
    }
}
