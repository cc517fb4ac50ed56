//! Draws one action.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Learner, failure};
use crate::{
    Result,
    approximator::Weights,
    behaviour::{Behaviour, Mask, Situation, allows, best_value, greedy, uniform},
    random::pick,
    settings::Double,
    source::Source,
    space::Observed,
};

/// An episode that never ends still decides afresh whether to seek novelty.
const SEEKING_STEPS: u64 = 500;

/// What a stream's exploring carries from step to step within an episode.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Resolve {
    /// The member of the ensemble that it follows.
    member: Option<usize>,
    /// A random action, and for how many more steps it is held.
    held: (usize, u64),
    /// Whether it heads for what is novel, and for how many more steps that is settled.
    seeking: (bool, u64),
}

impl Learner {
    fn is_warming_up(&self) -> bool {
        self.steps < self.rule.random_steps && !matches!(self.behaviour, Behaviour::Given { .. })
    }

    fn follows_members(&self) -> bool {
        self.estimators.len() > 1 && self.rule.double != Double::Twin
    }

    /// Predicts what `choose` needs for a batch, unless each stream has its own member.
    pub(super) fn predict_for_acting(&mut self, observations: Observed) -> Result<()> {
        self.scratch.values.clear();
        if !self.is_warming_up()
            && !self.follows_members()
            && !matches!(self.behaviour, Behaviour::Given { .. })
        {
            self.shared(self.workload.shares_acting, |learner| {
                learner.predict(Weights::Online, observations)
            })?;
        }
        self.require_bounded(&self.scratch.values)
    }

    /// Draws an action for one row of the last prediction, and gives its probability.
    pub(super) fn choose(
        &mut self,
        stream: usize,
        mut row: usize,
        observation: &[f32],
        packed: Observed,
        mask: Mask,
    ) -> Result<(usize, f64)> {
        let (count, is_warming_up) = (self.spaces.actions.n, self.is_warming_up());
        if self.follows_members() && !is_warming_up {
            let member = self.streams[stream].resolve.member.get_or_insert_with(|| {
                self.acting_rng.random_range(0..self.estimators.len() as u32) as usize
            });
            self.estimators[*member]
                .predict(Weights::Online, packed, &mut self.scratch.values)
                .map_err(failure(self.steps))?;
            row = 0;
        }
        let chosen = match self.held_action(stream, mask) {
            Some(action) => (action, 1.0),
            None => self.draw(stream, row, observation, mask)?,
        };
        if self.rule.cuts_from.is_some_and(|from| self.steps >= from)
            && let Some(values) = self.scratch.values.get(row * count..(row + 1) * count)
            && values[chosen.0] < best_value(values, mask)
        {
            self.source.cut(stream);
        }
        Ok(chosen)
    }

    fn draw(
        &mut self,
        stream: usize,
        row: usize,
        observation: &[f32],
        mask: Mask,
    ) -> Result<(usize, f64)> {
        let (count, is_warming_up) = (self.spaces.actions.n, self.is_warming_up());
        let is_seeking = self.seeks_novelty(stream);
        let probabilities = &mut self.scratch.probabilities;
        probabilities.resize(count, 0.0);
        let values = self.scratch.values.get(row * count..(row + 1) * count).unwrap_or_default();
        let has_untried = self.counts.as_ref().is_some_and(|counts| {
            (0..count).any(|action| allows(mask, action) && counts.is_untried(observation, action))
        });
        if is_warming_up || has_untried {
            // A bonus only reaches the values of what was tried, so that comes first.
            uniform(mask, probabilities);
        } else if let (true, Source::Model(model)) = (is_seeking, &self.source) {
            model.novelty(observation, &mut self.scratch.spare);
            greedy(&self.scratch.spare, mask, probabilities);
        } else if self.rule.longest_hold > 1 {
            greedy(values, mask, probabilities);
        } else {
            self.behaviour
                .acting(Situation { observation, values, mask }, self.steps, probabilities)
                .map_err(failure(self.steps))?;
        }
        let action = pick(probabilities.iter().copied(), self.acting_rng.random());
        Ok((action, probabilities[action]))
    }

    fn seeks_novelty(&mut self, stream: usize) -> bool {
        if !self.rule.seeks_novelty {
            return false;
        }
        let (epsilon, seeking) =
            (self.epsilon().unwrap_or(0.0), &mut self.streams[stream].resolve.seeking);
        if seeking.1 == 0 {
            *seeking = (self.acting_rng.random_bool(epsilon), SEEKING_STEPS);
        }
        seeking.1 -= 1;
        seeking.0
    }

    /// εz-greedy (Dabney, Ostrovski and Barreto, 2021): with probability ε, a random action is
    /// held for n steps or more with probability 1/n.
    fn held_action(&mut self, stream: usize, mask: Mask) -> Option<usize> {
        if self.rule.longest_hold <= 1 {
            return None;
        }
        let epsilon = if self.is_warming_up() { 1.0 } else { self.epsilon()? };
        let (held, rng, probabilities) = (
            &mut self.streams[stream].resolve.held,
            &mut self.acting_rng,
            &mut self.scratch.probabilities,
        );
        if held.1 == 0 || !allows(mask, held.0) {
            held.1 = 0;
            if !rng.random_bool(epsilon) {
                return None;
            }
            probabilities.resize(self.spaces.actions.n, 0.0);
            uniform(mask, probabilities);
            let steps = (1.0 / (1.0 - rng.random::<f64>())) as u64;
            *held = (
                pick(probabilities.iter().copied(), rng.random()),
                steps.min(self.rule.longest_hold),
            );
        }
        held.1 -= 1;
        Some(held.0)
    }
}
