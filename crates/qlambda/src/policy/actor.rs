//! Acting many times.

use super::{
    Metadata, Policy, PolicyScratch, check_situation, require_entries, require_one_number,
};
use crate::{Error, Result};

/// A [`Policy`] with memory of its own, so that it acts without allocating.
#[derive(Clone, Debug)]
pub struct Actor<'a> {
    policy: &'a Policy,
    scratch: PolicyScratch,
    indices: Vec<usize>,
    entries: Vec<f64>,
}

impl Policy {
    /// An [`Actor`], for acting many times.
    pub fn actor(&self) -> Actor<'_> {
        Actor {
            policy: self,
            scratch: PolicyScratch::default(),
            indices: Vec::new(),
            entries: Vec::new(),
        }
    }
}

impl Actor<'_> {
    /// As [`Policy::act`]. After the first call it allocates nothing.
    pub fn act(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<i64> {
        require_one_number(self.policy.spaces(), "act")?;
        let mut index = [0];
        self.act_indices(observation, mask, &mut index)?;
        Ok(self.policy.spaces().actions.number(index[0]))
    }

    /// As [`Policy::act_entries`].
    pub fn act_entries(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<&[f64]> {
        let mut indices = std::mem::take(&mut self.indices);
        indices.resize(self.policy.spaces().entries(), 0);
        self.act_indices(observation, mask, &mut indices)?;
        self.policy.spaces().decode(&indices, &mut self.entries);
        self.indices = indices;
        Ok(&self.entries)
    }

    /// Writes the best allowed action as the indices that [`Spaces::decode`](crate::Spaces::decode) takes.
    pub fn act_indices(
        &mut self,
        observation: &[f32],
        mask: Option<&[bool]>,
        indices: &mut [usize],
    ) -> Result<()> {
        let Metadata { spaces, masked, .. } = &self.policy.metadata;
        check_situation(spaces, *masked, observation, mask)?;
        self.policy.require_action_values()?;
        require_entries(spaces, indices)?;
        self.policy.choose_indices(observation, mask, &mut self.scratch, indices)
    }

    /// As [`Policy::q_values`].
    pub fn q_values(&mut self, observations: &[f32]) -> Result<&[f64]> {
        self.policy.require_action_values()?;
        self.policy.spaces().observations.check_batch(observations)?;
        self.policy.values(observations, None, &mut self.scratch).map_err(Error::user("predicting"))
    }
}
