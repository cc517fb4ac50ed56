//! Episodic problems with γ = 1.
//!
//! Nothing contracts here, and a greedy policy may circle for ever among equal values. So:
//!
//! 1. Each set of states that can be circled for free becomes one state, which may stop with 0.
//! 2. Values rise from below, and a state changes its action only for a better one. The policy
//!    then always ends, unless it has found a cycle that gains, and the values are unbounded.
//! 3. The same iteration with a small bonus on each step gives values that no backup can raise,
//!    and so an upper bound.

use super::{
    Counter, Found, NO_CHOICE,
    backup::{Rounding, Span, action_value, best},
    components::{FreeSets, attract, find_trapped},
    elimination,
    tolerance::Tolerance,
};
use crate::{
    Mdp, Result,
    base::error::{ensure, invalid},
};

pub(super) fn solve(mdp: &Mdp, tolerance: f64, counter: &mut Counter) -> Result<Found> {
    let sets = FreeSets::of(mdp);
    if !sets.is_inner.contains(&true) {
        return solve_without_free_cycles(mdp, tolerance, counter);
    }
    let (merged, origins) = merge(mdp, &sets);
    let found = solve_without_free_cycles(&merged, tolerance, counter)?;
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

/// The model with each free set as its leader, and the state and choice behind each new choice.
fn merge(mdp: &Mdp, sets: &FreeSets) -> (Mdp, Vec<(u32, u32)>) {
    let mut members: Vec<usize> = (0..mdp.states()).collect();
    members.sort_by_key(|&state| sets.leader[state]);
    let mut groups = members.chunk_by(|&a, &b| sets.leader[a] == sets.leader[b]).peekable();
    let (mut merged, mut origins, mut outcomes) = (mdp.without_choices(), Vec::new(), Vec::new());
    let moved = |next: u32| sets.leader.get(next as usize).copied().unwrap_or(next);
    for leader in 0..mdp.states() {
        for &state in groups.next_if(|group| group[0] == leader).unwrap_or_default() {
            for choice in mdp.choices(state).filter(|&choice| !sets.is_inner[choice]) {
                outcomes.extend(
                    mdp.outcome_range(choice)
                        .map(|at| (moved(mdp.successors[at]), mdp.probabilities[at])),
                );
                merged.push_choice(0, mdp.choice_reward[choice], &mut outcomes);
                origins.push((state as u32, choice as u32));
            }
        }
        if let Some(inner) = mdp
            .choices(leader)
            .find(|&choice| sets.is_inner[choice] && sets.leader[leader] as usize == leader)
        {
            merged.push_choice(0, 0.0, &mut vec![((mdp.states() + leader) as u32, 1.0)]);
            origins.push((leader as u32, inner as u32));
        }
        merged.close_state();
    }
    (merged, origins)
}

/// Values that only rise, and the policy that earns at least as much. A state with no choice yet
/// stands for giving up at a great cost, which makes any start a lower bound.
#[derive(Clone)]
struct Ascent {
    values: Vec<f64>,
    choices: Vec<u32>,
}

enum Rise {
    Settled,
    OutOfIterations,
    /// The policy circles through this state, and gains by it.
    Endless(usize),
}

impl Ascent {
    /// Sweeps until no backup, with `bonus` added to each step, gains over `slack`.
    fn rise(&mut self, mdp: &Mdp, bonus: f64, slack: f64, counter: &mut Counter) -> Result<Rise> {
        let (rounding, mut sweeps) = (Rounding::of(mdp), 0u64);
        loop {
            sweeps += 1;
            let (noise, mut gain) = (rounding.at(&self.values[..mdp.states()]), 0.0);
            for offset in 0..mdp.states() {
                let state = if sweeps % 2 == 0 { offset } else { mdp.states() - 1 - offset };
                let (value, choice) = best(mdp, state, 1.0, &self.values);
                let (current, held) = (self.values[state], self.choices[state]);
                let kept = if held == NO_CHOICE {
                    current
                } else if held == choice {
                    value + bonus
                } else {
                    action_value(mdp, held as usize, 1.0, &self.values) + bonus
                };
                let switches = choice != NO_CHOICE && value + bonus > kept.max(current) + noise;
                (self.values[state], self.choices[state]) =
                    if switches { (value + bonus, choice) } else { (kept.max(current), held) };
                gain = f64::max(gain, self.values[state] - current);
            }
            let (is_settled, may_go_on) = (gain <= slack.max(2.0 * noise), counter.tick()?);
            if is_settled || (sweeps >= 16 && sweeps.is_power_of_two()) {
                let is_chosen = |state: usize, choice| self.choices[state] as usize == choice;
                if let Some(state) =
                    find_trapped(mdp, is_chosen, |state| self.choices[state] == NO_CHOICE)
                {
                    return Ok(Rise::Endless(state));
                }
                if !is_settled && sweeps >= 64 && elimination::is_worthwhile(mdp, sweeps) {
                    let exact = elimination::evaluate(mdp, &self.choices, bonus, &self.values);
                    self.values
                        .iter_mut()
                        .zip(exact)
                        .for_each(|(value, exact)| *value = value.max(exact));
                }
            }
            if is_settled || !may_go_on {
                return Ok(if is_settled { Rise::Settled } else { Rise::OutOfIterations });
            }
        }
    }

    fn gives_up(&self, mdp: &Mdp) -> bool {
        (0..mdp.states())
            .any(|state| self.choices[state] == NO_CHOICE && !mdp.choices(state).is_empty())
    }
}

fn solve_without_free_cycles(mdp: &Mdp, tolerance: f64, counter: &mut Counter) -> Result<Found> {
    let (states, rounding) = (mdp.states(), Rounding::of(mdp));
    let advice = "use a gamma below 1, or a horizon";
    if let Some(state) = find_trapped(mdp, |_, _| true, |state| mdp.choices(state).is_empty()) {
        return Err(invalid!(
            "with gamma = 1 the value of `{}` is unbounded or undefined: no episode from it ever ends; {advice}",
            mdp.state_labels.text(state)
        ));
    }
    let mut rise_lower = |lower: &mut Ascent, slack: f64, counter: &mut Counter| match lower
        .rise(mdp, 0.0, slack, counter)?
    {
        Rise::Endless(state) => Err(invalid!(
            "with gamma = 1 the value of `{}` is unbounded: it leads to a cycle that gains for ever; {advice}",
            mdp.state_labels.text(state)
        )),
        rise => Ok(matches!(rise, Rise::Settled)),
    };
    let mut tolerance = Tolerance::new(tolerance);
    let mut slack = tolerance.target.min(Span::of(&mdp.choice_reward).largest_size() * 1e-3) / 8.0;
    let mut lower = first_ascent(mdp, slack, counter, &mut rise_lower)?;
    let (mut bound, mut has_settled) = (None, false);
    while rise_lower(&mut lower, slack, counter)? {
        has_settled = true;
        let noise = rounding.at(&lower.values[..states]);
        let (bonus, mut upper) = (2.0 * slack + 8.0 * noise, lower.clone());
        let mut shrink = 1e-3;
        if let Rise::Settled = upper.rise(mdp, bonus, slack, counter)? {
            let holds = (0..states).all(|state| {
                mdp.choices(state).is_empty()
                    || best(mdp, state, 1.0, &upper.values).0 + noise <= upper.values[state]
            });
            let gap = upper
                .values
                .iter()
                .zip(&lower.values)
                .map(|(upper, lower)| upper - lower)
                .fold(0.0, f64::max);
            // The gap is about the bonus for each step of an episode, and each step may have rounded.
            let distance = gap * (1.0 + noise / bonus.max(f64::MIN_POSITIVE));
            bound = Some(distance).filter(|_| holds).or(bound);
            if distance <= tolerance.target {
                tolerance.follow(lower.values[..states].iter().copied(), || noise);
            }
            shrink = (tolerance.target / distance / 2.0).min(0.5);
        }
        if bound.is_some_and(|bound| bound <= tolerance.target) || slack <= noise {
            break;
        }
        slack *= shrink;
    }
    // Values that are still on their way up from the floor mean nothing.
    ensure!(
        bound.is_some() || has_settled,
        "with gamma = 1 the values did not settle in {} iterations; raise `max_iterations`, or {advice}",
        counter.iterations
    );
    lower.values.truncate(states);
    Ok(Found {
        values: lower.values,
        choices: lower.choices,
        error_bound: bound,
        iterations: counter.iterations,
        was_cut_short: counter.iterations >= counter.limit
            && bound.is_none_or(|bound| bound > tolerance.target),
    })
}

/// Raises the cost of giving up until no state does.
fn first_ascent(
    mdp: &Mdp,
    slack: f64,
    counter: &mut Counter,
    rise: &mut impl FnMut(&mut Ascent, f64, &mut Counter) -> Result<bool>,
) -> Result<Ascent> {
    let rewards = Span::of(&mdp.choice_reward);
    let mut floor =
        if rewards.low < 0.0 { 1e3 * rewards.low } else { -rewards.high.max(f64::MIN_POSITIVE) };
    loop {
        let start = |state| {
            if state < mdp.states() && !mdp.choices(state).is_empty() { floor } else { 0.0 }
        };
        let mut parameter_gradient = Ascent {
            values: (0..2 * mdp.states()).map(start).collect(),
            choices: vec![NO_CHOICE; mdp.states()],
        };
        let is_settled = rise(&mut parameter_gradient, slack, counter)?;
        if !parameter_gradient.gives_up(mdp) {
            return Ok(parameter_gradient);
        }
        ensure!(
            is_settled && floor.abs() < 1e15 * rewards.largest_size(),
            "with gamma = 1, episodes here last too long to solve; use a gamma below 1, or a horizon"
        );
        floor *= 1e3;
    }
}
