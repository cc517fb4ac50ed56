//! Explains the policy of a model that was solved.

use rand::seq::IndexedRandom;

use super::{Column, Explanation, MAX_STATES};
use crate::{Result, Solution, base::random};

impl Solution {
    /// At most `max_rules` rules that choose as its policy does, in the states that have an action. With a horizon, the
    /// period is a feature too.
    pub fn explain(&self, max_rules: usize) -> Result<Explanation> {
        let (mdp, acting) = (
            self.mdp(),
            self.policy().enumerate().filter_map(|(row, action)| Some((row, action?))),
        );
        let mut rows = Vec::from_iter(acting);
        if rows.len() > MAX_STATES {
            // Every so many would fall in step with a grid of states.
            rows = rows
                .sample(&mut random::stream(0, "explained states"), MAX_STATES)
                .copied()
                .collect();
        }
        let states = || rows.iter().map(|&(row, _)| row % mdp.states());
        let mut features = match mdp.state_numbers() {
            None => vec![Column::labelled("state", mdp.state_labels(), states())],
            Some(numbers) => {
                let unnamed = |at: usize| {
                    if numbers.width == 1 { "state".into() } else { format!("state_{at}") }
                };
                let column = |at: usize| {
                    let name = numbers.fields.get(at).cloned().unwrap_or_else(|| unnamed(at));
                    Column::numbers(name, states().map(|state| numbers.of(state)[at]))
                };
                (0..numbers.width).map(column).collect()
            }
        };
        if self.values.len() > mdp.states() {
            features.push(Column::numbers(
                "period",
                rows.iter().map(|&(row, _)| (row / mdp.states()) as f64),
            ));
        }
        let actions =
            Column::labelled("action", mdp.action_labels(), rows.iter().map(|&(_, action)| action));
        Explanation::new(&features, &[actions], None, max_rules)
    }
}
