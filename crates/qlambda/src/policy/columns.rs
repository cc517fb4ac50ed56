//! Observations with lists, and factored actions, as the cells of a table.

use std::ops::Range;

use serde_json::Value;

use super::{
    Policy, PolicyScratch,
    episodes::{TableEpisodes, read_entries},
};
use crate::{
    DataTable, Result, Space, Spaces, TableWriter,
    base::{
        error::{ensure, invalid},
        space::{ListField, MASK_KEY},
    },
    task::data::column_key,
};

/// The columns of an observation: `obs_0`, `obs_1` and so on for its plain numbers, and for each list one
/// with its name, whose cells hold the rows in JSON.
#[derive(Clone, Debug)]
pub struct Columns {
    names: Vec<String>,
    plain: Vec<Range<usize>>,
    lists: Vec<ListField>,
    width: usize,
}

impl Spaces {
    /// Its observations as columns, if they have lists or its actions are factored. Others have a [`Schema`](crate::Schema).
    pub fn columns(&self) -> Option<Columns> {
        let (space, lists) = (self.observations.frames().0, self.lists());
        let (fields, keys) = (space.fields(), space.field_names());
        let is_plain = |&index: &usize| {
            lists.iter().all(|list| list.field != index)
                && (self.candidates.is_none() || keys[index] != MASK_KEY)
        };
        let span =
            |index: usize| fields[index].start..fields[index].start + fields[index].space.width();
        let plain = Vec::from_iter((0..fields.len()).filter(is_plain).map(span));
        let numbers = (0..plain.iter().map(Range::len).sum()).map(|at: usize| {
            if let Space::Discrete(_) = space { "state".into() } else { format!("obs_{at}") }
        });
        let names = numbers.chain(lists.iter().map(|list| keys[list.field].clone())).collect();
        (self.is_factored() || !lists.is_empty()).then(|| Columns {
            names,
            plain,
            lists,
            width: space.width(),
        })
    }

    /// `action`, or for the entries of an array `action_0`, `action_1` and so on.
    pub fn action_columns(&self) -> Vec<String> {
        match &self.grid {
            Some(grid) => (0..grid.levels.len()).map(|entry| format!("action_{entry}")).collect(),
            None => vec!["action".into()],
        }
    }

    /// The cells of those columns for an action's indices, with no more digits than their type has.
    pub fn action_cells(&self, indices: &[usize]) -> Vec<String> {
        let mut entries = Vec::new();
        self.decode(indices, &mut entries);
        let text = |entry: f64| {
            if f64::from(entry as f32) == entry {
                (entry as f32).to_string()
            } else {
                entry.to_string()
            }
        };
        entries.into_iter().map(text).collect()
    }
}

impl Columns {
    /// In their order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// One observation.
    pub fn cells(&self, observation: &[f32]) -> Vec<String> {
        let numbers =
            self.plain.iter().flat_map(|span| &observation[span.clone()]).map(f32::to_string);
        let list = |list: &ListField| {
            format!("{:?}", Vec::from_iter(list.rows(observation, None).map(|(_, row)| row)))
        };
        numbers.chain(self.lists.iter().map(list)).collect()
    }

    fn list_names(&self) -> &[String] {
        &self.names[self.names.len() - self.lists.len()..]
    }
}

/// The numbers of a cell that holds a list in JSON, whose entries have `width` numbers each.
fn read_list(table: &DataTable, column: &str, row: usize, width: usize) -> Result<Vec<f32>> {
    fn flatten(value: &Value, numbers: &mut Vec<f32>) -> Option<()> {
        match value {
            Value::Array(entries) => {
                return entries.iter().try_for_each(|entry| flatten(entry, numbers));
            }
            Value::Bool(switch) => numbers.push(f32::from(*switch)),
            _ => numbers.push(value.as_f64()? as f32),
        }
        Some(())
    }
    let (text, mut numbers) = (table.column(column)?.text(row), Vec::new());
    let entries: Option<Vec<Value>> =
        if text.trim().is_empty() { Some(Vec::new()) } else { serde_json::from_str(&text).ok() };
    let fits = entries.is_some_and(|entries| {
        (1..).zip(&entries).all(|(count, entry)| {
            flatten(entry, &mut numbers).is_some() && numbers.len() == count * width
        })
    });
    let form = if width == 1 {
        "numbers, such as [1, 0]".into()
    } else {
        format!("rows of {width} numbers, such as {:?}", [vec![0; width]])
    };
    if fits {
        Ok(numbers)
    } else {
        Err(table.error(row, column, format!("the cell must be a list of {form}")))
    }
}

