//! Applies a policy to a table of states.

use std::borrow::Cow;

use super::{
    Policy, PolicyScratch,
    episodes::{TableEpisodes, read_entries},
};
use crate::{
    DataTable, Labels, Result, Schema, Space, TableWriter,
    base::error::invalid,
    parts::{
        features::Encoder,
        qfunction::{LinearModel, Model},
    },
    task::data::{Feature, column_key},
};

impl Schema {
    /// The names that logs give to what has none: `state`, or `obs_0`, `obs_1` and so on.
    pub fn plain(spaces: &crate::Spaces) -> Self {
        let features = match spaces.observations {
            Space::Discrete(states) => {
                vec![Feature::new("state", Some(Labels::Range(states)))]
            }
            _ => (0..spaces.observations.width())
                .map(|at| Feature::new(format!("obs_{at}"), None))
                .collect(),
        };
        Self { features, one_hot: false, actions: Labels::Range(spaces.actions), has_costs: false }
    }
}

impl Policy {
    /// The columns that [`predict`](Self::predict) reads, and the names that it writes.
    pub fn table_schema(&self) -> Cow<'_, Schema> {
        self.schema().map_or_else(|| Cow::Owned(Schema::plain(self.spaces())), Cow::Borrowed)
    }

    /// Writes each row of `states` again, with its action and each action's value. Gives the
    /// number of rows that a table had never seen, and so took the nearest state's values for.
    ///
    /// A policy with memory follows each `episode` in the order of its rows, and remembers the table's `action` where
    /// there is one.
    pub fn predict(&self, states: &DataTable, out: &mut TableWriter) -> Result<usize> {
        self.require_action_values()?;
        self.require_single_frames("a table's row")?;
        if let Some(columns) = self.spaces().columns() {
            return self.predict_columns(&columns, states, out).map(|()| 0);
        }
        let (schema, mut scratch) = (self.table_schema(), PolicyScratch::default());
        let names = || (0..schema.actions.count()).map(|action| schema.actions.text(action));
        let observations = schema.encode(states)?;
        let masks = schema.masks(states)?;

        let (word, sign) = if schema.has_costs { ("cost", -1.0) } else { ("value", 1.0) };
        let added: Vec<String> = std::iter::once("action".into())
            .chain(names().map(|name| format!("{word}_{name}")))
            .collect();
        // A joint action is given by its number, or entry by entry.
        let has_entries = self.spaces().grid.is_some() && states.has("action_0");
        let logged =
            if has_entries { self.spaces().action_columns() } else { vec!["action".into()] };
        let read = |texts: &[String]| match has_entries {
            true => read_entries(self.spaces(), texts),
            false => Some(vec![schema.actions.find(&texts[0])?]),
        };
        let mut episodes = TableEpisodes::new(self, states)?;
        write_header(states, added, out)?;
        for (row, observation) in observations.chunks(schema.width()).enumerate() {
            let mask = self.mask_of_row(states, &masks, row, observation)?;
            let (mut memory, mut action) = (episodes.memory_at(self, row)?, [0]);
            self.choose_indices(observation, Some(&mask), &mut memory, &mut scratch, &mut action)?;
            episodes.keep(self, (row, observation), memory, &logged, read)?;
            let shown = |(&value, &counts): (&f64, &bool)| {
                if counts { format!("{:?}", sign * value + 0.0) } else { String::new() }.into()
            };
            let values = scratch.values.iter().zip(&mask).map(shown);
            out.row(
                states
                    .columns()
                    .map(|(_, cells)| cells.text(row))
                    .chain([schema.actions.text(action[0])])
                    .chain(values),
            )?;
        }
        Ok(self.count_unseen(&observations))
    }

    /// What a row allows, by the `given` columns of [`Schema::masks`] or else as in training.
    pub(super) fn mask_of_row(
        &self,
        states: &DataTable,
        given: &[Option<Vec<bool>>],
        row: usize,
        observation: &[f32],
    ) -> Result<Vec<bool>> {
        let known = self.metadata.known_mask(observation);
        if let Some(action) = given
            .iter()
            .position(Option::is_none)
            .filter(|_| self.needs_mask() && self.metadata.known_masks.is_empty())
        {
            return Err(invalid!(
                "this policy was trained with action masks, so {} needs a column `mask_{}` of 0 and 1",
                states.source(),
                self.table_schema().actions.text(action)
            ));
        }
        let allows = |(action, given): (usize, &Option<Vec<bool>>)| {
            given.as_ref().map_or(known.is_none_or(|known| known[action]), |given| given[row])
        };
        let mask: Vec<bool> = given.iter().enumerate().map(allows).collect();
        self.spaces()
            .check_choice(observation, Some(&mask))
            .map_err(|problem| states.error(row, "mask", problem))?;
        Ok(mask)
    }

    /// How many of these observations a fitted table never saw. Each takes the nearest one's values.
    pub fn count_unseen(&self, observations: &[f32]) -> usize {
        match &self.models[0] {
            Model::Linear(LinearModel { encoder: Encoder::Lookup(table), width, .. }) => {
                observations.chunks(*width).filter(|row| !table.contains(row)).count()
            }
            _ => 0,
        }
    }
}

/// The columns of `states`, renamed where they would clash, and then the `added` ones.
pub(super) fn write_header(
    states: &DataTable,
    added: Vec<String>,
    out: &mut TableWriter,
) -> Result<()> {
    let is_taken = |name: &str| added.iter().any(|column| column_key(column) == column_key(name));
    let kept = states
        .columns()
        .map(|(name, _)| if is_taken(name) { format!("input_{name}") } else { name.into() });
    out.row(kept.chain(added.iter().cloned()))
}
