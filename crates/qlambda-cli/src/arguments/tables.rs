//! The commands that work on a table.

use std::path::PathBuf;

use clap::Args;

use super::{
    shared::{EnvArgs, PolicyOptions, SettingOptions},
    values::count,
};

#[derive(Args)]
pub struct Solve {
    /// A CSV, Parquet, Excel or .npz file with one row for each outcome, or an environment that has a model
    pub mdp: String,
    /// The discount for a unit of time, from 0 to 1
    #[arg(long, value_name = "G", required_unless_present = "average")]
    pub gamma: Option<f64>,
    /// Seek the largest reward for a unit of time in the long run
    #[arg(long)]
    pub average: bool,
    /// The column that says how long each outcome takes [default: one unit of time]
    #[arg(long, value_name = "COLUMN")]
    pub duration: Option<String>,
    /// How far from the true values the result may be [default: 1e-6, or less for small values]
    #[arg(long)]
    pub tolerance: Option<f64>,
    /// The number of periods [default: endless]
    #[arg(long, value_name = "H", value_parser = count)]
    pub horizon: Option<u64>,
    /// A state in which everything ends; may be repeated
    #[arg(long, value_name = "STATE", allow_negative_numbers = true)]
    pub terminal: Vec<String>,
    /// Evaluate this policy instead: uniform, a table of state and action, or a run
    #[arg(long)]
    pub policy: Option<PathBuf>,
    /// auto, value-iteration or policy-iteration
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
    /// Write state, value and action to this .csv, .tsv, .parquet or .xlsx file
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Add the margin by which each action wins, and each state's share of time in the long run
    #[arg(long)]
    pub details: bool,
    /// Also give the policy as a few rules
    #[arg(long)]
    pub explain: bool,
}

#[derive(Args)]
pub struct Fit {
    /// A CSV, Parquet, Excel or .npz file with one row for each step, or a Minari dataset
    pub data: PathBuf,
    /// The columns that describe a state [default: those with a next_ twin]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub features: Vec<String>,
    /// Features whose numbers are codes, such as a store's, and not amounts
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub categorical: Vec<String>,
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
    /// A CSV, Parquet, Excel or .npz file with the policy's features as columns
    pub states: PathBuf,
    /// Write the table to this file [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}
