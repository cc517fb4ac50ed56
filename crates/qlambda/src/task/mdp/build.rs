//! From rows in any order to a checked model.

use super::Mdp;
use crate::{
    Discrete, Labels,
    base::{
        actions::SUM_TOLERANCE,
        error::{Result, ensure},
    },
};

/// One for each outcome.
#[derive(Default)]
pub(super) struct Rows {
    pub states: Vec<u32>,
    pub actions: Vec<u32>,
    pub successors: Vec<u32>,
    /// In continuous time, rates.
    pub probabilities: Vec<f64>,
    pub rewards: Vec<f64>,
    /// Durations, or none. In continuous time, the rewards for a unit of time.
    pub times: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Row {
    successor: u32,
    chance: f64,
    reward: f64,
    time: f64,
}

#[inline]
pub(super) fn check_chance(chance: f64, is_rate: bool) -> Result<(), String> {
    match is_rate {
        true if !(0.0..f64::INFINITY).contains(&chance) => {
            Err(format!("{chance} is negative or not finite"))
        }
        false if !(0.0..=1.0 + SUM_TOLERANCE).contains(&chance) => {
            Err(format!("{chance} is not from 0 to 1"))
        }
        _ => Ok(()),
    }
}

/// `whose` goes after "the probabilities".
#[inline]
pub(super) fn check_total(total: f64, are_rates: bool, whose: &str) -> Result<(), String> {
    match are_rates {
        true if !total.is_normal() => Err(format!(
            "the rates{whose} sum to {}; a state that is never left needs a rate to itself",
            total + 0.0
        )),
        false if (total - 1.0).abs() > SUM_TOLERANCE => {
            Err(format!("the probabilities{whose} sum to {:.4}, not 1", total + 0.0))
        }
        _ => Ok(()),
    }
}

impl Mdp {
    /// Fills a model that has only its labels.
    pub(super) fn with_rows(mut self, rows: Rows, is_terminal: &[bool]) -> Result<Self, String> {
        self.first_choice = vec![0; self.state_labels.count() + 1];
        (self.successors, self.probabilities) = (rows.successors, rows.probabilities);
        (self.rewards, self.durations) = (rows.rewards, rows.times);
        self.group_rows(rows.states, rows.actions, is_terminal);
        self.merge_outcomes()?;
        self.check_reached_states()?;
        Ok(self)
    }

    /// Makes the actions the numbers from 0 to `count - 1`, also those that no state offers.
    pub fn with_actions(mut self, count: usize) -> Result<Self> {
        let all = Labels::Range(Discrete::new(count));
        let numbers = (0..self.actions())
            .map(|action| all.require(&self.action_labels.text(action), "action"));
        let numbers: Vec<usize> = numbers.collect::<Result<_>>()?;
        ensure!(numbers.is_sorted(), "the model's actions are names, not numbers");
        self.choice_action.iter_mut().for_each(|action| *action = numbers[*action as usize] as u32);
        self.restricts_actions |= count > numbers.len();
        Ok(Self { action_labels: all, ..self })
    }

    /// Sets where episodes begin: each state of `starts` in proportion to its weight.
    pub fn with_starts(mut self, starts: &[(usize, f64)]) -> Result<Self> {
        let total: f64 = starts.iter().map(|(_, weight)| weight).sum();
        ensure!(
            starts.iter().all(|&(_, weight)| weight >= 0.0) && total > 0.0 && total.is_finite(),
            "the weights of the start states must not be negative or all zero"
        );
        self.starts = starts
            .iter()
            .filter(|(_, weight)| *weight > 0.0)
            .map(|&(state, weight)| (state, weight / total))
            .collect();
        for &(state, _) in &self.starts {
            ensure!(state < self.states(), "there is no start state {state}");
            ensure!(
                !self.choices(state).is_empty(),
                "no action is offered in the start state `{}`",
                self.state_name(state)
            );
        }
        Ok(self)
    }

    /// Orders the rows by state and action, and drops those of terminal states.
    fn group_rows(&mut self, states: Vec<u32>, actions: Vec<u32>, is_terminal: &[bool]) {
        let key = |row: u32| (states[row as usize], actions[row as usize]);
        let mut order: Vec<u32> = (0..states.len() as u32)
            .filter(|&row| !is_terminal[states[row as usize] as usize])
            .collect();
        order.sort_unstable_by_key(|&row| (key(row), row));
        let mut rows = 0;
        self.first_outcome.clear();
        for choice in order.chunk_by(|&a, &b| key(a) == key(b)) {
            let (state, action) = key(choice[0]);
            self.first_choice[state as usize + 1] += 1;
            self.choice_action.push(action);
            self.first_outcome.push(rows);
            rows += choice.len() as u32;
        }
        self.first_outcome.push(rows);
        let in_order = order.len() == states.len() && order.is_sorted();
        drop((states, actions));
        if !in_order {
            self.successors = order.iter().map(|&row| self.successors[row as usize]).collect();
            for column in [&mut self.probabilities, &mut self.rewards, &mut self.durations] {
                if !column.is_empty() {
                    *column = order.iter().map(|&row| column[row as usize]).collect();
                }
            }
        }
        self.restricts_actions = self
            .first_choice
            .iter()
            .any(|&offered| offered > 0 && (offered as usize) < self.actions());
        for state in 0..self.states() {
            self.first_choice[state + 1] += self.first_choice[state];
        }
    }

