//! Learned values on their own: all that is needed to act.

mod bridge;
mod extensions;
mod file;
mod known_states;
mod metadata;
mod parts;
mod predict;
mod report;
mod support;

pub(crate) use bridge::Bridge;
pub use extensions::Extensions;
pub(crate) use known_states::KnownStates;
pub(crate) use metadata::Metadata;
pub use report::{Coverage, Estimate, FitReport};
pub(crate) use support::{DataSupport, SHARE_OF_COMMONEST, SupportScratch};

use crate::{
    Error, Result, Schema, Spaces, UserError,
    base::{
        actions::{Mask, best_action},
        error::{ensure, invalid},
    },
    parts::qfunction::{Model, ModelScratch, predict_mean},
};

/// A greedy policy. It needs no environment, never changes, and can be shared between threads.
#[derive(Clone)]
pub struct Policy {
    pub(crate) metadata: Metadata,
    /// The values are the mean of these.
    pub(crate) models: Vec<Model>,
    pub(crate) known: Option<std::sync::Arc<KnownStates>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PolicyScratch {
    model: ModelScratch,
    values: Vec<f64>,
    spare: Vec<f64>,
    support: SupportScratch,
}

/// A [`Policy`] with memory of its own, so that it acts without allocating.
#[derive(Clone, Debug)]
pub struct Actor<'a> {
    policy: &'a Policy,
    scratch: PolicyScratch,
}

impl Policy {
    /// The user's names for its features and actions, if it came from a table.
    pub fn schema(&self) -> Option<&Schema> {
        self.metadata.schema.as_deref()
    }

    /// What [`fit`](crate::fit) found, unless the weights have been trained further since.
    pub fn report(&self) -> Option<&FitReport> {
        let (report, steps) = self.metadata.report.as_ref()?;
        (*steps == self.steps()).then_some(report)
    }

    pub(crate) fn into_model(mut self) -> Model {
        self.models.swap_remove(0)
    }

    /// The spaces that it was trained for.
    pub fn spaces(&self) -> &Spaces {
        &self.metadata.spaces
    }

    /// The steps of training that its weights had.
    pub fn steps(&self) -> u64 {
        self.metadata.steps
    }

    /// The discount that its values are in. A policy that an earlier release saved does not say.
    pub fn gamma(&self) -> Option<f64> {
        self.metadata.gamma
    }

    /// Whether it was trained with action masks, and so refuses to act without one.
    pub fn needs_mask(&self) -> bool {
        self.metadata.masked
    }

    /// The weights of a table, tiles or linear features: for each feature, one for each action.
    /// A network and twin estimators have no such list.
    pub fn weights(&self) -> Option<&[f64]> {
        match &self.models[..] {
            [Model::Linear(model)] => Some(&model.weights),
            _ => None,
        }
    }

    /// Gives back the user's own features, which no file holds.
    pub fn attach(&mut self, extensions: &Extensions) -> Result<()> {
        self.models.iter_mut().try_for_each(|model| match model {
            Model::Linear(model) => model.encoder.attach(extensions.features.as_ref()),
            Model::Network(_) => Ok(()),
        })
    }

