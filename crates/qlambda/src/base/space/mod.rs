//! What observations and actions look like.

mod checks;
mod grid;
mod lists;
mod offered;
mod packing;
mod pair;
mod past;
mod picture;
mod shaping;
mod text;

use std::fmt;

pub(crate) use grid::ActionGrid;
pub(crate) use lists::ListField;
pub(crate) use packing::{Observations, Observed, Packing, hash_observation};
pub use pair::Spaces;
pub(crate) use past::{MemorySpec, Past};
pub(crate) use picture::Picture;
use serde::{Deserialize, Serialize};
pub(crate) use shaping::MAX_PLANNED_ACTIONS;
pub use shaping::Shaping;
pub use text::{TEXT_WIDTH, encode_text};

/// The key of the part of an observation that is its action mask.
pub(crate) const MASK_KEY: &str = "action_mask";
/// A longer row of switches has too many combinations to count as discrete.
const MAX_SWITCHES: usize = 64;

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
    #[inline]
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
    /// A list of rows: their count, then each row, and then unread room for more.
    Sequence {
        /// The most rows that fit. It sets no cost of learning, and a policy can be given another.
        capacity: usize,
        /// The space of each.
        of: Box<Space>,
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

    /// Lists of up to `capacity` of these.
    pub fn sequence(self, capacity: usize) -> Self {
        Self::Sequence { capacity, of: Box::new(self) }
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
            Self::Sequence { capacity, of } => {
                of.width().saturating_mul(*capacity).saturating_add(1)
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
            Self::Parts(_) | Self::Sequence { .. } => vec![self.width()],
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
                part.fields()
                    .into_iter()
                    .map(|inner| Field { start: offset + inner.start, ..inner }),
            );
            offset += part.width();
        }
        fields
    }

    /// The keys that lead to each field of a frame, joined by dots. One with no keys is `obs`.
    pub(crate) fn field_names(&self) -> Vec<String> {
        fn names(space: &Space, prefix: Option<&str>) -> Vec<String> {
            let Space::Parts(parts) = space else { return vec![prefix.unwrap_or("obs").into()] };
            let path = |key: &str| prefix.map_or(key.into(), |prefix| format!("{prefix}.{key}"));
            parts.iter().flat_map(|(key, part)| names(part, Some(&path(key)))).collect()
        }
        names(self.frames().0, None)
    }

    /// Each number's lowest and highest value.
    pub fn bounds(&self) -> [Vec<f32>; 2] {
        let of_field = |field: Field, end: usize| match field.space {
            Self::Discrete(_) | Self::MultiDiscrete { .. } => field
                .space
                .categories()
                .iter()
                .map(|set| set.number(end * (set.n - 1)) as f32)
                .collect(),
            Self::Box { low, high, .. } => [low, high][end].clone(),
            Self::Bytes { max, .. } => vec![[0.0, f32::from(*max)][end]; field.space.width()],
            Self::Sequence { capacity, of } => {
                [vec![(end * capacity) as f32], of.bounds()[end].repeat(*capacity)].concat()
            }
            Self::Parts(_) | Self::Stack { .. } => unreachable!("a field has no parts"),
        };
        [0, 1].map(|end| {
            let frame: Vec<f32> =
                self.fields().into_iter().flat_map(|field| of_field(field, end)).collect();
            frame.repeat(self.frames().1)
        })
    }

    /// Whether the number at this index of a frame is always a whole one.
    pub fn is_whole(&self, index: usize) -> bool {
        let field = self.fields().into_iter().rfind(|field| field.start <= index);
        field.is_some_and(|field| !matches!(field.space, Self::Box { .. } | Self::Sequence { .. }))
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
            Self::Sequence { capacity, of } => write!(formatter, "up to {capacity} rows of {of}"),
            Self::Stack { .. } => frame.fmt(formatter),
        }
    }
}
