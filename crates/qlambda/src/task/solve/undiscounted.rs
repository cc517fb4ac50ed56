//! Episodic problems with γ = 1.
//!
//! Nothing contracts here, and a greedy policy may circle for ever among equal values. So each set
//! of states that can be circled for free becomes one state, which may stop with 0. Policy iteration
//! then starts from a policy that ends, and changes an action only for a better one. The policy
//! therefore always ends, unless it has found a cycle that gains, and the values are unbounded.

use super::{
    Counter, Found, NO_CHOICE,
    bounds::converge,
    components::{EndComponents, attract, head_for},
    policy_iteration::Iteration,
    tolerance::Tolerance,
};
use crate::{
    Mdp, Result,
    base::error::{ensure, invalid},
};

/// How errors speak of the problem, which a criterion other than γ = 1 may have led to.
#[derive(Clone, Copy)]
pub struct Wording {
    pub setting: &'static str,
    pub advice: &'static str,
}

pub const GAMMA_ONE: Wording =
    Wording { setting: "with gamma = 1", advice: "use a gamma below 1, a horizon, or the average" };

pub const NO_TIME: Wording = Wording {
    setting: "as steps with a duration of 0 have no discount,",
    advice: "check the durations",
};

pub fn solve(mdp: &Mdp, tolerance: f64, wording: Wording, counter: &mut Counter) -> Result<Found> {
    let sets = EndComponents::of(mdp, |choice| mdp.choice_reward[choice] == 0.0);
    if !sets.is_inner.contains(&true) {
        return solve_without_free_cycles(mdp, tolerance, wording, counter);
    }
    let (merged, origins) = sets.merge(mdp, |_, choice| Some(mdp.choice_reward[choice]), |_| 0.0);
    let found = solve_without_free_cycles(&merged, tolerance, wording, counter)?;
    // Within a set, the policy makes its way to the member whose choice leaves.
    let mut choices = vec![NO_CHOICE; mdp.states()];
    for &(state, choice) in found.choices.iter().filter_map(|&choice| origins.get(choice as usize))
    {
        choices[state as usize] = choice;
    }
    attract(mdp, &mut choices, |_, choice| sets.is_inner[choice]);
    Ok(Found {
        values: sets.leader.iter().map(|&leader| found.values[leader as usize]).collect(),
        choices,
        ..found
    })
}

pub fn solve_without_free_cycles(
    mdp: &Mdp,
    tolerance: f64,
    Wording { setting, advice }: Wording,
    counter: &mut Counter,
) -> Result<Found> {
    let unbounded = |state, reason: &str| {
        invalid!(
            "{setting} the value of `{}` is unbounded{reason}; {advice}",
            mdp.state_name(state)
        )
    };
    let choices = head_for(mdp, |choice| mdp.next_states(choice).any(|next| next.is_none()))
        .map_err(|state| unbounded(state, " or undefined: no episode from it ever ends"))?;
    let iteration = Iteration::new(mdp, 1.0, choices, &[]);
    let found = converge(iteration, Tolerance::new(tolerance), counter, |state| {
        unbounded(state, ": it leads to a cycle that gains for ever")
    })?;
    if found.is_unsettled {
        ensure!(
            !counter.is_spent(),
            "{setting} the values did not settle in {} iterations; raise `max_iterations`",
            counter.iterations
        );
        return Err(invalid!("{setting} episodes here last too long to solve; {advice}"));
    }
    Ok(found)
}
