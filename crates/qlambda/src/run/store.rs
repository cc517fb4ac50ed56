//! Where an agent's files go, and the rules that keep a run from being overwritten.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
};

use super::{
    checkpoint::{self, Generation},
    folder::{CHUNKS_FOLDER, LockedFolder},
    logs::{Extents, Logs},
    record,
};
use crate::{
    Config, Error, Policy, Result,
    base::{
        error::ensure,
        layout::{CONFIG_FILE, LAST_POLICY_FILE, LOG_FILES, POLICY_FILE},
        state::{State, Stateful, join},
    },
    is_run,
};

pub(crate) struct Store {
    pub logs: Logs,
    /// What the user has yet to hear about opening the run.
    pub warnings: VecDeque<String>,
    /// The config that the home's `config.toml` was last written from, as text.
    pub recorded: String,
    home: Option<Home>,
    /// Saves that are this agent's own past, which it may therefore replace.
    ancestors: Vec<Generation>,
}

/// The folder that logs and periodic saves go to.
struct Home {
    path: PathBuf,
    generation: Generation,
    /// Held only while the agent is at work, so that an idle one in a notebook blocks nothing.
    lock: Option<LockedFolder>,
}

/// What a save writes.
pub(crate) struct Contents<'a> {
    pub state: State<'a>,
    pub config: &'a Config,
    pub best: Option<&'a Policy>,
    pub last: Policy,
}

impl Store {
    pub fn in_memory() -> Self {
        Self::at(Extents::default(), Vec::new())
    }

    fn at(extents: Extents, ancestors: Vec<Generation>) -> Self {
        let (warnings, recorded) = Default::default();
        Self { logs: Logs::at(extents), warnings, recorded, home: None, ancestors }
    }

    fn read(run: &Path) -> Result<(Self, State<'static>)> {
        let ((mut state, generation), mut extents) = (checkpoint::read(run)?, Extents::default());
        for (index, extent) in extents.iter_mut().enumerate() {
            extent.load(&join("logs", index), &mut state).map_err(Error::within(run))?;
        }
        Ok((Self::at(extents, vec![generation]), state))
    }

    /// Reads a run without claiming its folder.
    pub fn load(run: &Path) -> Result<(Self, State<'static>)> {
        let (mut store, state) = Self::read(run)?;
        store.warnings.extend(store.logs.copy_from(run)?);
        Ok((store, state))
    }

    /// Reads a run and goes on in its folder.
    pub fn resume(run: &Path) -> Result<(Self, State<'static>)> {
        ensure!(is_run(run), "{} holds no saved run", run.display());
        let folder = LockedFolder::new(run)?;
        let (mut store, state) = Self::read(run)?;
        store.move_into(&folder, store.ancestors[0])?;
        Ok((store, state))
    }

    pub fn home(&self) -> Option<&Path> {
        self.home.as_ref().map(|home| home.path.as_path())
    }

    /// Makes a folder that holds no run the home of an agent that has logged nothing yet.
    pub fn make_home(&mut self, path: &Path, mut contents: Contents) -> Result<()> {
        let folder = self.claim(path)?;
        // With the checkpoint as the first file, a kill at any moment leaves a run or nothing.
        let generation = write_checkpoint(&folder, Extents::default(), &mut contents)?;
        self.move_into(&folder, generation)?;
        self.recorded = contents.config.to_string();
        write_readable(&folder, &contents)
    }

    fn move_into(&mut self, folder: &LockedFolder, generation: Generation) -> Result<()> {
        self.warnings.extend(self.logs.attach(folder)?);
        // An absolute path stays right if the user's code changes directory.
        let path = std::path::absolute(&folder.path).map_err(Error::io(&folder.path))?;
        self.home = Some(Home { path, generation, lock: None });
        Ok(())
    }

    /// Takes the home folder's lock, unless someone else wrote there since this agent did.
    pub fn acquire(&mut self) -> Result<()> {
        if let Some(home) = self.home.as_mut().filter(|home| home.lock.is_none()) {
            let folder = LockedFolder::new(&home.path)?;
            ensure!(
                checkpoint::generation(&home.path) == Some(home.generation),
                "{} was changed since this agent last wrote to it; resume from it, or save elsewhere",
                home.path.display()
            );
            // A write may have failed halfway, or the user may have changed a file.
            if !self.logs.match_files(&home.path) {
                self.warnings.extend(self.logs.attach(&folder)?);
            }
            if record::was_edited(&home.path, &self.recorded) {
                self.warnings.push_back(format!(
                    "{} was edited or damaged, which changes nothing: the run goes on with its saved settings{}",
                    home.path.join(CONFIG_FILE).display(),
                    folder.set_aside(CONFIG_FILE)?
                ));
            }
            home.lock = Some(folder);
        }
        Ok(())
    }

