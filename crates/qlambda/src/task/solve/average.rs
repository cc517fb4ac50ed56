//! The largest reward for a unit of time, in the long run.
//!
//! 1. Every policy ends up in an end component, or ends the episode and then earns 0. Within a
//!    component every state can reach every other, so all have one best gain.
//! 2. Which component to head for is an episodic problem, in which stopping in one pays its gain.
//! 3. The states that are left behind get their relative values from another: the reward above the
//!    gain on the way, by the actions that keep the gain.

use super::{
    Counter, Found, NO_CHOICE,
    backup::{Span, action_value, first_sweep},
    bounds::converge,
    components::{EndComponents, head_for, trapped},
    policy_iteration::Iteration,
    tolerance::Tolerance,
    undiscounted::{Wording, solve_without_free_cycles},
};
use crate::{Mdp, Result, base::error::invalid};

const WORDING: Wording = Wording { setting: "on average", advice: "use a gamma below 1" };

pub fn solve(mdp: &Mdp, tolerance: f64, counter: &mut Counter) -> Result<Found> {
    let sets = EndComponents::of(mdp, |_| true);
    if !sets.is_inner.contains(&false) {
        return solve_components(mdp, &sets.leader, tolerance, counter);
    }
    let (inner, origins) = mdp.with_choices(|choice| sets.is_inner[choice]);
    let mut found = solve_components(&inner, &sets.leader, tolerance / 2.0, counter)?;
    let origin = |choice: u32| origins.get(choice as usize).copied().unwrap_or(NO_CHOICE);
    found.choices.iter_mut().for_each(|choice| *choice = origin(*choice));
    let keeps_gain = choose_components(mdp, &sets, &mut found, tolerance / 2.0, counter)?;
    value_transient_states(mdp, sets, &keeps_gain, &mut found, counter)?;
    Ok(found)
}

/// The least change in gain that is more than error.
pub fn resolution(gains: &[f64], error_bound: Option<f64>) -> f64 {
    2.0 * error_bound.unwrap_or(0.0) + 64.0 * f64::EPSILON * Span::of(gains).largest_size()
}

/// Whether a choice leads to a lower gain than its state's. A rare loss counts too, since the choice may be
/// taken again and again. `gains` are followed by as many zeros, for the outcomes that end.
pub fn loses_gain(mdp: &Mdp, state: usize, choice: usize, gains: &[f64], resolution: f64) -> bool {
    let (mut change, mut chance) = (0.0, 0.0);
    for outcome in mdp.outcome_range(choice) {
        let step = gains[mdp.successors[outcome] as usize] - gains[state];
        if step.abs() > resolution {
            change += mdp.probabilities[outcome] * step;
            chance += mdp.probabilities[outcome];
        }
    }
    change < -resolution * chance
}

/// For a model in which no choice leaves its component.
fn solve_components(
    mdp: &Mdp,
    leaders: &[u32],
    tolerance: f64,
    counter: &mut Counter,
) -> Result<Found> {
    let timeless = |state, what: &str| {
        let name = mdp.state_name(state);
        invalid!(
            "from `{name}` {what} with no time passing, so there is no average; check the durations"
        )
    };
    let mut choices = vec![NO_CHOICE; mdp.states()];
    first_sweep(mdp, &mut vec![0.0; mdp.states()], &mut choices);
    if mdp.has_instant_choices() {
        let takes_time = |choice: usize| mdp.duration(choice) > 0.0;
        let safe = head_for(mdp, takes_time)
            .map_err(|state| timeless(state, "steps can go on for ever"))?;
        let stops =
            |state: usize| choices[state] == NO_CHOICE || takes_time(choices[state] as usize);
        for state in trapped(mdp, |state, choice| choices[state] as usize == choice, stops) {
            choices[state] = safe[state];
        }
    }
    let iteration = Iteration::new(mdp, 1.0, choices, leaders);
    let mut found = converge(iteration, Tolerance::new(tolerance), counter, |state| {
        timeless(state, "a cycle gains for ever")
    })?;
    // Rounding leaves a trace in the values that were to stay 0.
    for state in (0..mdp.states()).rev() {
        found.values[state] -= found.values[leaders[state] as usize];
    }
    Ok(found)
}

