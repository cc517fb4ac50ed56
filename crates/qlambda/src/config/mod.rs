//! A whole run as one description, and the planner that turns it into a learner's parts.

mod convolutions;
mod decisions;
mod explorer;
mod head;
mod images;
mod memory;
mod method;
mod needs;
mod network;
mod objectives;
mod plan;
mod sampler;
mod update;
mod values;

use std::{fmt, fs::File, io::Read, path::Path, str::FromStr};

pub use plan::Preview;
pub(crate) use plan::{Feed, Plan, Resumed, Running, Task};
use plan::{Planner, take};

use crate::{
    Environment, Extensions, FORMAT_VERSION,
    base::{
        error::{Error, Result, ensure, invalid},
        layout::require_known_format,
        settings::{Preset, Setting, Settings, Table, Value, is_none},
    },
};

const MAX_FILE_BYTES: u64 = 1 << 28;
/// The key with which a run's record finds its MDP file again after both have moved together.
pub(crate) const MODEL_FROM_RUN: &str = "env_from_run";

/// Everything that decides a run.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The environment's id, if it has one.
    pub env: Option<String>,
    /// Arguments for making the environment.
    pub env_args: Table,
    /// The name of a [`Preset`]; by default [`Preset::DEFAULT`].
    pub agent: Option<String>,
    /// The seed of every random choice; by default 0.
    pub seed: Option<u64>,
    /// The budget of steps.
    pub steps: Option<u64>,
    /// The return at which training stops, once evaluation confirms it.
    pub target_return: Option<f64>,
    /// What overrides the preset.
    pub settings: Settings,
    /// What `settings` in turn override, and what is dropped if it then has no effect.
    pub inherited: Settings,
    /// Whether this was read from a run's own record, which lists every setting.
    pub is_record: bool,
    /// The user's own code, which no file can hold.
    pub extensions: Extensions,
}

impl Config {
    /// The named agent with its defaults.
    pub fn new(agent: &str) -> Self {
        Self { agent: Some(agent.to_owned()), ..Self::default() }
    }

    /// Sets the seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Overrides settings with those that `settings` has.
    pub fn with(self, settings: Settings) -> Self {
        Self { settings: settings.or(self.settings), ..self }
    }

    /// Reads a TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        let read = File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
        let bytes = read.map_err(|error| invalid!("cannot read {}: {error}", path.display()))?;
        ensure!(bytes as u64 <= MAX_FILE_BYTES, "{} is larger than 256 MiB", path.display());
        Self::parse(&text, path.parent()).map_err(|error| invalid!("{}: {error}", path.display()))
    }

    /// Reads the text of a file that is in `folder`.
    fn parse(text: &str, folder: Option<&Path>) -> Result<Self> {
        let mut table: Table = text.parse().map_err(|error| invalid!("{error}"))?;
        let way = table.remove(MODEL_FROM_RUN);
        let (mut config, mut seen) = (Self::default(), std::collections::HashSet::new());
        // A later format has keys that would otherwise be taken for mistakes.
        table
            .get("format_version")
            .map_or(Ok(()), |version| config.set("format_version", version))?;
        for (key, value) in &table {
            ensure!(
                seen.insert(Settings::spelled(key)),
                "`{key}` is given twice, in different spellings"
            );
            config.set(key, value)?;
        }
        let moved = || {
            let path = folder?.join(way?.as_str()?);
            let path = path.parent()?.join(".").canonicalize().ok()?.join(path.file_name()?);
            path.to_str().filter(|_| path.is_file()).map(str::to_owned)
        };
        config.follow_model(moved);
        Ok(config)
    }

    /// If its MDP file is gone, takes the one of the same name that `moved` finds.
    pub(crate) fn follow_model(&mut self, moved: impl FnOnce() -> Option<String>) {
        if self.env.as_deref().is_some_and(|id| Environment::is_file(id) && !Path::new(id).exists())
            && let Some(id) = moved().filter(|id| self.is_for(id))
        {
            self.env = Some(id);
        }
    }

    /// Sets a setting, or one of this type's own fields, by name.
    pub fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        fn optional<T: Setting>(key: &str, value: &Value) -> Result<Option<T>> {
            if is_none(value) { Ok(None) } else { T::read(key, value).map(Some) }
        }
        match Settings::spelled(key).as_str() {
            "format_version" => {
                require_known_format(u64::read(key, value)?)?;
                self.is_record = true;
            }
            "env" => self.env = optional(key, value)?,
            "agent" => self.agent = optional(key, value)?,
            "seed" => self.seed = optional(key, value)?,
            "steps" => self.steps = optional(key, value)?,
            "target_return" => self.target_return = optional(key, value)?,
            "env_args" => {
                let table =
                    value.as_table().ok_or_else(|| invalid!("`env_args` must be a table"))?;
                self.env_args.extend(table.clone());
            }
            _ => self.settings.set(key, value)?,
        }
        Ok(())
    }

    /// Chooses the preset, unless this is the record of a run of another.
    pub fn set_agent(&mut self, name: &str) -> Result<()> {
        let name = Preset::named(name)?.name;
        ensure!(
            !self.is_record || self.agent.as_deref().is_none_or(|recorded| recorded == name),
            "a run's config.toml sets all that makes its agent what it is, so --agent {name} would change only the name"
        );
        self.agent = Some(name.into());
        Ok(())
    }

    /// Whether `id` is this config's environment, or it names none. A module before the id only
    /// says where the task is found.
    pub fn is_for(&self, id: &str) -> bool {
        // A file may have moved.
        let task = |id: &str| {
            id.rsplit(if Environment::is_file(id) { &['/', '\\'][..] } else { &[':'] })
                .next()
                .map(str::to_owned)
        };
        self.env.as_deref().is_none_or(|recorded| task(recorded) == task(id))
    }

    /// The settings over the inherited ones, with nothing yet from the preset.
    pub(crate) fn chosen(&self) -> Settings {
        self.settings.clone().or(self.inherited.clone())
    }

    pub(crate) fn preset(&self) -> Result<&'static Preset> {
        Preset::named(self.agent.as_deref().unwrap_or(Preset::DEFAULT))
    }

    /// Everything that has a value, as it stands in a file.
    pub fn to_table(&self) -> Table {
        let general = [
            ("format_version", Some(FORMAT_VERSION.to_value())),
            ("env", self.env.as_ref().map(Setting::to_value)),
            ("agent", self.agent.as_ref().map(Setting::to_value)),
            ("seed", self.seed.as_ref().map(Setting::to_value)),
            ("steps", self.steps.as_ref().map(Setting::to_value)),
            ("target_return", self.target_return.as_ref().map(Setting::to_value)),
            ("env_args", (!self.env_args.is_empty()).then(|| self.env_args.clone().into())),
        ];
        let general = general.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        general.chain(self.settings.to_table()).collect()
    }
}

impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, None)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.to_table().fmt(formatter)
    }
}

impl serde::Serialize for Config {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Config {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
