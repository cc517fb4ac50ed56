//! The commands that make or use one run.

use std::path::PathBuf;

use clap::Args;
use qlambda::settings::Value;

use super::{
    shared::{EnvArgs, PolicyOptions, SettingOptions},
    values::{assignment, count},
};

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
pub struct Eval {
    #[command(flatten)]
    pub policy: PolicyOptions,
    /// Play nothing, and estimate the policy's gain over the decisions in this log
    #[arg(long, value_name = "LOG", conflicts_with_all = ["episodes", "seed", "max_steps", "epsilon", "log", "env", "EnvArgs"])]
    pub data: Option<PathBuf>,
    /// A column that gives the order of each episode's rows in that log [default: the file's order]
    #[arg(long, value_name = "COLUMN", requires = "data")]
    pub order_by: Option<String>,
    /// Episodes to play
    #[arg(long, default_value = "100", value_parser = count)]
    pub episodes: u64,
    /// Decides the episodes, which are never ones that training used
    #[arg(long, default_value = "0", value_parser = count)]
    pub seed: u64,
    /// Stop an episode after this many steps [default: its time limit, or a million]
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
    /// The GIF. For observations of one or two numbers, NAME-values.png is written beside it [default: play.gif]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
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
pub struct Export {
    #[command(flatten)]
    pub policy: PolicyOptions,
    /// The file to write [default: policy.onnx]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub policy: PolicyOptions,
    /// Explain it on the rows of this table [default: on the states that it was made from]
    #[arg(long, value_name = "FILE", conflicts_with = "env")]
    pub data: Option<PathBuf>,
    /// Explain it on episodes that it plays in this environment
    #[arg(long)]
    pub env: Option<String>,
    #[command(flatten)]
    pub env_args: EnvArgs,
    /// The most rules
    #[arg(long, value_name = "N", default_value_t = qlambda::Explanation::DEFAULT_RULES)]
    pub rules: usize,
    /// Also write a page with pictures to this .html file
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}
