//! Random streams. Each purpose has its own, so that using one never shifts another.

use rand::SeedableRng;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

pub(crate) type Rng = rand_pcg::Pcg64Mcg;

/// The generator for one purpose within the run that has this seed.
pub(crate) fn stream(seed: u64, purpose: &str) -> Rng {
    Rng::from_seed(xxh3_128_with_seed(purpose.as_bytes(), seed).to_le_bytes())
}

/// A family of seeds, each a pure function of its index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seeds(u64);

impl Seeds {
    pub fn new(seed: u64, purpose: &str) -> Self {
        Self(xxh3_64_with_seed(purpose.as_bytes(), seed))
    }

    pub fn branch(self, index: u64) -> Self {
        Self(xxh3_64_with_seed(&index.to_le_bytes(), self.0))
    }

    /// Has 31 bits, since environments hand their seeds on to generators that take no more.
    pub fn get(self, index: u64) -> u64 {
        self.branch(index).0 >> 33
    }
}

/// The index at which the running sum of `weights` passes `uniform`. Rounding never makes it one
/// whose weight is zero.
pub(crate) fn pick(weights: impl IntoIterator<Item = f64>, mut uniform: f64) -> usize {
    let mut chosen = 0;
    for (index, weight) in weights.into_iter().enumerate().filter(|(_, weight)| *weight > 0.0) {
        chosen = index;
        uniform -= weight;
        if uniform < 0.0 {
            break;
        }
    }
    chosen
}
