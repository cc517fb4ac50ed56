//! The options that several commands have.

use std::path::{Path, PathBuf};

use clap::Args;
use qlambda::{
    Config, Result,
    settings::{Table, Value},
};

use super::values::{assignment, count};

#[derive(Args)]
pub struct SettingOptions {
    /// The seed of every random choice [default: 0]
    #[arg(long, value_parser = count)]
    pub seed: Option<u64>,
    /// Override one of `qlambda list settings`; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub set: Vec<(String, Value)>,
    /// A TOML file of settings, such as a run's config.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl SettingOptions {
    /// The file, with the flags over it.
    pub fn read(&self) -> Result<Config> {
        self.over(self.config.as_deref().map(read_config).transpose()?.unwrap_or_default())
    }

    pub fn over(&self, mut config: Config) -> Result<Config> {
        self.set.iter().try_for_each(|(key, value)| config.set(key, value))?;
        config.seed = self.seed.or(config.seed);
        Ok(config)
    }
}

pub fn read_config(path: &Path) -> Result<Config> {
    let mut config = Config::read(path)?;
    if config.is_record {
        // A flag may take the effect from settings that the user never chose.
        config.inherited = std::mem::take(&mut config.settings);
    }
    Ok(config)
}

#[derive(Args, Default)]
pub struct EnvArgs {
    /// An argument of the environment, such as max_episode_steps=500; may be repeated
    #[arg(long = "env-arg", value_name = "KEY=VALUE", value_parser = assignment)]
    pairs: Vec<(String, Value)>,
}

impl EnvArgs {
    pub fn over(&self, mut args: Table) -> Table {
        args.extend(self.pairs.iter().cloned());
        args
    }
}

#[derive(Args)]
pub struct PolicyOptions {
    /// The run's folder
    pub run: PathBuf,
    /// Take the final policy instead of the best evaluated one
    #[arg(long)]
    pub last: bool,
}

impl PolicyOptions {
    pub fn load(&self) -> Result<qlambda::Policy> {
        if self.last {
            qlambda::Policy::load_last(&self.run)
        } else {
            qlambda::Policy::load(&self.run)
        }
    }
}
