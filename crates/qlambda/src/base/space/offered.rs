//! Which actions a state offers: those that its mask allows, among the candidates that are present.

use rand::RngExt;

use super::Spaces;
use crate::base::{
    actions::{Mask, allows},
    random::{Rng, pick},
};

impl Spaces {
    /// Whether the value of this index is one that can be chosen, for a checked observation.
    #[inline]
    pub(crate) fn allows(&self, observation: &[f32], mask: Mask, index: usize) -> bool {
        allows(mask, index) && self.candidates.is_none_or(|list| index < list.count(observation))
    }

    /// The same for the index of each entry of an action.
    pub(crate) fn allows_all(&self, observation: &[f32], mask: Mask, indices: &[usize]) -> bool {
        indices
            .iter()
            .zip(self.entry_spans())
            .all(|(index, span)| self.allows(observation, mask, span.start + index))
    }

    /// Says why no action can be chosen for a checked observation, if none can.
    #[inline]
    pub(crate) fn check_choice(&self, observation: &[f32], mask: Mask) -> Result<(), String> {
        mask.map_or(Ok(()), |mask| self.check_mask_length(mask))?;
        if self.candidates.is_some_and(|list| list.count(observation) == 0) {
            return Err("the list of candidates is empty, so there is no action; step on until there is a decision to make".into());
        }
        if mask.is_none() {
            return Ok(());
        }
        match self
            .entry_spans()
            .position(|mut span| !span.any(|index| self.allows(observation, mask, index)))
        {
            None => Ok(()),
            Some(entry) if self.is_factored() => {
                Err(format!("the action mask allows no level of entry {entry}"))
            }
            Some(_) => Err("the action mask allows no action".into()),
        }
    }

    /// Writes an allowed action, for a step whose result will be thrown away.
    pub(crate) fn first_allowed(&self, mask: &[bool], indices: &mut [usize]) {
        for (index, span) in indices.iter_mut().zip(self.entry_spans()) {
            *index = mask[span].iter().position(|&is_allowed| is_allowed).unwrap_or(0);
        }
    }

    /// Writes an action in which each allowed level is as likely as any other of its entry.
    pub(crate) fn draw(
        &self,
        observation: &[f32],
        mask: &[bool],
        rng: &mut Rng,
        indices: &mut [usize],
    ) {
        for (index, span) in indices.iter_mut().zip(self.entry_spans()) {
            let allowed = span.map(|index| f64::from(self.allows(observation, Some(mask), index)));
            let count: f64 = allowed.clone().sum();
            *index = pick(allowed.map(|weight| weight / count), rng.random());
        }
    }

    /// The actions among which [`draw`](Self::draw) chooses.
    pub(crate) fn count_allowed(&self, observation: &[f32], mask: &[bool]) -> f64 {
        let levels = |span: std::ops::Range<usize>| {
            span.filter(|&index| self.allows(observation, Some(mask), index)).count() as f64
        };
        self.entry_spans().map(levels).product()
    }

    pub(crate) fn check_mask_length(&self, mask: &[bool]) -> Result<(), String> {
        let (found, actions) = (mask.len(), self.actions.n);
        if found == actions {
            Ok(())
        } else {
            Err(format!("the action mask has {found} entries, but there are {actions} actions"))
        }
    }
}
