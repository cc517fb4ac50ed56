//! A network that only predicts, with its preprocessing and its head.

use std::collections::VecDeque;

use qlambda_nn::{Graph, Network, Op, Workspace, device::Pending};
use serde::{Deserialize, Serialize};

use super::{Input, ModelSpec, parameters};
use crate::{
    Result, Space, UserError,
    base::{
        device::require_working,
        space::{Observed, Packing, Picture},
        state::{State, Stateful, join, stateful},
    },
    parts::heads::{Readout, Scale},
};

/// Images that go through a network at once, unless a backward pass needs all their activations.
const IMAGES_AT_ONCE: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NetworkSpec {
    /// The parts of the observation that are images.
    pub pictures: Vec<Picture>,
    /// Whether inputs are standardised by their running moments.
    pub normalizes: bool,
    pub graph: Graph,
    /// A random network that never learns, whose outputs are added (Osband et al., 2018).
    pub prior: Option<Graph>,
    pub readout: Readout,
}

impl NetworkSpec {
    pub fn input(&self, space: &Space) -> Input {
        Input::new(space, &Packing::new(space, self.pictures.clone()), self.normalizes)
    }

    pub fn fits(&self, space: &Space) -> bool {
        let inputs = || {
            let images = self.pictures.iter().map(|picture| Op::Image(picture.image));
            images.chain(Some(self.input(space).width).filter(|&width| width > 0).map(Op::Vector))
        };
        let fits = |graph: &Graph| {
            graph.outputs() == self.readout.network_outputs() && graph.inputs().eq(inputs())
        };
        self.pictures.is_sorted_by(|a, b| a.start < b.start)
            && self.pictures.iter().all(|picture| picture.is_in(space))
            && self.readout.head().support().is_none_or(|support| support.is_valid())
            && self.prior.iter().chain([&self.graph]).all(fits)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Values,
    /// A backward pass may follow.
    Learning,
}

#[derive(Clone)]
pub(crate) struct NetworkModel {
    pub input: Input,
    pub network: Network,
    pub prior: Option<Network>,
    pub readout: Readout,
    pub scale: Scale,
}

stateful!(NetworkModel; "input": input, "": network, "prior": prior, "unit": scale.unit, "offset": scale.offset);

#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    pub workspace: Workspace,
    prior_workspace: Workspace,
    /// The last prediction's `[row, input]`, unless those were its observations' own numbers.
    pub inputs: Vec<f32>,
    /// The last prediction's `[row, action, width]`.
    pub outputs: Vec<f32>,
    enqueued: VecDeque<Enqueued>,
}

/// A prediction that a device is making.
#[derive(Clone, Debug, Default)]
struct Enqueued {
    /// The outputs of the network and of its prior, for each part of the rows.
    parts: Vec<(Pending, Option<Pending>)>,
    /// The factor and the shift, if Pop-Art has changed the last layer since.
    rescaling: Option<[f32; 2]>,
}

impl Scratch {
    pub fn rescale_enqueued(&mut self, factor: f32, shift: f32) {
        self.enqueued.iter_mut().for_each(|enqueued| enqueued.rescaling = Some([factor, shift]));
    }
}

impl Enqueued {
    fn collect(self, readout: &Readout, outputs: &mut Vec<f32>) {
        for (learned, prior) in self.parts {
            append_sum(outputs, &learned.synchronize(), prior.map(Pending::synchronize).as_deref());
        }
        if let Some([factor, shift]) = self.rescaling {
            for (index, output) in (0..readout.network_outputs()).cycle().zip(outputs) {
                *output = factor * *output + if readout.shifts_values(index) { shift } else { 0.0 };
            }
        }
    }
}

#[inline]
fn append_sum(outputs: &mut Vec<f32>, learned: &[f32], prior: Option<&[f32]>) {
    match prior {
        None => outputs.extend_from_slice(learned),
        Some(prior) => {
            outputs.extend(learned.iter().zip(prior).map(|(learned, prior)| learned + prior))
        }
    }
}

impl NetworkModel {
    pub fn spec(&self) -> ModelSpec {
        ModelSpec::Network(Box::new(NetworkSpec {
            pictures: self.input.packing.pictures.clone(),
            normalizes: self.input.normalizes,
            graph: self.network.graph().clone(),
            prior: self.prior.as_ref().map(|prior| prior.graph().clone()),
            readout: self.readout.clone(),
        }))
    }

    pub(super) fn read(
        spec: NetworkSpec,
        space: &Space,
        name: &str,
        state: &mut State,
    ) -> Result<Self> {
        let mut input = spec.input(space);
        input.load(&join(name, "input"), state)?;
        let prior =
            spec.prior.map(|graph| parameters::take_network(&graph, &join(name, "prior"), state));
        Ok(Self {
            input,
            prior: prior.transpose()?,
            network: parameters::take_network(&spec.graph, name, state)?,
            readout: spec.readout,
            scale: Scale {
                unit: state.read(&join(name, "unit"))?,
                offset: state.read(&join(name, "offset"))?,
            },
        })
    }

    /// The rows that go through the network together.
    #[inline]
    fn parts<'a>(&self, all: Observed<'a>, purpose: Purpose) -> impl Iterator<Item = Observed<'a>> {
        let Packing { numbers, pixel_bytes: bytes, .. } = self.input.packing;
        let rows =
            all.pixels.len().checked_div(bytes).unwrap_or_else(|| all.numbers.len() / numbers);
        let at_once = if bytes > 0 && purpose == Purpose::Values { IMAGES_AT_ONCE } else { rows };
        let part = move |first: usize| all.rows(first..rows.min(first + at_once), numbers, bytes);
        (0..rows).step_by(at_once.max(1)).map(part)
    }

    /// Asks the device of `network` for what a later [`predict`](Self::predict) gives.
    pub(super) fn enqueue(
        &self,
        network: &Network,
        observations: Observed,
        purpose: Purpose,
        scratch: &mut Scratch,
    ) {
        let Scratch { workspace, prior_workspace, inputs, enqueued, .. } = scratch;
        let enqueue = |part| {
            let input = self.input.apply(part, inputs);
            let prior =
                self.prior.as_ref().and_then(|prior| prior.enqueue_forward(input, prior_workspace));
            Some((network.enqueue_forward(input, workspace)?, prior))
        };
        let parts = self.parts(observations, purpose).filter_map(enqueue).collect();
        enqueued.push_back(Enqueued { parts, rescaling: None });
    }

    /// Predicts with `network`, which is this model's own or another of its shape.
    pub(super) fn predict(
        &self,
        network: &Network,
        observations: Observed,
        purpose: Purpose,
        scratch: &mut Scratch,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        if network.device().is_some() && scratch.enqueued.is_empty() {
            self.enqueue(network, observations, purpose, scratch);
        }
        let Scratch { workspace, prior_workspace, inputs, outputs, enqueued } = scratch;
        outputs.clear();
        if let Some(enqueued) = enqueued.pop_front() {
            enqueued.collect(&self.readout, outputs);
            require_working(network.device())?;
        } else {
            for part in self.parts(observations, purpose) {
                let input = self.input.apply(part, inputs);
                let prior = self.prior.as_ref().map(|prior| prior.forward(input, prior_workspace));
                append_sum(outputs, network.forward(input, workspace), prior);
            }
        }
        self.readout.forward(outputs, self.scale, values);
        Ok(())
    }
}
