//! A network that only predicts, with all that lies before and after it.

use std::{collections::VecDeque, sync::Arc};

use qlambda_nn::{
    Network, Workspace,
    device::{Device, Promise},
};
use serde::{Deserialize, Serialize};

use super::{head::Head, input::Input, scaling::Output};
use crate::{
    UserError,
    device::require_working,
    space::{Observed, Packing},
};

/// Images that go through a network at once, unless a backward pass needs all their activations.
const IMAGES_AT_ONCE: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Values,
    /// A backward pass may follow.
    Learning,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NetworkModel {
    pub surroundings: Surroundings,
    pub network: Network,
    /// A random network that never learns, whose outputs are added (Osband et al., 2018).
    pub prior: Option<Network>,
}

/// Everything of a [`NetworkModel`] but its weights.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Surroundings {
    pub input: Input,
    pub head: Head,
    pub output: Output,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scratch {
    pub workspace: Workspace,
    prior_workspace: Workspace,
    /// The plain inputs of the last prediction, unless they were its observations' own numbers.
    pub inputs: Vec<f32>,
    /// The head's outputs of the last prediction.
    pub outputs: Vec<f32>,
    announced: VecDeque<Announced>,
}

/// A prediction that a device is making.
#[derive(Clone, Debug, Default)]
struct Announced {
    /// The outputs of the network and of its prior, for each part of the rows.
    parts: Vec<(Promise, Option<Promise>)>,
    /// The factor and the shift, if Pop-Art has changed the last layer since.
    rescaling: Option<[f32; 2]>,
}

impl Scratch {
    pub fn rescale_announced(&mut self, factor: f32, shift: f32) {
        self.announced.iter_mut().for_each(|own| own.rescaling = Some([factor, shift]));
    }
}

impl Announced {
    fn collect(self, head: &Head, outputs: &mut Vec<f32>) {
        for (own, prior) in self.parts {
            append_sum(outputs, &own.wait(), prior.map(Promise::wait).as_deref());
        }
        if let Some([factor, shift]) = self.rescaling {
            for (index, output) in (0..head.network_outputs()).cycle().zip(outputs) {
                *output = factor * *output + if head.shifts_values(index) { shift } else { 0.0 };
            }
        }
    }
}

#[inline]
fn append_sum(outputs: &mut Vec<f32>, own: &[f32], prior: Option<&[f32]>) {
    match prior {
        None => outputs.extend_from_slice(own),
        Some(prior) => outputs.extend(own.iter().zip(prior).map(|(own, prior)| own + prior)),
    }
}

impl NetworkModel {
    pub fn move_to(&mut self, device: Option<&Arc<dyn Device>>) {
        self.prior.iter_mut().chain([&mut self.network]).for_each(|own| own.move_to(device));
    }

    /// The rows that go through the network together.
    #[inline]
    fn parts<'a>(&self, all: Observed<'a>, purpose: Purpose) -> impl Iterator<Item = Observed<'a>> {
        let Packing { numbers, pixel_bytes: bytes, .. } = self.surroundings.input.packing;
        let rows =
            all.pixels.len().checked_div(bytes).unwrap_or_else(|| all.numbers.len() / numbers);
        let at_once = if bytes > 0 && purpose == Purpose::Values { IMAGES_AT_ONCE } else { rows };
        let part = move |first: usize| all.rows(first..rows.min(first + at_once), numbers, bytes);
        (0..rows).step_by(at_once.max(1)).map(part)
    }

    /// Asks the device of `network` for what a later [`predict`](Self::predict) gives.
    pub fn announce(
        &self,
        network: &Network,
        observations: Observed,
        purpose: Purpose,
        scratch: &mut Scratch,
    ) {
        let Scratch { workspace, prior_workspace, inputs, announced, .. } = scratch;
        let ask = |part| {
            let input = self.surroundings.input.apply(part, inputs);
            let prior = self.prior.as_ref().and_then(|prior| prior.ask(input, prior_workspace));
            Some((network.ask(input, workspace)?, prior))
        };
        let parts = self.parts(observations, purpose).filter_map(ask).collect();
        announced.push_back(Announced { parts, rescaling: None });
    }

    /// Predicts with `network`, which is this model's own or another of its shape.
    pub fn predict(
        &self,
        network: &Network,
        observations: Observed,
        purpose: Purpose,
        scratch: &mut Scratch,
        values: &mut Vec<f64>,
    ) -> Result<(), UserError> {
        if network.device().is_some() && scratch.announced.is_empty() {
            self.announce(network, observations, purpose, scratch);
        }
        let Surroundings { input, head, output } = &self.surroundings;
        let Scratch { workspace, prior_workspace, inputs, outputs, announced } = scratch;
        outputs.clear();
        if let Some(announced) = announced.pop_front() {
            announced.collect(head, outputs);
            require_working(network.device())?;
        } else {
            for part in self.parts(observations, purpose) {
                let input = input.apply(part, inputs);
                let prior = self.prior.as_ref().map(|prior| prior.forward(input, prior_workspace));
                append_sum(outputs, network.forward(input, workspace), prior);
            }
        }
        head.forward(outputs);
        let in_reward_units = |value: f32| f64::from(value) * output.unit + output.offset;
        values.clear();
        match head.distribution() {
            None => values.extend(outputs.iter().map(|&value| in_reward_units(value))),
            Some(own) => values.extend(
                outputs.chunks_exact(own.width()).map(|outputs| in_reward_units(own.mean(outputs))),
            ),
        }
        Ok(())
    }
}
