//! Replaces the one outcome that each transition saw by all that the model allows.

use super::{Learner, Scratch};
use crate::{
    BadOutput, Ending, Space, UserError,
    behaviour::Situation,
    source::{Record, Transition},
};

impl Learner {
    /// Fills the outcomes and origins of `scratch.next` for the batch.
    pub(super) fn expand_outcomes(&mut self) -> Result<(), UserError> {
        let (Some(model), Space::Discrete(states)) = (&self.model, &self.spaces.observations)
        else {
            return Err("`use_model` needs the environment's model".into());
        };
        let (Scratch { next, probabilities, .. }, rows) = (&mut self.scratch, &self.batch.rows);
        next.outcomes.clear();
        next.outcomes.layout = rows.layout;
        next.origins.clear();
        next.mask.resize(model.actions(), true);
        probabilities.resize(model.actions(), 0.0);
        for row in 0..rows.len() {
            let Transition { observation, record, next_observation, next_mask } = rows.get(row);
            if let Some(seen) = next_mask.filter(|_| record.discount > 0.0) {
                model.write_mask(states.observed(next_observation.numbers[0]), &mut next.mask);
                if seen != next.mask {
                    return Err(BadOutput(
                        "the action mask differs from the actions that the model offers".into(),
                    )
                    .into());
                }
            }
            let state = states.observed(observation.numbers[0]);
            if self.rule.backup.is_some() {
                probabilities.fill(0.0);
                probabilities[usize::from(record.action)] = 1.0;
            } else {
                // A state's value is conditioned on no action, so the policy's choice is averaged too.
                model.write_mask(state, &mut next.mask);
                let situation = Situation {
                    observation: observation.numbers,
                    values: &[],
                    mask: Some(&next.mask),
                };
                self.behaviour.evaluated(situation, self.steps, probabilities)?;
            }
            for (action, &chance) in
                probabilities.iter().enumerate().filter(|(_, chance)| **chance > 0.0)
            {
                let outcomes = model.outcomes(state, action);
                for outcome in outcomes
                    .ok_or_else(|| BadOutput("the model lacks an action that was taken".into()))?
                {
                    model.write_mask(outcome.next_state, &mut next.mask);
                    let discount =
                        Ending::from_flags(outcome.terminated, false).discount(self.rule.gamma);
                    next.outcomes.push(Transition {
                        observation,
                        record: Record { reward: outcome.reward, discount, last: true, ..record },
                        next_observation: [states.number(outcome.next_state) as f32][..].into(),
                        next_mask: Some(&next.mask),
                    });
                    next.origins.push((row, chance * outcome.probability));
                }
            }
        }
        Ok(())
    }
}
