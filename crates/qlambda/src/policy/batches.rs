//! Asking a policy about many observations at once.

use super::{
    Metadata, Policy, PolicyScratch, best_indices, check_batch, check_choices, checks::situations,
};
use crate::{
    Error, Result, Spaces,
    base::{
        actions::{Mask, best_action},
        error::ensure,
    },
};

impl Policy {
    /// The best allowed action for each of the observations that follow each other in one slice, as do their
    /// `masks`. That is much faster than asking for each. A factored action is the index of each entry's level.
    pub fn act_batch(&self, observations: &[f32], masks: Option<&[bool]>) -> Result<Vec<i64>> {
        self.require_action_values()?;
        self.require_no_memory()?;
        check_choices(self.spaces(), self.needs_mask(), observations, masks)?;
        let (values, narrowed) = self.values_and_narrowed(observations, masks)?;
        best_numbers(self.spaces(), &values, narrowed.as_deref().or(masks))
    }

    /// The values of checked observations, and their masks if it narrows them.
    fn values_and_narrowed(
        &self,
        observations: &[f32],
        masks: Mask,
    ) -> Result<(Vec<f64>, Option<Vec<bool>>)> {
        let mut scratch = PolicyScratch::default();
        self.values(observations, masks, &mut scratch).map_err(Error::user("predicting"))?;
        let mut narrowed = (self.habit.is_some() || self.metadata.support.is_some()).then(Vec::new);
        if let Some(narrowed) = &mut narrowed {
            let values = scratch.values.chunks(self.metadata.outputs());
            for ((observation, mask), values) in
                situations(self.spaces(), observations, masks).zip(values)
            {
                let mask = self.narrowed(observation, mask, values, &mut scratch.narrowing);
                narrowed.extend(mask.map_err(Error::user("predicting"))?.unwrap_or_default());
            }
        }
        Ok((scratch.values, narrowed))
    }

    /// As [`state_value`](Self::state_value), for observations that follow each other in one slice, as do their `masks`.
    pub fn state_values(&self, observations: &[f32], masks: Option<&[bool]>) -> Result<Vec<f64>> {
        let Metadata { spaces, has_action_values, follows_given, masked, .. } = &self.metadata;
        ensure!(
            !(*has_action_values && *follows_given),
            "these are the action values of a given policy, and only the agent holds that policy; load the agent for its state values"
        );
        self.require_no_memory()?;
        check_batch(spaces, observations, masks)?;
        let rows = observations.chunks(spaces.observations.width());
        let known: Option<Vec<_>> = rows.map(|row| self.metadata.known_mask(row)).collect();
        let known = known.map(|masks| masks.concat());
        let masks = masks.or(known.as_deref());
        check_choices(spaces, *masked && *has_action_values, observations, masks)?;
        let masks = masks.filter(|_| *has_action_values);
        let (values, narrowed) = self.values_and_narrowed(observations, masks)?;
        let mut masks = narrowed.as_deref().or(masks).map(|masks| masks.chunks(spaces.actions.n));
        let best =
            |values: &[f64]| values[best_action(values, masks.as_mut().and_then(Iterator::next))];
        Ok(values.chunks(self.metadata.outputs()).map(best).collect())
    }
}

/// `[row, entry]`: the number of the best allowed action, or level, for `values` and `masks` of `[row, action]`.
pub(crate) fn best_numbers(spaces: &Spaces, values: &[f64], masks: Mask) -> Result<Vec<i64>> {
    let (actions, mut indices) = (spaces.actions, vec![0; spaces.entries()]);
    let mut masks = masks.map(|masks| masks.chunks(actions.n));
    let mut numbers = Vec::with_capacity(values.len() / actions.n * indices.len());
    for values in values.chunks(actions.n) {
        best_indices(spaces, values, masks.as_mut().and_then(Iterator::next), &mut indices)?;
        numbers.extend(indices.iter().map(|&index| actions.number(index)));
    }
    Ok(numbers)
}
