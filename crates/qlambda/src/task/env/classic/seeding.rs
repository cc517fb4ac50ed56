//! The numbers that `numpy.random.default_rng(seed)` gives, which is what Gymnasium draws from.

use rand::RngExt;
use rand_pcg::Pcg64;

pub(in crate::task::env) struct NumpyGenerator(Pcg64);

impl NumpyGenerator {
    pub fn new(seed: u64) -> Self {
        let words = seed_sequence(seed).map(u128::from);
        let wide = |w: &[u128]| w[1] << 96 | w[0] << 64 | w[3] << 32 | w[2];
        Self(Pcg64::new(wide(&words[..4]), wide(&words[4..])))
    }

    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.random::<f64>()
    }
}

/// NumPy's `SeedSequence`: stirs the seed into a pool of four words, then draws eight from it.
fn seed_sequence(seed: u64) -> [u32; 8] {
    let mut stir = scrambler(0x43b0_d7e5, 0x931e_8875);
    let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut stir);
    for from in 0..4 {
        for to in (0..4).filter(|&to| to != from) {
            let mixed = pool[to].wrapping_mul(0xca01_f9dd);
            pool[to] = fold(mixed.wrapping_sub(stir(pool[from]).wrapping_mul(0x4973_f715)));
        }
    }
    let mut draw = scrambler(0x8b51_f9dd, 0x58f3_8ded);
    std::array::from_fn(|index| draw(pool[index % 4]))
}

/// A hash whose key advances with every word.
fn scrambler(mut key: u32, multiplier: u32) -> impl FnMut(u32) -> u32 {
    move |word| {
        let keyed = word ^ key;
        key = key.wrapping_mul(multiplier);
        fold(keyed.wrapping_mul(key))
    }
}

fn fold(word: u32) -> u32 {
    word ^ word >> 16
}