    fn merge_outcomes(&mut self) -> Result<(), String> {
        let (mut kept, mut rows, mut rewards_vary) = (0, Vec::new(), false);
        let (is_timed, mut durations_vary) = (!self.durations.is_empty(), false);
        self.choice_reward.reserve_exact(self.choice_action.len());
        for choice in 0..self.choice_action.len() {
            rows.clear();
            rows.extend(self.outcome_range(choice).map(|row| Row {
                successor: self.successors[row],
                chance: self.probabilities[row],
                reward: self.rewards[row],
                time: self.durations.get(row).copied().unwrap_or(0.0),
            }));
            rows.retain(|row| row.chance > 0.0);
            rows.sort_by_key(|row| (row.successor, row.time.to_bits()));
            let total: f64 = rows.iter().map(|row| row.chance).sum();
            let whose = || {
                let state =
                    self.first_choice.partition_point(|&first| first as usize <= choice) - 1;
                let action = self.action_labels.text(self.choice_action[choice] as usize);
                format!(" of action `{action}` in state `{}`", self.state_name(state))
            };
            check_total(total, self.is_continuous, "")
                .or_else(|_| check_total(total, self.is_continuous, &whose()))?;
            // Measured from the first, so that equal numbers come out exactly.
            let mean = |rows: &[Row], mass: f64, of: fn(&Row) -> f64| {
                of(&rows[0])
                    + rows
                        .iter()
                        .map(|row| row.chance / mass * (of(row) - of(&rows[0])))
                        .sum::<f64>()
            };
            if self.is_continuous {
                let accrued = rows[0].time / total;
                if rows.iter().any(|row| row.time != rows[0].time) {
                    return Err(format!(
                        "the outcomes{} differ in what accrues for a unit of time; give each the whole of it",
                        whose()
                    ));
                }
                rows.iter_mut().for_each(|row| row.reward += accrued);
                self.choice_duration.push(total.recip());
            } else if is_timed {
                // From the shortest, so that nothing cancels.
                let least = rows.iter().map(|row| row.time).fold(f64::MAX, f64::min);
                let more: f64 =
                    rows.iter().map(|row| row.chance / total * (row.time - least)).sum();
                self.choice_duration.push(least + more);
            }
            self.choice_reward.push(mean(&rows, total, |row| row.reward));
            rewards_vary |= rows.iter().any(|row| row.reward != rows[0].reward);
            durations_vary |= rows.iter().any(|row| row.time != rows[0].time);
            self.first_outcome[choice] = kept as u32;
            for same in rows.chunk_by(|a, b| (a.successor, a.time) == (b.successor, b.time)) {
                let mass: f64 = same.iter().map(|row| row.chance).sum();
                (self.successors[kept], self.probabilities[kept], self.rewards[kept]) =
                    (same[0].successor, mass / total, mean(same, mass, |row| row.reward));
                if is_timed {
                    self.durations[kept] = same[0].time;
                }
                kept += 1;
            }
        }
        self.first_outcome[self.choice_action.len()] = kept as u32;
        self.successors.truncate(kept);
        self.probabilities.truncate(kept);
        self.rewards.truncate(if rewards_vary { kept } else { 0 });
        self.rewards.shrink_to_fit();
        self.durations.truncate(if durations_vary { kept } else { 0 });
        self.durations.shrink_to_fit();
        self.can_end = self.successors.iter().any(|&next| next as usize >= self.states());
        Ok(())
    }

    fn check_reached_states(&self) -> Result<(), String> {
        let has_no_rows = |&state: &usize| state < self.states() && self.choices(state).is_empty();
        match self.successors.iter().map(|&next| next as usize).find(has_no_rows) {
            Some(state) => Err(format!(
                "the state `{}` is reached but has no rows; if everything ends there, name it as terminal or mark the rows that reach it `terminated`",
                self.state_name(state)
            )),
            None if self.choice_action.is_empty() => Err("every state is terminal".into()),
            None => Ok(()),
        }
    }
}
