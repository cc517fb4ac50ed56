//! The exact values of a policy with γ = 1, for episodes too long to sweep through.
//!
//! States are eliminated one by one. The chance of leaving a state is summed from its parts, never
//! found as 1 minus the chance of staying, so even a very rare ending keeps all its digits
//! (Grassmann, Taksar and Heyman, 1985).

use super::NO_CHOICE;
use crate::Mdp;

/// The matrix is dense: 32 MB at this size.
const MAX_STATES: usize = 2000;

/// Whether eliminating would cost no more than the sweeps so far.
pub(super) fn is_worthwhile(mdp: &Mdp, sweeps: u64) -> bool {
    let states = mdp.states();
    states <= MAX_STATES && (states as u64).pow(3) / 16 <= sweeps * mdp.successors.len() as u64
}

/// What `choices` earn with `bonus` added to each step. A state with no choice keeps its entry in
/// `values`, and every episode must reach such a state or end.
pub(super) fn evaluate(mdp: &Mdp, choices: &[u32], bonus: f64, values: &[f64]) -> Vec<f64> {
    let states = mdp.states();
    // A row holds the chance of each next state, the chance of ending, and the reward.
    let (ending, reward, width) = (states, states + 1, states + 2);
    let mut rows = vec![0.0; states * width];
    for (state, row) in rows.chunks_mut(width).enumerate() {
        if choices[state] == NO_CHOICE {
            (row[ending], row[reward]) = (1.0, values[state]);
            continue;
        }
        row[reward] = mdp.choice_reward[choices[state] as usize] + bonus;
        for outcome in mdp.outcome_range(choices[state] as usize) {
            row[ending.min(mdp.successors[outcome] as usize)] += mdp.probabilities[outcome];
        }
    }
    for state in 0..states {
        let (pivot, later) = rows[state * width..].split_at_mut(width);
        let leaving: f64 = pivot[state + 1..=ending].iter().sum();
        pivot[state + 1..].iter_mut().for_each(|entry| *entry /= leaving);
        for row in later.chunks_mut(width).filter(|row| row[state] > 0.0) {
            let chance = row[state];
            row.iter_mut()
                .zip(&*pivot)
                .skip(state + 1)
                .for_each(|(entry, pivot)| *entry += chance * pivot);
        }
    }
    let mut exact = vec![0.0; states];
    for (state, row) in rows.chunks(width).enumerate().rev() {
        let later = row.iter().zip(&exact).skip(state + 1).map(|(chance, value)| chance * value);
        exact[state] = row[reward] + later.sum::<f64>();
    }
    exact
}
