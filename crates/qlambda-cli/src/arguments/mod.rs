//! The command line as it is typed.

mod experiments;
mod runs;
mod shared;
mod tables;
mod values;

use clap::{Parser, Subcommand};
pub use experiments::{Compare, EPISODES, Study, Sweep, Work};
pub use runs::{Eval, Explain, Export, Resume, Train, Watch};
pub use shared::{EnvArgs, PolicyOptions, read_config};
pub use tables::{Fit, Predict, Solve};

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
    /// Play a run's policy and report its returns, or estimate its gain on a log
    Eval(Eval),
    /// Give a few rules that choose as a run's policy does
    Explain(Explain),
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
