//! From a table with one row for each outcome. Its columns become the model's, in place.

use super::{
    Mdp, MdpRow,
    build::{Rows, check_chance},
};
use crate::{
    Cells, DataTable, Labels,
    base::{
        duration::check_duration,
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
    ///
    /// With `rate` in the place of `probability`, time is continuous, and `reward_rate` or
    /// `cost_rate` may give what accrues for a unit of time until the jump.
    pub fn from_table(table: DataTable, terminal: &[String]) -> Result<Self> {
        Self::from_timed_table(table, terminal, None)
    }

    /// The same, where the column `duration` says how long each outcome takes.
    pub fn from_timed_table(
        mut table: DataTable,
        terminal: &[String],
        duration: Option<&str>,
    ) -> Result<Self> {
        let source = table.source().to_owned();
        let in_source = |problem: String| invalid!("{source}: {problem}");
        let is_continuous = table.has("rate") && !table.has("probability");
        ensure!(
            !(is_continuous && duration.is_some()),
            "{source} has `rate`, which says how long each step takes; leave out `duration`"
        );
        let accrued =
            ["reward_rate", "cost_rate"].into_iter().find(|name| !is_continuous && table.has(name));
        ensure!(
            accrued.is_none() || duration.is_none(),
            "{source}: `{}` is for a table with `rate`; with `probability`, add it to the reward of each row",
            accrued.unwrap_or_default()
        );
        let durations = duration.map(|column| durations(&table, column)).transpose()?;
        let ended = table.flags("terminated")?;
        let ends = |row: usize| ended.as_ref().is_some_and(|ended| ended[row]);
        let going_on = (0..table.rows()).filter(|&row| !ends(row));
        table.refuse_other_endings(&[], going_on.map(|row| (row, row)))?;
        let (state_labels, [states, mut successors]) =
            Labels::of([table.take("state")?, table.take("next_state")?]).map_err(in_source)?;
        let (action_labels, [actions]) = Labels::of([table.take("action")?]).map_err(in_source)?;
        let chance = if is_continuous { "rate" } else { "probability" };
        let probabilities = table.take_numbers(chance)?;
        let (rewards, has_costs, times) = if is_continuous {
            take_continuous_rewards(&mut table)?
        } else {
            let (rewards, has_costs) = table.take_rewards()?;
            (rewards, has_costs, durations.unwrap_or_default())
        };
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
            check_chance(table.require_finite(row, chance, probabilities[row])?, is_continuous)
                .map_err(|problem| table.error(row, chance, problem))?;
            if ends(row) || is_terminal[*successor as usize] {
                *successor += state_labels.count() as u32;
            }
        }
        drop((table, ended));
        let model =
            Self { has_costs, is_continuous, ..Self::labelled(state_labels, action_labels) };
        let rows = Rows { states, actions, successors, probabilities, rewards, times };
        model.with_rows(rows, &is_terminal).map_err(in_source)
    }
}

fn durations(table: &DataTable, column: &str) -> Result<Vec<f64>> {
    let durations = table.numbers(column)?;
    for (row, &duration) in durations.iter().enumerate() {
        check_duration(duration).map_err(|problem| table.error(row, column, problem))?;
    }
    Ok(durations)
}

/// The rewards of the jumps, whether they were costs, and the rewards for a unit of time.
fn take_continuous_rewards(table: &mut DataTable) -> Result<(Vec<f64>, bool, Vec<f64>)> {
    let has_costs = table.has("cost") || table.has("cost_rate");
    let has_rewards = table.has("reward") || table.has("reward_rate");
    ensure!(
        has_costs != has_rewards,
        "{} must have `reward` or `reward_rate`, or else `cost` or `cost_rate`, and not both kinds",
        table.source()
    );
    let (names, sign) =
        if has_costs { (["cost", "cost_rate"], -1.0) } else { (["reward", "reward_rate"], 1.0) };
    let [jumps, waits] = names.map(|name| -> Result<Vec<f64>> {
        let numbers =
            if table.has(name) { table.take_numbers(name)? } else { vec![0.0; table.rows()] };
        let signed = |(row, number)| Ok(sign * table.require_finite(row, name, number)? + 0.0);
        numbers.into_iter().enumerate().map(signed).collect()
    });
    Ok((jumps?, has_costs, waits?))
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
