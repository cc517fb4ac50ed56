//! What observations and actions look like.

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure, invalid};

/// Observations travel as `f32`, which holds whole numbers exactly up to this size.
const MAX_WHOLE: u64 = 1 << 24;
const MAX_OBSERVATION_WIDTH: usize = 1 << 22;
const MAX_ACTIONS: usize = 1 << 16;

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
/// floats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Space {
    /// One whole number.
    Discrete(Discrete),
    /// An array of numbers, flattened with the last index running fastest.
    Box {
        /// The array's dimensions.
        shape: Vec<usize>,
        /// Each number's lower bound; `f32::MIN` stands for none.
        low: Vec<f32>,
        /// Each number's upper bound; `f32::MAX` stands for none.
        high: Vec<f32>,
    },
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

    /// Floats in one observation.
    pub fn width(&self) -> usize {
        match self {
            Self::Discrete(_) => 1,
            Self::Box { low, .. } => low.len(),
        }
    }

    /// The dimensions of one observation; none for a single number.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Discrete(_) => &[],
            Self::Box { shape, .. } => shape,
        }
    }

    /// Says what is wrong with one observation. A `Box`'s bounds are not enforced, since many
    /// environments overstep theirs.
    pub(crate) fn check(&self, observation: &[f32]) -> Result<(), String> {
        if observation.len() != self.width() {
            let (found, expected) = (observation.len(), self.width());
            return Err(format!(
                "the observation has {found} numbers, but its space has {expected}"
            ));
        }
        if let Some(at) = observation.iter().position(|x| !x.is_finite()) {
            return Err(format!("the observation holds {} at index {at}", observation[at]));
        }
        match (self, observation[0]) {
            (Self::Discrete(set), x) if x != (x as i64) as f32 || set.index(x as i64).is_none() => {
                let (first, last) = (set.start, set.number(set.n - 1));
                Err(format!("the observation {x} is not a whole number from {first} to {last}"))
            }
            _ => Ok(()),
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

/// An environment's observation and action spaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spaces {
    /// What the agent sees.
    pub observations: Space,
    /// What the agent chooses from.
    pub actions: Discrete,
}

impl Spaces {
    /// Spaces whose actions are numbered from 0.
    pub const fn new(observations: Space, actions: usize) -> Self {
        Self { observations, actions: Discrete::new(actions) }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let actions = self.actions.n;
        ensure!(
            (1..=MAX_ACTIONS).contains(&actions),
            "there must be 1 to {MAX_ACTIONS} actions, not {actions}"
        );
        match &self.observations {
            Space::Discrete(Discrete { n, start }) => {
                let reach = start.unsigned_abs().saturating_add(*n as u64);
                ensure!(
                    *n > 0 && reach <= MAX_WHOLE,
                    "discrete observations must lie within ±{MAX_WHOLE}, but there are {n} from {start}"
                );
            }
            Space::Box { shape, low, high } => {
                let width = shape.iter().fold(1, |width: usize, &n| width.saturating_mul(n));
                ensure!(
                    (1..=MAX_OBSERVATION_WIDTH).contains(&width),
                    "an observation must have 1 to {MAX_OBSERVATION_WIDTH} numbers, not {width}"
                );
                ensure!(
                    low.len() == width && high.len() == width,
                    "the observation space needs {width} lower and upper bounds"
                );
                ensure!(
                    low.iter().zip(high).all(|(low, high)| low <= high),
                    "a lower bound of the observation space is above its upper bound, or NaN"
                );
            }
        }
        Ok(())
    }

    /// Says what is wrong with a mask from which an action is to be chosen.
    pub(crate) fn check_mask(&self, mask: &[bool]) -> Result<(), String> {
        self.check_mask_length(mask)?;
        if mask.contains(&true) { Ok(()) } else { Err("the action mask allows no action".into()) }
    }

    pub(crate) fn check_mask_length(&self, mask: &[bool]) -> Result<(), String> {
        let (found, actions) = (mask.len(), self.actions.n);
        if found == actions {
            Ok(())
        } else {
            Err(format!("the action mask has {found} entries, but there are {actions} actions"))
        }
    }

    /// Refuses an environment other than the one that an agent or a policy was made for.
    pub(crate) fn require_same(&self, other: &Self) -> Result<()> {
        let outline = |spaces: &Self| {
            let observations = match &spaces.observations {
                Space::Discrete(set) => format!("{} states from {}", set.n, set.start),
                Space::Box { shape, .. } => format!("observations of shape {shape:?}"),
            };
            format!("{observations} and {} actions from {}", spaces.actions.n, spaces.actions.start)
        };
        let (own, other) = (outline(self), outline(other));
        ensure!(own == other, "the environment has {other}, but the agent was made for {own}");
        Ok(())
    }
}
