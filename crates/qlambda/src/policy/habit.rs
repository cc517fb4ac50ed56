//! Keeps a policy to the actions of a warm start's teacher.

use std::sync::Arc;

use crate::{
    Result, Spaces, UserError,
    base::{
        actions::{Mask, allows, best_action},
        state::{State, Stateful, join},
    },
    parts::qfunction::{Model, ModelScratch},
};

#[derive(Clone)]
pub(crate) struct Habit {
    /// Scores how like the teacher each action is.
    pub model: Arc<Model>,
    /// An action whose value is higher by more than this is taken instead.
    pub margin: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct HabitScratch {
    model: ModelScratch,
    scores: Vec<f64>,
    pub allowed: Vec<bool>,
}

impl Habit {
    /// Which of the actions that `mask` allows are left, given their `values`.
    pub(super) fn allowed<'s>(
        &self,
        spaces: &Spaces,
        (observation, mask): (&[f32], Mask),
        values: &[f64],
        scratch: &'s mut HabitScratch,
    ) -> Result<&'s [bool], UserError> {
        let HabitScratch { model, scores, allowed } = scratch;
        self.model.predict(observation, None, None, model, scores)?;
        allowed.clear();
        for span in spaces.entry_spans() {
            let usual = span.start
                + best_action(&scores[span.clone()], mask.map(|mask| &mask[span.clone()]));
            let is_better = |action: usize| {
                self.margin.is_some_and(|margin| values[action] > values[usual] + margin)
            };
            allowed.extend(
                span.map(|action| action == usual || (allows(mask, action) && is_better(action))),
            );
        }
        Ok(allowed)
    }

    pub(super) fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        self.model.save(name, state);
        self.margin.save(&join(name, "margin"), state);
    }

    pub(super) fn read(name: &str, state: &mut State, spaces: &Spaces) -> Result<Self> {
        let model = Model::read(name, state, &spaces.observations, spaces.actions.n)?.into();
        Ok(Self { model, margin: state.read(&join(name, "margin"))? })
    }
}
