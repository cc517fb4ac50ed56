//! Saving an agent, and going on from a save.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::{Agent, Run};
use crate::{
    Config, Environment, Error, Result, Settings,
    base::{
        device::require_working,
        error::{ensure, invalid},
        settings::ActionHead,
        settings::Interval,
        state::{State, Stateful},
    },
    run::{Contents, Store},
};

/// Saves that go by the clock wait this many times as long as the last one took.
const WORK_PER_SAVE: u32 = 20;

pub(super) struct Timers {
    earlier_seconds: f64,
    training_since: Option<Instant>,
    saved_at: Instant,
    /// How long the last save took.
    saving: Duration,
    pub saved_steps: u64,
}

impl Timers {
    pub fn new(earlier_seconds: f64, steps: u64) -> Self {
        Self {
            earlier_seconds,
            training_since: None,
            saved_at: Instant::now(),
            saving: Duration::ZERO,
            saved_steps: steps,
        }
    }

    pub fn seconds(&self) -> f64 {
        self.earlier_seconds
            + self.training_since.map_or(0.0, |since| since.elapsed().as_secs_f64())
    }

    pub fn set_running(&mut self, running: bool) {
        (self.earlier_seconds, self.training_since) = (self.seconds(), running.then(Instant::now));
    }
}

impl Agent {
    /// Gives a new agent a folder, to which it then logs and saves as it trains. An existing run
    /// is never overwritten.
    pub fn in_folder(mut self, path: impl AsRef<Path>) -> Result<Self> {
        ensure!(
            self.steps() == 0 && self.folder().is_none(),
            "only a new agent can be given a folder; use `save`"
        );
        self.write(|store, contents| store.make_home(path.as_ref(), contents))?;
        Ok(self)
    }

