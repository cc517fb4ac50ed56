//! The weight of each of the next state's action values in a target.

use crate::{
    UserError,
    behaviour::{Mask, greedy},
    settings::choice,
};

choice! {
    /// How the next state's action values become one number.
    Backup {
        /// The best action's, as in Q-learning.
        Max = "max",
        /// That of the action taken next.
        Sarsa = "sarsa",
        /// The mean under the policy.
        Expected = "expected",
    }
}

/// What a backup may go by.
pub(crate) struct NextState<'a> {
    /// The values that pick actions. With `double`, others are then weighed.
    pub values: &'a [f64],
    pub mask: Mask<'a>,
    /// The index of the action that was taken there.
    pub action: usize,
}

impl Backup {
    /// `policy` writes the probabilities of the policy that is being valued.
    #[inline]
    pub(crate) fn weigh(
        self,
        next: NextState,
        policy: impl FnOnce(&mut [f64]) -> Result<(), UserError>,
        weights: &mut [f64],
    ) -> Result<(), UserError> {
        match self {
            Self::Max => greedy(next.values, next.mask, weights),
            Self::Expected => policy(weights)?,
            Self::Sarsa => {
                weights.fill(0.0);
                weights[next.action] = 1.0;
            }
        }
        Ok(())
    }
}
