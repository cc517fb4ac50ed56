//! The share of time that a policy spends in each state, in the long run.

use super::{
    Counter, NO_CHOICE,
    backup::Span,
    components::EndComponents,
    linear::{LEAK, Side, System, Way},
    policy_iteration::policy_matrix,
};
use crate::{Mdp, Result, base::error::ensure};

/// Steps from an even spread, which show roughly where the chain gathers.
const FIRST_STEPS: usize = 24;
/// A state is a poor reference if another has this many times its visits.
const RARE: f64 = 1e3;
const MAX_REFERENCES: usize = 8;
const PRECISION: f64 = 1e-12;

/// `chain` has one choice in each state. Episodes begin in `starts`, and again whenever one ends.
pub fn of(chain: &Mdp, starts: &[(usize, f64)], counter: &mut Counter) -> Result<Vec<f64>> {
    let (states, classes) = (chain.states(), EndComponents::of(chain, |_| true));
    let is_closed = |state: usize| classes.holds(chain, state);
    let choices_where = |keep: &dyn Fn(usize) -> bool| -> Vec<u32> {
        let choice = |state| chain.choices(state).next().filter(|_| keep(state));
        (0..states).map(|state| choice(state).map_or(NO_CHOICE, |choice| choice as u32)).collect()
    };
    let time = |state: usize, visits: f64| {
        chain.choices(state).next().map_or(0.0, |choice| visits.max(0.0) * chain.duration(choice))
    };
    // The visits to each state on the way, and the chance of entering a closed class at each.
    let mut entries = vec![0.0; states];
    starts.iter().for_each(|&(state, chance)| entries[state] += chance);
    let is_reached = reached(chain, starts);
    let mut leaders = (0..states).filter(|&state| is_reached[state] && is_closed(state));
    let first = leaders.next().map(|state| classes.leader[state]);
    if first.is_none() || leaders.any(|state| Some(classes.leader[state]) != first) {
        let passing = choices_where(&|state| is_reached[state] && !is_closed(state));
        entries = visits(chain, &passing, |_| 0.0, &entries, 0.0, counter)?;
    } else {
        entries = (0..states).map(|state| f64::from(Some(state as u32) == first)).collect();
    }
    let mut shares: Vec<f64> = if first.is_none() {
        entries.iter().enumerate().map(|(state, &visits)| time(state, visits)).collect()
    } else {
        let staying = choices_where(&|state| is_reached[state] && is_closed(state));
        let mut shares = stationary(chain, &staying, &classes.leader, counter)?;
        let mut totals = vec![[0.0; 2]; states];
        for state in 0..states {
            shares[state] =
                if staying[state] == NO_CHOICE { 0.0 } else { time(state, shares[state]) };
            let [chance, total] = &mut totals[classes.leader[state] as usize];
            (*chance, *total) = (*chance + entries[state].max(0.0), *total + shares[state]);
        }
        for (share, &leader) in
            shares.iter_mut().zip(&classes.leader).filter(|(share, _)| **share > 0.0)
        {
            let [chance, total] = totals[leader as usize];
            *share *= chance / total;
        }
        shares
    };
    let total: f64 = shares.iter().sum();
    ensure!(
        total > 0.0,
        "under this policy time stops passing, so it has no shares; check the durations"
    );
    shares.iter_mut().for_each(|share| *share /= total);
    Ok(shares)
}

fn reached(chain: &Mdp, starts: &[(usize, f64)]) -> Vec<bool> {
    let mut is_reached = vec![false; chain.states()];
    let mut open: Vec<usize> = starts.iter().map(|start| start.0).collect();
    while let Some(state) = open.pop() {
        if !std::mem::replace(&mut is_reached[state], true) {
            open.extend(
                chain.choices(state).flat_map(|choice| chain.next_states(choice)).flatten(),
            );
        }
    }
    is_reached
}

/// Visits in each closed class for each one to its reference, which must be among the commonest
/// states, or else the equations are close to singular.
fn stationary(
    chain: &Mdp,
    choices: &[u32],
    leaders: &[u32],
    counter: &mut Counter,
) -> Result<Vec<f64>> {
    let members = || (0..chain.states()).filter(|&state| choices[state] != NO_CHOICE);
    let mut counts = vec![1.0; chain.states()];
    for _ in 0..FIRST_STEPS {
        let before = counts.clone();
        for state in members() {
            for (next, chance) in chain.moves(choices[state] as usize) {
                counts[next as usize] += chance * before[state];
            }
        }
        counter.poll()?;
    }
    let mut sources = Vec::new();
    for _ in 0..MAX_REFERENCES {
        let mut references = leaders.to_vec();
        for state in members() {
            let reference = &mut references[leaders[state] as usize];
            if counts[state] > counts[*reference as usize] {
                *reference = state as u32;
            }
        }
        sources = vec![0.0; chain.states()];
        members().for_each(|state| sources[references[leaders[state] as usize] as usize] = 1.0);
        counts = visits(chain, choices, |state| sources[state], &sources, LEAK, counter)?;
        if Span::of(&counts).high <= RARE {
            break;
        }
    }
    visits(chain, choices, |state| sources[state], &sources, 0.0, counter)
}

/// The expected visits to each state by walkers that begin at `sources`, and vanish by `loss`.
fn visits(
    chain: &Mdp,
    choices: &[u32],
    loss: impl Fn(usize) -> f64,
    sources: &[f64],
    leak: f64,
    counter: &mut Counter,
) -> Result<Vec<f64>> {
    let matrix = policy_matrix(chain, choices, 1.0, loss);
    let reduction = if leak == LEAK { 1e-6 } else { PRECISION };
    System::new(matrix, Side::Left, Way::default()).solve(sources, reduction, leak, counter)
}
