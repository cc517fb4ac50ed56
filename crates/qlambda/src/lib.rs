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

mod agent;
mod approximator;
mod atomic;
mod behaviour;
mod data;
mod device;
mod env;
mod error;
mod evaluation;
mod extensions;
mod features;
mod fit;
mod learner;
mod machine;
mod mdp;
mod monitor;
mod onnx;
mod output;
mod plan;
mod policy;
mod random;
mod run;
mod schedule;
pub mod settings;
mod solve;
mod source;
mod space;
mod target;
mod watching;

pub use agent::{Agent, Goal, Stop};
pub use atomic::AtomicFile;
pub use data::{Cells, DataTable, Labels, Schema, TableWriter};
pub use env::{
    BUILTIN_ENVS, Builtin, Demand, Ending, Env, EnvSpec, Environment, Frames, MdpEnv, Reset,
    Restart, Screen, Step, VecEnv,
};
pub use error::{BadOutput, Error, Interruption, Result, UserError, suggestion};
pub use evaluation::{Evaluation, Trial};
pub use extensions::{Extensions, Features, PolicyFunction};
pub use fit::{Coverage, Estimate, Fit, FitOptions, FitReport, LOG_COLUMNS, fit};
pub use learner::{Dataset, Diagnostics, Sample};
pub use machine::free_memory;
pub use mdp::{MDP_COLUMNS, Mdp, MdpRow, Outcome};
pub use monitor::{Monitor, Progress};
pub use output::{replace_file, require_ending};
pub use plan::Preview;
pub use policy::{Actor, Policy};
pub use qlambda_nn::Isa;
pub use run::{FORMAT_VERSION, History, Series, is_run};
pub use settings::{Config, Settings};
pub use solve::{ExactReturns, Method, Problem, Solution, StatePolicy, solve};
pub use space::{Discrete, Space, Spaces};
pub use watching::{Moment, Showing};
