//! Weights with learned noise, factorised by input and output (Fortunato et al., 2018).
//! As in that paper, convolutions get none.

use std::sync::Arc;

use qlambda_nn::{Network, Optimizer, ParameterBuffer, device::Device};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::parameters;
use crate::{
    Result,
    base::{
        random::Rng,
        state::{Part, State, Stateful, join},
    },
};

/// The noise of one copy of a network.
#[derive(Clone)]
pub(super) struct Noise {
    /// The deviation of each parameter, laid out as a network.
    pub deviations: Network,
    draw: ParameterBuffer,
    /// The mean weights with the current draw added.
    pub sampled: Network,
    rng: Rng,
}

impl Noise {
    /// Each deviation starts at `scale` over the root of its layer's inputs.
    pub fn new(means: &Network, scale: f32, rng: &mut Rng) -> Self {
        let deviations = Network::new(means.graph(), || 0.5 + scale / 2.0);
        let mut noise = Self {
            deviations,
            draw: means.zeros(),
            sampled: means.clone(),
            rng: Rng::from_rng(rng),
        };
        noise.resample(means);
        noise
    }

    /// Follows the deviations and the `means`, which have moved already. The draw is applied again,
    /// since a device rounds it differently and a resumed run must equal an unbroken one.
    pub fn move_to(&mut self, device: Option<&Arc<dyn Device>>, means: &Network) {
        self.draw.move_to(device);
        self.sampled.move_to(device);
        self.refresh(means);
    }

    pub fn resample(&mut self, means: &Network) {
        means.fill_with_outer_products(&mut self.draw, || {
            let normal: f32 = self.rng.sample(StandardNormal);
            normal.abs().sqrt().copysign(normal)
        });
        self.refresh(means);
    }

    /// Applies the same draw to weights that have changed.
    pub fn refresh(&mut self, means: &Network) {
        let deviations = self.deviations.parameters();
        self.sampled.parameters_mut().assign_product_sum(
            means.parameters(),
            deviations,
            &self.draw,
        );
    }

    /// Steps the deviations, given the gradient of the sampled weights, which it uses up.
    pub fn step(
        &mut self,
        optimizer: &mut Optimizer,
        parameter_gradient: &mut ParameterBuffer,
        rate: f32,
    ) {
        parameter_gradient.multiply(&self.draw);
        optimizer.step(&mut self.deviations, parameter_gradient, -1.0, rate);
    }
}

/// After loading, `sampled` needs a [`refresh`](Noise::refresh).
impl Stateful for Noise {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        self.deviations.save(&join(name, "deviations"), state);
        parameters::put(self.deviations.graph().to_arrays(&self.draw), &join(name, "draw"), state);
        self.rng.save(&join(name, "rng"), state);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        self.draw = parameters::take(self.sampled.graph(), &join(name, "draw"), state)?;
        self.deviations.load(&join(name, "deviations"), state)?;
        self.rng.load(&join(name, "rng"), state)
    }
}

impl Part for Noise {}
