//! The list of tasks that need no Python.

use super::{
    Env, Environment,
    classic::{Acrobot, CartPole, Classic, MountainCar},
    textbook,
};
use crate::base::{
    error::{Result, ensure, invalid, suggestion},
    settings::{Setting, Table, is_none},
};

/// A task that is built in.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// What `ENV` takes.
    pub id: &'static str,
    /// The task in a few words.
    pub summary: &'static str,
    make: fn(&mut Arguments) -> Result<Box<dyn Env>>,
}

/// Every task that is built in.
pub const BUILTIN_ENVS: &[Builtin] = &[
    Builtin {
        id: "CartPole-v1",
        summary: "Balance a pole on a cart",
        make: Classic::<CartPole>::make,
    },
    Builtin {
        id: "MountainCar-v0",
        summary: "Rock a weak car up a hill",
        make: Classic::<MountainCar>::make,
    },
    Builtin {
        id: "Acrobot-v1",
        summary: "Swing up a pendulum of two links",
        make: Classic::<Acrobot>::make,
    },
    Builtin {
        id: "qlambda/RandomWalk-v0",
        summary: "A line of states with a reward at each end",
        make: textbook::random_walk,
    },
    Builtin {
        id: "qlambda/MaximizationBias-v0",
        summary: "A losing gamble that looks good to the max",
        make: textbook::maximization_bias,
    },
    Builtin {
        id: "qlambda/Baird-v0",
        summary: "Baird's counterexample to off-policy TD",
        make: textbook::baird,
    },
    Builtin {
        id: "qlambda/ASplit-v0",
        summary: "A coin flip that misleads the residual gradient",
        make: textbook::a_split,
    },
    Builtin {
        id: "qlambda/TwoState-v0",
        summary: "Two states on which a fast target network diverges",
        make: textbook::two_state,
    },
    Builtin {
        id: "qlambda/Chain-v0",
        summary: "A reward that only one sequence of actions reaches",
        make: textbook::chain,
    },
];

impl Builtin {
    /// The task with this id.
    pub fn named(id: &str) -> Result<&'static Self> {
        BUILTIN_ENVS.iter().find(|builtin| builtin.id == id).ok_or_else(|| {
            let hint = suggestion(id, BUILTIN_ENVS.iter().map(|builtin| builtin.id));
            invalid!("`{id}` is not a built-in environment (Gymnasium's need the Python package: `pip install .`){hint}")
        })
    }

    /// One copy of the task.
    pub fn make(&self, args: &Table) -> Result<Box<dyn Env>> {
        let mut arguments = Arguments::new(args);
        let env = (self.make)(&mut arguments).map_err(|error| invalid!("{}: {error}", self.id))?;
        arguments.refuse_unknown(&format!("the built-in {}", self.id))?;
        Ok(env)
    }

    /// The task as a source of environments for an agent.
    pub fn environment(&'static self, args: &Table) -> Result<Environment> {
        self.make(args)?;
        let own_args = args.clone();
        Ok(Environment::from_shaped_fn(move |_| self.make(&own_args)).named(self.id, args))
    }
}

/// A task's arguments, which remember what was asked for so that the rest can be refused.
pub(super) struct Arguments<'a> {
    given: &'a Table,
    known: Vec<&'static str>,
}

impl<'a> Arguments<'a> {
    pub fn new(given: &'a Table) -> Self {
        Self { given, known: Vec::new() }
    }

    pub fn refuse_unknown(&self, task: &str) -> Result<()> {
        match self.given.keys().find(|key| !self.known.contains(&key.as_str())) {
            Some(key) => {
                Err(invalid!("{task} has no argument `{key}`; it takes {}", self.known.join(", ")))
            }
            None => Ok(()),
        }
    }

    pub fn optional<T: Setting>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        self.given
            .get(key)
            .filter(|value| !is_none(value))
            .map(|value| T::read(key, value))
            .transpose()
    }

    pub fn get<T: Setting>(&mut self, key: &'static str, default: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    pub fn count(&mut self, key: &'static str, default: usize, most: usize) -> Result<usize> {
        let count = self.get(key, default)?;
        ensure!((1..=most).contains(&count), "`{key}` must be from 1 to {most}, not {count}");
        Ok(count)
    }

    /// `max_episode_steps`, where -1 means no limit, as in Gymnasium.
    pub fn time_limit(&mut self, default: Option<u64>) -> Result<Option<u64>> {
        const KEY: &str = "max_episode_steps";
        if self.given.get(KEY).and_then(|value| value.as_integer()) == Some(-1) {
            self.known.push(KEY);
            return Ok(None);
        }
        let limit = self.optional(KEY)?.or(default);
        ensure!(limit != Some(0), "`{KEY}` must be above 0, or -1 for no limit");
        Ok(limit)
    }
}
