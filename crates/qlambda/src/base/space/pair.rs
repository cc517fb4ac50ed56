//! An environment's two spaces together.

use serde::{Deserialize, Serialize};

use super::{Discrete, Space};
use crate::base::error::{Result, ensure};

const MAX_ACTIONS: usize = 1 << 16;

/// An environment's observation and action spaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spaces {
    /// What the agent sees.
    pub observations: Space,
    /// What the agent chooses from.
    pub actions: Discrete,
    /// What those stand for, if the environment takes arrays.
    pub(crate) grid: Option<ActionGrid>,
    /// NumPy's name for the type of each field of an observation, where that is known, or `str` for text.
    pub(crate) element_types: Vec<String>,
}

/// Actions that are arrays. Each combination of levels is one, with the last entry running fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActionGrid {
    pub shape: Vec<usize>,
    /// What each entry can be.
    levels: Vec<Vec<f64>>,
    pub element_type: String,
    /// Whether the levels were cut from a continuous range.
    is_binned: bool,
}

impl Spaces {
    /// Spaces whose actions are numbered from 0.
    pub const fn new(observations: Space, actions: usize) -> Self {
        Self::numbered(observations, Discrete::new(actions))
    }

    /// Spaces whose actions may begin at any number.
    pub const fn numbered(observations: Space, actions: Discrete) -> Self {
        Self { observations, actions, grid: None, element_types: Vec::new() }
    }

    /// What the environment is given for `action`: the number itself, or the flattened array that
    /// it stands for if the actions were `MultiDiscrete` or cut into `action_bins`.
    pub fn action_values(&self, action: i64) -> Vec<f64> {
        let Some(ActionGrid { levels, .. }) = &self.grid else { return vec![action as f64] };
        levels
            .iter()
            .zip(self.action_levels(action as usize))
            .map(|(levels, level)| levels[level])
            .collect()
    }

    /// Which level each entry has in the action of this index.
    fn action_levels(&self, mut index: usize) -> Vec<usize> {
        let mut levels = self.action_sizes();
        for level in levels.iter_mut().rev() {
            (*level, index) = (index % *level, index / *level);
        }
        levels
    }

    /// `[entry][action]`: where each action's levels are in a mask that has one switch for each level
    /// of each entry in turn. An action is allowed if all its switches are on.
    pub fn action_switches(&self) -> Vec<Vec<usize>> {
        let sizes = self.action_sizes();
        let levels = Vec::from_iter((0..self.actions.n).map(|action| self.action_levels(action)));
        let switches = |entry| {
            let first: usize = sizes[..entry].iter().sum();
            levels.iter().map(|levels| first + levels[entry]).collect()
        };
        (0..sizes.len()).map(switches).collect()
    }

    /// The levels of each entry of an action that is an array.
    pub(crate) fn action_sizes(&self) -> Vec<usize> {
        self.grid.iter().flat_map(|grid| &grid.levels).map(Vec::len).collect()
    }

    /// The levels into which continuous actions were cut, if they were.
    pub fn action_bins(&self) -> Option<usize> {
        self.grid.as_ref().filter(|grid| grid.is_binned)?.levels.first().map(Vec::len)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let actions = self.actions.n;
        ensure!(
            (1..=MAX_ACTIONS).contains(&actions),
            "there must be 1 to {MAX_ACTIONS} actions, not {actions}"
        );
        if let Some(ActionGrid { levels, .. }) = &self.grid {
            let combinations = levels.iter().map(Vec::len).fold(1, usize::saturating_mul);
            ensure!(combinations == actions, "the actions' levels do not give {actions} actions");
        }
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
    pub fn require_same(&self, other: &Self) -> Result<()> {
        let outline = |Self { observations, actions, grid, .. }: &Self| {
            if let Some(ActionGrid { levels, .. }) = grid {
                let ranges: Vec<_> = levels
                    .iter()
                    .map(|entry| (entry.len(), entry[0]..=entry[entry.len() - 1]))
                    .collect();
                return format!("{observations} and actions with the levels {ranges:?}");
            }
            format!("{observations} and {} actions from {}", actions.n, actions.start)
        };
        let (expected, other) = (outline(self), outline(other));
        ensure!(
            expected == other,
            "the environment has {other}, but the agent was made for {expected}"
        );
        Ok(())
    }
}
