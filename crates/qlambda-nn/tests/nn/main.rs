//! The kernels against independent references.

mod convolutions;
mod decisions;
mod dense;
mod graphs;
mod recurrence;

use proptest::test_runner::{Config, RngSeed};
use qlambda_nn::NamedArray;

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Weights then biases of each layer, in one vector.
fn flatten(arrays: &[NamedArray]) -> Vec<f64> {
    arrays.iter().flat_map(|array| &array.values).map(|&x| f64::from(x)).collect()
}
