//! Weights that only predict, and the specs that give them their shape.

use serde::{Deserialize, Serialize};

use super::{
    LinearModel, NetworkModel, NetworkSpec,
    network_model::{Purpose, Scratch},
};
use crate::{
    Result, Space, UserError,
    base::{
        actions::Mask,
        space::{MemorySpec, Observations, Observed, Packing, Past},
        state::{State, Stateful, join, misfit},
    },
    parts::features::{Active, Encoder},
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ModelSpec {
    Linear {
        features: Encoder,
        outputs: usize,
        /// Added to every value.
        offset: f64,
    },
    Network(Box<NetworkSpec>),
}

impl ModelSpec {
    /// Whether it takes the observations of `space`, and gives this many values for each.
    pub fn fits(&self, space: &Space, values: usize) -> bool {
        match self {
            Self::Linear { features, outputs, .. } => *outputs == values && features.fits(space),
            Self::Network(spec) => spec.fits(space) && spec.actions(space) == values,
        }
    }
}

#[derive(Clone)]
pub(crate) enum Model {
    Linear(LinearModel),
    Network(Box<NetworkModel>),
}

/// The memory that a [`Model`] predicts in.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModelScratch {
    active: Vec<Active>,
    packed: Observations,
    network: Scratch,
    pairs: Vec<f64>,
}

impl Model {
    /// From checked observations of `[row, number]` to values of `[row, action]`. Only factored actions and
    /// candidates have values that depend on the `masks`, and only a model with [`memory`](Self::memory) takes a `past`.
    pub fn predict(
        &self,
        observations: &[f32],
        masks: Mask,
        past: Option<&Past>,
        scratch: &mut ModelScratch,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        match self {
            Self::Linear(model) => model.predict(observations, &mut scratch.active, values),
            Self::Network(model) => {
                let ModelScratch { packed, network: scratch, pairs, .. } = scratch;
                let packed =
                    Observed { past, ..model.input.packing.pack(observations, masks, packed) };
                if model.readout.structure.is_none() {
                    return model.predict(&model.network, packed, Purpose::Values, scratch, values);
                }
                let shape = [observations.len() / model.input.packing.width(), model.actions()];
                model.view.unwrap_or_default().decide_best(masks, shape, values, |levels| {
                    model.decide(&model.network, packed, (levels, Purpose::Values), scratch, pairs)
                });
                Ok(())
            }
        }
    }

    pub fn memory(&self) -> Option<&MemorySpec> {
        if let Self::Network(model) = self { model.input.spec.memory.as_ref() } else { None }
    }

    /// Writes its state after each sequence of the last prediction.
    pub fn last_states(&self, scratch: &mut ModelScratch, states: &mut Vec<f32>) {
        if let Self::Network(model) = self {
            model.network.last_states(&mut scratch.network.workspace, states);
        }
    }

    /// Makes it take the observations of `space`, whose lists have other capacities.
    pub fn resize(&mut self, space: &Space) {
        if let Self::Network(model) = self {
            model.input.packing = Packing::new(space, Vec::new(), model.input.spec.candidates);
        }
    }

    pub fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        match self {
            Self::Linear(model) => model.save(name, state),
            Self::Network(model) => model.save(name, state),
        }
        state.put_spec(&join(name, "model"), &self.spec());
    }

    pub fn spec(&self) -> ModelSpec {
        match self {
            Self::Linear(model) => model.spec(),
            Self::Network(model) => model.spec(),
        }
    }

    /// Reads a model that gives this many values for each observation of `space`.
    pub fn read(name: &str, state: &mut State, space: &Space, values: usize) -> Result<Self> {
        match state.take_spec::<ModelSpec>(&join(name, "model"))? {
            spec if !spec.fits(space, values) => Err(misfit(&join(name, "model"))),
            ModelSpec::Linear { features: encoder, outputs, offset } => {
                let mut model = LinearModel {
                    encoder,
                    width: space.width(),
                    outputs,
                    offset,
                    weights: Vec::new(),
                };
                model.load(name, state).map(|()| Self::Linear(model))
            }
            ModelSpec::Network(spec) => {
                Ok(Self::Network(Box::new(NetworkModel::read(*spec, space, name, state)?)))
            }
        }
    }
}

/// Writes the mean of what `predict` gives for each of `count` estimators.
#[inline]
pub(crate) fn predict_mean(
    count: usize,
    mean: &mut Vec<f64>,
    spare: &mut Vec<f64>,
    mut predict: impl FnMut(usize, &mut Vec<f64>) -> Result<(), UserError>,
) -> Result<(), UserError> {
    predict(0, mean)?;
    for index in 1..count {
        predict(index, spare)?;
        mean.iter_mut()
            .zip(&*spare)
            .for_each(|(mean, value)| *mean += (value - *mean) / (index + 1) as f64);
    }
    Ok(())
}
