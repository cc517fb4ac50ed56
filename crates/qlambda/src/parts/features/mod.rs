//! From an observation to the features of a linear model.

mod forest;
mod fourier;
mod lookup;
mod tiles;
mod unit;

use std::sync::Arc;

pub(crate) use forest::{Bins, Forest, MAX_DEPTH, Question};
pub(crate) use fourier::Fourier;
pub(crate) use lookup::Lookup;
use serde::{Deserialize, Serialize};
pub(crate) use tiles::{TILE, Tiles};
pub(crate) use unit::Unit;

use crate::{BadOutput, Discrete, Result, Space, UserError, base::error::ensure};

/// Features of the user's own, for a linear approximator.
pub trait Features: Send + Sync {
    /// How many features there are.
    fn count(&self) -> usize;

    /// Calls `emit` with the index and the value of each feature that is not zero, once each.
    fn encode(
        &self,
        observation: &[f32],
        emit: &mut dyn FnMut(usize, f64),
    ) -> Result<(), UserError>;
}

/// A feature that is not zero. Only these are ever listed, so cost follows their number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Active {
    pub index: usize,
    pub value: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Encoder {
    /// One feature for each state, which makes the model a table.
    OneHot(Discrete),
    /// The same, with a state for each combination of several discrete numbers.
    Joint(Vec<Discrete>),
    /// The observation's own numbers.
    Raw {
        width: usize,
    },
    /// Given features, `[state][feature]`.
    Rows {
        states: Discrete,
        rows: Vec<Vec<f64>>,
    },
    /// One feature for each distinct observation of a dataset.
    Lookup(Lookup),
    /// Each number from -1 to 1 across its bounds, and a constant.
    Scaled(Vec<Unit>),
    Tiles(Tiles),
    Fourier(Fourier),
    Forest(Arc<Forest>),
    Function {
        count: usize,
        #[serde(skip)]
        function: Option<Arc<dyn Features>>,
    },
}