    pub fn release(&mut self) {
        if let Some(home) = &mut self.home {
            home.lock = None;
        }
    }

    /// Writes the logs out if their buffers are full, or if `eagerly` and someone may be watching.
    pub fn flush(&mut self, eagerly: bool) -> Result<()> {
        if self.logs.is_full() || (eagerly && self.home.is_some()) {
            self.acquire()?;
            self.logs.flush().map_err(Error::io(
                self.home.as_ref().map_or(Path::new("a temporary file"), |home| &home.path),
            ))?;
        }
        Ok(())
    }

    pub fn is_home(&self, path: &Path) -> bool {
        self.home().is_some_and(|home| {
            home.canonicalize().is_ok_and(|home| Some(home) == path.canonicalize().ok())
        })
    }

    pub fn save_home(&mut self, mut contents: Contents) -> Result<()> {
        self.flush(true)?;
        if let Some(Home { path, generation, lock: Some(folder) }) = &mut self.home {
            self.logs.sync().map_err(Error::io(path))?;
            *generation = write_checkpoint(folder, self.logs.extents(), &mut contents)?;
            write_readable(folder, &contents)?;
            self.recorded = contents.config.to_string();
        }
        Ok(())
    }

    /// Saves to a folder other than the home.
    pub fn save_copy(&mut self, path: &Path, mut contents: Contents) -> Result<()> {
        let folder = self.claim(path)?;
        self.logs.copy_to(&folder)?;
        self.ancestors.push(write_checkpoint(&folder, self.logs.extents(), &mut contents)?);
        write_readable(&folder, &contents)
    }

    fn claim(&self, path: &Path) -> Result<LockedFolder> {
        self.require_free(path)?;
        let folder = LockedFolder::new(path)?;
        // Another process may have got there between the check and the lock.
        self.require_free(path)?;
        Ok(folder)
    }

    pub fn require_free(&self, path: &Path) -> Result<()> {
        let shown = path.display();
        ensure!(!path.as_os_str().is_empty(), "the run's folder needs a name");
        ensure!(!path.is_file(), "{shown} is a file, but a run needs a folder");
        if is_run(path) {
            let is_own =
                checkpoint::generation(path).is_some_and(|found| self.ancestors.contains(&found));
            ensure!(
                is_own,
                "{shown} already holds a run, which is never overwritten; resume it, or choose another folder"
            );
        } else {
            // A kill during the first save leaves these, but then with the folder of chunks.
            let has_begun = path.join(CHUNKS_FOLDER).is_dir();
            let scratch = ["checkpoint/lock", "checkpoint/partial"].iter().filter(|_| !has_begun);
            let names = [CONFIG_FILE, POLICY_FILE, LAST_POLICY_FILE].iter().chain(&LOG_FILES);
            for name in names.chain(scratch) {
                ensure!(
                    path.join(name).symlink_metadata().is_err(),
                    "{shown} already holds a {name}, which is never overwritten; choose another folder"
                );
            }
        }
        Ok(())
    }
}

fn write_checkpoint(
    folder: &LockedFolder,
    extents: Extents,
    contents: &mut Contents,
) -> Result<Generation> {
    let mut state = std::mem::take(&mut contents.state);
    extents
        .iter()
        .enumerate()
        .for_each(|(index, extent)| extent.save(&join("logs", index), &mut state));
    checkpoint::write(folder, state)
}

/// The files that other programs read. All follow from the checkpoint, so they come after it.
fn write_readable(folder: &LockedFolder, contents: &Contents) -> Result<()> {
    let last = contents.last.to_bytes();
    folder.replace(LAST_POLICY_FILE, &last)?;
    folder.replace(POLICY_FILE, &contents.best.map_or(last, Policy::to_bytes))?;
    folder.replace(CONFIG_FILE, record::text(contents.config, &folder.path).as_bytes())
}
