//! What a sweep asks of one run, and what came of it. It is a file in the run's folder, so a
//! folder is all that a worker or a report needs.

use std::{collections::BTreeMap, fs, io::ErrorKind, path::Path};

use qlambda::{Config, Error, Result, Settings, replace_file};
use serde::{Deserialize, Serialize};

pub const JOB_FILE: &str = "job.json";

/// The agent, the budget and each setting in effect, as text.
pub type Description = BTreeMap<String, String>;

pub fn describe(config: &Config, in_effect: &Settings) -> Description {
    let settings = in_effect
        .to_table()
        .into_iter()
        .map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    let own = [("agent", config.agent.clone()), ("steps", config.steps.map(|n| n.to_string()))];
    let own = own.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    own.chain(settings.filter(|(key, _)| !Settings::FREE_KEYS.contains(&key.as_str()))).collect()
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
    pub description: Description,
    pub episodes: u32,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Scored { steps: u64, score: f64 },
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
        replace_file(&run.join(JOB_FILE), &text)
    }

    /// Takes over the score that `run` already has, unless it was earned with a smaller budget.
    /// Refuses a run that was begun as something else.
    pub fn follow(&mut self, run: &Path) -> Result<()> {
        // A damaged record is written anew; resuming still compares the settings.
        let Some(earlier) = Self::read(run).ok().flatten().filter(|_| qlambda::is_run(run)) else {
            return Ok(());
        };
        let [was, is] = [&earlier.description, &self.description];
        let is_longer = self.config.steps > earlier.config.steps;
        let differs =
            |key: &&String| was.get(*key) != is.get(*key) && !(*key == "steps" && is_longer);
        if let Some(key) = was.keys().chain(is.keys()).find(differs) {
            let [was, is] = [was, is].map(|own| own.get(key).map_or("none", String::as_str));
            return Err(Error::Invalid(format!(
                "{} was begun with {key} = {was}, so it cannot go on with {is}; choose another --out",
                run.display()
            )));
        }
        let still_holds = !is_longer && earlier.episodes == self.episodes;
        self.outcome =
            earlier.outcome.filter(|own| still_holds && matches!(own, Outcome::Scored { .. }));
        Ok(())
    }
}
