//! The discounted problem with no horizon.
//!
//! Whatever is done to the values in between, the result rests on one synchronous backup: if it
//! changes every value by between `low` and `high`, the true values lie between its result plus
//! `low` γ/(1 − γ) and plus `high` γ/(1 − γ) (MacQueen, 1966).

use super::{
    Counter, Found, Method, NO_CHOICE, Problem,
    accelerator::Accelerator,
    action_elimination::Elimination,
    backup::first_sweep,
    bounds::converge,
    policy_iteration::{Iteration, policy_matrix},
    tolerance::Tolerance,
};
use crate::{Mdp, Result};

/// Iterations with no smaller bound, after which rounding is taken to be the cause.
const PATIENCE: u64 = 50;

/// Whether policy iteration should take over from sweeps that gain little. The discount alone ends
/// those in time, unless it is close to 1, but a banded model is solved sooner still.
fn gives_way(mdp: &Mdp, choices: &[u32], gamma: f64, iterations: u64) -> bool {
    match (1.0 - gamma, iterations) {
        (..5e-4, 3..) | (_, 256..) => true,
        (..5e-3, 3 | 8) => policy_matrix(mdp, choices, gamma, |_| 0.0).is_banded(),
        _ => false,
    }
}

pub(super) fn solve(
    mdp: &Mdp,
    gamma: f64,
    problem: &Problem,
    counter: &mut Counter,
) -> Result<Found> {
    let (states, is_plain) = (mdp.states(), problem.method == Method::ValueIteration);
    let mut elimination = Elimination::new(mdp, gamma);
    let (reach, rounding) = (gamma / (1.0 - gamma), elimination.rounding);
    let (mut values, mut next, mut choices) =
        (vec![0.0; 2 * states], vec![0.0; 2 * states], vec![NO_CHOICE; states]);
    let (mut accelerator, mut least_bound, mut stalled) = (None, f64::INFINITY, 0);
    let mut tolerance = Tolerance::new(problem.tolerance);
    let mut changes = first_sweep(mdp, &mut next, &mut choices);
    loop {
        let may_go_on = counter.tick()?;
        // An ending is a move to a state whose value never changes.
        if mdp.can_end {
            changes = changes.with(0.0);
        }
        // Values that have settled are left as they are, so that an exact zero stays one.
        let is_settled = is_plain || changes.largest_size() * reach <= tolerance.target / 2.0;
        let shift = if is_settled { 0.0 } else { reach * (changes.low + changes.high) / 2.0 };
        let noise = (rounding.at(&next[..states]) + 4.0 * f64::EPSILON * changes.largest_size())
            / (1.0 - gamma);
        let distance = (reach * changes.high - shift).max(shift - reach * changes.low);
        let bound = distance + noise;
        stalled = if bound < least_bound || distance > 8.0 * noise { 0 } else { stalled + 1 };
        let is_slow = 3.0 * bound > least_bound
            && !is_plain
            && gives_way(mdp, &choices, gamma, counter.iterations);
        least_bound = bound.min(least_bound);
        counter.report(bound);

        if bound <= tolerance.target {
            let live = next.iter().zip(&choices).filter(|(_, choice)| **choice != NO_CHOICE);
            let floor = || noise + rounding.within(&next[..states]) / (1.0 - gamma);
            tolerance.follow(live.map(|(value, _)| value + shift), floor);
        }
        if bound <= tolerance.target || !bound.is_finite() || !may_go_on || stalled == PATIENCE {
            next.truncate(states);
            next.iter_mut()
                .zip(&choices)
                .filter(|(_, choice)| **choice != NO_CHOICE)
                .for_each(|(value, _)| *value += shift);
            let error_bound = Some(bound).filter(|bound| bound.is_finite());
            return Ok(Found {
                values: next,
                choices,
                error_bound,
                was_cut_short: !may_go_on && bound > tolerance.target,
                ..Found::default()
            });
        }
        // Policy iteration also rounds less.
        let is_rounded = !is_plain && distance <= noise && noise > tolerance.target / 2.0;
        if is_slow || is_rounded || problem.method == Method::PolicyIteration {
            drop((accelerator, elimination, values));
            let mut iteration = Iteration::new(mdp, gamma, choices, &[]);
            if !is_slow {
                for state in (0..states).filter(|&state| !mdp.choices(state).is_empty()) {
                    iteration.values[state][0] = next[state] + shift;
                }
            }
            return converge(iteration, tolerance, counter, |_| {
                unreachable!("discounts end all cycles")
            });
        }
        changes = counter.pool.install(|| {
            if is_plain || changes.width() == 0.0 {
                std::mem::swap(&mut values, &mut next);
            } else {
                let accelerator = accelerator
                    .get_or_insert_with(|| Accelerator::new(mdp, gamma, elimination.width));
                accelerator.advance(
                    &mut values,
                    &mut next,
                    &choices,
                    changes,
                    tolerance.target / bound,
                );
            }
            elimination.sweep(&values, &mut next, &mut choices)
        });
    }
}
