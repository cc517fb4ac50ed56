//! Weights with learned noise, factorised by input and output (Fortunato et al., 2018).
//! As in that paper, convolutions get none.

use std::sync::Arc;

use qlambda_nn::{Floats, Network, Optimizer, device::Device};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::random::Rng;

/// The noise of one copy of a network.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Noise {
    /// The deviation of each parameter, laid out as a network.
    pub deviations: Network,
    draw: Floats,
    /// The mean weights with the current draw added.
    pub sampled: Network,
    rng: Rng,
}

impl Noise {
    /// Each deviation starts at `scale` over the root of its layer's inputs.
    pub fn new(means: &Network, scale: f32, rng: &mut Rng) -> Self {
        let deviations = Network::new(means.architecture(), || 0.5 + scale / 2.0);
        let mut noise = Self {
            deviations,
            draw: means.zeros(),
            sampled: means.clone(),
            rng: Rng::from_rng(rng),
        };
        noise.redraw(means);
        noise
    }

    pub fn move_to(&mut self, device: Option<&Arc<dyn Device>>) {
        self.deviations.move_to(device);
        self.draw.move_to(device);
        self.sampled.move_to(device);
    }

    pub fn redraw(&mut self, means: &Network) {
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
    pub fn step(&mut self, optimizer: &mut Optimizer, ascent: &mut Floats, rate: f32) {
        ascent.multiply(&self.draw);
        optimizer.step(&mut self.deviations, ascent, -1.0, rate);
    }
}
