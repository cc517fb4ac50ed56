//! Exact planning in a known model.

mod accelerator;
mod backup;
mod chain;
mod components;
mod discounted;
mod elimination;
mod finite;
mod given;
mod tolerance;
mod undiscounted;

use std::{path::Path, sync::Arc};

pub use finite::ExactReturns;
pub use given::StatePolicy;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Mdp, Monitor, Progress, Result, TableWriter,
    base::{
        error::{ensure, invalid},
        machine,
        monitor::Poller,
    },
};

const DEFAULT_MAX_ITERATIONS: u64 = 10_000_000;

/// How a discounted problem with no horizon is solved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Modified policy iteration, with span bounds or Gauss-Seidel sweeps as the model suits.
    #[default]
    Auto,
    /// Plain value iteration from zero, one synchronous sweep after another.
    ValueIteration,
}

impl std::str::FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match crate::task::data::column_key(name).as_str() {
            "auto" => Ok(Self::Auto),
            "value_iteration" | "vi" => Ok(Self::ValueIteration),
            _ => Err(invalid!("the method must be auto or value-iteration, not `{name}`")),
        }
    }
}

/// What to solve for.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The discount, from 0 to 1.
    pub gamma: f64,
    /// How far from the true values the result may be. Infinity leaves that to the solver, which
    /// takes 1e-6, or a millionth of the smallest value if that is less, as far as rounding allows.
    pub tolerance: f64,
    /// The number of periods, if they are not endless.
    pub horizon: Option<usize>,
    /// A policy to evaluate, instead of finding the best.
    pub policy: Option<StatePolicy>,
    /// The algorithm.
    pub method: Method,
    /// Where to stop if the tolerance has still not been reached.
    pub max_iterations: u64,
    /// An upper limit on threads. It never changes the result.
    pub threads: Option<usize>,
}

impl Problem {
    /// The best policy for an endless horizon, to a tolerance that suits the values.
    pub fn new(gamma: f64) -> Self {
        Self {
            gamma,
            tolerance: f64::INFINITY,
            horizon: None,
            policy: None,
            method: Method::Auto,
            max_iterations: DEFAULT_MAX_ITERATIONS,
            threads: None,
        }
    }
}

/// Values and a policy. With a horizon, both run through all states for each period in turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Solution {
    /// Each state's value; for a model of costs, its expected cost.
    pub values: Vec<f64>,
    /// No value is further than this from the true one, rounding included. `None` if no bound
    /// could be proved.
    pub error_bound: Option<f64>,
    /// How many times the policy was improved.
    pub iterations: u64,
    /// The chosen action of each state.
    actions: Vec<u32>,
    gamma: f64,
    has_horizon: bool,
    mdp: Arc<Mdp>,
}

/// Marks a state that has no choice to make.
const NO_CHOICE: u32 = u32::MAX;

/// What the algorithms find: values as rewards, and the policy as choices.
pub(crate) struct Found {
    pub values: Vec<f64>,
    choices: Vec<u32>,
    error_bound: Option<f64>,
    iterations: u64,
    /// Whether the limit on iterations came before the tolerance.
    was_cut_short: bool,
}

impl Found {
    /// Why the values are less accurate than was asked for, if they are.
    fn shortfall(&self, given: f64) -> Option<String> {
        let size = || backup::Span::of(&self.values).largest_size().max(1.0);
        let allowed = if given.is_finite() { given } else { tolerance::DEFAULT * size() };
        let cause = if self.was_cut_short { "`max_iterations`" } else { "rounding" };
        match self.error_bound {
            Some(bound) => (self.was_cut_short || bound > allowed).then(|| {
                format!("the error bound {bound:.1e} is above the tolerance, because of {cause}")
            }),
            None => Some("no error bound could be proved, so the tolerance may not be met".into()),
        }
    }
}

/// Counts iterations, and lets a monitor stop them.
struct Counter<'a> {
    poller: Poller<'a>,
    iterations: u64,
    limit: u64,
    pool: rayon::ThreadPool,
}

impl Counter<'_> {
    /// Counts one, and says whether another is allowed.
    fn tick(&mut self) -> Result<bool> {
        self.iterations += 1;
        self.poll()?;
        Ok(self.iterations < self.limit)
    }

    fn poll(&mut self) -> Result<()> {
        if self.poller.is_due() {
            self.poller.poll(&Progress { steps: self.iterations, ..Progress::default() })
        } else {
            Ok(())
        }
    }
}

impl<'a> Counter<'a> {
    fn new(mdp: &Mdp, problem: &Problem, monitor: &'a mut dyn Monitor) -> Result<Self> {
        let pool = machine::pool(problem.threads, backup::blocks(mdp))?;
        Ok(Self {
            poller: Poller::new(monitor),
            iterations: 0,
            limit: problem.max_iterations,
            pool,
        })
    }
}