/// That of candidates may go on past their rows.
fn read_mask(table: &DataTable, row: usize, spaces: &Spaces) -> Result<Vec<bool>> {
    if !table.has("mask") {
        return Ok(vec![true; spaces.actions.n]);
    }
    let switches = read_list(table, "mask", row, 1)?;
    if switches.iter().any(|&switch| switch != 0.0 && switch != 1.0) {
        return Err(table.error(row, "mask", "a mask holds 1 for allowed and 0 for not"));
    }
    let most = if spaces.candidates.is_some() { spaces.actions.n } else { usize::MAX };
    Ok(switches.into_iter().take(most).map(|switch| switch == 1.0).collect())
}

impl Policy {
    /// As [`predict`](Self::predict), for a policy with `columns`. A column `mask` holds lists of 0 and 1.
    pub(super) fn predict_columns(
        &self,
        columns: &Columns,
        states: &DataTable,
        out: &mut TableWriter,
    ) -> Result<()> {
        ensure!(
            states.has("mask") || !self.needs_mask(),
            "this policy was trained with action masks, so {} needs a column `mask` of lists such as [1, 0, 1]",
            states.source()
        );
        let is_stray = |name: &&str| {
            column_key(name).starts_with("mask_") && columns.names.iter().all(|known| known != name)
        };
        if let Some(name) = states.names().find(is_stray) {
            return Err(invalid!(
                "{}: this policy takes no `{name}`, but one column `mask` of lists such as [1, 0, 1]",
                states.source()
            ));
        }
        let plain = &columns.names[..columns.names.len() - columns.lists.len()];
        let plain = plain
            .iter()
            .map(|name| Ok((name, states.numbers(name)?)))
            .collect::<Result<Vec<_>>>()?;
        let (mut episodes, logged) =
            (TableEpisodes::new(self, states)?, self.spaces().action_columns());
        super::predict::write_header(
            states,
            logged.iter().cloned().chain(["values".into()]).collect(),
            out,
        )?;
        let (mut resized, mut scratch) = (self.clone(), PolicyScratch::default());
        let (mut columns, mut indices) = (columns.clone(), vec![0; self.spaces().entries()]);
        for row in 0..states.rows() {
            let lists = columns
                .list_names()
                .iter()
                .zip(&columns.lists)
                .map(|(name, list)| read_list(states, name, row, list.width));
            let lists = lists.collect::<Result<Vec<_>>>()?;
            let lengths = Vec::from_iter(
                lists
                    .iter()
                    .zip(&columns.lists)
                    .map(|(rows, list)| (rows.len() / list.width).max(1)),
            );
            if lengths != resized.spaces().capacities() {
                resized = resized.with_capacities(&lengths)?;
                columns = resized.spaces().columns().unwrap_or(columns);
            }
            let (spaces, mut observation) = (resized.spaces(), vec![0.0; columns.width]);
            for (at, (name, numbers)) in columns.plain.iter().cloned().flatten().zip(&plain) {
                observation[at] =
                    states.require_finite(row, name, f64::from(numbers[row] as f32))? as f32;
            }
            for (rows, list) in lists.iter().zip(&columns.lists) {
                observation[list.start] = (rows.len() / list.width) as f32;
                observation[list.start + usize::from(!list.is_array)..][..rows.len()]
                    .copy_from_slice(rows);
            }
            let mask = read_mask(states, row, spaces)?;
            let last = &columns.names[columns.names.len() - 1];
            let checked = spaces
                .observations
                .check(&observation)
                .and_then(|()| spaces.check_choice(&observation, None));
            checked.map_err(|problem| states.error(row, last, problem))?;
            spaces
                .check_choice(&observation, Some(&mask))
                .map_err(|problem| states.error(row, "mask", problem))?;
            let mut memory = episodes.memory_at(self, row)?;
            resized.choose_indices(
                &observation,
                Some(&mask),
                &mut memory,
                &mut scratch,
                &mut indices,
            )?;
            episodes.keep(&resized, (row, &observation), memory, &logged, |texts| {
                read_entries(spaces, texts)
            })?;
            let values = Value::from_iter(
                scratch.values.iter().zip(&mask).map(|(&value, &counts)| counts.then_some(value)),
            );
            let added = spaces.action_cells(&indices).into_iter().chain([values.to_string()]);
            out.row(states.columns().map(|(_, cells)| cells.text(row).into_owned()).chain(added))?;
        }
        Ok(())
    }
}
