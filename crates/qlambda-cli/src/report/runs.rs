//! Finds runs, and reads what each is and how it stands.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use qlambda::{Config, Error, Evaluation, History, Policy, Result, Trial, is_run};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::{
    Context,
    arguments::{Compare, EPISODES, EnvArgs},
    host::choose,
    output::{counted, note},
    sweep::job::{Description, JOB_FILE, Job, Outcome, describe, task_name},
};

#[derive(Clone, Default, PartialEq)]
pub enum Status {
    Finished,
    /// Waiting, running or stopped.
    #[default]
    Unfinished,
    Failed(String),
}

#[derive(Default)]
pub struct Run {
    pub folder: PathBuf,
    pub task: String,
    /// Its variant's name in a sweep, or else its agent's.
    pub name: String,
    pub description: Description,
    pub seed: u64,
    pub confirms: bool,
    pub status: Status,
    pub steps: u64,
    /// Of its final weights, or its latest evaluation while it is unfinished.
    pub score: Option<f64>,
    /// Whether the score counts episodes that were stopped before their end.
    pub capped: bool,
    pub history: History,
}

/// The run folders at or under `folders`, each once.
pub fn find(folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for folder in folders {
        let (mut entries, before) =
            (WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter(), found.len());
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { continue };
            if is_run(entry.path()) || entry.path().join(JOB_FILE).is_file() {
                entries.skip_current_dir();
                found.push(entry.into_path());
            }
        }
        if found.len() == before {
            return Err(Error::Invalid(format!(
                "{} is no folder with runs in it",
                folder.display()
            )));
        }
    }
    Ok(found.into_iter().unique_by(|run| run.canonicalize().unwrap_or(run.clone())).collect())
}

impl Run {
    /// One that cannot be read is a failed run.
    pub fn read_all(folders: &[PathBuf]) -> Vec<Self> {
        let read = |folder: &PathBuf| {
            let (folder, history) = (folder.clone(), History::read(folder));
            let mut run = Self { folder, history, ..Self::default() };
            (run.task, run.name) = ("No id".into(), "(unreadable)".into());
            if let Err(error) = run.read() {
                run.status = Status::Failed(error.to_string());
            }
            run
        };
        folders.par_iter().map(read).collect()
    }

    fn read(&mut self) -> Result<()> {
        let History { episodes, evaluations, seconds, .. } = &self.history;
        let logged =
            [episodes, evaluations, seconds].map(|series| series.last().map(|last| last.0));
        self.steps = logged.into_iter().flatten().max().unwrap_or(0);
        match Job::read(&self.folder)? {
            Some(job) => self.take_job(job),
            None => self.take_config(&Config::of_run(&self.folder)?)?,
        }
        if self.status == Status::Unfinished {
            self.score = self.history.evaluations.last().map(|(_, score)| score);
            self.capped = self.history.is_capped;
        }
        Ok(())
    }

    fn take_job(&mut self, job: Job) {
        (self.task, self.name, self.description) = (job.task, job.variant, job.description);
        (self.seed, self.confirms) = (job.config.seed.unwrap_or(0), job.confirms);
        match job.outcome {
            Some(Outcome::Scored { steps, score, capped }) => {
                self.capped = capped;
                (self.status, self.steps, self.score) = (Status::Finished, steps, Some(score));
            }
            Some(Outcome::Failed(cause)) => self.status = Status::Failed(cause),
            None => {}
        }
    }

    fn take_config(&mut self, config: &Config) -> Result<()> {
        let policy = Policy::load_last(&self.folder);
        let spaces = policy.as_ref().map(Policy::spaces);
        match (&config.env, spaces) {
            (Some(id), _) => self.task = task_name(id, config),
            (None, Ok(spaces)) => {
                self.task = format!(
                    "No id: {}, {}",
                    spaces.observations,
                    counted(spaces.actions.n, "action")
                )
            }
            (None, Err(_)) => {}
        }
        (self.name, self.seed) =
            (config.agent.clone().unwrap_or_default(), config.seed.unwrap_or(0));
        self.description = describe(config, &config.settings);
        let saved = policy?.steps();
        let score =
            self.history.evaluations.last().filter(|last| last.0 == saved).map(|last| last.1);
        let is_solved = config.target_return.is_some_and(|target| score >= Some(target));
        if saved >= self.steps && (is_solved || Some(saved) >= config.steps) {
            (self.status, self.steps, self.score) = (Status::Finished, saved, score);
            self.capped = score.is_some() && self.history.is_capped;
        }
        Ok(())
    }

    /// Plays the final weights of a run that ended between evaluations, or of any if asked to.
    pub fn score_if_needed(&mut self, arguments: &Compare, context: &Context) -> Result<()> {
        if self.status != Status::Finished || (self.score.is_some() && arguments.episodes.is_none())
        {
            return Ok(());
        }
        match play(&self.folder, arguments, context) {
            Ok(played) => {
                (self.score, self.capped) = (Some(played.mean_return()), played.capped > 0)
            }
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => {
                note(format_args!("warning: {} was not played: {error}", self.folder.display()))
            }
        }
        Ok(())
    }
}

fn play(run: &Path, arguments: &Compare, context: &Context) -> Result<Evaluation> {
    let (config, policy) = (Config::of_run(run)?, Policy::load_last(run)?);
    let trial = Trial {
        seed: config.seed.unwrap_or(0),
        max_steps: config.settings.eval_max_steps,
        ..Trial::of(arguments.episodes.unwrap_or(EPISODES) as usize)
    };
    let play_in = |typed: Option<&str>| {
        let mut environment = choose(context.host, typed, &EnvArgs::default(), &config)?;
        policy.evaluate(&mut environment, trial, &mut &context.signals)
    };
    // A run with no id is played in the first that it fits.
    let typed = arguments.env.iter().filter(|id| config.is_for(id)).map(|id| Some(id.as_str()));
    let scores = typed.pad_using(1, |_| None).map(play_in);
    scores.find_or_last(Result::is_ok).expect("there is at least one")
}