impl Encoder {
    pub fn scaled(low: &[f32], high: &[f32]) -> Self {
        Self::Scaled(Unit::for_bounds(low, high))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::OneHot(states) => states.n,
            Self::Joint(sets) => sets.iter().fold(1, |count, set| set.n.saturating_mul(count)),
            Self::Raw { width } => *width,
            Self::Rows { rows, .. } => rows.first().map_or(0, Vec::len),
            Self::Lookup(table) => table.count(),
            Self::Scaled(units) => units.len() + 1,
            Self::Tiles(tiles) => tiles.count(),
            Self::Fourier(fourier) => fourier.count(),
            Self::Forest(forest) => forest.sizes().sum(),
            Self::Function { count, .. } => *count,
        }
    }

    /// Whether one that was read from a file can encode every observation of `space`.
    pub fn fits(&self, space: &Space) -> bool {
        let width = space.width();
        match self {
            Self::OneHot(states) => *space == Space::Discrete(*states),
            Self::Joint(sets) => space.sets().as_ref() == Some(sets),
            Self::Raw { width: expected } => *expected == width,
            Self::Rows { states, rows } => {
                (space, rows.len()) == (&Space::Discrete(*states), states.n)
                    && rows.iter().all(|row| row.len() == self.count())
            }
            Self::Lookup(Lookup { states, scales }) => {
                !states.is_empty() && states.iter().chain([scales]).all(|row| row.len() == width)
            }
            Self::Scaled(units) => units.len() == width,
            Self::Tiles(tiles) => tiles.fits(width),
            Self::Fourier(Fourier { units, waves }) => {
                let mut frequencies = waves.iter().flat_map(|wave| &wave.frequencies);
                units.len() == width && frequencies.all(|&(dimension, _)| dimension < width)
            }
            Self::Forest(forest) => forest.fits(space),
            Self::Function { .. } => true,
        }
    }

    /// Whether every feature is 0 or 1.
    pub fn is_binary(&self) -> bool {
        match self {
            Self::Rows { rows, .. } => rows.iter().flatten().all(|&x| x == 0.0 || x == 1.0),
            _ => {
                matches!(self, Self::OneHot(_) | Self::Joint(_) | Self::Lookup(_) | Self::Tiles(_))
            }
        }
    }

    /// How large the squared length of the features may get, where that is known to be over 1.
    pub fn squared_length(&self, space: &Space) -> f64 {
        let bound = |(low, high): (&f32, &f32)| {
            Some(low.abs().max(high.abs())).filter(|&size| size < unit::NO_BOUND).unwrap_or(3.0)
        };
        match (self, space) {
            (Self::Raw { .. }, _) => {
                let [low, high] = space.bounds();
                low.iter().zip(&high).map(|pair| f64::from(bound(pair)).powi(2)).sum()
            }
            (Self::Rows { rows, .. }, _) => {
                rows.iter().map(|row| row.iter().map(|x| x * x).sum()).fold(0.0, f64::max)
            }
            _ => 1.0,
        }
        .max(1.0)
    }

    /// Multiplies the learning rate, so that a rate of 1 just removes an error.
    pub fn rate_scale(&self) -> f64 {
        match self {
            Self::Scaled(units) => 1.0 / (units.len() + 1) as f64,
            Self::Tiles(tiles) => 1.0 / tiles.tilings() as f64,
            _ => 1.0,
        }
    }

    /// Appends the features of one observation to `active`.
    pub fn encode(&self, observation: &[f32], active: &mut Vec<Active>) -> Result<(), UserError> {
        match self {
            Self::OneHot(states) => {
                active.push(Active { index: states.observed(observation[0]), value: 1.0 })
            }
            Self::Joint(sets) => {
                let digits = sets.iter().zip(observation);
                let index = digits.fold(0, |index, (set, &x)| index * set.n + set.observed(x));
                active.push(Active { index, value: 1.0 })
            }
            Self::Raw { .. } => push_nonzero(observation.iter().map(|&x| x.into()), active),
            Self::Rows { states, rows } => {
                push_nonzero(rows[states.observed(observation[0])].iter().copied(), active);
            }
            Self::Lookup(table) => {
                active.push(Active { index: table.find(observation), value: 1.0 })
            }
            Self::Scaled(units) => push_nonzero(
                units
                    .iter()
                    .zip(observation)
                    .map(|(unit, &x)| 2.0 * unit.apply(x) - 1.0)
                    .chain([1.0]),
                active,
            ),
            Self::Tiles(tiles) => tiles.encode(observation, active),
            Self::Fourier(fourier) => fourier.encode(observation, active),
            Self::Forest(forest) => forest.encode(observation, active),
            Self::Function { count, function } => {
                let (function, first) =
                    (function.as_ref().ok_or("`features` is missing")?, active.len());
                function.encode(observation, &mut |index, value| {
                    active.push(Active { index, value })
                })?;
                let is_bad =
                    |feature: &&Active| feature.index >= *count || !feature.value.is_finite();
                if let Some(Active { index, value }) = active[first..].iter().find(is_bad) {
                    let problem = format!(
                        "`features` gave {value} at index {index}, but there are {count} and each must be finite"
                    );
                    return Err(BadOutput(problem).into());
                }
            }
        }
        Ok(())
    }

    /// Puts back the function that a file could not hold.
    pub fn attach(&mut self, given: Option<&Arc<dyn Features>>) -> Result<()> {
        if let Self::Function { count, function } = self {
            let fits = given.is_some_and(|features| features.count() == *count);
            ensure!(
                fits,
                "this was trained on {count} features from a function; pass the same `features` again"
            );
            *function = given.cloned();
        }
        Ok(())
    }
}

fn push_nonzero(values: impl Iterator<Item = f64>, active: &mut Vec<Active>) {
    let features = values.enumerate().map(|(index, value)| Active { index, value });
    active.extend(features.filter(|feature| feature.value != 0.0));
}
