//! Replaces the one outcome that each transition saw by all that the environment's model allows.

use std::sync::Arc;

use super::update::Context;
use crate::{
    BadOutput, Discrete, Ending, Mdp, UserError,
    parts::{
        explore::Situation,
        replay::{Record, Transition, Transitions},
    },
};

pub(crate) struct Outcomes {
    /// No file holds it, so it comes with the environment.
    pub(super) model: Option<Arc<Mdp>>,
    states: Discrete,
    gamma: f64,
    pub(super) rows: Transitions,
    /// For each of `rows`, the batch's row that it belongs to and its probability.
    pub(super) origins: Vec<(usize, f64)>,
    /// These two have one entry for each action.
    mask: Vec<bool>,
    probabilities: Vec<f64>,
}

impl Outcomes {
    pub fn new(states: Discrete, gamma: f64) -> Self {
        let (model, rows, origins, mask, probabilities) = Default::default();
        Self { model, states, gamma, rows, origins, mask, probabilities }
    }

    pub(super) fn expand(
        &mut self,
        batch: &Transitions,
        has_action_values: bool,
        context: &mut Context,
    ) -> Result<(), UserError> {
        let Self { model, states, gamma, rows, origins, mask, probabilities } = self;
        let model = model.as_ref().ok_or("`use_model` needs the environment's model")?;
        rows.clear();
        rows.layout = batch.layout;
        origins.clear();
        mask.resize(model.actions(), true);
        probabilities.resize(model.actions(), 0.0);
        for row in 0..batch.len() {
            let Transition { observation, record, next_observation, next_mask, .. } =
                batch.get(row);
            if let Some(seen) = next_mask.filter(|_| record.discount > 0.0) {
                model.write_mask(states.observed(next_observation.numbers[0]), mask);
                if seen != mask {
                    let problem = "the action mask differs from the actions that the model offers";
                    return Err(BadOutput(problem.into()).into());
                }
            }
            let state = states.observed(observation.numbers[0]);
            if has_action_values {
                probabilities.fill(0.0);
                probabilities[usize::from(record.action)] = 1.0;
            } else {
                // A state's value is conditioned on no action, so the policy's choice is averaged too.
                model.write_mask(state, mask);
                let at = Situation {
                    observation: observation.numbers,
                    values: &[],
                    mask: Some(mask),
                    entry: None,
                    step: context.step,
                };
                context.explorer.policy(at, probabilities)?;
            }
            for (action, &chance) in
                probabilities.iter().enumerate().filter(|(_, chance)| **chance > 0.0)
            {
                let lacking = || BadOutput("the model lacks an action that was taken".into());
                for outcome in model.outcomes(state, action).ok_or_else(lacking)? {
                    model.write_mask(outcome.next_state, mask);
                    let discount = Ending::from_flags(outcome.terminated, false).discount(*gamma);
                    rows.push(Transition {
                        levels: &[],
                        observation,
                        mask: None,
                        record: Record { reward: outcome.reward, discount, last: true, ..record },
                        next_observation: [states.number(outcome.next_state) as f32][..].into(),
                        next_mask: Some(mask),
                    });
                    origins.push((row, chance * outcome.probability));
                }
            }
        }
        Ok(())
    }
}
