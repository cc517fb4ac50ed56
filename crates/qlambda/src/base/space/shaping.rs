//! The settings that decide how an environment's own spaces are presented to an agent.

use super::{ActionGrid, Discrete, Space, Spaces, pair::MAX_ACTIONS};
use crate::base::{
    error::{Result, ensure, invalid, suggestion},
    settings::{ActionHead, Settings},
};

/// Up to this many combinations are valued jointly by default.
const FEW_COMBINATIONS: usize = 64;
/// So are this many where the observation is one number, since a table then plans on them. Copying
/// planned values to a table takes time in proportion to the square of this.
pub(crate) const MAX_PLANNED_ACTIONS: usize = 1024;
const DEFAULT_ROWS: usize = 1024;

/// The settings of those names, which an environment must know.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Shaping {
    /// The levels into which continuous actions are cut.
    pub action_bins: Option<usize>,
    /// Whether combinations or levels are valued.
    pub action_head: Option<ActionHead>,
    /// The part of the observation whose rows are the actions.
    pub candidates: Option<String>,
    /// The capacity of a `Sequence` that has 0.
    pub max_rows: Option<usize>,
    /// Where a step's duration is found.
    pub duration: Option<String>,
}

impl Shaping {
    /// What `settings` ask for.
    pub fn of(settings: &Settings) -> Self {
        let Settings { action_bins, action_head, max_rows, .. } = *settings;
        let (candidates, duration) = (settings.candidates.clone(), settings.duration.clone());
        Self { action_bins, action_head, candidates, max_rows, duration }
    }

    /// The reverse of [`of`](Self::of).
    pub fn to_settings(&self) -> Settings {
        let Self { action_bins, action_head, candidates, max_rows, duration } = self.clone();
        Settings { action_bins, action_head, candidates, max_rows, duration, ..Settings::default() }
    }
}

impl Spaces {
    /// An environment's own spaces as an agent takes them. `has_joint_masks` says that its masks name
    /// whole combinations.
    pub fn shaped(mut self, shaping: &Shaping, has_joint_masks: bool) -> Result<Self> {
        if let Some(grid) = &mut self.grid {
            grid.cut(shaping.action_bins)?;
            let is_table = matches!(self.observations, Space::Discrete(_));
            let few = if is_table { MAX_PLANNED_ACTIONS } else { FEW_COMBINATIONS };
            ensure!(
                !(has_joint_masks && shaping.action_head == Some(ActionHead::Factored)),
                "action_head = \"factored\" needs a mask for each entry, but these masks name whole combinations"
            );
            grid.is_factored = match shaping.action_head {
                Some(head) => head == ActionHead::Factored,
                None => grid.combinations() > few && !has_joint_masks,
            };
            self.actions = Discrete::new(grid.values());
        }
        let candidates =
            shaping.candidates.as_deref().map(|key| self.find_candidates(key)).transpose()?;
        for list in self.observations.lists(None).into_iter().filter(|list| list.capacity == 0) {
            let is_picked_from = Some(list.field) == candidates;
            let rows = if is_picked_from {
                self.actions.n
            } else {
                shaping.max_rows.unwrap_or(DEFAULT_ROWS)
            };
            self.observations.resize_list(list.field, rows);
        }
        self.candidates = candidates.and_then(|field| self.observations.list(field));
        self.validate().map(|()| self)
    }

    fn find_candidates(&self, key: &str) -> Result<usize> {
        let names = self.observations.field_names();
        let field = names.iter().position(|name| name == key).ok_or_else(|| {
            let hint = suggestion(key, names.iter().map(String::as_str));
            invalid!(
                "`candidates` is \"{key}\", but the observation's parts are {}{hint}",
                names.join(", ")
            )
        })?;
        ensure!(
            self.observations.list(field).is_some(),
            "`candidates` needs a `Sequence` or a `Box` of rows, but `{key}` has {}",
            self.observations.fields()[field].space
        );
        Ok(field)
    }

    /// What gives these spaces from the environment's own.
    pub(crate) fn shaping(&self) -> Shaping {
        let head = |grid: &ActionGrid| {
            if grid.is_factored { ActionHead::Factored } else { ActionHead::Joint }
        };
        let others =
            self.observations.lists(None).into_iter().filter(|&list| Some(list) != self.candidates);
        Shaping {
            action_bins: self.action_bins(),
            action_head: self.grid.as_ref().map(head),
            candidates: self
                .candidates
                .map(|list| self.observations.field_names().swap_remove(list.field)),
            max_rows: others.map(|list| list.capacity).max(),
            duration: None,
        }
    }

    /// Whether its actions are factored, but have few enough combinations to be joint.
    pub(crate) fn can_be_joint(&self) -> bool {
        self.grid
            .as_ref()
            .is_some_and(|grid| grid.is_factored && grid.combinations() <= MAX_ACTIONS)
    }
}
