//! The weights that a policy gets, where those are steadier than the latest.

use qlambda_nn::Network;
use serde::{Deserialize, Serialize};

/// The running mean of the online weights.
#[derive(Serialize, Deserialize)]
pub(super) struct Average {
    pub network: Network,
    updates: u64,
    longest_memory: u64,
}

impl Average {
    pub fn new(network: &Network, longest_memory: u64) -> Self {
        Self { network: network.clone(), updates: 0, longest_memory }
    }

    /// At first it remembers only the last tenth of training, so as not to lag far behind.
    pub fn follow(&mut self, online: &Network) {
        self.updates += 1;
        self.network
            .approach(online, 1.0 / (self.updates / 10).clamp(1, self.longest_memory) as f32);
    }
}
