//! Notices observations that lie where the features can no longer tell them apart.

use std::{collections::VecDeque, ops::RangeInclusive};

use crate::{
    Result, Settings, Space,
    base::{
        error::ensure,
        settings::{Approximator, FeatureChoice},
    },
    parts::features::Unit,
};

/// Training is refused once this many observations were outside, if they are also over this
/// share of all. Many environments overstep their bounds now and then, which does little harm.
const MAX_OUTSIDE: (u64, f64) = (20, 0.05);

/// Tiles, Fourier and scaled features spread over the space's bounds.
#[derive(Default)]
pub(super) struct Bounds {
    /// For each number of an observation; none where the approximator has no use for bounds.
    ranges: Vec<RangeInclusive<f32>>,
    seen: u64,
    outside: u64,
}

impl Bounds {
    pub fn new(space: &Space, settings: &Settings) -> Self {
        let are_used = settings.approximator == Some(Approximator::Tiles)
            || matches!(settings.features, Some(FeatureChoice::Scaled | FeatureChoice::Fourier));
        let [low, high] = if are_used { space.bounds() } else { Default::default() };
        let ranges = low.into_iter().zip(high).map(|(low, high)| Unit::resolved(low, high));
        Self { ranges: ranges.collect(), seen: 0, outside: 0 }
    }

    /// Takes an observation, or one frame of it, that is about to be acted on. The first one outside gives a warning.
    #[inline]
    pub fn check(&mut self, frame: &[f32], warnings: &mut VecDeque<String>) -> Result<()> {
        self.seen += 1;
        match self.ranges.iter().zip(frame).position(|(range, number)| !range.contains(number)) {
            None => Ok(()),
            Some(at) => self.count_outside(at, frame[at], warnings),
        }
    }

    #[cold]
    fn count_outside(
        &mut self,
        at: usize,
        number: f32,
        warnings: &mut VecDeque<String>,
    ) -> Result<()> {
        self.outside += 1;
        let problem = || {
            format!(
                "the observation holds {number} at index {at}, but its space's bounds let the \
                 features tell numbers apart only from about {} to {}; give the space finite \
                 bounds that hold its observations, or use approximator = \"network\"",
                self.ranges[at].start(),
                self.ranges[at].end()
            )
        };
        let (outside, seen) = (self.outside, self.seen);
        ensure!(
            outside < MAX_OUTSIDE.0 || outside as f64 <= MAX_OUTSIDE.1 * seen as f64,
            "{outside} of {seen} observations are out of bounds: {}",
            problem()
        );
        warnings.extend((outside == 1).then(problem));
        Ok(())
    }
}
