//! Follows the episodes of a table row by row, for a policy with memory.

use std::collections::HashMap;

use super::{Memory, Policy};
use crate::{DataTable, Result, Spaces, base::error::ensure, task::data::times};

/// Episodes may be interleaved. For a policy with no memory it does nothing.
pub(super) struct TableEpisodes<'a> {
    table: &'a DataTable,
    /// For each row, the one before it in its episode, and whether any follows it.
    earlier: Vec<Option<usize>>,
    goes_on: Vec<bool>,
    /// The column's name and the rewards, if the policy observes them.
    rewards: Option<(&'static str, Vec<f64>)>,
    /// What was remembered after each row whose next is yet to come.
    memories: HashMap<usize, Memory>,
}

/// The indices of an action whose entries are these numbers.
pub(super) fn read_entries(spaces: &Spaces, texts: &[String]) -> Option<Vec<usize>> {
    spaces.encode(&texts.iter().map(|text| text.trim().parse().ok()).collect::<Option<Vec<_>>>()?)
}

impl<'a> TableEpisodes<'a> {
    pub fn new(policy: &Policy, table: &'a DataTable) -> Result<Self> {
        let (earlier, goes_on, rewards, memories) = Default::default();
        let mut episodes = Self { table, earlier, goes_on, rewards, memories };
        if policy.has_memory() {
            episodes.link_rows(policy)?;
            policy.metadata.order_by.iter().try_for_each(|name| episodes.require_order(name))?;
        }
        if policy.observes_reward() && episodes.goes_on.contains(&true) {
            let has_costs = policy.schema().is_some_and(|schema| schema.has_costs);
            let (name, sign) = if has_costs { ("cost", -1.0) } else { ("reward", 1.0) };
            ensure!(
                table.has(name),
                "this policy was trained with `observe_reward`, so {} needs a column `{name}` with what each row's action gave",
                table.source()
            );
            episodes.rewards = Some((
                name,
                table.numbers(name)?.into_iter().map(|number| sign * number).collect(),
            ));
        }
        Ok(episodes)
    }

    fn link_rows(&mut self, policy: &Policy) -> Result<()> {
        let table = self.table;
        let endings = Vec::from_iter(
            [table.flags("terminated")?, table.flags("truncated")?].into_iter().flatten(),
        );
        ensure!(
            table.has("episode") || !endings.is_empty(),
            "this policy has `memory`, so {} needs a column `episode` that says which rows belong together",
            table.source()
        );
        let mut latest = HashMap::new();
        self.goes_on.resize(table.rows(), false);
        for (row, episode) in table.episodes()?.into_iter().enumerate() {
            let earlier = latest
                .insert(episode, row)
                .filter(|&earlier| endings.iter().all(|flags| !flags[earlier]));
            earlier.inspect(|&earlier| self.goes_on[earlier] = true);
            self.earlier.push(earlier);
        }
        let features =
            Vec::from_iter(policy.table_schema().features().map(|(name, _)| name.to_owned()));
        let links =
            self.earlier.iter().enumerate().filter_map(|(row, earlier)| Some(((*earlier)?, row)));
        table.refuse_other_endings(&features, links)
    }

    fn require_order(&self, name: &str) -> Result<()> {
        let Some(times) = self.table.has(name).then(|| times(self.table, name)).transpose()? else {
            return Ok(());
        };
        let is_early =
            |&row: &usize| self.earlier[row].is_some_and(|earlier| times[row] < times[earlier]);
        let problem =
            "this row comes after a later one of its episode; sort the rows by this column";
        (0..times.len())
            .find(is_early)
            .map_or(Ok(()), |row| Err(self.table.error(row, name, problem)))
    }

    /// What `policy` remembers when it comes to `row`.
    pub fn memory_at(&mut self, policy: &Policy, row: usize) -> Result<Memory> {
        let Some(&Some(earlier)) = self.earlier.get(row) else { return Ok(Memory::default()) };
        let mut memory = self.memories.remove(&earlier).unwrap_or_default();
        if let Some((name, rewards)) = &self.rewards {
            policy.note_reward(
                self.table.require_finite(earlier, name, rewards[earlier])?,
                &mut memory,
            );
        }
        Ok(memory)
    }

    /// Keeps the `memory` after `row`. An action in the table's `columns`, which `read` turns into indices,
    /// takes the place of the policy's own.
    pub fn keep(
        &mut self,
        policy: &Policy,
        (row, observation): (usize, &[f32]),
        mut memory: Memory,
        columns: &[String],
        read: impl FnOnce(&[String]) -> Option<Vec<usize>>,
    ) -> Result<()> {
        if self.goes_on.get(row) != Some(&true) {
            return Ok(());
        }
        let cells = columns.iter().filter_map(|name| self.table.column(name).ok());
        let texts = Vec::from_iter(
            cells.filter(|cells| !cells.is_missing(row)).map(|cells| cells.text(row).into_owned()),
        );
        if !texts.is_empty() {
            let exists =
                |indices: &Vec<usize>| policy.spaces().allows(observation, None, indices[0]);
            let unknown = || {
                self.table.error(
                    row,
                    &columns[0],
                    format_args!("the policy has no action `{}`", texts.join(", ")),
                )
            };
            let indices = (texts.len() == columns.len()).then(|| read(&texts)).flatten();
            policy.note_action(
                observation,
                &indices.filter(exists).ok_or_else(unknown)?,
                &mut memory,
            );
        }
        self.memories.insert(row, memory);
        Ok(())
    }
}