/// Finds the best values and policy of `mdp`, or the values of `problem.policy`. `monitor` is
/// warned if the tolerance is not met.
///
/// ```
/// use qlambda::{Mdp, MdpRow, Problem, solve};
///
/// let stay = MdpRow { state: 0, action: 0, next_state: 0, probability: 1.0, reward: 1.0, terminated: false };
/// let solution = solve(&Mdp::new([stay])?.into(), &Problem::new(0.9), &mut ())?;
/// assert!((solution.values[0] - 10.0).abs() <= solution.error_bound.unwrap());
/// # Ok::<(), qlambda::Error>(())
/// ```
pub fn solve(mdp: &Arc<Mdp>, problem: &Problem, monitor: &mut dyn Monitor) -> Result<Solution> {
    let Problem { gamma, tolerance, horizon, .. } = *problem;
    ensure!((0.0..=1.0).contains(&gamma), "`gamma` must be from 0 to 1, not {gamma}");
    ensure!(tolerance > 0.0, "`tolerance` must be above 0, not {tolerance}");
    ensure!(
        problem.threads != Some(0) && problem.max_iterations > 0,
        "`threads` and `max_iterations` must be above 0"
    );
    let limit = problem.max_iterations;
    ensure!(
        limit == DEFAULT_MAX_ITERATIONS || horizon.is_none_or(|periods| periods as u64 <= limit),
        "`horizon` takes one iteration for each period, which is over `max_iterations`"
    );
    if problem.method == Method::ValueIteration && gamma == 1.0 && horizon.is_none() {
        monitor.warn("`method` has no effect with gamma = 1, where values are swept in place");
    }
    let followed = problem.policy.as_ref().map(|policy| policy.follow(mdp)).transpose()?;
    let model = followed.as_ref().unwrap_or(mdp);
    let found = find(model, problem, monitor)?;
    found.shortfall(tolerance).inspect(|shortfall| monitor.warn(shortfall));
    let Found { mut values, choices, error_bound, iterations, .. } = found;
    if mdp.has_costs {
        values.iter_mut().for_each(|value| *value = 0.0 - *value);
    }
    let actions = choices
        .into_iter()
        .map(|choice| model.choice_action.get(choice as usize).copied().unwrap_or(NO_CHOICE))
        .collect();
    Ok(Solution {
        values,
        error_bound,
        iterations,
        actions,
        gamma,
        has_horizon: horizon.is_some(),
        mdp: mdp.clone(),
    })
}

/// The best values of `mdp` as rewards, with no check on `problem` and no warning.
pub(crate) fn find(mdp: &Mdp, problem: &Problem, monitor: &mut dyn Monitor) -> Result<Found> {
    let counter = &mut Counter::new(mdp, problem, monitor)?;
    let found = match problem.horizon {
        Some(periods) => finite::solve(mdp, problem.gamma, periods, counter)?,
        None if problem.gamma < 1.0 => discounted::solve(mdp, problem, counter)?,
        None => undiscounted::solve(mdp, problem.tolerance, counter)?,
    };
    ensure!(
        found.values.iter().all(|value| value.is_finite()),
        "the values overflow; scale the rewards down"
    );
    Ok(found)
}

impl Solution {
    /// The model that was solved.
    pub fn mdp(&self) -> &Mdp {
        &self.mdp
    }

    /// The index of each state's action; `None` where it is terminal. For a random policy that
    /// was given, it is the likeliest action.
    pub fn policy(&self) -> impl ExactSizeIterator<Item = Option<usize>> {
        self.actions.iter().map(|&action| (action != NO_CHOICE).then_some(action as usize))
    }

    /// The value of each action in each state. One that is not offered is infinitely bad.
    pub fn q_values(&self) -> Result<Vec<f64>> {
        let (mdp, sign) = (&self.mdp, if self.mdp.has_costs { -1.0 } else { 1.0 });
        let (states, actions) = (mdp.states(), mdp.actions());
        ensure!(
            self.values.len() * actions <= 1 << 30,
            "a table of every action's value in every state would take over 8 GiB"
        );
        let mut q = vec![sign * f64::NEG_INFINITY; self.values.len() * actions];
        for (period, q) in q.chunks_mut(states * actions).enumerate() {
            let later = self
                .values
                .iter()
                .skip((period + usize::from(self.has_horizon)) * states)
                .take(states);
            let mut next: Vec<f64> = later.map(|value| sign * value).collect();
            next.resize(2 * states, 0.0);
            for (state, q) in q.chunks_mut(actions).enumerate() {
                for choice in mdp.choices(state) {
                    q[mdp.choice_action[choice] as usize] =
                        sign * backup::action_value(mdp, choice, self.gamma, &next) + 0.0;
                }
            }
        }
        Ok(q)
    }

    /// Writes `state`, `value` and `action` as CSV, after `period` if there is a horizon.
    pub fn write(&self, path: &Path) -> Result<()> {
        let (mut table, mdp, skipped) =
            (TableWriter::create(path)?, &self.mdp, usize::from(!self.has_horizon));
        table.row(&["period", "state", "value", "action"][skipped..])?;
        for (index, (value, action)) in self.values.iter().zip(self.policy()).enumerate() {
            let action = action.map(|action| mdp.action_labels.text(action)).unwrap_or_default();
            let (period, state) =
                ((index / mdp.states()).to_string(), mdp.state_labels.text(index % mdp.states()));
            table.row(&[&*period, &state, &format!("{value:?}"), &action][skipped..])?;
        }
        table.finish()
    }
}
