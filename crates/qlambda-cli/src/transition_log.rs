//! Writes an evaluation's steps as logged data, in the form that `fit` reads.

use std::{ops::ControlFlow, path::Path};

use qlambda::{Columns, Ending, EnvSpec, Monitor, Played, Progress, Result, Schema, TableWriter};

use crate::signals::Signals;

pub struct TransitionLog<'a> {
    table: TableWriter,
    spec: EnvSpec,
    schema: Schema,
    /// They take the place of the schema's features and actions.
    columns: Option<Columns>,
    has_durations: bool,
    signals: &'a Signals,
}

impl<'a> TransitionLog<'a> {
    /// `duration` names a further column.
    pub fn create(
        path: &Path,
        spec: EnvSpec,
        duration: Option<&str>,
        signals: &'a Signals,
    ) -> Result<Self> {
        let schema = spec.schema.as_deref().cloned().unwrap_or_else(|| Schema::plain(&spec.spaces));
        let (mut table, columns) = (TableWriter::create(path)?, spec.spaces.columns());
        let (names, actions) = match &columns {
            Some(columns) => (columns.names().to_vec(), spec.spaces.action_columns()),
            None => {
                (schema.features().map(|(name, _)| name.into()).collect(), vec!["action".into()])
            }
        };
        let outcome =
            [if schema.has_costs() { "cost" } else { "reward" }, "terminated", "truncated"]
                .map(String::from);
        let next =
            names.iter().map(|name| format!("next_{name}")).chain(duration.map(String::from));
        table.row(
            ["episode".into()]
                .into_iter()
                .chain(names.clone())
                .chain(actions)
                .chain(outcome)
                .chain(next)
                .chain(["propensity".into()]),
        )?;
        Ok(Self { table, spec, schema, columns, has_durations: duration.is_some(), signals })
    }

    pub fn finish(self) -> Result<()> {
        self.table.finish()
    }
}

impl Monitor for TransitionLog<'_> {
    fn poll(&mut self, progress: &Progress) -> ControlFlow<()> {
        self.signals.poll(progress)
    }

    fn played(
        &mut self,
        episode: usize,
        Played { sample, indices, propensity, duration, .. }: Played,
    ) -> Result<()> {
        let (spaces, mut cells) = (&self.spec.spaces, vec![episode.to_string().into()]);
        let describe = |observation, cells: &mut Vec<_>| match &self.columns {
            Some(columns) => cells.extend(columns.cells(observation).into_iter().map(Into::into)),
            None => cells.extend(self.spec.describe(observation)),
        };
        describe(sample.observation, &mut cells);
        if self.columns.is_some() {
            cells.extend(spaces.action_cells(indices).into_iter().map(Into::into));
        } else {
            cells.push(self.schema.actions().text(indices[0]));
        }
        let reward = if self.schema.has_costs() { 0.0 - sample.reward } else { sample.reward };
        let flag = |ending| if sample.ending == ending { "1" } else { "0" }.into();
        cells.extend([
            reward.to_string().into(),
            flag(Ending::Terminated),
            flag(Ending::Truncated),
        ]);
        describe(sample.next_observation, &mut cells);
        cells.extend(
            duration.filter(|_| self.has_durations).map(|duration| duration.to_string().into()),
        );
        cells.push(propensity.to_string().into());
        self.table.row(cells)
    }
}
