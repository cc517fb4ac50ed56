//! From rows in any order to a checked model. The table's columns become the model's, in place.

use super::{Mdp, MdpRow};
use crate::{
    Cells, DataTable, Discrete, Labels,
    base::{
        actions::SUM_TOLERANCE,
        error::{Result, ensure, invalid, suggestion},
    },
};

impl Mdp {
    /// Builds a model of numbered states and actions, as [`from_table`](Self::from_table) does.
    pub fn new(rows: impl IntoIterator<Item = MdpRow>) -> Result<Self> {
        let rows: Vec<MdpRow> = rows.into_iter().collect();
        let whole = |cell: fn(&MdpRow) -> usize| {
            Cells::from_whole(rows.iter().map(|row| cell(row) as i128))
        };
        let columns = [
            ("state", whole(|row| row.state)),
            ("action", whole(|row| row.action)),
            ("next_state", whole(|row| row.next_state)),
            ("probability", Cells::Numbers(rows.iter().map(|row| row.probability).collect())),
            ("reward", Cells::Numbers(rows.iter().map(|row| row.reward).collect())),
            ("terminated", whole(|row| row.terminated.into())),
        ];
        Self::from_table(
            DataTable::new("the model", columns.map(|(name, cells)| (name.into(), cells)).into())?,
            &[],
        )
    }

    /// Builds a model from the columns `state`, `action`, `next_state`, `probability`, `reward`
    /// or `cost`, and optionally `terminated`. Where rows repeat an outcome, probabilities add and
    /// rewards are weighted by them. Sums within 0.002 of 1 are renormalised.
    pub fn from_table(mut table: DataTable, terminal: &[String]) -> Result<Self> {
        let source = table.source().to_owned();
        let in_source = |problem: String| invalid!("{source}: {problem}");
        let ended = table.flags("terminated")?;
        let ends = |row: usize| ended.as_ref().is_some_and(|ended| ended[row]);
        let going_on = (0..table.rows()).filter(|&row| !ends(row));
        table.refuse_other_endings(&[], going_on.map(|row| (row, row)))?;
        let (state_labels, [states, mut successors]) =
            Labels::of([table.take("state")?, table.take("next_state")?]).map_err(in_source)?;
        let (action_labels, [actions]) = Labels::of([table.take("action")?]).map_err(in_source)?;
        let (probabilities, (rewards, has_costs)) =
            (table.take_numbers("probability")?, table.take_rewards()?);
        let is_terminal = terminal_states(&state_labels, terminal)?;
        for (row, successor) in successors.iter_mut().enumerate() {
            if ends(row) && *successor == Labels::MISSING {
                *successor = states[row];
            }
            for (name, index) in
                [("state", states[row]), ("action", actions[row]), ("next_state", *successor)]
            {
                if index == Labels::MISSING {
                    return Err(table.missing(row, name));
                }
            }
            table.require_finite(row, if has_costs { "cost" } else { "reward" }, rewards[row])?;
            if !(0.0..=1.0 + SUM_TOLERANCE).contains(&table.require_finite(
                row,
                "probability",
                probabilities[row],
            )?) {
                return Err(table.error(
                    row,
                    "probability",
                    format_args!("{} is not from 0 to 1", probabilities[row]),
                ));
            }
            if ends(row) || is_terminal[*successor as usize] {
                *successor += state_labels.count() as u32;
            }
        }
        drop((table, ended));

        let mut mdp = Self {
            first_choice: vec![0; state_labels.count() + 1],
            state_labels,
            action_labels,
            has_costs,
            starts: Vec::new(),
            choice_action: Vec::new(),
            choice_reward: Vec::new(),
            first_outcome: Vec::new(),
            successors,
            probabilities,
            rewards,
            can_end: false,
            restricts_actions: false,
        };
        mdp.group_rows(states, actions, &is_terminal);
        mdp.merge_outcomes().map_err(in_source)?;
        mdp.check_reached_states().map_err(in_source)?;
        Ok(mdp)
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
                self.state_labels.text(state)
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
            self.probabilities =
                order.iter().map(|&row| self.probabilities[row as usize]).collect();
            self.rewards = order.iter().map(|&row| self.rewards[row as usize]).collect();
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
        self.choice_reward.reserve_exact(self.choice_action.len());
        for choice in 0..self.choice_action.len() {
            rows.clear();
            rows.extend(
                self.outcome_range(choice)
                    .map(|row| (self.successors[row], self.probabilities[row], self.rewards[row])),
            );
            rows.retain(|row| row.1 > 0.0);
            rows.sort_by_key(|row| row.0);
            let total: f64 = rows.iter().map(|row| row.1).sum();
            if (total - 1.0).abs() > SUM_TOLERANCE {
                let state = self
                    .state_labels
                    .text(self.first_choice.partition_point(|&first| first as usize <= choice) - 1);
                let action = self.action_labels.text(self.choice_action[choice] as usize);
                return Err(format!(
                    "the probabilities of action `{action}` in state `{state}` sum to {:.4}, not 1",
                    total + 0.0
                ));
            }
            // Measured from the first, so that equal rewards come out exactly.
            let mean = |rows: &[(u32, f64, f64)], mass: f64| {
                rows[0].2 + rows.iter().map(|row| row.1 / mass * (row.2 - rows[0].2)).sum::<f64>()
            };
            self.choice_reward.push(mean(&rows, total));
            rewards_vary |= rows.iter().any(|row| row.2 != rows[0].2);
            self.first_outcome[choice] = kept as u32;
            for same in rows.chunk_by(|a, b| a.0 == b.0) {
                let mass: f64 = same.iter().map(|row| row.1).sum();
                (self.successors[kept], self.probabilities[kept], self.rewards[kept]) =
                    (same[0].0, mass / total, mean(same, mass));
                kept += 1;
            }
        }
        self.first_outcome[self.choice_action.len()] = kept as u32;
        self.successors.truncate(kept);
        self.probabilities.truncate(kept);
        self.rewards.truncate(if rewards_vary { kept } else { 0 });
        self.rewards.shrink_to_fit();
        self.can_end = self.successors.iter().any(|&next| next as usize >= self.states());
        Ok(())
    }

    fn check_reached_states(&self) -> Result<(), String> {
        let has_no_rows = |&state: &usize| state < self.states() && self.choices(state).is_empty();
        match self.successors.iter().map(|&next| next as usize).find(has_no_rows) {
            Some(state) => Err(format!(
                "the state `{}` is reached but has no rows; if everything ends there, name it as terminal or mark the rows that reach it `terminated`",
                self.state_labels.text(state)
            )),
            None if self.choice_action.is_empty() => Err("every state is terminal".into()),
            None => Ok(()),
        }
    }
}

fn terminal_states(labels: &Labels, terminal: &[String]) -> Result<Vec<bool>> {
    let mut is_terminal = vec![false; labels.count()];
    for name in terminal {
        is_terminal[labels.require(name, "terminal state")?] = true;
    }
    Ok(is_terminal)
}

impl Labels {
    /// The index of a label that the user named as `what`.
    pub(crate) fn require(&self, name: &str, what: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| {
            let hint = if let Self::Names(names) = self {
                suggestion(name, names.iter().map(String::as_str))
            } else {
                String::new()
            };
            invalid!("the {what} `{name}` is not in the model{hint}")
        })
    }
}
