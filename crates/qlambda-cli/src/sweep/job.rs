//! What a sweep asks of one run, and what came of it. It is a file in the run's folder, so a
//! folder is all that a worker or a report needs.

use std::{collections::BTreeMap, fs, io::ErrorKind, path::Path};

use qlambda::{AtomicFile, Config, Environment, Error, Policy, Result, Settings};
use serde::{Deserialize, Serialize};

use super::grid::Cell;

pub const JOB_FILE: &str = "job.json";

/// The agent, the budget and each setting in effect, as text.
pub type Description = BTreeMap<String, String>;

pub fn describe(config: &Config, in_effect: &Settings) -> Description {
    let settings = in_effect
        .to_table()
        .into_iter()
        .map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    let general = [("agent", config.agent.clone()), ("steps", config.steps.map(|n| n.to_string()))];
    let general = general.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    general
        .chain(settings.filter(|(key, _)| !Settings::FREE_KEYS.contains(&key.as_str())))
        .collect()
}

/// An environment's id, with its arguments.
pub fn task_name(id: &str, config: &Config) -> String {
    let args = config.env_args.iter().map(|(key, value)| format!(" {key}={value}"));
    args.fold(id.to_owned(), |name, arg| name + &arg)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub task: String,
    pub variant: String,
    /// Whether its seed is a fresh one, which had no part in choosing the winner.
    pub confirms: bool,
    /// It names no environment: only a command line may have a module imported.
    pub config: Config,
    pub file: Option<ModelFile>,
    pub description: Description,
    pub episodes: u32,
    pub outcome: Option<Outcome>,
}

/// The MDP file that is a job's environment.
#[derive(Clone, Serialize, Deserialize)]
pub struct ModelFile {
    /// Where the user has it. A worker on another machine has a copy.
    pub path: String,
    checksum: u32,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Scored {
        steps: u64,
        score: f64,
        /// Whether the score counts episodes that were stopped before their end.
        #[serde(default)]
        capped: bool,
    },
    Failed(String),
}

impl Job {
    pub fn read(run: &Path) -> Result<Option<Self>> {
        let path = run.join(JOB_FILE);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => serde_json::from_slice(&bytes.map_err(Error::io(&path))?)
                .map_err(|error| Error::Invalid(format!("{} is damaged: {error}", path.display()))),
        }
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        let text = serde_json::to_vec_pretty(self).expect("a job is plain data");
        let path = run.join(JOB_FILE);
        AtomicFile::create(&path, None)
            .and_then(|file| file.commit_with(&text))
            .map_err(Error::io(&path))
    }

    /// Its environment's id.
    pub fn env(&self) -> &str {
        let id = || self.task.strip_suffix(&task_name("", &self.config)).unwrap_or(&self.task);
        self.file.as_ref().map_or_else(id, |file| &file.path)
    }

    /// Whether `cell` is this job's task, whose MDP file has since moved.
    pub fn has_moved_to(&self, cell: &Cell) -> bool {
        self.file.as_ref().zip(cell.file.as_ref()).is_some_and(|(was, is)| {
            let [from, to] = [was, is].map(|file| Path::new(&file.path));
            (was.checksum, from.file_name()) == (is.checksum, to.file_name())
                && self.config.env_args == cell.config.env_args
                && (from == to || !from.exists())
        })
    }

    /// Takes over the score that `run` already has, if it still holds, and says whether the run has
    /// a job on record. Refuses a run that was begun as something else.
    pub fn follow(&mut self, run: &Path) -> Result<bool> {
        let earlier = match Self::read(run) {
            // With no run beside it, the file may be the user's.
            Err(error) if !qlambda::is_run(run) => return Err(error),
            Ok(Some(earlier)) if qlambda::is_run(run) => earlier,
            // A damaged record is written anew; resuming still compares the settings.
            _ => return Ok(false),
        };
        let refuse = |problem: String| {
            Err(Error::Invalid(format!("{} {problem}; choose another --out", run.display())))
        };
        let checksum = |job: &Self| job.file.as_ref().map(|file| file.checksum);
        if checksum(self) != checksum(&earlier) {
            return refuse(format!("was begun before {} was changed", self.task));
        }
        let [was, is] = [&earlier.description, &self.description];
        let has_room = self.config.steps > earlier.config.steps
            || Policy::load_last(run).is_ok_and(|saved| Some(saved.steps()) <= self.config.steps);
        let differs =
            |key: &&String| was.get(*key) != is.get(*key) && !(*key == "steps" && has_room);
        // A default that has changed since is no reason to refuse: the run keeps its own settings.
        let asked = |job: &Self| Config { steps: None, ..job.config.clone() }.to_table();
        let is_same_request = asked(self) == asked(&earlier);
        let differs = |key: &&String| differs(key) && (*key == "steps" || !is_same_request);
        if let Some(key) = was.keys().chain(is.keys()).find(differs) {
            let [was, is] =
                [was, is].map(|settings| settings.get(key).map_or("none", String::as_str));
            return refuse(format!("was begun with {key} = {was}, so it cannot go on with {is}"));
        }
        let still_holds =
            self.config.steps == earlier.config.steps && earlier.episodes == self.episodes;
        let steps = self.description.remove_entry("steps");
        self.description = earlier.description.into_iter().chain(steps).collect();
        self.outcome = earlier
            .outcome
            .filter(|outcome| still_holds && matches!(outcome, Outcome::Scored { .. }));
        Ok(true)
    }
}

impl ModelFile {
    pub fn of(environment: &Environment) -> Option<Self> {
        Some(Self { path: environment.name()?.0.into(), checksum: environment.checksum()? })
    }
}
