//! What observations and actions look like.

mod packing;
mod pair;
mod picture;

use std::fmt;

pub(crate) use packing::{Observations, Observed, Packing};
pub use pair::Spaces;
pub(crate) use picture::Picture;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure, invalid};

/// Observations travel as `f32`, which holds whole numbers exactly up to this size.
const MAX_WHOLE: u64 = 1 << 24;
/// A longer row of switches has too many combinations to count as discrete.
const MAX_SWITCHES: usize = 64;
const MAX_OBSERVATION_WIDTH: usize = 1 << 22;

/// The whole numbers from `start` to `start + n - 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Discrete {
    /// How many there are.
    pub n: usize,
    /// The first of them.
    pub start: i64,
}

impl Discrete {
    /// The numbers from 0 to `n - 1`.
    pub const fn new(n: usize) -> Self {
        Self { n, start: 0 }
    }

    pub(crate) fn number(self, index: usize) -> i64 {
        self.start + index as i64
    }

    pub(crate) fn index(self, number: i64) -> Option<usize> {
        usize::try_from(number.checked_sub(self.start)?).ok().filter(|&index| index < self.n)
    }

    /// The index of an observation that has passed [`Space::check`].
    pub(crate) fn observed(self, observation: f32) -> usize {
        (observation as i64 - self.start) as usize
    }
}

/// The set that observations come from. An observation is a slice of [`width`](Self::width)
/// floats, and an array is flattened with its last index running fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Space {
    /// One whole number.
    Discrete(Discrete),
    /// An array of whole numbers, each from a set of its own.
    MultiDiscrete {
        /// The array's dimensions.
        shape: Vec<usize>,
        /// Each number's set.
        sets: Vec<Discrete>,
    },
    /// An array of numbers.
    Box {
        /// The array's dimensions.
        shape: Vec<usize>,
        /// Each number's lower bound; `f32::MIN` stands for none.
        low: Vec<f32>,
        /// Each number's upper bound; `f32::MAX` stands for none.
        high: Vec<f32>,
    },
    /// An array of whole numbers from 0 up, such as an image. Each is stored in one byte.
    Bytes {
        /// The array's dimensions.
        shape: Vec<usize>,
        /// The largest number: 255 for most images, and 1 for switches.
        max: u8,
    },
    /// Named parts, one after the other.
    Parts(Vec<(String, Space)>),
    /// The latest observations of an episode, oldest first. The setting `frame_stack` makes it.
    Stack {
        /// How many.
        frames: usize,
        /// The space of each.
        of: Box<Space>,
    },
}

/// A part of an observation that has no parts of its own.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub space: &'a Space,
    /// Where it begins within a frame.
    pub start: usize,
}

impl Space {
    /// The numbers from 0 to `n - 1`.
    pub const fn discrete(n: usize) -> Self {
        Self::Discrete(Discrete::new(n))
    }

    /// Vectors between two bounds, which may be infinite.
    pub fn vector(low: &[f32], high: &[f32]) -> Self {
        Self::array(&[low.len()], low, high)
    }

    /// Arrays between two flattened bounds, which may be infinite.
    pub fn array(shape: &[usize], low: &[f32], high: &[f32]) -> Self {
        let finite = |bounds: &[f32]| bounds.iter().map(|b| b.clamp(f32::MIN, f32::MAX)).collect();
        Self::Box { shape: shape.to_vec(), low: finite(low), high: finite(high) }
    }

    /// Arrays of whole numbers from 0 to `max`.
    pub fn bytes(shape: &[usize], max: u8) -> Self {
        Self::Bytes { shape: shape.to_vec(), max }
    }

    /// Floats in one observation.
    #[inline]
    pub fn width(&self) -> usize {
        match self {
            Self::Discrete(_) => 1,
            Self::Box { low, .. } => low.len(),
            _ => self.composite_width(),
        }
    }

    fn composite_width(&self) -> usize {
        match self {
            Self::Parts(parts) => {
                parts.iter().fold(0, |sum, (_, part)| part.width().saturating_add(sum))
            }
            Self::Stack { frames, of } => of.width().saturating_mul(*frames),
            Self::Box { shape, .. }
            | Self::Bytes { shape, .. }
            | Self::MultiDiscrete { shape, .. } => {
                shape.iter().copied().fold(1, usize::saturating_mul)
            }
            Self::Discrete(_) => 1,
        }
    }

