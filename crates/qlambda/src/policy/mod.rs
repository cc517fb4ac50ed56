//! Learned values on their own: all that is needed to act.

mod actor;
mod batches;
mod bridge;
mod checks;
mod columns;
mod episodes;
mod explaining;
mod extensions;
mod file;
mod habit;
mod known_states;
mod memory;
mod metadata;
mod parts;
mod predict;
mod report;
mod support;
mod visited;

use std::sync::Arc;

pub use actor::Actor;
pub(crate) use batches::best_numbers;
pub(crate) use bridge::{Bridge, Turn};
pub(crate) use checks::{
    check_batch, check_choice, check_choices, check_situation, require_action_values,
    require_entries, require_one_number,
};
pub use columns::Columns;
pub use extensions::{Extensions, RuleFunction, WarmStart};
pub(crate) use habit::Habit;
use habit::HabitScratch;
pub(crate) use known_states::KnownStates;
pub(crate) use memory::{Memory, require_no_memory};
pub(crate) use metadata::Metadata;
pub(crate) use parts::columns_of;
pub use report::{Coverage, Estimate, FitReport, Gain};
pub(crate) use support::{DataSupport, SHARE_OF_COMMONEST, SupportScratch};
pub(crate) use visited::Visited;

use crate::{
    Error, Result, Schema, Spaces, UserError,
    base::{
        actions::{Mask, best_action},
        error::ensure,
        space::Past,
    },
    parts::qfunction::{Model, ModelScratch, predict_mean},
};

/// A greedy policy. It needs no environment, never changes, and can be shared between threads.
#[derive(Clone)]
pub struct Policy {
    pub(crate) metadata: Metadata,
    /// The values are the mean of these.
    pub(crate) models: Vec<Model>,
    pub(crate) known: Option<Arc<KnownStates>>,
    /// While a warm start leads.
    pub(crate) habit: Option<Habit>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PolicyScratch {
    model: ModelScratch,
    /// Those of the last prediction.
    pub values: Vec<f64>,
    spare: Vec<f64>,
    past: Past,
    narrowing: NarrowingScratch,
}

#[derive(Clone, Debug, Default)]
struct NarrowingScratch {
    habit: HabitScratch,
    support: SupportScratch,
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

    /// The setting `duration` that it was trained with.
    pub fn duration_key(&self) -> Option<&str> {
        self.metadata.duration.as_deref()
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

    /// The best allowed action for one observation, in the action space's own numbering.
    pub fn act(&self, observation: &[f32], mask: Option<&[bool]>) -> Result<i64> {
        self.require_stacks_alone(observation)?;
        self.actor().act(observation, mask)
    }

    /// The best allowed action as the environment takes it: a number for each entry, or the one number.
    pub fn act_entries(&self, observation: &[f32], mask: Option<&[bool]>) -> Result<Vec<f64>> {
        self.require_stacks_alone(observation)?;
        self.actor().act_entries(observation, mask).map(<[f64]>::to_vec)
    }

    /// The same policy for lists with other [`capacities`](Spaces::capacities).
    pub fn with_capacities(&self, capacities: &[usize]) -> Result<Self> {
        let mut policy = self.clone();
        policy.metadata.spaces = self.spaces().with_capacities(capacities)?;
        policy
            .models
            .iter_mut()
            .for_each(|model| model.resize(&policy.metadata.spaces.observations));
        Ok(policy)
    }

    /// As [`q_values`](Self::q_values), given each observation's mask. That only matters to factored actions,
    /// whose entries are valued after the best allowed earlier ones, and to candidates.
    pub fn q_values_under(&self, observations: &[f32], masks: Option<&[bool]>) -> Result<Vec<f64>> {
        self.require_action_values()?;
        self.require_no_memory()?;
        check_batch(self.spaces(), observations, masks)?;
        let scratch = &mut PolicyScratch::default();
        self.values(observations, masks, scratch)
            .map(<[f64]>::to_vec)
            .map_err(Error::user("predicting"))
    }

    /// The value of each action for observations that follow each other in one slice. It is
    /// never masked.
    pub fn q_values(&self, observations: &[f32]) -> Result<Vec<f64>> {
        self.actor().q_values(observations).map(<[f64]>::to_vec)
    }

    /// The value of one observation: the best allowed action's, if there are action values.
    pub fn state_value(&self, observation: &[f32], mask: Option<&[bool]>) -> Result<f64> {
        check_situation(self.spaces(), false, observation, None)?;
        Ok(self.state_values(observation, mask)?[0])
    }

    /// Whether it has a value for each action, and not only one for each state.
    pub fn has_action_values(&self) -> bool {
        self.metadata.has_action_values
    }

    /// The index of the best action, and its value, for an observation that comes with no mask.
    /// A discrete state takes the one that it had in training.
    pub fn outlook(&self, observation: &[f32]) -> Result<(usize, f64)> {
        self.require_stacks_alone(observation)?;
        let mask = self.metadata.known_mask(observation);
        let scratch = &mut PolicyScratch::default();
        let best = self.choose(
            observation,
            mask.filter(|_| self.has_action_values()),
            &Memory::default(),
            scratch,
        );
        best.map(|best| (best, scratch.values[best])).map_err(Error::user("predicting"))
    }

    pub(crate) fn require_action_values(&self) -> Result<()> {
        require_action_values(self.metadata.has_action_values)
    }

    /// For a question with no episode behind it.
    fn require_stacks_alone(&self, observation: &[f32]) -> Result<()> {
        self.require_no_memory()?;
        check_situation(self.spaces(), false, observation, None)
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
            support.allowed(observation, mask, &mut scratch.narrowing.support).map(Some)
        })
    }

