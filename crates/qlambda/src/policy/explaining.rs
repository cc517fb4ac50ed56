//! Explains a policy on the states that it holds, or on those of a table.

use super::{Memory, Policy, PolicyScratch};
use crate::{
    DataTable, Explanation, Result, Space, Spaces,
    base::{
        actions::Mask,
        error::{ensure, invalid},
    },
    explain::{Column, MAX_STATES},
};

impl Policy {
    /// At most `max_rules` rules that choose as it does, in a sample of the states that training met. A fitted
    /// policy keeps the explanation of its log, which has the default number of rules.
    pub fn explain(&self, max_rules: usize) -> Result<Explanation> {
        self.require_explainable()?;
        if let Some(explanation) =
            self.metadata.explanation.as_deref().filter(|_| self.report().is_some())
        {
            ensure!(
                max_rules == Explanation::DEFAULT_RULES,
                "a fitted policy holds no rows of its log, so another number of rules needs that again as `data`, or --data"
            );
            return Ok(explanation.clone());
        }
        self.require_no_memory().map_err(|_| {
            invalid!("this policy has `memory`, so it is explained on episodes; give `env`")
        })?;
        let visited = &self.metadata.visited;
        match self.spaces().observations {
            Space::Discrete(states)
                if visited.observations.is_empty() && self.report().is_none() =>
            {
                let numbers = (0..states.n)
                    .step_by(states.n.div_ceil(MAX_STATES))
                    .map(|state| states.number(state) as f32);
                self.explain_states(&Vec::from_iter(numbers), None, None, max_rules)
            }
            _ if visited.observations.is_empty() => Err(invalid!(
                "this policy holds no states to be explained on; give `data` or `env`"
            )),
            _ => self.explain_states(
                &visited.observations,
                (!visited.masks.is_empty()).then_some(&visited.masks),
                None,
                max_rules,
            ),
        }
    }

    /// Whether [`explain`](Self::explain) needs nothing more.
    pub fn explains_itself(&self) -> bool {
        (self.report().is_some() && self.metadata.explanation.is_some())
            || !(self.has_memory() || self.metadata.visited.observations.is_empty())
    }

    /// As [`explain`](Self::explain), on the rows of a table that [`predict`](Self::predict) could read. If it has a column
    /// `action`, this also finds where the policy departs from that.
    pub fn explain_on(&self, table: &DataTable, max_rules: usize) -> Result<Explanation> {
        self.require_explainable()?;
        self.require_single_frames("a table's row")?;
        self.require_no_memory().map_err(|_| {
            invalid!("this policy has `memory`, so it is explained on episodes; give `env`")
        })?;
        let (schema, rows) = (
            self.table_schema(),
            (0..table.rows()).step_by(table.rows().div_ceil(MAX_STATES).max(1)),
        );
        let (encoded, given) = (schema.encode(table)?, schema.masks(table)?);
        let (mut observations, mut masks) = (Vec::new(), Vec::new());
        for row in rows.clone() {
            let observation = &encoded[row * schema.width()..][..schema.width()];
            masks.extend(self.mask_of_row(table, &given, row, observation)?);
            observations.extend(observation);
        }
        let actions = table.column("action").ok().filter(|_| self.spaces().grid.is_none());
        let logged = actions.map(|cells| {
            Vec::from_iter(
                rows.map(|row| schema.actions.find(&cells.text(row)).unwrap_or(usize::MAX)),
            )
        });
        self.explain_states(&observations, Some(&masks), logged.as_deref(), max_rules)
    }

    pub(crate) fn require_explainable(&self) -> Result<()> {
        self.require_action_values()?;
        ensure!(
            self.spaces().is_tabular() || self.schema().is_some(),
            "rules explain observations of up to {} numbers with no lists, and these are {}",
            Spaces::MAX_TABULAR_WIDTH,
            self.spaces().observations
        );
        Ok(())
    }

    fn explain_states(
        &self,
        observations: &[f32],
        masks: Mask,
        logged: Option<&[usize]>,
        max_rules: usize,
    ) -> Result<Explanation> {
        let (spaces, mut scratch) = (self.spaces(), PolicyScratch::default());
        let rows = observations.chunks(spaces.observations.width());
        let mut chosen = vec![0; rows.len() * spaces.entries()];
        for (row, (observation, indices)) in
            rows.zip(chosen.chunks_mut(spaces.entries())).enumerate()
        {
            let mask = masks.map(|masks| &masks[row * spaces.actions.n..][..spaces.actions.n]);
            self.choose_indices(
                observation,
                mask.or(self.metadata.known_mask(observation)),
                &mut Memory::default(),
                &mut scratch,
                indices,
            )?;
        }
        let logged = logged.map(|logged| {
            Column::labelled("action", self.table_schema().actions(), logged.iter().copied())
        });
        let features = Column::of_observations(spaces, self.schema(), observations);
        Explanation::new(
            &features,
            &Column::of_actions(spaces, self.schema(), &chosen),
            logged.as_ref(),
            max_rules,
        )
    }
}