    /// Writes a whole run folder. It may replace only an earlier save of this same agent.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        if self.store.is_home(path.as_ref()) {
            return self.checkpoint();
        }
        let saved = self.write(|store, contents| store.save_copy(path.as_ref(), contents));
        self.store.release();
        saved
    }

    /// Saves to the agent's own folder, if it has one, and lets others use the folder again.
    pub fn checkpoint(&mut self) -> Result<()> {
        let saved = self.save_home();
        self.store.release();
        saved
    }

    /// Whether it has a folder, and has learned since it last saved there.
    pub fn has_unsaved_steps(&self) -> bool {
        self.folder().is_some() && self.broken.is_none() && self.steps() > self.timers.saved_steps
    }

    fn save_home(&mut self) -> Result<()> {
        let start = Instant::now();
        if self.folder().is_some() {
            self.write(|store, contents| store.save_home(contents))?;
        }
        self.timers.saving = start.elapsed();
        (self.timers.saved_at, self.timers.saved_steps) = (Instant::now(), self.steps());
        Ok(())
    }

    pub(super) fn save_if_due(&mut self) -> Result<()> {
        let due = match self.run.running.checkpoint_every {
            Interval::Steps(0) | Interval::Seconds(0) => false,
            Interval::Steps(every) => self.steps() / every > self.timers.saved_steps / every,
            Interval::Seconds(every) => {
                let wait = Duration::from_secs(every).max(self.timers.saving * WORK_PER_SAVE);
                self.timers.saved_at.elapsed() >= wait
            }
        };
        if due { self.save_home() } else { Ok(()) }
    }

    fn write(&mut self, write: impl FnOnce(&mut Store, Contents) -> Result<()>) -> Result<()> {
        self.require_unbroken()?;
        self.guarded(|learner| learner.require_finite_weights())?;
        if let (Some(journal), Some(envs)) =
            (&mut self.run.journal, self.envs.as_ref().filter(|envs| envs.in_step))
        {
            journal.take_snapshot(&envs.training);
        }
        let (mut state, seconds) = (self.run.to_state(), self.timers.seconds());
        seconds.save("seconds", &mut state);
        // What a lost GPU gave must not replace the last save.
        require_working(self.run.learner.hardware.device())?;
        let best = self.run.evaluator.saved(self.steps()).map(|best| &*best.policy);
        let contents =
            Contents { state, config: &self.run.config, best, last: self.run.learner.policy() };
        let written = write(&mut self.store, contents);
        let written = self.run.learner.synchronize().and(written);
        if let (Some(journal), Some(true)) =
            (&mut self.run.journal, self.envs.as_ref().map(|envs| envs.in_step))
        {
            journal.drop_snapshot();
        }
        written
    }

    /// Reads a run, and leaves its folder alone from then on. To train further,
    /// [`connect`](Self::connect) an environment.
    pub fn load(run: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(run, &Config::default())
    }

    /// As [`load`](Self::load), with the user's own functions, or with other
    /// [`Settings::FREE_KEYS`]. The rest of `config` must agree with the run.
    pub fn load_with(run: impl AsRef<Path>, config: &Config) -> Result<Self> {
        Self::restore(Store::load(run.as_ref())?, run.as_ref(), config)
    }

    /// As [`load_with`](Self::load_with), but it goes on in the run's own folder.
    pub fn resume(run: impl AsRef<Path>, config: &Config) -> Result<Self> {
        Self::restore(Store::resume(run.as_ref())?, run.as_ref(), config)
    }

    fn restore((mut store, mut state): (Store, State), run: &Path, asked: &Config) -> Result<Self> {
        let text: String = state.take_spec("config").map_err(Error::within(run))?;
        let mut config: Config = text.parse().map_err(Error::within(run))?;
        asked.settings.check_ranges()?;
        require_agreement(run, asked, &config)?;
        store.recorded = config.to_string();
        config.follow_model(|| Config::of_run(run).ok()?.env);
        (config.settings, config.extensions) =
            (asked.settings.clone().or(config.settings), asked.extensions.clone());
        let seconds = state.read("seconds").map_err(Error::within(run))?;
        let restored = Run::from_state(config, state).map_err(Error::within(run))?;
        Self::assemble(restored, store, seconds, asked.settings.device.is_some())
    }

    /// A hash of all that the learner holds: weights, optimiser, replay, traces, clocks and
    /// random streams. Two agents with the same one will learn the same from the same data.
    pub fn fingerprint(&self) -> u64 {
        let mut state = State::default();
        self.run.save_learner(&mut state);
        state.digest()
    }
}

fn require_agreement(run: &Path, asked: &Config, saved: &Config) -> Result<()> {
    ensure!(
        asked.extensions.warm_start.is_none() || saved.settings.warm_start.is_some(),
        "{} was started with no `warm_start`, so it cannot go on with one",
        run.display()
    );
    let preset = asked.agent.is_some().then(|| asked.preset()).transpose()?;
    let agent = preset.map(|preset| preset.name.to_owned());
    // An MDP file may have moved, and `connect` compares its contents.
    let is_own_model = |id: &String| Environment::is_file(id) && saved.is_for(id);
    let env = asked.env.clone().filter(|id| !is_own_model(id));
    // A run from before `action_head` is joint.
    let joint = Settings { action_head: Some(ActionHead::Joint), ..Settings::default() };
    let saved = Config { settings: saved.settings.clone().or(joint), ..saved.clone() };
    let (asked, saved) = (Config { agent, env, ..asked.clone() }.to_table(), saved.to_table());
    let is_free =
        |key| ["steps", "target_return"].contains(&key) || Settings::FREE_KEYS.contains(&key);
    match asked.iter().find(|&(key, value)| !is_free(key) && saved.get(key) != Some(value)) {
        None => Ok(()),
        Some((key, value)) => Err(invalid!(
            "{} cannot go on with {key} = {value}: it was started with {}",
            run.display(),
            saved.get(key).map_or("none".into(), ToString::to_string)
        )),
    }
}
