//! The command line as it is typed.

use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand};
use qlambda::{
    Config, Result,
    settings::{Table, Value, parse_count, parse_value},
};

/// Value-based reinforcement learning that is fast on a CPU and repeats to the bit.
#[derive(Parser)]
#[command(name = "qlambda", bin_name = "qlambda", version, max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train an agent, and save it as a run folder
    Train(Train),
    /// Go on with a run, as if it had never stopped
    Resume(Resume),
    /// Play a run's policy, and report its returns
    Eval(Eval),
    /// Film a run's policy playing, with its action values, as a GIF
    Watch(Watch),
    /// Write a run's policy as an ONNX model, with its preprocessing inside
    Export(Export),
    /// Find the best policy of a known model, exactly
    Solve(Solve),
    /// Learn a policy from a log of past decisions
    Fit(Fit),
    /// Apply a run's policy to a table of states
    Predict(Predict),
    /// Train every combination of environments, agents, settings and seeds, and rank them
    Sweep(Sweep),
    /// Do one run of a sweep, until standard input ends
    #[command(hide = true)]
    Work(Work),
    /// Compare runs on one HTML page, finished or not
    Report(Compare),
    /// Run a textbook experiment on all cores, and write its plot and table
    Study(Study),
    /// Show what can be chosen
    #[command(subcommand)]
    List(Topic),
}

#[derive(Args)]
pub struct Train {
    /// A built-in id, a Gymnasium id, module:id, or an MDP file
    #[arg(required_unless_present = "config")]
    pub env: Option<String>,
    /// One of `qlambda list agents` [default: auto]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    #[command(flatten)]
    pub goal: GoalOptions,
    #[command(flatten)]
    pub settings: SettingOptions,
    #[command(flatten)]
    pub env_args: EnvArgs,
    /// The run's folder [default: a new one in runs/]
    #[arg(long, value_name = "RUN")]
    pub out: Option<PathBuf>,
    /// Go on with the run if it exists, so that the same command can be repeated
    #[arg(long)]
    pub resume: bool,
}

#[derive(Args)]
pub struct GoalOptions {
    /// Total steps, such as 200k. Given alone, exactly this many are run [default: 1M]
    #[arg(long, value_parser = count)]
    pub steps: Option<u64>,
    /// Stop when evaluation confirms this mean return [default: the environment's threshold]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    pub target_return: Option<f64>,
}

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
pub struct Resume {
    /// The run's folder
    pub run: PathBuf,
    #[command(flatten)]
    pub goal: GoalOptions,
    /// Change device, threads or checkpoint_every; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub set: Vec<(String, Value)>,
    /// The run's environment. Needed if making it imports a module
    #[arg(long)]
    pub env: Option<String>,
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

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    pub policy: PolicyOptions,
    /// Episodes to play
    #[arg(long, default_value = "100", value_parser = count)]
    pub episodes: u64,
    /// Decides the episodes, which are never ones that training used
    #[arg(long, default_value = "0", value_parser = count)]
    pub seed: u64,
    /// Stop an episode after this many steps [default: its time limit, or 10k]
    #[arg(long, value_name = "STEPS", value_parser = count)]
    pub max_steps: Option<u64>,
    /// The probability of a random action, for collecting data
    #[arg(long, default_value = "0", value_name = "P")]
    pub epsilon: f64,
    /// Write every step to this CSV file, as logged data for `fit`
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// Where to play [default: the run's own, unless making it imports a module]
    #[arg(long)]
    pub env: Option<String>,
    #[command(flatten)]
    pub env_args: EnvArgs,
}

