//! The kernels against independent references.

mod convolutions;
mod dense;

use proptest::test_runner::{Config, RngSeed};
use qlambda_nn::LayerValues;

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Weights then biases of each layer, in one vector.
fn flatten(layers: &[LayerValues]) -> Vec<f64> {
    layers.iter().flat_map(|l| l.weights.iter().chain(&l.biases)).map(|&x| f64::from(x)).collect()
}
