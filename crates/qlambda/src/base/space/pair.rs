//! An environment's two spaces together.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{ActionGrid, Discrete, ListField, MASK_KEY, Space};
use crate::base::{
    actions::ActionLayout,
    error::{Result, ensure},
};

pub(super) const MAX_ACTIONS: usize = 1 << 16;
const MAX_ENTRIES: usize = 1024;

/// An environment's observation and action spaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spaces {
    /// What the agent sees.
    pub observations: Space,
    /// What the agent chooses from. Where actions are factored, these are all entries' levels in turn.
    pub actions: Discrete,
    /// What those stand for, if the environment takes arrays.
    pub(crate) grid: Option<ActionGrid>,
    /// NumPy's name for the type of each field of an observation, where that is known, or `str` for text.
    pub(crate) element_types: Vec<String>,
    /// The list whose rows are the actions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) candidates: Option<ListField>,
}

impl Spaces {
    /// Spaces whose actions are numbered from 0.
    pub const fn new(observations: Space, actions: usize) -> Self {
        Self::numbered(observations, Discrete::new(actions))
    }

    /// Spaces whose actions may begin at any number.
    pub const fn numbered(observations: Space, actions: Discrete) -> Self {
        Self { observations, actions, grid: None, element_types: Vec::new(), candidates: None }
    }

    /// Spaces whose actions have several entries. `levels` lists what each can be.
    pub fn with_entries(observations: Space, levels: Vec<Vec<f64>>) -> Self {
        let (shape, element_type) = (vec![levels.len()], "float64".into());
        let grid =
            ActionGrid { shape, levels, element_type, is_factored: true, ..ActionGrid::default() };
        let actions = grid.values();
        Self { grid: Some(grid), ..Self::new(observations, actions) }
    }

    /// Spaces whose actions have an entry within each of these `[low, high]`. It is cut into `action_bins` levels.
    pub fn continuous(observations: Space, ranges: &[[f64; 2]]) -> Self {
        let mut spaces = Self::with_entries(observations, ranges.iter().map(Vec::from).collect());
        spaces.grid.iter_mut().for_each(|grid| grid.is_binned = true);
        spaces
    }

    #[inline]
    pub(crate) fn layout(&self) -> ActionLayout {
        match (&self.grid, self.candidates) {
            (Some(ActionGrid { is_factored: true, .. }), _) => ActionLayout::Factored,
            (_, Some(_)) => ActionLayout::Candidates,
            _ => ActionLayout::Flat,
        }
    }

    #[inline]
    fn factors(&self) -> &[Vec<f64>] {
        self.grid.as_ref().filter(|grid| grid.is_factored).map_or(&[], |grid| &grid.levels)
    }

    /// Whether each level of each entry has a value, and not each combination.
    pub fn is_factored(&self) -> bool {
        self.layout() == ActionLayout::Factored
    }

    /// The indices that make one action: one for each entry if actions are factored, and otherwise one.
    #[inline]
    pub fn entries(&self) -> usize {
        self.factors().len().max(1)
    }

    /// Where each entry's levels are among a state's values and in a mask.
    #[inline]
    pub fn entry_spans(&self) -> impl Iterator<Item = Range<usize>> {
        let sizes = self
            .factors()
            .iter()
            .map(Vec::len)
            .chain(self.factors().is_empty().then_some(self.actions.n));
        sizes.scan(0, |start, size| Some(std::mem::replace(start, *start + size)..*start))
    }

    /// What the environment is given for `action`: the number itself, or the flattened array that
    /// it stands for if the actions were `MultiDiscrete` or cut into `action_bins`. Where actions are
    /// factored, it is only that level.
    pub fn action_values(&self, action: i64) -> Vec<f64> {
        let (index, mut values) = ((action - self.actions.start) as usize, Vec::new());
        match self.factors() {
            [] => self.decode(&[index], &mut values),
            factors => values.extend(factors.iter().flatten().nth(index)),
        }
        values
    }

    /// Writes what the environment is given for the action of these indices.
    pub fn decode(&self, indices: &[usize], values: &mut Vec<f64>) {
        values.clear();
        match &self.grid {
            None => values.push(self.actions.number(indices[0]) as f64),
            Some(grid) if grid.is_factored => {
                values.extend(grid.levels.iter().zip(indices).map(|(levels, &level)| levels[level]))
            }
            Some(grid) => {
                let entries = grid.levels.iter().rev().zip(grid.levels_of(indices[0]));
                values.extend(entries.map(|(levels, level)| levels[level]));
                values.reverse();
            }
        }
    }

