//! The mask that each discrete state last had. Without it, a state's value would count actions
//! that were never allowed, and so never learned.

use serde::{Deserialize, Serialize};

use crate::{Space, Spaces, behaviour::Mask};

const MAX_ENTRIES: usize = 1 << 28;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct KnownMasks(#[serde(with = "qlambda_nn::bulk")] pub Vec<bool>);

impl KnownMasks {
    pub fn note(&mut self, spaces: &Spaces, observation: &[f32], mask: Mask) {
        if let (Space::Discrete(states), Some(mask)) = (&spaces.observations, mask)
            && states.n * mask.len() <= MAX_ENTRIES
        {
            self.0.resize(states.n * mask.len(), true);
            self.0[states.observed(observation[0]) * mask.len()..][..mask.len()]
                .copy_from_slice(mask);
        }
    }

    pub fn is_known(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn of(&self, spaces: &Spaces, observation: &[f32]) -> Mask<'_> {
        let Space::Discrete(states) = spaces.observations else { return None };
        self.0.chunks(spaces.actions.n).nth(states.observed(observation[0]))
    }
}
