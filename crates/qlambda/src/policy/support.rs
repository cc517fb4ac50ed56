//! Keeps a policy to the actions that its data has enough of.

use serde::{Deserialize, Serialize};

use crate::{
    UserError,
    approximator::{Model, ModelScratch},
    behaviour::{Mask, allows, best_value},
};

/// Where all actions are rare, those with this share of the commonest one's data still count.
pub(crate) const SHARE_OF_COMMONEST: f64 = 0.3;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Support<M = Model> {
    /// Gives each action's count, or its probability, in the data.
    pub model: M,
    pub threshold: f64,
    /// If the model saw only this share of the actions that were not taken, its outputs are
    /// too high, by a known amount.
    pub untaken_share: f64,
}

impl<M> Support<M> {
    pub fn with_model<N>(&self, model: N) -> Support<N> {
        Support { model, threshold: self.threshold, untaken_share: self.untaken_share }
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

impl Support {
    pub fn allowed<'s>(
        &self,
        observation: &[f32],
        mask: Mask,
        scratch: &'s mut SupportScratch,
    ) -> Result<&'s [bool], UserError> {
        self.model.predict(observation, &mut scratch.model, &mut scratch.scores)?;
        self.filter(&mut scratch.scores, mask, &mut scratch.allowed);
        Ok(&scratch.allowed)
    }
}
