//! Plans what a network learns besides one return, and the table beside it.

use super::{Feed, Planner, method::Method, take};
use crate::{
    Result, Settings,
    base::{
        error::ensure,
        need::Need,
        settings::{Exploration, Source},
    },
    learner::{Replanning, Selection},
    parts::returns::{DISCOUNTS, FACTORED_DISCOUNTS, Objective, Objectives},
};

/// Longer observations are large images, which never recur and take long to count.
const MAX_COUNTED_WIDTH: usize = 1 << 13;
const NEEDS: &[Need] = &[
    Need::Network,
    Need::PlainNetwork,
    Need::ForwardView,
    Need::SemiGradient,
    Need::SampledOutcomes,
];

impl Planner<'_> {
    /// A model of counts with the method's discount.
    pub(super) fn replanning(&mut self, method: &Method) -> Replanning {
        let gamma = (!method.chooses_gamma).then_some(method.gamma);
        Replanning::new(
            self.packing.width(),
            self.task.spaces.actions.n,
            gamma,
            take!(self.center_rewards) == Some(true),
        )
    }

    /// Sets `objectives`, and gives what chooses among them if there is any choice or other objective.
    pub(super) fn selection(&mut self, method: &Method) -> Result<Option<Selection>> {
        if method.source == Source::Model {
            return Ok(None);
        }
        let acts = self.is_network() && !matches!(self.task.feed, Feed::Dataset { .. });
        ensure!(
            acts || !method.chooses_gamma,
            "gamma = \"auto\" needs a network that acts, or a table with source = \"model\"; give `gamma` a number"
        );
        let seeks = acts && self.explores_by(Exploration::Novelty);
        let (centers, tabulates) = (
            acts && take!(self.center_rewards) == Some(true),
            acts && !self.decides()
                && self.packing.lists.is_empty()
                && take!(self.tabulate) == Some(true),
        );
        let parts = [
            ("gamma = \"auto\"", method.chooses_gamma),
            ("exploration = \"novelty\"", seeks),
            ("`center_rewards`", centers),
            ("`tabulate`", tabulates),
        ];
        let Some((part, _)) = parts.into_iter().find(|&(_, is_used)| is_used) else {
            return Ok(None);
        };
        self.wanted.popart.get_or_insert(true);
        self.require(part, NEEDS, method)?;

        let counts = self.packing.width() <= MAX_COUNTED_WIDTH && self.packing.lists.is_empty();
        ensure!(
            counts || !tabulates || self.user.tabulate != Some(true),
            "`tabulate` takes observations of at most {MAX_COUNTED_WIDTH} numbers"
        );
        let is_factored = self.task.spaces.is_factored();
        let discounts = match (method.chooses_gamma, is_factored) {
            (false, _) => &[method.gamma],
            (true, false) => &DISCOUNTS[..],
            (true, true) => &FACTORED_DISCOUNTS,
        };
        let mut list = Vec::from_iter(discounts.iter().map(|&gamma| Objective::Return(gamma)));
        list.extend((seeks && counts && !is_factored).then_some(Objective::Novelty));
        list.extend(centers.then_some(Objective::Length));
        self.objectives.clone_from(&list);
        let table = (tabulates && counts).then(|| self.replanning(method));
        let mut objectives = Objectives::new(list);
        objectives.drift = is_factored.then(Default::default);
        let mut selection = Selection::new(objectives, table, self.task.spaces.actions.n);
        selection.has_memory = self.memory.is_some();
        selection.starts_fast = method.source == Source::Replay && self.starts_fast();
        Ok(Some(selection))
    }

    /// The default is for the tasks on which it was measured, and leaves a user's own rates alone.
    fn starts_fast(&mut self) -> bool {
        let Settings { learning_rate, gradient_steps, .. } = &self.chosen;
        let is_plain = self.memory.is_none() && self.packing.is_identity() && !self.decides();
        if is_plain
            && self.explores_by(Exploration::Novelty)
            && learning_rate.is_none()
            && gradient_steps.is_none()
        {
            self.wanted.fast_start.get_or_insert(true);
        }
        take!(self.fast_start) == Some(true)
    }

    pub(super) fn objective_count(&self) -> usize {
        self.objectives.len().max(1)
    }
}
