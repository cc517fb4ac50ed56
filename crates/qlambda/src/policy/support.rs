//! Keeps a policy to the actions that its data has enough of.

use crate::{
    Result, Spaces, UserError,
    base::{
        actions::{Mask, allows, best_value},
        state::{State, Stateful, join},
    },
    parts::qfunction::{Model, ModelScratch},
};

/// Where all actions are rare, those with this share of the commonest one's data still count.
pub(crate) const SHARE_OF_COMMONEST: f64 = 0.3;

#[derive(Clone)]
pub(crate) struct DataSupport<M = Model> {
    /// Gives each action's count, or its probability, in the data.
    pub model: M,
    pub threshold: f64,
    /// If the model saw only this share of the actions that were not taken, its outputs are
    /// too high, by a known amount.
    pub untaken_share: f64,
}

impl<M> DataSupport<M> {
    pub fn with_model<N>(&self, model: N) -> DataSupport<N> {
        DataSupport { model, threshold: self.threshold, untaken_share: self.untaken_share }
    }

    /// Which of the actions that `mask` allows have enough data. There is always one.
    pub fn filter(&self, scores: &mut [f64], mask: Mask, allowed: &mut Vec<bool>) {
        if self.untaken_share < 1.0 {
            let corrected = |score: f64| {
                self.untaken_share * score / (1.0 - score + self.untaken_share * score)
            };
            scores.iter_mut().for_each(|score| *score = corrected(score.clamp(0.0, 1.0)));
        }
        let commonest = best_value(scores, mask);
        let bar = self.threshold.min(SHARE_OF_COMMONEST * commonest).min(commonest);
        allowed.clear();
        allowed.extend(
            scores.iter().enumerate().map(|(action, &score)| score >= bar && allows(mask, action)),
        );
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SupportScratch {
    model: ModelScratch,
    scores: Vec<f64>,
    allowed: Vec<bool>,
}

impl DataSupport {
    pub(super) fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        self.model.save(name, state);
        self.threshold.save(&join(name, "threshold"), state);
        self.untaken_share.save(&join(name, "untaken_share"), state);
    }

    pub(super) fn read(name: &str, state: &mut State, spaces: &Spaces) -> Result<Self> {
        Ok(Self {
            model: Model::read(name, state, &spaces.observations, spaces.actions.n)?,
            threshold: state.read(&join(name, "threshold"))?,
            untaken_share: state.read(&join(name, "untaken_share"))?,
        })
    }

    pub fn allowed<'s>(
        &self,
        observation: &[f32],
        mask: Mask,
        scratch: &'s mut SupportScratch,
    ) -> Result<&'s [bool], UserError> {
        self.model.predict(observation, None, None, &mut scratch.model, &mut scratch.scores)?;
        self.filter(&mut scratch.scores, mask, &mut scratch.allowed);
        Ok(&scratch.allowed)
    }

    /// Each action's count or probability.
    pub fn scores<'s>(
        &self,
        observation: &[f32],
        scratch: &'s mut SupportScratch,
    ) -> Result<&'s [f64], UserError> {
        self.allowed(observation, None, scratch)?;
        Ok(&scratch.scores)
    }
}
