//! What lies between observations and a network, and between the network and values.

use serde::{Deserialize, Serialize};

use super::moments::Moments;
use crate::{Discrete, Space};

/// A number that was constant so far must not arrive as a huge input when it first moves.
const MAX_STANDARD_SCORE: f64 = 10.0;
/// Pop-Art's statistics weigh about this many of the latest targets.
const POPART_MEMORY: f64 = 50_000.0;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input {
    Raw,
    OneHot(Discrete),
    Standardized(Vec<Moments>),
}

impl Input {
    /// Also gives the width of the network's input.
    pub fn new(space: &Space, normalize: bool) -> (Self, usize) {
        match space {
            Space::Discrete(states) => (Self::OneHot(*states), states.n),
            _ if normalize => {
                (Self::Standardized(vec![Moments::default(); space.width()]), space.width())
            }
            _ => (Self::Raw, space.width()),
        }
    }

    pub fn notice(&mut self, observation: &[f32]) {
        if let Self::Standardized(moments) = self {
            moments.iter_mut().zip(observation).for_each(|(moments, &x)| moments.add(x.into()));
        }
    }

    pub fn apply<'a>(&self, observations: &'a [f32], floats: &'a mut Vec<f32>) -> &'a [f32] {
        floats.clear();
        match self {
            Self::Raw => return observations,
            Self::OneHot(states) => {
                floats.resize(observations.len() * states.n, 0.0);
                for (row, &state) in floats.chunks_exact_mut(states.n).zip(observations) {
                    row[states.observed(state)] = 1.0;
                }
            }
            Self::Standardized(moments) => {
                floats.resize(observations.len(), 0.0);
                for (column, own) in moments.iter().enumerate() {
                    let per_deviation = 1.0 / own.scale();
                    for at in (column..observations.len()).step_by(moments.len()) {
                        let score = (f64::from(observations[at]) - own.mean) * per_deviation;
                        floats[at] = score.clamp(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE) as f32;
                    }
                }
            }
        }
        floats
    }
}

/// A value is `offset + unit ×` the network's output.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    pub unit: f64,
    pub offset: f64,
}

/// How [`Output`] changes in training.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Rescaling {
    Never,
    /// The unit follows the spread of returns, and values change with it.
    Returns(Moments),
    /// Both follow the targets, and the last layer is changed so that values do not
    /// (van Hasselt et al., 2016).
    PopArt {
        count: f64,
        mean: f64,
        variance: f64,
        largest_return: f64,
    },
}

impl Rescaling {
    pub const POPART: Self =
        Self::PopArt { count: 0.0, mean: 0.0, variance: 0.0, largest_return: 0.0 };

    pub fn notice(&mut self, discounted_return: f64, output: &mut Output) {
        match self {
            Self::Never => {}
            Self::Returns(returns) => {
                returns.add(discounted_return);
                output.unit = returns.uncentred_scale();
            }
            // The first weights are noise, so they are not kept at a scale that the rewards lack.
            Self::PopArt { count, largest_return, .. } => {
                if *count == 0.0 && discounted_return.abs() > *largest_return {
                    *largest_return = discounted_return.abs();
                    output.unit = *largest_return / 10.0;
                }
            }
        }
    }

    /// Pop-Art's new scale, once it has seen `targets`.
    pub fn follow(
        &mut self,
        targets: impl Iterator<Item = f64>,
        current: Output,
    ) -> Option<Output> {
        let Self::PopArt { count, mean, variance, .. } = self else { return None };
        if *count == 0.0 {
            (*count, *mean, *variance) = (100.0, current.offset, current.unit * current.unit);
        }
        for target in targets {
            *count = (*count + 1.0).min(POPART_MEMORY);
            let (deviation, share) = (target - *mean, 1.0 / *count);
            *mean += share * deviation;
            *variance = (1.0 - share) * (*variance + share * deviation * deviation);
        }
        Some(Output { unit: variance.sqrt().max(1e-3 * mean.abs()).max(1e-30), offset: *mean })
    }
}
