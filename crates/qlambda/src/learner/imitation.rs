//! Learns to choose as a warm start's rule does, since no policy can hold the rule itself.

use std::sync::{Arc, Mutex, PoisonError};

use crate::{
    Discrete, Spaces,
    base::{actions::Mask, random, state::stateful},
    parts::{
        boosting::{Example, untaken},
        qfunction::Model,
    },
};

/// It keeps the first choices that it sees, up to this many and this many numbers.
const MAX_CASES: usize = 20_000;
const MAX_NUMBERS: usize = 1 << 20;
/// Where there are at most this many discrete states, it begins with the choice in each. Each is entered several times,
/// since a model must foresee some cases from the others.
const MAX_LISTED: usize = 4_000;
const LISTINGS: usize = 3;

/// Gives a model of the examples' targets, for `[case, number]` observations. Only an agent can train a network.
pub(crate) type Regress = fn(&Spaces, &[f32], &[Example]) -> Option<Model>;

pub(super) struct Imitation {
    regress: Regress,
    /// `[case, number]`
    observations: Vec<f32>,
    /// `[case, entry]`
    choices: Vec<u32>,
    /// `[case, action]`
    masks: Vec<bool>,
    /// The first cases, which came from no episode.
    listed: usize,
    /// The latest model, and the count of the cases that it was fitted on.
    fitted: Mutex<Option<(usize, Arc<Model>)>>,
}

stateful!(Imitation; "observations": observations, "choices": choices, "masks": masks, "listed": listed);

impl Imitation {
    pub fn new(regress: Regress) -> Self {
        let (observations, choices, masks, listed, fitted) = Default::default();
        Self { regress, observations, choices, masks, listed, fitted }
    }

    /// Every observation, if they are few.
    pub fn listed_states(spaces: &Spaces) -> Vec<Vec<f32>> {
        let Some(sets) = spaces.observations.sets() else { return Vec::new() };
        let count = sets.iter().fold(1, |count, set| set.n.saturating_mul(count));
        let state = |index: usize| {
            let digit = |rest: &mut usize, set: &Discrete| {
                Some(set.number(std::mem::replace(rest, *rest / set.n) % set.n) as f32)
            };
            sets.iter().scan(index, digit).collect()
        };
        (0..LISTINGS * if count <= MAX_LISTED { count } else { 0 })
            .map(|index| state(index % count))
            .collect()
    }

    /// Every model is then fitted on all the cases so far.
    pub fn end_listing(&mut self, spaces: &Spaces) {
        self.listed = self.choices.len() / spaces.entries();
    }

    pub fn is_empty(&self) -> bool {
        self.choices.is_empty()
    }

    /// Whether loaded cases have the shapes of this task.
    pub fn fits(&self, spaces: &Spaces) -> bool {
        let cases = self.choices.len() / spaces.entries();
        let is_level = |choice: &[u32]| {
            choice
                .iter()
                .zip(spaces.entry_spans())
                .all(|(&level, span)| (level as usize) < span.len())
        };
        (self.observations.len(), self.masks.len())
            == (cases * spaces.observations.width(), cases * spaces.actions.n)
            && self.choices.chunks(spaces.entries()).all(is_level)
    }

    pub fn is_full(&self, spaces: &Spaces) -> bool {
        self.choices.len() >= MAX_CASES * spaces.entries()
            || self.observations.len().max(self.masks.len() / 4) >= MAX_NUMBERS
    }

    pub fn add(&mut self, spaces: &Spaces, observation: &[f32], mask: Mask, indices: &[usize]) {
        self.observations.extend(observation);
        self.choices.extend(indices.iter().map(|&index| index as u32));
        self.masks.extend((0..spaces.actions.n).map(|action| mask.is_none_or(|mask| mask[action])));
    }

    /// It is fitted anew when the cases have grown by a quarter. When it is asked for changes nothing.
    pub fn model(&self, spaces: &Spaces) -> Option<Arc<Model>> {
        let all = self.choices.len() / spaces.entries();
        let rungs = std::iter::successors(Some(self.listed.max(1)), |count: &usize| {
            Some(count + count.div_ceil(4))
        });
        let count = if self.is_full(spaces) {
            all
        } else {
            rungs.take_while(|&count| count <= all).last()?
        };
        let mut fitted = self.fitted.lock().unwrap_or_else(PoisonError::into_inner);
        if fitted.as_ref().is_none_or(|(known, _)| *known != count) {
            *fitted = Some((count, self.fit(spaces, count)?.into()));
        }
        fitted.as_ref().map(|(_, model)| model.clone())
    }

    /// A bandit that pays 1 for the rule's action, and 0 for others that were allowed.
    fn fit(&self, spaces: &Spaces, count: usize) -> Option<Model> {
        let (mut examples, rng) = (Vec::new(), &mut random::stream(0, "untaken actions"));
        let cases = self.choices.chunks(spaces.entries()).zip(self.masks.chunks(spaces.actions.n));
        for (case, (choice, mask)) in cases.take(count).enumerate() {
            for (&taken, span) in choice.iter().zip(spaces.entry_spans()) {
                let levels = untaken(taken as usize, span.len(), rng).chain([taken as usize]);
                examples.extend(levels.filter(|level| mask[span.start + level]).map(|level| {
                    Example {
                        case,
                        action: (span.start + level) as u16,
                        target: (level == taken as usize).into(),
                        weight: 1.0,
                    }
                }));
            }
        }
        (self.regress)(spaces, &self.observations[..count * spaces.observations.width()], &examples)
    }
}
