//! Writes an evaluation's steps as logged data, in the form that `fit` reads.

use std::{ops::ControlFlow, path::Path};

use qlambda::{Ending, EnvSpec, Monitor, Progress, Result, Sample, Schema, TableWriter};

use crate::signals::Signals;

pub struct TransitionLog<'a> {
    table: TableWriter,
    spec: EnvSpec,
    schema: Schema,
    signals: &'a Signals,
}

impl<'a> TransitionLog<'a> {
    pub fn create(path: &Path, spec: EnvSpec, signals: &'a Signals) -> Result<Self> {
        let schema = spec.schema.as_deref().cloned().unwrap_or_else(|| Schema::plain(&spec.spaces));
        let (mut table, names) =
            (TableWriter::create(path)?, || schema.features().map(|(name, _)| name));
        let middle = [
            "action",
            if schema.has_costs() { "cost" } else { "reward" },
            "terminated",
            "truncated",
        ];
        let leading = ["episode"].into_iter().chain(names()).chain(middle).map(String::from);
        table.row(leading.chain(names().map(|name| format!("next_{name}"))))?;
        Ok(Self { table, spec, schema, signals })
    }

    pub fn finish(self) -> Result<()> {
        self.table.finish()
    }
}

impl Monitor for TransitionLog<'_> {
    fn poll(&mut self, progress: &Progress) -> ControlFlow<()> {
        self.signals.poll(progress)
    }

    fn transition(&mut self, episode: usize, sample: Sample) -> Result<()> {
        let action =
            self.schema.actions().text((sample.action - self.spec.spaces.actions.start) as usize);
        let reward = if self.schema.has_costs() { 0.0 - sample.reward } else { sample.reward };
        let flag = |ending| if sample.ending == ending { "1" } else { "0" }.into();
        let middle =
            [action, reward.to_string().into(), flag(Ending::Terminated), flag(Ending::Truncated)];
        let leading = [episode.to_string().into()]
            .into_iter()
            .chain(self.spec.describe(sample.observation))
            .chain(middle);
        self.table.row(leading.chain(self.spec.describe(sample.next_observation)))
    }
}
