//! Plans for factored actions, candidates, lists and durations.

use super::{Planner, method::Method};
use crate::{
    Result,
    base::{actions::ActionLayout, need::Need},
    parts::{
        heads::{Factor, Structure},
        returns::Objective,
    },
};

const NEEDS: &[Need] =
    &[Need::GreedyTargets, Need::ForwardView, Need::SemiGradient, Need::SampledOutcomes];

const FEW_ENTRIES: f64 = 7.0;

impl Planner<'_> {
    /// Whether actions are decided entry by entry.
    pub(super) fn decides(&self) -> bool {
        self.task.spaces.layout() != ActionLayout::Flat
    }

    /// For factored actions, from 1 up. The more entries share a reward, the less it says of each, so by default
    /// replay is longer, and updates are fewer and larger.
    pub(super) fn crowding(&self) -> Option<f64> {
        self.task
            .spaces
            .is_factored()
            .then(|| (self.task.spaces.entries() as f64 / FEW_ENTRIES).max(1.0))
    }

    /// The environment has applied these settings.
    pub(super) fn note_shaping(&mut self) {
        self.in_effect =
            self.task.spaces.shaping().to_settings().or(std::mem::take(&mut self.in_effect));
        self.in_effect.duration.clone_from(&self.wanted.duration);
    }

    pub(super) fn require_structure(&self, method: &Method) -> Result<()> {
        match self.task.spaces.layout() {
            ActionLayout::Flat => {}
            ActionLayout::Factored => self.require("action_head = \"factored\"", NEEDS, method)?,
            ActionLayout::Candidates => self.require("`candidates`", NEEDS, method)?,
        }
        self.wanted
            .duration
            .iter()
            .try_for_each(|_| self.require("`duration`", &[Need::SampledOutcomes], method))
    }

    pub(super) fn structure(&self) -> Option<Structure> {
        match self.task.spaces.layout() {
            ActionLayout::Flat => None,
            ActionLayout::Factored => Some(Structure::Factored {
                factors: self.task.spaces.action_sizes().into_iter().map(Factor).collect(),
                ranked: self.objective_count()
                    - usize::from(self.objectives.contains(&Objective::Length)),
            }),
            ActionLayout::Candidates => Some(Structure::Candidates),
        }
    }
}
