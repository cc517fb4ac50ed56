//! An environment's two spaces together.

use serde::{Deserialize, Serialize};

use super::{Discrete, Space};
use crate::error::{Result, ensure};

const MAX_ACTIONS: usize = 1 << 16;

/// An environment's observation and action spaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spaces {
    /// What the agent sees.
    pub observations: Space,
    /// What the agent chooses from.
    pub actions: Discrete,
}

impl Spaces {
    /// Spaces whose actions are numbered from 0.
    pub const fn new(observations: Space, actions: usize) -> Self {
        Self { observations, actions: Discrete::new(actions) }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let actions = self.actions.n;
        ensure!(
            (1..=MAX_ACTIONS).contains(&actions),
            "there must be 1 to {MAX_ACTIONS} actions, not {actions}"
        );
        self.observations.validate()
    }

    /// Says what is wrong with a mask from which an action is to be chosen.
    pub(crate) fn check_mask(&self, mask: &[bool]) -> Result<(), String> {
        self.check_mask_length(mask)?;
        if mask.contains(&true) { Ok(()) } else { Err("the action mask allows no action".into()) }
    }

    pub(crate) fn check_mask_length(&self, mask: &[bool]) -> Result<(), String> {
        let (found, actions) = (mask.len(), self.actions.n);
        if found == actions {
            Ok(())
        } else {
            Err(format!("the action mask has {found} entries, but there are {actions} actions"))
        }
    }

    /// Refuses an environment other than the one that an agent or a policy was made for.
    pub(crate) fn require_same(&self, other: &Self) -> Result<()> {
        let outline = |Self { observations, actions }: &Self| {
            format!("{observations} and {} actions from {}", actions.n, actions.start)
        };
        let (own, other) = (outline(self), outline(other));
        ensure!(own == other, "the environment has {other}, but the agent was made for {own}");
        Ok(())
    }
}
