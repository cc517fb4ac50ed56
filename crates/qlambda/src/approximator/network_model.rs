//! A network that only predicts, with all that lies before and after it.

use qlambda_nn::{Network, Workspace};
use serde::{Deserialize, Serialize};

use super::{
    head::Head,
    scaling::{Input, Output},
};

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
    inputs: Vec<f32>,
    /// The head's outputs of the last prediction.
    pub outputs: Vec<f32>,
}

impl NetworkModel {
    /// Predicts with `network`, which is this model's own or another of its shape.
    pub fn predict(
        &self,
        network: &Network,
        observations: &[f32],
        scratch: &mut Scratch,
        values: &mut Vec<f64>,
    ) {
        let Surroundings { input, head, output } = &self.surroundings;
        let Scratch { workspace, prior_workspace, inputs, outputs } = scratch;
        let input = input.apply(observations, inputs);
        network.forward(input, workspace).clone_into(outputs);
        if let Some(prior) = &self.prior {
            outputs
                .iter_mut()
                .zip(prior.forward(input, prior_workspace))
                .for_each(|(output, prior)| *output += prior);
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
