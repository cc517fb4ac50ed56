//! From values and a mask to the probability of each action.

mod counts;
mod given;

pub(crate) use counts::Counts;
pub(crate) use given::GivenPolicy;
use serde::{Deserialize, Serialize};

use crate::{UserError, schedule::Schedule};

/// Which actions are allowed; `None` allows all.
pub(crate) type Mask<'a> = Option<&'a [bool]>;

/// What an action is chosen from.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub observation: &'a [f32],
    pub values: &'a [f64],
    pub mask: Mask<'a>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Behaviour {
    /// For agents that explore through their values, or that never act.
    Greedy,
    EpsilonGreedy(Schedule),
    Boltzmann {
        temperature: f64,
    },
    /// A given policy, with random actions mixed in so that all its action values get data.
    Given {
        policy: GivenPolicy,
        epsilon: Schedule,
    },
}

impl Behaviour {
    /// The probabilities with which the agent acts.
    pub fn acting(
        &mut self,
        situation: Situation,
        step: u64,
        probabilities: &mut [f64],
    ) -> Result<(), UserError> {
        self.evaluated(situation, step, probabilities)?;
        if let Self::Given { epsilon, .. } = self {
            mix_uniform(epsilon.at(step), situation.mask, probabilities);
        }
        Ok(())
    }

    /// The probabilities of the policy whose values an expected backup learns.
    pub fn evaluated(
        &mut self,
        situation: Situation,
        step: u64,
        probabilities: &mut [f64],
    ) -> Result<(), UserError> {
        let Situation { observation, values, mask } = situation;
        match self {
            Self::Greedy => greedy(values, mask, probabilities),
            Self::EpsilonGreedy(epsilon) => {
                greedy(values, mask, probabilities);
                mix_uniform(epsilon.at(step), mask, probabilities);
            }
            Self::Boltzmann { temperature } => boltzmann(values, mask, *temperature, probabilities),
            Self::Given { policy, .. } => policy.probabilities(observation, mask, probabilities)?,
        }
        Ok(())
    }

    pub fn epsilon(&self, step: u64) -> Option<f64> {
        match self {
            Self::EpsilonGreedy(epsilon) | Self::Given { epsilon, .. } => Some(epsilon.at(step)),
            Self::Greedy | Self::Boltzmann { .. } => None,
        }
    }
}

pub(crate) fn allows(mask: Mask, action: usize) -> bool {
    mask.is_none_or(|mask| mask[action])
}

/// The largest value among allowed actions.
pub(crate) fn best_value(values: &[f64], mask: Mask) -> f64 {
    let allowed = values.iter().enumerate().filter(|(action, _)| allows(mask, *action));
    allowed.fold(f64::NEG_INFINITY, |best, (_, &value)| if value > best { value } else { best })
}

/// The first allowed action of the largest value.
pub(crate) fn best_action(values: &[f64], mask: Mask) -> usize {
    let best = best_value(values, mask);
    let mut allowed = (0..values.len()).filter(|&action| allows(mask, action));
    allowed.clone().find(|&action| values[action] == best).or_else(|| allowed.next()).unwrap_or(0)
}

/// Ties share the probability. If nothing is allowed, every probability is zero.
#[inline]
pub(crate) fn greedy(values: &[f64], mask: Mask, probabilities: &mut [f64]) {
    let best = best_value(values, mask);
    for (action, (probability, &value)) in probabilities.iter_mut().zip(values).enumerate() {
        *probability = f64::from((value == best) & allows(mask, action));
    }
    normalize(probabilities);
}

pub(crate) fn uniform(mask: Mask, probabilities: &mut [f64]) {
    probabilities.fill(0.0);
    mix_uniform(1.0, mask, probabilities);
}

fn mix_uniform(share: f64, mask: Mask, probabilities: &mut [f64]) {
    let allowed = mask.map_or(probabilities.len(), |mask| mask.iter().filter(|&&is| is).count());
    let each = share / allowed as f64;
    for (_, probability) in probabilities.iter_mut().enumerate().filter(|(a, _)| allows(mask, *a)) {
        *probability = (1.0 - share) * *probability + each;
    }
}

fn boltzmann(values: &[f64], mask: Mask, temperature: f64, probabilities: &mut [f64]) {
    let best = best_value(values, mask);
    for (action, (probability, value)) in probabilities.iter_mut().zip(values).enumerate() {
        *probability =
            if allows(mask, action) { libm::exp((value - best) / temperature) } else { 0.0 };
    }
    normalize(probabilities);
}

fn normalize(weights: &mut [f64]) {
    let total: f64 = weights.iter().sum();
    if total != 1.0 && total > 0.0 {
        weights.iter_mut().for_each(|weight| *weight /= total);
    }
}
