//! A network that only predicts, with all that lies before and after it.

use qlambda_nn::{Network, Workspace};
use serde::{Deserialize, Serialize};

use super::{head::Head, input::Input, scaling::Output};
use crate::space::Observed;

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
}

impl NetworkModel {
    /// Predicts with `network`, which is this model's own or another of its shape.
    pub fn predict(
        &self,
        network: &Network,
        observations: Observed,
        purpose: Purpose,
        scratch: &mut Scratch,
        values: &mut Vec<f64>,
    ) {
        let Surroundings { input, head, output } = &self.surroundings;
        let Scratch { workspace, prior_workspace, inputs, outputs } = scratch;
        let (numbers, bytes) = (input.packing.numbers, input.packing.pixel_bytes);
        let rows = observations
            .pixels
            .len()
            .checked_div(bytes)
            .unwrap_or_else(|| observations.numbers.len() / numbers);
        let at_once = if bytes > 0 && purpose == Purpose::Values { IMAGES_AT_ONCE } else { rows };
        outputs.clear();
        for first in (0..rows).step_by(at_once.max(1)) {
            let part = observations.rows(first..rows.min(first + at_once), numbers, bytes);
            let (input, start) = (input.apply(part, inputs), outputs.len());
            outputs.extend_from_slice(network.forward(input, workspace));
            if let Some(prior) = &self.prior {
                let pairs = outputs[start..].iter_mut().zip(prior.forward(input, prior_workspace));
                pairs.for_each(|(output, prior)| *output += prior);
            }
        }
        head.forward(outputs);
        let in_reward_units = |value: f32| f64::from(value) * output.unit + output.offset;
        values.clear();
        match head.width() {
            1 => values.extend(outputs.iter().map(|&value| in_reward_units(value))),
            width => values.extend(
                outputs.chunks_exact(width).map(|outputs| in_reward_units(head.value(outputs))),
            ),
        }
    }
}
