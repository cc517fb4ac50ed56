//! Exact planning in a known model.

mod accelerator;
mod action_elimination;
mod average;
mod backup;
mod bounds;
mod chain;
mod components;
mod counter;
mod discounted;
mod durations;
mod finite;
mod given;
mod linear;
mod policy_iteration;
mod shares;
mod solution;
mod tolerance;
mod undiscounted;

use std::sync::Arc;

use counter::Counter;
pub use finite::ExactReturns;
pub use given::StatePolicy;
pub use solution::Solution;

use crate::{
    Error, Mdp, Monitor, Result,
    base::error::{ensure, invalid},
};

const DEFAULT_MAX_ITERATIONS: u64 = 10_000_000;

/// How a discounted problem with no horizon is solved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Sweeps, and policy iteration once they stall.
    #[default]
    Auto,
    /// Plain value iteration from zero, one synchronous sweep after another.
    ValueIteration,
    /// Policy iteration from the start, with a linear solve for each policy.
    PolicyIteration,
}

impl std::str::FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match crate::task::data::column_key(name).as_str() {
            "auto" => Ok(Self::Auto),
            "value_iteration" | "vi" => Ok(Self::ValueIteration),
            "policy_iteration" | "pi" => Ok(Self::PolicyIteration),
            _ => Err(invalid!(
                "the method must be auto, value-iteration or policy-iteration, not `{name}`"
            )),
        }
    }
}

/// What to solve for.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The discount for a unit of time, from 0 to 1.
    pub gamma: f64,
    /// Whether to seek the largest reward for a unit of time in the long run. `gamma` must be 1.
    pub average: bool,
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
            average: false,
            tolerance: f64::INFINITY,
            horizon: None,
            policy: None,
            method: Method::Auto,
            max_iterations: DEFAULT_MAX_ITERATIONS,
            threads: None,
        }
    }

    /// The best policy on average in the long run.
    pub fn average() -> Self {
        Self { average: true, ..Self::new(1.0) }
    }
}

const OVERFLOW: &str = "the values overflow; scale the rewards down";

/// Marks a state that has no choice to make.
const NO_CHOICE: u32 = u32::MAX;

/// What the algorithms find: values as rewards, and the policy as choices.
#[derive(Default)]
pub(crate) struct Found {
    pub values: Vec<f64>,
    /// Empty but for the average.
    gains: Vec<f64>,
    choices: Vec<u32>,
    error_bound: Option<f64>,
    /// Whether there is no bound, for another reason than a cycle whose rewards cancel.
    is_unsettled: bool,
    /// Whether the limit on iterations came before the tolerance.
    was_cut_short: bool,
}

impl Found {
    /// Why the values are less accurate than was asked for, if they are.
    fn shortfall(&self, given: f64) -> Option<String> {
        let bounded = if self.gains.is_empty() { &self.values } else { &self.gains };
        let size = || backup::Span::of(bounded).largest_size().max(1.0);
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
    ensure!(
        !problem.average || gamma == 1.0 && horizon.is_none(),
        "the long-run average has no discount and no end; leave out `gamma` and `horizon`"
    );
    let (discounted, common) = durations::with_one_discount(mdp, gamma);
    match (problem.method, horizon) {
        (Method::ValueIteration, None) if common == 1.0 => monitor.warn(
            "`method` has no effect where steps have no discount, which takes policy iteration",
        ),
        (Method::PolicyIteration, Some(_)) => monitor.warn("`method` has no effect with a horizon"),
        _ => {}
    }
    let followed = problem.policy.as_ref().map(|policy| policy.follow(&discounted)).transpose()?;
    let model = followed.as_ref().unwrap_or(&discounted);
    let counter = &mut Counter::new(model, problem, monitor)?;
    let (found, iterations) = (find_with(model, problem, common, counter)?, counter.iterations);
    found.shortfall(tolerance).inspect(|shortfall| monitor.warn(shortfall));
    let Found { mut values, mut gains, choices, error_bound, .. } = found;
    if mdp.has_costs {
        values.iter_mut().chain(&mut gains).for_each(|value| *value = 0.0 - *value);
    }
    let actions = choices
        .into_iter()
        .map(|choice| model.choice_action.get(choice as usize).copied().unwrap_or(NO_CHOICE))
        .collect();
    let is_random = |policy: &&StatePolicy| !matches!(policy, StatePolicy::Actions(_));
    Ok(Solution {
        values,
        gain: problem.average.then_some(gains),
        error_bound,
        iterations,
        actions,
        gamma,
        has_horizon: horizon.is_some(),
        mdp: mdp.clone(),
        random_policy: problem.policy.as_ref().filter(is_random).cloned(),
    })
}

/// The best values of `mdp` as rewards, with no check on `problem` and no warning.
pub(crate) fn find(mdp: &Mdp, problem: &Problem, monitor: &mut dyn Monitor) -> Result<Found> {
    find_with(mdp, problem, problem.gamma, &mut Counter::new(mdp, problem, monitor)?)
}

/// `gamma` is the discount of one step, which durations may have made another than the problem's.
fn find_with(mdp: &Mdp, problem: &Problem, gamma: f64, counter: &mut Counter) -> Result<Found> {
    let wording = if problem.gamma < 1.0 { undiscounted::NO_TIME } else { undiscounted::GAMMA_ONE };
    let found = match problem.horizon {
        Some(periods) => finite::solve(mdp, gamma, periods, counter)?,
        None if problem.average => average::solve(mdp, problem.tolerance, counter)?,
        None if gamma < 1.0 => discounted::solve(mdp, gamma, problem, counter)?,
        None => undiscounted::solve(mdp, problem.tolerance, wording, counter)?,
    };
    ensure!(found.values.iter().all(|value| value.is_finite()), "{OVERFLOW}");
    Ok(found)
}