    /// The dimensions of one observation: none for a single number, and one for parts.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Discrete(_) => Vec::new(),
            Self::Box { shape, .. }
            | Self::Bytes { shape, .. }
            | Self::MultiDiscrete { shape, .. } => shape.clone(),
            Self::Parts(_) => vec![self.width()],
            Self::Stack { frames, of } => [vec![*frames], of.shape()].concat(),
        }
    }

    /// The space of what the environment gives, and how many of those make an observation.
    pub fn frames(&self) -> (&Self, usize) {
        match self {
            Self::Stack { frames, of } => (of, *frames),
            _ => (self, 1),
        }
    }

    /// The space of this many of its observations together.
    pub fn stacked(&self, frames: usize) -> Self {
        if frames == 1 { self.clone() } else { Self::Stack { frames, of: Box::new(self.clone()) } }
    }

    /// The fields of one frame.
    pub(crate) fn fields(&self) -> Vec<Field<'_>> {
        let Self::Parts(parts) = self.frames().0 else {
            return vec![Field { space: self.frames().0, start: 0 }];
        };
        let (mut fields, mut offset) = (Vec::new(), 0);
        for (_, part) in parts {
            fields.extend(
                part.fields().into_iter().map(|own| Field { start: offset + own.start, ..own }),
            );
            offset += part.width();
        }
        fields
    }

    /// Each number's lowest and highest value.
    pub(crate) fn bounds(&self) -> [Vec<f32>; 2] {
        let of_field = |field: Field, end: usize| match field.space {
            Self::Discrete(_) | Self::MultiDiscrete { .. } => field
                .space
                .categories()
                .iter()
                .map(|set| set.number(end * (set.n - 1)) as f32)
                .collect(),
            Self::Box { low, high, .. } => [low, high][end].clone(),
            Self::Bytes { max, .. } => vec![[0.0, f32::from(*max)][end]; field.space.width()],
            Self::Parts(_) | Self::Stack { .. } => unreachable!("a field has no parts"),
        };
        [0, 1].map(|end| {
            let frame: Vec<f32> =
                self.fields().into_iter().flat_map(|field| of_field(field, end)).collect();
            frame.repeat(self.frames().1)
        })
    }

    /// The sets of a field whose numbers are names, not amounts.
    pub(crate) fn categories(&self) -> &[Discrete] {
        match self {
            Self::Discrete(set) => std::slice::from_ref(set),
            Self::MultiDiscrete { sets, .. } => sets,
            _ => &[],
        }
    }

    /// Each number's set, if all are discrete.
    pub(crate) fn sets(&self) -> Option<Vec<Discrete>> {
        let sets = |Field { space, .. }| match space {
            Self::Bytes { max: 1, shape } if shape.len() == 1 && shape[0] <= MAX_SWITCHES => {
                Some(vec![Discrete::new(2); shape[0]])
            }
            _ => Some(space.categories().to_vec()).filter(|sets| !sets.is_empty()),
        };
        let frame: Vec<_> = self.fields().into_iter().map(sets).collect::<Option<_>>()?;
        Some(frame.concat().repeat(self.frames().1))
    }

    fn validate(&self) -> Result<()> {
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
            Self::Parts(parts) => parts.iter().try_for_each(|(_, part)| validate_part(part))?,
            Self::Stack { frames, of } => {
                ensure!(*frames > 1, "a stack needs at least two frames");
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
            Self::Discrete(_) | Self::Box { .. } => check_each(observation, f32::is_finite, ""),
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
            Self::Parts(parts) => {
                let mut rest = observation;
                parts.iter().try_for_each(|(name, part)| {
                    let own = rest.split_off(..part.width()).unwrap_or_default();
                    part.check(own).map_err(|problem| format!("in `{name}`, {problem}"))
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

/// Tells apart spaces that one policy cannot serve. A stack of arrays reads as one array.
impl fmt::Display for Space {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (shape, (frame, frames)) = (self.shape(), self.frames());
        match frame {
            Self::Box { .. } => write!(formatter, "observations of shape {shape:?}"),
            Self::Bytes { .. } => write!(formatter, "bytes of shape {shape:?}"),
            _ if frames > 1 => write!(formatter, "{frames} frames of {frame}"),
            Self::Discrete(set) => write!(formatter, "{} states from {}", set.n, set.start),
            Self::MultiDiscrete { sets, .. } => {
                let sets: Vec<_> = sets.iter().map(|set| set.start..set.number(set.n)).collect();
                write!(formatter, "whole numbers in {sets:?}")
            }
            Self::Parts(parts) => {
                let parts: Vec<_> =
                    parts.iter().map(|(name, part)| format!("{name}: {part}")).collect();
                write!(formatter, "{{{}}}", parts.join(", "))
            }
            Self::Stack { .. } => frame.fmt(formatter),
        }
    }
}