    /// Writes the action for one checked observation, and adds both to `memory`.
    pub(crate) fn choose_indices(
        &self,
        observation: &[f32],
        mask: Mask,
        memory: &mut Memory,
        scratch: &mut PolicyScratch,
        indices: &mut [usize],
    ) -> Result<()> {
        indices[0] =
            self.choose(observation, mask, memory, scratch).map_err(Error::user("predicting"))?;
        if self.spaces().is_factored() {
            let mask = self.habit.as_ref().map_or(mask, |_| Some(&scratch.narrowing.habit.allowed));
            best_indices(self.spaces(), &scratch.values, mask, indices)?;
        }
        self.remember(observation, indices, memory, scratch);
        Ok(())
    }

    /// The index of the best allowed value for one checked observation. Its values are left in `scratch`.
    pub(crate) fn choose(
        &self,
        observation: &[f32],
        mask: Mask,
        memory: &Memory,
        scratch: &mut PolicyScratch,
    ) -> Result<usize, UserError> {
        if let Some(spec) = self.memory() {
            scratch.past.clear();
            scratch.past.push(spec, &memory.numbers);
        }
        self.values(observation, mask, scratch)?;
        let mask = self.narrowed(observation, mask, &scratch.values, &mut scratch.narrowing)?;
        Ok(best_action(&scratch.values, mask))
    }

    /// What its habit and its data leave of `mask`, in a state with these `values`.
    fn narrowed<'s>(
        &self,
        observation: &[f32],
        mut mask: Mask<'s>,
        values: &[f64],
        scratch: &'s mut NarrowingScratch,
    ) -> Result<Mask<'s>, UserError> {
        if let Some(habit) = &self.habit {
            mask = Some(habit.allowed(
                self.spaces(),
                (observation, mask),
                values,
                &mut scratch.habit,
            )?);
        }
        if let Some(support) = &self.metadata.support {
            mask = Some(support.allowed(observation, mask, &mut scratch.support)?);
        }
        Ok(mask)
    }

    /// The values of checked observations. A policy with memory is asked through [`choose`](Self::choose).
    pub(crate) fn values<'s>(
        &self,
        observations: &[f32],
        masks: Mask,
        scratch: &'s mut PolicyScratch,
    ) -> Result<&'s [f64], UserError> {
        let PolicyScratch { model, values, spare, past, .. } = scratch;
        let past = self.has_memory().then_some(&*past);
        predict_mean(self.models.len(), values, spare, |index, values| {
            self.models[index].predict(observations, masks, past, model, values)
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

/// Writes the best allowed level of each entry.
#[inline]
pub(crate) fn best_indices(
    spaces: &Spaces,
    values: &[f64],
    mask: Mask,
    indices: &mut [usize],
) -> Result<()> {
    require_entries(spaces, indices)?;
    for (index, span) in indices.iter_mut().zip(spaces.entry_spans()) {
        *index = best_action(&values[span.clone()], mask.map(|mask| &mask[span]));
    }
    Ok(())
}
