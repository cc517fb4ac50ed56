//! A sample of the states that training met, on which a policy is explained.

use crate::{
    Result, Spaces,
    base::{
        actions::Mask,
        state::{ANY, State, join, misfit},
    },
};

const MAX_STATES: usize = 2_000;
const MAX_NUMBERS: usize = 1 << 15;
/// The sample is mostly of the latest of this many parts of training.
const RECENCY: u64 = 3;

#[derive(Clone, Default)]
pub(crate) struct Visited {
    /// `[state, number]`
    pub observations: Vec<f32>,
    /// `[state, action]`, or none.
    pub masks: Vec<bool>,
}

impl Visited {
    /// The states that it keeps. None, unless observations are a few numbers.
    pub fn capacity(spaces: &Spaces) -> usize {
        let width = spaces.observations.width();
        if spaces.is_tabular() {
            MAX_STATES.min(MAX_NUMBERS / width).min(4 * MAX_NUMBERS / spaces.actions.n).max(1)
        } else {
            0
        }
    }

    /// `step` tells this state from the others, and decides whether it is kept.
    #[inline]
    pub fn note(
        &mut self,
        capacity: usize,
        step: u64,
        observation: &[f32],
        mask: Mask,
        actions: usize,
    ) {
        let (width, count) = (observation.len(), self.observations.len());
        let drawn = (u128::from(step.wrapping_mul(0x9E37_79B9_7F4A_7C15))
            * u128::from((step / RECENCY).max(capacity as u64)))
            >> 64;
        let slot = if count < capacity * width { count / width } else { drawn as usize };
        if slot >= capacity {
            return;
        }
        self.observations.reserve_exact((capacity * width).saturating_sub(count));
        self.observations.resize(count.max((slot + 1) * width), 0.0);
        self.observations[slot * width..][..width].copy_from_slice(observation);
        if mask.is_some() || !self.masks.is_empty() {
            self.masks.resize(self.observations.len() / width * actions, true);
            let kept = &mut self.masks[slot * actions..][..actions];
            kept.iter_mut()
                .enumerate()
                .for_each(|(action, kept)| *kept = mask.is_none_or(|mask| mask[action]));
        }
    }

    pub(super) fn save<'a>(&'a self, name: &str, state: &mut State<'a>, spaces: &Spaces) {
        let (width, actions) = (spaces.observations.width(), spaces.actions.n);
        if !self.observations.is_empty() {
            state.put(
                &join(name, "observations"),
                &[self.observations.len() / width, width],
                &self.observations[..],
            );
            state.put(
                &join(name, "masks"),
                &[self.masks.len() / actions, actions],
                &self.masks[..],
            );
        }
    }

    pub(super) fn read(name: &str, state: &mut State, spaces: &Spaces) -> Result<Self> {
        if !state.has(name) {
            return Ok(Self::default());
        }
        let (width, actions) = (spaces.observations.width(), spaces.actions.n);
        let observations: Vec<f32> = state.take(&join(name, "observations"), &[ANY, width])?;
        let masks = state.take(&join(name, "masks"), &[ANY, actions])?;
        let fits = [0, observations.len() / width * actions].contains(&masks.len())
            && observations
                .chunks(width)
                .all(|observation| spaces.observations.check(observation).is_ok());
        fits.then_some(Self { observations, masks }).ok_or_else(|| misfit(name))
    }
}
