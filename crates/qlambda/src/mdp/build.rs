//! From rows in any order to a checked model.

use super::{Mdp, MdpRow, Outcome};
use crate::error::{Result, ensure};

/// Probabilities typed with three decimals, such as 0.333 three times, are within this of 1.
pub(crate) const SUM_TOLERANCE: f64 = 0.002;

impl Mdp {
    /// Builds a model. Where rows repeat an outcome, probabilities add and rewards are weighted
    /// by them. Sums within 0.002 of 1 are renormalised.
    pub fn new(rows: impl IntoIterator<Item = MdpRow>) -> Result<Self> {
        let mut rows: Vec<MdpRow> = rows.into_iter().collect();
        rows.sort_by_key(|row| (row.state, row.action, row.next_state, row.terminated));
        let states = rows.iter().map(|row| row.state.max(row.next_state) + 1).max().unwrap_or(0);
        let actions = rows.iter().map(|row| row.action + 1).max().unwrap_or(0);
        crate::Spaces::new(crate::Space::discrete(states), actions).validate()?;
        let mut mdp = Self {
            actions,
            first_choice: vec![0; states + 1],
            choice_action: Vec::new(),
            first_outcome: vec![0],
            outcomes: Vec::new(),
            restricts_actions: false,
        };
        for choice in rows.chunk_by(|a, b| (a.state, a.action) == (b.state, b.action)) {
            let (state, action) = (choice[0].state, choice[0].action);
            let total: f64 = choice.iter().map(|row| row.probability).sum();
            let sound = choice.iter().all(|row| row.probability >= 0.0 && row.reward.is_finite());
            ensure!(
                sound && (total - 1.0).abs() <= SUM_TOLERANCE,
                "the probabilities of action {action} in state {state} sum to {total}"
            );
            for same in
                choice.chunk_by(|a, b| (a.next_state, a.terminated) == (b.next_state, b.terminated))
            {
                let mass: f64 = same.iter().map(|row| row.probability).sum();
                if mass > 0.0 {
                    let reward = same.iter().map(|row| row.probability / mass * row.reward).sum();
                    let (next_state, terminated) = (same[0].next_state as u32, same[0].terminated);
                    mdp.outcomes.push(Outcome {
                        probability: mass / total,
                        reward,
                        next_state,
                        terminated,
                    });
                }
            }
            mdp.first_choice[state + 1] += 1;
            mdp.choice_action.push(action as u32);
            mdp.first_outcome.push(mdp.outcomes.len() as u32);
        }
        mdp.restricts_actions =
            mdp.first_choice.iter().any(|&offered| offered > 0 && (offered as usize) < actions);
        for state in 0..states {
            mdp.first_choice[state + 1] += mdp.first_choice[state];
        }
        for outcome in mdp.outcomes.iter().filter(|outcome| !outcome.terminated) {
            let state = outcome.next_state;
            ensure!(
                mdp.choices(state as usize).len() > 0,
                "state {state} is reached but has no rows"
            );
        }
        Ok(mdp)
    }
}
