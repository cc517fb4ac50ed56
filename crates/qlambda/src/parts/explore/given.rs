//! A policy that the user gave, whose values are to be estimated.

use std::sync::Arc;

use super::{Explorer, Sampling, Situation, ValueSource};
use crate::{
    BadOutput, Discrete, UserError,
    base::{
        actions::{Mask, allows, check_probabilities, mix_uniform, normalize, uniform},
        schedule::Schedule,
        state::Stateful,
    },
};

/// A policy of the user's own, whose values are to be estimated.
pub trait PolicyFunction: Send + Sync {
    /// Writes the probability of each action.
    fn probabilities(
        &self,
        observation: &[f32],
        probabilities: &mut [f64],
    ) -> Result<(), UserError>;
}

/// Gives the index of the action for an observation and its mask.
type Choose = dyn FnMut(&[f32], Mask) -> Result<usize, UserError> + Send;

/// Follows `policy`, with random actions mixed in so that all its action values get data.
pub(crate) struct Given {
    pub policy: GivenPolicy,
    pub epsilon: Schedule,
}

pub(crate) enum GivenPolicy {
    Uniform,
    /// `[state][action]`
    Rows {
        states: Discrete,
        rows: Vec<Vec<f64>>,
    },
    Greedy(Box<Choose>),
    Function(Arc<dyn PolicyFunction>),
}

impl Stateful for Given {}

impl Explorer for Given {
    fn values(&self) -> ValueSource {
        ValueSource::Unused
    }

    fn knows_probabilities(&self) -> bool {
        true
    }

    fn epsilon(&self, step: u64) -> Option<f64> {
        Some(self.epsilon.at(step))
    }

    fn policy(&mut self, at: Situation, probabilities: &mut [f64]) -> Result<(), UserError> {
        self.policy.probabilities(at.observation, at.mask, probabilities)
    }

    fn choose(
        &mut self,
        _: usize,
        at: Situation,
        sampling: &mut Sampling,
    ) -> Result<(usize, f64), UserError> {
        sampling.draw(at.mask, |probabilities| {
            self.policy(at, probabilities)?;
            mix_uniform(self.epsilon.at(at.step), at.mask, probabilities);
            Ok(())
        })
    }
}

impl GivenPolicy {
    /// The policy's probabilities among the allowed actions.
    fn probabilities(
        &mut self,
        observation: &[f32],
        mask: Mask,
        probabilities: &mut [f64],
    ) -> Result<(), UserError> {
        match self {
            Self::Uniform => uniform(mask, probabilities),
            Self::Rows { states, rows } => {
                probabilities.copy_from_slice(&rows[states.observed(observation[0])])
            }
            Self::Greedy(choose) => {
                probabilities.fill(0.0);
                probabilities[choose(observation, mask)?] = 1.0;
            }
            Self::Function(function) => {
                function.probabilities(observation, probabilities)?;
                check_probabilities(probabilities)
                    .map_err(|problem| BadOutput(format!("`policy`'s {problem}")))?;
            }
        }
        for (_, probability) in
            probabilities.iter_mut().enumerate().filter(|(a, _)| !allows(mask, *a))
        {
            *probability = 0.0;
        }
        if probabilities.iter().all(|&p| p == 0.0) && mask.is_some_and(|mask| mask.contains(&true))
        {
            return Err(BadOutput(format!(
                "`policy` takes only masked actions at {observation:?}"
            ))
            .into());
        }
        normalize(probabilities);
        Ok(())
    }
}
