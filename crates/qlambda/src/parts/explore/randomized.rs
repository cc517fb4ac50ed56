//! Explorers that act greedily, on values that are themselves random.

use rand::RngExt;

use super::{Explorer, ValueSource};
use crate::{
    base::{
        need::Need,
        random::Rng,
        state::{List, Stateful, stateful},
    },
    parts::qfunction::Perturbation,
};

/// For an agent that never acts.
pub(crate) struct Greedy;

impl Stateful for Greedy {}

impl Explorer for Greedy {}

/// Noisy networks (Fortunato et al., 2018). Each update draws new noise.
pub(crate) struct Noisy {
    pub scale: f32,
}

impl Stateful for Noisy {}

impl Explorer for Noisy {
    fn needs(&self) -> &'static [Need] {
        &[Need::Network, Need::ForwardView]
    }

    fn perturbation(&self) -> Perturbation {
        Perturbation::Noise { scale: self.scale }
    }
}

/// Each episode follows one member of an ensemble with random priors (Osband et al., 2018).
pub(crate) struct Thompson {
    members: usize,
    prior_scale: f64,
    followed: List<Option<usize>>,
}

stateful!(Thompson; "streams": followed; if |explorer| explorer.followed.iter().all(|&member| member < Some(explorer.members)));

impl Thompson {
    pub fn new(members: usize, prior_scale: f64) -> Self {
        Self { members, prior_scale, followed: List::default() }
    }
}

impl Explorer for Thompson {
    /// Each member bootstraps from its own values.
    fn needs(&self) -> &'static [Need] {
        &[Need::FreshTargets, Need::Samples]
    }

    fn perturbation(&self) -> Perturbation {
        Perturbation::Priors { members: self.members, scale: self.prior_scale }
    }

    fn values(&self) -> ValueSource {
        ValueSource::Member
    }

    fn member(&mut self, stream: usize, rng: &mut Rng) -> usize {
        *self
            .followed
            .of(stream)
            .get_or_insert_with(|| rng.random_range(0..self.members as u32) as usize)
    }

    fn reset(&mut self, stream: usize) {
        *self.followed.of(stream) = None;
    }
}
