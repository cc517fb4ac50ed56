//! What a learner has learned: its values, and copies of them as policies.

use std::sync::Arc;

use super::{Guide, Learner, Scratch, Selection, failure, selection};
use crate::{
    Policy, Result,
    base::actions::{Mask, best_value},
    parts::{
        explore::{Situation, States, ValueSource},
        qfunction::{Model, Weights},
        replay::CountModel,
        returns::expectation,
    },
    policy::{Metadata, check_situation},
};

impl Learner {
    /// The discount that the policy's values are in.
    pub fn gamma(&self) -> f64 {
        let planned = || self.update.count_model().map_or(self.gamma, CountModel::gamma_per_time);
        self.selection.as_ref().map_or_else(planned, |selection| selection.gamma(&self.stats.0))
    }

    /// Whether [`policy`](Self::policy) plans, and so differs from the weights that training acts on.
    pub fn plans_policy(&self) -> bool {
        self.update.count_model().is_some()
            || self.selection.as_ref().is_some_and(|all| all.leading_table().is_some())
    }

    /// The policy's values of checked observations.
    pub fn values(&mut self, observations: &[f32], masks: Mask) -> Result<&[f64]> {
        self.packed(observations, masks, |learner, packed| {
            learner.predict(States { observations, packed, masks })
        })?;
        Ok(&self.scratch.values)
    }

    pub(super) fn predict(&mut self, states: States) -> Result<()> {
        let (values, actions) = (&mut self.scratch.values, self.metadata.outputs());
        if self.actor.entries > 0 {
            let view = self.selection.as_ref().map(|selection| selection.view(&self.stats.0));
            let shape = [states.observations.len() / self.packing.width(), actions];
            view.unwrap_or_default().decide_best(states.masks, shape, values, |levels| {
                self.q.members[0].decide(
                    Weights::Policy,
                    states.packed,
                    levels,
                    &mut self.scratch.pairs,
                )
            });
            return Ok(());
        }
        self.q
            .predict(Weights::Policy, states.packed, values)
            .map_err(failure(self.metadata.steps))?;
        if let Some(selection) = &self.selection {
            selection.view(&self.stats.0).apply(values, selection.objectives.list.len(), actions);
            let rows =
                states.observations.chunks(self.packing.width()).zip(values.chunks_mut(actions));
            rows.filter(|_| selection.leading_table().is_some())
                .for_each(|(observation, values)| selection.recall(observation, values));
        }
        Ok(())
    }

    /// The value of one checked observation: under the given policy, or else the best action's.
    pub fn state_value(&mut self, observation: &[f32], mask: Mask) -> Result<f64> {
        self.values(
            observation,
            mask.or(self.metadata.known_mask(observation)).map(<[bool]>::to_vec).as_deref(),
        )?;
        self.predicted_state_value(observation, mask)
    }

    pub(super) fn predicted_state_value(&mut self, observation: &[f32], mask: Mask) -> Result<f64> {
        let (Scratch { values, probabilities, .. }, metadata) = (&mut self.scratch, &self.metadata);
        if !metadata.has_action_values {
            return Ok(values[0]);
        }
        let mask = mask.or(metadata.known_mask(observation));
        check_situation(&metadata.spaces, metadata.masked, observation, mask)?;
        if self.actor.explorer.values() != ValueSource::Unused {
            return Ok(best_value(values, mask));
        }
        probabilities.resize(values.len(), 0.0);
        let at = Situation { observation, values, mask, step: metadata.steps, entry: None };
        self.actor.explorer.policy(at, probabilities).map_err(failure(metadata.steps))?;
        Ok(expectation(probabilities, values))
    }

    /// A copy of the current weights. A table with a model is planned on all its counts first.
    pub fn policy(&self) -> Policy {
        let table = self.selection.as_ref().and_then(Selection::leading_table);
        let mut policy = self.policy_with(table.map(|table| table.settled(&self.stats.0)).as_ref());
        self.update.refine(&mut policy.models[0], &self.stats.0);
        self.led(policy)
    }

    /// A copy of the weights that training acts on.
    pub fn acting_policy(&self) -> Policy {
        let table = self.selection.as_ref().and_then(Selection::leading_table);
        self.led(self.policy_with(table.map(|table| &table.model)))
    }

    /// Whether its policy is still that of a warm start.
    pub fn is_led(&self) -> bool {
        self.guide
            .as_ref()
            .is_some_and(|guide| guide.leads() && guide.teacher.has_stand_in(&self.metadata))
    }

    fn led(&self, own: Policy) -> Policy {
        match &self.guide {
            Some(guide) => guide.policy(own),
            None => own,
        }
    }

    /// Begins a warm start. It takes over the teacher's weights if they have its shapes.
    pub fn start_with(&mut self, guide: Guide) -> Result<()> {
        let device = self.hardware.device.clone();
        self.move_to(None)?;
        if let Some(policy) = guide.teacher.native_policy(&self.metadata) {
            for (member, model) in self.q.members.iter_mut().zip(policy.models.iter().cycle()) {
                if serde_json::to_value(member.spec()).ok()
                    == serde_json::to_value(model.spec()).ok()
                {
                    member.adopt(model);
                }
            }
        }
        self.guide = Some(guide.into());
        self.move_to(device)
    }

    fn policy_with(&self, table: Option<&CountModel>) -> Policy {
        let mut models = Vec::from_iter(self.q.members.iter().map(|member| member.snapshot()));
        if let (Model::Network(model), Some(selection)) = (&mut models[0], &self.selection) {
            model.view = Some(selection.view(&self.stats.0));
        }
        let known =
            table.and_then(|table| selection::known_states(table, self.spaces())).map(Arc::new);
        Policy {
            metadata: Metadata { gamma: Some(self.gamma()), ..self.metadata.clone() },
            models,
            known,
            habit: None,
        }
    }
}
