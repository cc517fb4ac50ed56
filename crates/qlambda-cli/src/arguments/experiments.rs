//! The commands that make or compare many runs.

use std::path::PathBuf;

use clap::{Args, builder::RangedI64ValueParser};

use super::{
    shared::{EnvArgs, SettingOptions},
    values::{alternatives, count},
};

/// Those behind a score, unless the user says otherwise.
pub const EPISODES: u32 = 30;

fn episodes() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=1_000_000)
}

#[derive(Args)]
pub struct Sweep {
    /// Built-in ids, Gymnasium ids, module:id, or MDP files
    #[arg(value_name = "ENV", required_unless_present = "config")]
    pub envs: Vec<String>,
    /// Agents to compare, each a name or a file of settings [default: auto]
    #[arg(long, value_name = "NAME,FILE.toml", value_delimiter = ',')]
    pub agent: Vec<String>,
    /// Try each value of a setting, for the agents that use it; may be repeated
    #[arg(long, value_name = "KEY=V1,V2", value_parser = alternatives)]
    pub vary: Vec<(String, Vec<String>)>,
    /// Runs of each variant in each environment, with the seeds from --seed on
    #[arg(long, default_value = "5", value_name = "COUNT", value_parser = count)]
    pub seeds: u64,
    /// The steps of each run [default: 1M]
    #[arg(long, value_parser = count)]
    pub steps: Option<u64>,
    /// Count the runs whose score reaches this. It stops none of them
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    pub target_return: Option<f64>,
    /// Fresh episodes on which a run's final weights are scored
    #[arg(long, default_value_t = EPISODES, value_parser = episodes())]
    pub episodes: u32,
    #[command(flatten)]
    pub settings: SettingOptions,
    #[command(flatten)]
    pub env_args: EnvArgs,
    /// The most runs at a time [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// The memory that the runs may take together [default: what is free]
    #[arg(long, value_name = "GIB", conflicts_with = "ray")]
    pub memory: Option<f64>,
    /// Do the runs on the Ray cluster at this address, such as HOST:6379 or auto
    #[arg(long, value_name = "ADDRESS")]
    pub ray: Option<String>,
    /// The folder for all runs. The same command goes on with what is unfinished there
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Changes nothing, since a sweep always goes on.
    #[arg(long, hide = true)]
    resume: bool,
}

#[derive(Args)]
pub struct Work {
    pub run: PathBuf,
    #[arg(long)]
    pub env: String,
    #[arg(long)]
    pub threads: usize,
}

#[derive(Args)]
pub struct Compare {
    /// Sweeps, runs, or folders with runs anywhere inside
    #[arg(value_name = "DIR", required = true)]
    pub folders: Vec<PathBuf>,
    /// The page to write [default: report.html]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Also write each plot to this folder
    #[arg(long, value_name = "DIR")]
    pub svg: Option<PathBuf>,
    /// Score every finished run anew, on this many episodes [default: take recorded scores]
    #[arg(long, value_parser = episodes())]
    pub episodes: Option<u32>,
    /// An environment that may be made to score a run, though that imports a module
    #[arg(long)]
    pub env: Vec<String>,
}

#[derive(Args)]
pub struct Study {
    /// One of `qlambda list studies`
    pub name: String,
    /// The folder for NAME.svg and NAME.csv
    #[arg(long, value_name = "DIR", default_value = "studies")]
    pub out: PathBuf,
    /// Runs for each curve [default: as many as were published]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub runs: Option<u64>,
}
