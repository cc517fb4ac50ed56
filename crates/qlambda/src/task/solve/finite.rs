//! A fixed number of periods, by backward induction.

use super::{Counter, Found, NO_CHOICE, Problem, StatePolicy, action_elimination::Elimination};
use crate::{Mdp, Monitor, Result, base::error::ensure};

const MAX_VALUES: usize = 1 << 28;

pub(super) fn solve(mdp: &Mdp, gamma: f64, periods: usize, counter: &mut Counter) -> Result<Found> {
    let (states, mut elimination) = (mdp.states(), Elimination::new(mdp, gamma));
    ensure!(periods > 0, "`horizon` must be at least 1");
    ensure!(
        periods.saturating_mul(states) <= MAX_VALUES,
        "{periods} periods of {states} states are over the limit of {MAX_VALUES} values"
    );
    let (mut values, mut choices) =
        (vec![0.0; periods * states], vec![NO_CHOICE; periods * states]);
    let (mut later, mut best, mut bound) = (vec![0.0; 2 * states], vec![NO_CHOICE; states], 0.0);
    for (values, choices) in values.chunks_mut(states).zip(choices.chunks_mut(states)).rev() {
        counter.pool.install(|| elimination.sweep(&later, values, &mut best));
        choices.copy_from_slice(&best);
        counter.tick()?;
        bound = gamma * bound + elimination.rounding.at(&later);
        later[..states].copy_from_slice(values);
    }
    Ok(Found { values, choices, error_bound: Some(bound), ..Found::default() })
}

/// Expected sums of rewards over whole episodes, undiscounted: what an evaluation's mean return
/// tends to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExactReturns {
    /// The policy's.
    pub policy: f64,
    /// The most that any policy gets, even one that watches the time limit.
    pub optimal: f64,
}

impl ExactReturns {
    /// For episodes that begin in the model's start states, and last at most `steps`.
    pub fn of(
        mdp: &Mdp,
        policy: &StatePolicy,
        steps: u64,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        ensure!(!mdp.starts.is_empty(), "the model does not say where episodes begin");
        let mut counter = Counter::new(mdp, &Problem::new(1.0), monitor)?;
        let mut from_start = |model: &Mdp| {
            let [mut values, mut next] = [(); 2].map(|()| vec![0.0; 2 * mdp.states()]);
            let (mut choices, mut elimination) =
                (vec![NO_CHOICE; mdp.states()], Elimination::new(model, 1.0));
            for _ in 0..steps {
                let changes =
                    counter.pool.install(|| elimination.sweep(&values, &mut next, &mut choices));
                std::mem::swap(&mut values, &mut next);
                counter.poll()?;
                if changes.largest_size() == 0.0 {
                    break;
                }
            }
            Ok::<f64, crate::Error>(
                mdp.starts.iter().map(|&(state, chance)| chance * values[state]).sum(),
            )
        };
        Ok(Self { policy: from_start(&policy.follow(mdp)?)?, optimal: from_start(mdp)? })
    }
}