    /// An [`Actor`], for acting many times.
    pub fn actor(&self) -> Actor<'_> {
        Actor { policy: self, scratch: PolicyScratch::default() }
    }

    /// The best allowed action for one observation, in the action space's own numbering.
    pub fn act(&self, observation: &[f32], mask: Option<&[bool]>) -> Result<i64> {
        self.actor().act(observation, mask)
    }

    /// The value of each action for observations that follow each other in one slice. It is
    /// never masked.
    pub fn q_values(&self, observations: &[f32]) -> Result<Vec<f64>> {
        self.actor().q_values(observations).map(<[f64]>::to_vec)
    }

    /// The value of one observation: the best allowed action's, if there are action values.
    pub fn state_value(&self, observation: &[f32], mask: Option<&[bool]>) -> Result<f64> {
        let Metadata { spaces, has_action_values, follows_given, masked, .. } = &self.metadata;
        ensure!(
            !(*has_action_values && *follows_given),
            "these are the action values of a given policy, and only the agent holds that policy; load the agent for its state values"
        );
        check_situation(spaces, false, observation, None)?;
        let mask = mask.or(self.metadata.known_mask(observation));
        check_situation(spaces, *masked && *has_action_values, observation, mask)?;
        let scratch = &mut PolicyScratch::default();
        let best = self
            .choose(observation, mask.filter(|_| *has_action_values), scratch)
            .map_err(Error::user("predicting"))?;
        Ok(scratch.values[best])
    }

    /// Whether it has a value for each action, and not only one for each state.
    pub fn has_action_values(&self) -> bool {
        self.metadata.has_action_values
    }

    /// The index of the best action, and its value, for an observation that comes with no mask.
    /// A discrete state takes the one that it had in training.
    pub fn outlook(&self, observation: &[f32]) -> Result<(usize, f64)> {
        check_situation(self.spaces(), false, observation, None)?;
        let mask = self.metadata.known_mask(observation);
        let scratch = &mut PolicyScratch::default();
        let best = self.choose(observation, mask.filter(|_| self.has_action_values()), scratch);
        best.map(|best| (best, scratch.values[best])).map_err(Error::user("predicting"))
    }

    pub(crate) fn require_action_values(&self) -> Result<()> {
        require_action_values(self.metadata.has_action_values)
    }

    fn require_single_frames(&self, given: &str) -> Result<()> {
        let frames = self.spaces().observations.frames().1;
        ensure!(
            frames == 1,
            "this policy acts on the last {frames} observations together (`frame_stack`), and {given} is only one"
        );
        Ok(())
    }

    /// The actions that `mask` allows and the data supports.
    pub(crate) fn allowed<'s>(
        &self,
        observation: &[f32],
        mask: Mask<'s>,
        scratch: &'s mut PolicyScratch,
    ) -> Result<Mask<'s>, UserError> {
        self.metadata.support.as_ref().map_or(Ok(mask), |support| {
            support.allowed(observation, mask, &mut scratch.support).map(Some)
        })
    }

    /// The index of the action for one checked observation. Its values are left in `scratch`.
    pub(crate) fn choose(
        &self,
        observation: &[f32],
        mask: Mask,
        scratch: &mut PolicyScratch,
    ) -> Result<usize, UserError> {
        self.values(observation, scratch)?;
        let mut mask = mask;
        if let Some(support) = &self.metadata.support {
            mask = Some(support.allowed(observation, mask, &mut scratch.support)?);
        }
        Ok(best_action(&scratch.values, mask))
    }

    /// The values of checked observations.
    pub(crate) fn values<'s>(
        &self,
        observations: &[f32],
        scratch: &'s mut PolicyScratch,
    ) -> Result<&'s [f64], UserError> {
        let PolicyScratch { model, values, spare, .. } = scratch;
        predict_mean(self.models.len(), values, spare, |index, values| {
            self.models[index].predict(observations, model, values)
        })?;
        self.known.iter().for_each(|known| known.overwrite(observations, values));
        Ok(values)
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Policy").field(self.spaces()).field(&self.steps()).finish()
    }
}

impl Actor<'_> {
    /// As [`Policy::act`]. After the first call it allocates nothing.
    pub fn act(&mut self, observation: &[f32], mask: Option<&[bool]>) -> Result<i64> {
        let Metadata { spaces, masked, .. } = &self.policy.metadata;
        check_situation(spaces, *masked, observation, mask)?;
        self.policy.require_action_values()?;
        Ok(spaces.actions.number(
            self.policy
                .choose(observation, mask, &mut self.scratch)
                .map_err(Error::user("predicting"))?,
        ))
    }

    /// As [`Policy::q_values`].
    pub fn q_values(&mut self, observations: &[f32]) -> Result<&[f64]> {
        self.policy.require_action_values()?;
        self.policy.spaces().observations.check_batch(observations)?;
        self.policy.values(observations, &mut self.scratch).map_err(Error::user("predicting"))
    }
}

pub(crate) fn require_action_values(has_action_values: bool) -> Result<()> {
    ensure!(
        has_action_values,
        "this agent learns state values, so it has no action values and no greedy action; in Python, use `state_values`"
    );
    Ok(())
}

/// Checks one observation and its mask, as they came from the user.
pub(crate) fn check_situation(
    spaces: &Spaces,
    needs_mask: bool,
    observation: &[f32],
    mask: Mask,
) -> Result<()> {
    spaces.observations.check(observation).map_err(|problem| invalid!("{problem}"))?;
    check_choice(spaces, needs_mask, mask)
}

pub(crate) fn check_choice(spaces: &Spaces, needs_mask: bool, mask: Mask) -> Result<()> {
    ensure!(
        mask.is_some() || !needs_mask,
        "this agent was trained with action masks, so it needs a mask"
    );
    mask.map_or(Ok(()), |mask| spaces.check_mask(mask)).map_err(|problem| invalid!("{problem}"))
}