/// Gives every state its best gain, and takes their choices from the states that should leave
/// their component. Says which choices keep the gain.
fn choose_components(
    mdp: &Mdp,
    sets: &EndComponents,
    found: &mut Found,
    tolerance: f64,
    counter: &mut Counter,
) -> Result<Vec<bool>> {
    let (states, slack) = (mdp.states(), resolution(&found.gains, found.error_bound));
    let members =
        found.gains.iter().zip(&found.choices).filter(|(_, choice)| **choice != NO_CHOICE);
    let span = members.fold(Span::EMPTY, |span, (&gain, _)| span.with(gain));
    let span = if mdp.can_end { span.with(0.0) } else { span };
    if span.width() == 0.0 {
        for state in (0..states).filter(|&state| !mdp.choices(state).is_empty()) {
            found.gains[state] = span.low;
        }
        return Ok(vec![true; sets.is_inner.len()]);
    }
    let (merged, origins) = sets.merge(mdp, |_, _| Some(0.0), |leader| found.gains[leader]);
    let best = solve_without_free_cycles(&merged, tolerance, WORDING, counter)?;
    let negligible = f64::EPSILON * slack;
    for (state, &leader) in sets.leader.iter().enumerate() {
        // What is left of an earlier policy's value is no gain.
        let gain = Some(best.values[leader as usize])
            .filter(|gain| gain.abs() > negligible)
            .unwrap_or(0.0);
        if gain > found.gains[state] + slack {
            found.choices[state] = NO_CHOICE;
        }
        found.gains[state] = gain;
    }
    found.error_bound = found
        .error_bound
        .zip(best.error_bound)
        .map(|(within, between)| within + between + negligible);
    found.was_cut_short |= best.was_cut_short;

    let (mut keeps_gain, mut gains) = (sets.is_inner.clone(), found.gains.clone());
    gains.resize(2 * states, 0.0);
    for state in 0..states {
        for choice in mdp.choices(state) {
            keeps_gain[choice] |= !loses_gain(mdp, state, choice, &gains, slack);
        }
    }
    for &(_, choice) in best.choices.iter().filter_map(|&choice| origins.get(choice as usize)) {
        keeps_gain[choice as usize] = true;
    }
    Ok(keeps_gain)
}

/// Gives values and choices to the states that have none yet. A component that is kept stands for
/// one state, whose value is added to all of its own, so that no way out of it looks better.
fn value_transient_states(
    mdp: &Mdp,
    mut sets: EndComponents,
    keeps_gain: &[bool],
    found: &mut Found,
    counter: &mut Counter,
) -> Result<()> {
    for state in (0..mdp.states()).filter(|&state| found.choices[state] == NO_CHOICE) {
        (sets.leader[state], found.values[state]) = (state as u32, 0.0);
        sets.is_inner[mdp.choices(state)].fill(false);
    }
    let mut values = found.values.clone();
    values.resize(2 * mdp.states(), 0.0);
    let reward = |state: usize, choice: usize| {
        let due = found.gains[state] * mdp.duration(choice) + values[state];
        keeps_gain[choice].then(|| action_value(mdp, choice, 1.0, &values) - due)
    };
    let (merged, origins) = sets.merge(mdp, reward, |_| 0.0);
    let best = solve_without_free_cycles(&merged, f64::INFINITY, WORDING, counter)?;
    for (state, &leader) in sets.leader.iter().enumerate() {
        found.values[state] += best.values[leader as usize];
        if let (NO_CHOICE, Some(&(_, choice))) =
            (found.choices[state], origins.get(best.choices[state] as usize))
        {
            found.choices[state] = choice;
        }
    }
    Ok(())
}