    /// The reverse of [`decode`](Self::decode). An entry that was cut from a range takes the nearest level.
    pub fn encode(&self, values: &[f64]) -> Option<Vec<usize>> {
        if values.len() != self.grid.as_ref().map_or(1, |grid| grid.levels.len()) {
            return None;
        }
        let Some(grid) = &self.grid else {
            let number = values.first().filter(|number| number.fract() == 0.0)?;
            return Some(vec![self.actions.index(*number as i64)?]);
        };
        let level = |(levels, value): (&Vec<f64>, &f64)| {
            let distance = |&level: &usize| (levels[level] - value).abs();
            let nearest = (0..levels.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
            nearest.filter(|level| distance(level) == 0.0 || (grid.is_binned && value.is_finite()))
        };
        let levels: Vec<usize> =
            grid.levels.iter().zip(values).map(level).collect::<Option<_>>()?;
        let combination =
            || levels.iter().zip(grid.sizes()).fold(0, |index, (level, size)| index * size + level);
        Some(if grid.is_factored { levels } else { vec![combination()] })
    }

    /// Which level each entry has in the combination of this index.
    fn action_levels(&self, index: usize) -> Vec<usize> {
        let mut levels = Vec::from_iter(self.grid.iter().flat_map(|grid| grid.levels_of(index)));
        levels.reverse();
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
        self.grid.iter().flat_map(ActionGrid::sizes).collect()
    }

    /// The levels into which continuous actions were cut, if they were.
    pub fn action_bins(&self) -> Option<usize> {
        self.grid.as_ref()?.bins()
    }

    /// Every `Sequence`, and the candidates.
    pub(crate) fn lists(&self) -> Vec<ListField> {
        self.observations.lists(self.candidates.map(|list| list.field))
    }

    /// The place of the candidates among those.
    pub(crate) fn candidate_list(&self) -> Option<usize> {
        self.lists().iter().position(|&list| Some(list) == self.candidates)
    }

    /// The most rows of each list in an observation: of every `Sequence`, and of the candidates.
    pub fn capacities(&self) -> Vec<usize> {
        self.lists().iter().map(|list| list.capacity).collect()
    }

    /// The same spaces with other [`capacities`](Self::capacities).
    pub(crate) fn with_capacities(&self, capacities: &[usize]) -> Result<Self> {
        let (mut spaces, lists) = (self.clone(), self.lists());
        ensure!(
            lists.len() == capacities.len(),
            "the observation has {} lists, not {}",
            lists.len(),
            capacities.len()
        );
        for (list, &rows) in lists.into_iter().zip(capacities) {
            ensure!(rows <= MAX_ACTIONS, "a list may have at most {MAX_ACTIONS} rows, not {rows}");
            spaces.observations.resize_list(list.field, rows);
            if Some(list) == self.candidates {
                spaces.actions.n = rows;
                let mask = self.observations.field_names().iter().position(|name| name == MASK_KEY);
                mask.into_iter().for_each(|field| spaces.observations.resize_list(field, rows));
            }
        }
        spaces.candidates = self.candidates.and_then(|list| spaces.observations.list(list.field));
        spaces.validate().map(|()| spaces)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let actions = self.actions.n;
        if let Some(grid) = &self.grid {
            let sizes =
                || Vec::from_iter(grid.sizes().take(20).map(|size| size.to_string())).join(" × ");
            ensure!(
                (1..=MAX_ENTRIES).contains(&grid.levels.len()) && grid.combinations() > 0,
                "an action must have 1 to {MAX_ENTRIES} entries with a level or more each, but it has {}",
                grid.levels.len()
            );
            ensure!(
                grid.is_factored || grid.combinations() <= MAX_ACTIONS,
                "joint values make each combination of levels one action, and {} are more than the limit of {MAX_ACTIONS}; use action_head = \"factored\"",
                sizes()
            );
            ensure!(grid.values() == actions, "the actions' levels do not give {actions} actions");
        }
        ensure!(
            (1..=MAX_ACTIONS).contains(&actions),
            "there must be 1 to {MAX_ACTIONS} actions, not {actions}"
        );
        self.observations.validate()?;
        let Some(list) = self.candidates else { return Ok(()) };
        ensure!(
            self.observations.frames().1 == 1,
            "`frame_stack` cannot be combined with `candidates`"
        );
        ensure!(
            self.observations.list(list.field) == Some(list),
            "the `candidates` are no part of the observation"
        );
        ensure!(
            self.grid.is_none() && self.actions == Discrete::new(list.capacity),
            "with `candidates`, action i picks row i, so the actions must be `Discrete` from 0, with one for each row that the part can have"
        );
        Ok(())
    }

    /// What an action must be, for a message.
    pub(crate) fn describe_actions(&self) -> String {
        match &self.grid {
            Some(grid) => {
                format!("an action has {} numbers, each within its own space", grid.levels.len())
            }
            None => format!(
                "actions are the whole numbers from {} to {}",
                self.actions.start,
                self.actions.number(self.actions.n - 1)
            ),
        }
    }

    /// Whether an observation is a row of a table, and no picture or list.
    pub(crate) fn is_tabular(&self) -> bool {
        self.observations.width() <= Self::MAX_TABULAR_WIDTH && self.lists().is_empty()
    }

    pub(crate) const MAX_TABULAR_WIDTH: usize = 256;

    /// Refuses an environment other than the one that an agent or a policy was made for.
    pub fn require_same(&self, other: &Self) -> Result<()> {
        let outline = |Self { observations, actions, grid, .. }: &Self| {
            if let Some(ActionGrid { levels, is_factored, .. }) = grid {
                let ranges: Vec<_> = levels
                    .iter()
                    .map(|entry| (entry.len(), entry[0]..=entry[entry.len() - 1]))
                    .collect();
                let kind = if *is_factored { "factored actions" } else { "actions" };
                return format!("{observations} and {kind} with the levels {ranges:?}");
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
