//! The units of a network's outputs.

use serde::{Deserialize, Serialize};

use super::moments::Moments;

/// Pop-Art's statistics weigh about this many of the latest targets.
const POPART_MEMORY: f64 = 50_000.0;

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
