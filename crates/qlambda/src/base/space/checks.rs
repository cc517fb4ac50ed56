//! Whether a space can be used, and whether an observation lies in it.

use super::{Discrete, Space, picture};
use crate::base::error::{Result, ensure, invalid};

/// Observations travel as `f32`, which holds whole numbers exactly up to this size.
const MAX_WHOLE: u64 = 1 << 24;
const MAX_OBSERVATION_WIDTH: usize = 1 << 22;

impl Space {
    pub(super) fn validate(&self) -> Result<()> {
        let width = self.composite_width();
        ensure!(
            (1..=MAX_OBSERVATION_WIDTH).contains(&width),
            "an observation must have 1 to {MAX_OBSERVATION_WIDTH} numbers, not {width}"
        );
        let validate_part = |part: &Self| {
            ensure!(part.frames().1 == 1, "only a whole observation can be a stack");
            part.validate()
        };
        match self {
            Self::Discrete(Discrete { n, start }) => {
                let reach = start.unsigned_abs().saturating_add(*n as u64);
                ensure!(
                    *n > 0 && reach <= MAX_WHOLE,
                    "discrete observations must lie within ±{MAX_WHOLE}, but there are {n} from {start}"
                );
            }
            Self::Box { low, high, .. } => {
                ensure!(
                    low.len() == width && high.len() == width,
                    "the observation space needs {width} lower and upper bounds"
                );
                ensure!(
                    low.iter().zip(high).all(|(low, high)| low <= high),
                    "a lower bound of the observation space is above its upper bound, or NaN"
                );
            }
            Self::MultiDiscrete { sets, .. } => {
                ensure!(sets.len() == width, "the observation space needs {width} sets");
                sets.iter().try_for_each(|&set| Self::Discrete(set).validate())?;
            }
            Self::Bytes { .. } => {}
            Self::Sequence { capacity, of } => {
                ensure!(*capacity > 0, "a `Sequence` needs room for a row");
                ensure!(!of.has_sequence(), "the rows of a `Sequence` cannot hold another");
                validate_part(of)?;
            }
            Self::Parts(parts) => parts.iter().try_for_each(|(_, part)| validate_part(part))?,
            Self::Stack { frames, of } => {
                ensure!(*frames > 1, "a stack needs at least two frames");
                ensure!(!of.has_sequence(), "`frame_stack` cannot be combined with a `Sequence`");
                validate_part(of)?;
            }
        }
        Ok(())
    }

    /// Says what is wrong with one observation. A `Box`'s bounds are not enforced, since many environments
    /// overstep theirs.
    pub(crate) fn check(&self, observation: &[f32]) -> Result<(), String> {
        if observation.len() != self.width() {
            let (found, expected) = (observation.len(), self.width());
            return Err(format!(
                "the observation has {found} numbers, but its space has {expected}"
            ));
        }
        match self {
            Self::Discrete(set) if observation[0].is_finite() => {
                let (x, first, last) = (observation[0], set.start, set.number(set.n - 1));
                if x != (x as i64) as f32 || set.index(x as i64).is_none() {
                    return Err(format!(
                        "the observation {x} is not a whole number from {first} to {last}"
                    ));
                }
                Ok(())
            }
            Self::MultiDiscrete { sets, .. } => {
                sets.iter().enumerate().try_for_each(|(at, &set)| {
                    Self::Discrete(set)
                        .check(&observation[at..=at])
                        .map_err(|problem| format!("at index {at}, {problem}"))
                })
            }
            Self::Discrete(_) | Self::Box { .. } => {
                check_each(observation, f32::is_finite, ", but each must be a finite 32-bit float")
            }
            // These may index a table.
            Self::Bytes { max: 1, .. } => check_each(
                observation,
                |x| (x == 0.0) | (x == 1.0),
                ", but its space has only 0 and 1",
            ),
            Self::Bytes { .. } => check_each(
                observation,
                |x| f32::from(picture::to_byte(x)) == x,
                ", but its space has whole numbers from 0 to 255",
            ),
            Self::Sequence { capacity, of } => {
                let count = observation[0];
                if count != (count as usize).min(*capacity) as f32 {
                    return Err(format!(
                        "the list has {count} rows, but must have 0 to {capacity}"
                    ));
                }
                let mut rows = observation[1..].chunks(of.width()).take(count as usize).enumerate();
                rows.try_for_each(|(at, row)| {
                    of.check(row).map_err(|problem| format!("in row {at}, {problem}"))
                })
            }
            Self::Parts(parts) => {
                let mut rest = observation;
                parts.iter().try_for_each(|(name, part)| {
                    let numbers = rest.split_off(..part.width()).unwrap_or_default();
                    part.check(numbers).map_err(|problem| format!("in `{name}`, {problem}"))
                })
            }
            Self::Stack { of, .. } => {
                observation.chunks(of.width()).try_for_each(|frame| of.check(frame))
            }
        }
    }

    /// Checks observations that follow each other in one slice, and counts them.
    pub(crate) fn check_batch(&self, observations: &[f32]) -> Result<usize> {
        ensure!(!observations.is_empty(), "no observation was given");
        for observation in observations.chunks(self.width()) {
            self.check(observation).map_err(|problem| invalid!("{problem}"))?;
        }
        Ok(observations.len() / self.width())
    }
}

fn check_each(numbers: &[f32], is_good: impl Fn(f32) -> bool, rule: &str) -> Result<(), String> {
    // A pass with no early exit is vectorised.
    if numbers.iter().fold(true, |all, &x| all & is_good(x)) {
        return Ok(());
    }
    let at = numbers.iter().position(|&x| !is_good(x)).unwrap_or(0);
    Err(format!("the observation holds {} at index {at}{rule}", numbers[at]))
}
