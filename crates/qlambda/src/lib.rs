//! Value-based reinforcement learning that is fast on a CPU and repeats to the bit.
//!
//! An [`Agent`] is made from an [`Environment`] and a [`Config`], which names a preset and
//! overrides its [`Settings`]. Implement [`Env`] for a task of your own. What it learns is a
//! [`Policy`], which needs no environment.
//!
//! ```
//! use qlambda::{Agent, Config, Environment, Settings};
//!
//! let settings = Settings { net_arch: Some(vec![32, 32]), ..Settings::default() };
//! let config = Config::new("dqn").seed(7).with(settings);
//! let mut agent = Agent::new(Environment::builtin("CartPole-v1")?, &config)?;
//! agent.learn(2_000)?;
//! let action = agent.policy().act(&[0.0, 0.0, 0.1, 0.0], None)?;
//! assert!(action == 0 || action == 1);
//! # Ok::<(), qlambda::Error>(())
//! ```
//!
//! The library prints nothing and installs no signal handler: a [`Monitor`] sees progress and
//! can stop the work.

#![forbid(unsafe_code)]

// `docs/architecture.md` gives the order of these layers, and a test holds them to it.
mod agent;
mod base;
mod config;
mod evaluation;
mod explain;
mod fit;
mod learner;
mod migration;
mod onnx;
mod parts;
mod policy;
mod run;
mod start;
mod task;

pub use agent::{Agent, Finding, FindingKind, Goal, Stop};
pub use base::{
    atomic::AtomicFile,
    error::{BadOutput, Error, Interruption, Result, UserError, suggestion},
    layout::{FORMAT_VERSION, is_run},
    machine::free_memory,
    monitor::{Diagnostics, Monitor, Progress},
    output::{replace_file, require_ending},
    settings::Settings,
    space::{Discrete, Shaping, Space, Spaces, TEXT_WIDTH, encode_text},
    step::{Ending, Played, Sample, Step},
};
pub use config::{Config, Preview};
pub use evaluation::{Evaluation, Moment, Showing, Trial};
pub use explain::{ActionMap, Condition, DecisionRule, Departure, Explanation};
pub use fit::{Assessment, Fit, FitOptions, LOG_COLUMNS, assess, fit};
pub use parts::{explore::PolicyFunction, features::Features, replay::Dataset};
pub use policy::{
    Actor, Columns, Coverage, Estimate, Extensions, FitReport, Gain, Policy, RuleFunction,
    WarmStart,
};
pub use qlambda_nn::Isa;
pub use run::{History, Series};
pub use task::{
    data::{Cells, DataTable, Labels, Schema, TableWriter},
    env::{
        BUILTIN_ENVS, Builtin, Demand, Env, EnvSpec, Environment, Frames, MdpEnv, Reset, Restart,
        Screen, VecEnv, push_frame,
    },
    mdp::{
        Branch, Dynamics, FunctionOptions, MDP_COLUMNS, Mdp, MdpRow, Outcome, Reached, StateNumbers,
    },
    solve::{ExactReturns, Method, Problem, Solution, StatePolicy, solve},
};

/// What users choose: an agent's name, flat settings, and the file that holds them.
pub mod settings {
    pub use crate::{base::settings::*, config::Config};
}