#[derive(Args)]
pub struct Watch {
    #[command(flatten)]
    pub policy: PolicyOptions,
    /// The GIF. For observations of one or two numbers, NAME-values.png is written beside it
    #[arg(long, value_name = "FILE", default_value = "play.gif")]
    pub out: PathBuf,
    /// Decides the episode, which is the first that `eval` plays with this seed
    #[arg(long, default_value = "0", value_parser = count)]
    pub seed: u64,
    /// Stop filming after this many steps
    #[arg(long, default_value = "1000", value_name = "STEPS", value_parser = count)]
    pub max_steps: u64,
    /// Steps shown in a second [default: 25, or 4 for discrete states]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=50))]
    pub fps: Option<u16>,
    /// Where to play [default: the run's own, unless making it imports a module]
    #[arg(long)]
    pub env: Option<String>,
    #[command(flatten)]
    pub env_args: EnvArgs,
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
    #[command(flatten)]
    pub scoring: Scoring,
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
pub struct Scoring {
    /// Fresh episodes on which a run's final weights are scored
    #[arg(long, default_value = "30", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub episodes: u32,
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
    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    pub out: PathBuf,
    /// Also write each plot to this folder
    #[arg(long, value_name = "DIR")]
    pub svg: Option<PathBuf>,
    #[command(flatten)]
    pub scoring: Scoring,
    /// An environment that may be made to score a run, though that imports a module
    #[arg(long)]
    pub env: Vec<String>,
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    pub policy: PolicyOptions,
    /// The file to write
    #[arg(long, value_name = "FILE", default_value = "policy.onnx")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct Solve {
    /// A .csv or .npz file with one row for each outcome, or an environment that has a model
    pub mdp: String,
    /// The discount, from 0 to 1
    #[arg(long, value_name = "G")]
    pub gamma: f64,
    /// How far from the true values the result may be
    #[arg(long, default_value = "1e-6")]
    pub tolerance: f64,
    /// The number of periods [default: endless]
    #[arg(long, value_name = "H", value_parser = count)]
    pub horizon: Option<u64>,
    /// A state in which everything ends; may be repeated
    #[arg(long, value_name = "STATE", allow_negative_numbers = true)]
    pub terminal: Vec<String>,
    /// Evaluate this policy instead: uniform, a table of state and action, or a run
    #[arg(long)]
    pub policy: Option<PathBuf>,
    /// auto, or value-iteration for the plain algorithm
    #[arg(long, default_value = "auto")]
    pub method: qlambda::Method,
    /// Where to stop if the tolerance has still not been reached
    #[arg(long, default_value = "10M", value_name = "N", value_parser = count)]
    pub max_iterations: u64,
    /// An upper limit on threads; it never changes the result
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub env_args: EnvArgs,
    /// Write state, value and action to this CSV file
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Fit {
    /// A .csv or .npz file with one row for each step, or a Minari dataset
    pub data: PathBuf,
    /// The columns that describe a state [default: those with a next_ twin]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub features: Vec<String>,
    /// A column that gives the order of each episode's rows [default: the file's order]
    #[arg(long, value_name = "COLUMN")]
    pub order_by: Option<String>,
    /// Updates for fitting the values [default: from the log's size]
    #[arg(long, value_parser = count)]
    pub steps: Option<u64>,
    #[command(flatten)]
    pub settings: SettingOptions,
    /// The run's folder [default: a new one in runs/]
    #[arg(long, value_name = "RUN")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Predict {
    #[command(flatten)]
    pub policy: PolicyOptions,
    /// A .csv or .npz file with the policy's features as columns
    pub states: PathBuf,
    /// Write the table to this file [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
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

#[derive(Subcommand)]
pub enum Topic {
    /// The named presets
    Agents,
    /// The environments that need no module
    Envs,
    /// The experiments of `qlambda study`
    Studies,
    /// Every setting, with its default
    Settings {
        /// Show only what this agent would use
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// The environment to show that for
        #[arg(long, default_value = "CartPole-v1", requires = "agent")]
        env: String,
        /// Print the manual's reference page
        #[arg(long, hide = true)]
        markdown: bool,
    },
}

fn count(text: &str) -> Result<u64, &'static str> {
    parse_count(text).ok_or("expected a whole number such as 5000, 200k, 5M or 1e6")
}

fn assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), parse_value(value)))
}

/// Commas inside brackets, braces or quotes belong to a value.
fn alternatives(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (key, list) = text.split_once('=').ok_or("expected KEY=V1,V2")?;
    let (mut depth, mut quote) = (0, None);
    let separates = |letter: char| {
        match (letter, quote) {
            (_, Some(open)) => quote = (letter != open).then_some(open),
            ('"' | '\'', None) => quote = Some(letter),
            ('[' | '{', None) => depth += 1,
            (']' | '}', None) => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0 && quote.is_none()
    };
    let values: Vec<String> = list.split(separates).map(|value| value.trim().into()).collect();
    match values.iter().any(String::is_empty) {
        true => Err("one of the values is empty"),
        false => Ok((key.trim().to_owned(), values)),
    }
}
