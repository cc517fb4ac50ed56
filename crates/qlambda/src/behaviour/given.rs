//! A policy that the user gave, whose values are to be estimated.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Mask, allows, normalize, uniform};
use crate::{
    BadOutput, Discrete, Extensions, Policy, PolicyFunction, Result, UserError, error::ensure,
    mdp::SUM_TOLERANCE, policy::PolicyScratch,
};

#[derive(Serialize, Deserialize)]
pub(crate) enum GivenPolicy {
    Uniform,
    Rows {
        states: Discrete,
        rows: Vec<Vec<f64>>,
    },
    /// Kept whole, so that a run does not depend on the files of another.
    Greedy {
        policy: Box<Policy>,
        #[serde(skip)]
        scratch: Box<PolicyScratch>,
    },
    Function(#[serde(skip)] Option<Arc<dyn PolicyFunction>>),
}

impl GivenPolicy {
    /// Says what is wrong with one state's action probabilities.
    pub fn check(probabilities: &[f64]) -> Result<(), String> {
        let total: f64 = probabilities.iter().sum();
        if probabilities.iter().all(|&p| p >= 0.0) && (total - 1.0).abs() <= SUM_TOLERANCE {
            return Ok(());
        }
        Err(format!(
            "probabilities must not be negative and must sum to 1, but they are {probabilities:?}"
        ))
    }

    /// The policy's probabilities among the allowed actions.
    pub fn probabilities(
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
            Self::Greedy { policy, scratch } => {
                probabilities.fill(0.0);
                probabilities[policy.choose(observation, mask, scratch)?] = 1.0;
            }
            Self::Function(function) => {
                function
                    .as_ref()
                    .ok_or("`policy` is missing")?
                    .probabilities(observation, probabilities)?;
                Self::check(probabilities)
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

    /// Puts back the function that a file could not hold.
    pub fn attach(&mut self, extensions: &Extensions) -> Result<()> {
        if let Self::Function(function) = self {
            ensure!(
                extensions.policy.is_some(),
                "this run follows a function; pass the same `policy` again"
            );
            function.clone_from(&extensions.policy);
        }
        Ok(())
    }
}
