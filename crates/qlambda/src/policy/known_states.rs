//! The planned values of observations that recurred in training. They take the place of a network's.

use crate::{
    Result, Spaces,
    base::state::{ANY, State, join},
};

#[derive(Debug)]
pub(crate) struct KnownStates {
    pub width: usize,
    pub actions: usize,
    /// `[state, number]`, in ascending order.
    pub observations: Vec<f32>,
    /// `[state, action]`
    pub values: Vec<f64>,
}

impl KnownStates {
    pub fn new<'a>(
        spaces: &Spaces,
        states: impl Iterator<Item = (&'a [f32], impl Iterator<Item = f64>)>,
    ) -> Self {
        let mut states = Vec::from_iter(states);
        states.sort_unstable_by(|a, b| a.0.partial_cmp(b.0).expect("observations are finite"));
        Self {
            width: spaces.observations.width(),
            actions: spaces.actions.n,
            observations: states.iter().flat_map(|state| state.0).copied().collect(),
            values: states.into_iter().flat_map(|state| state.1).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.actions
    }

    fn find(&self, observation: &[f32]) -> Option<usize> {
        let (mut low, mut high) = (0, self.count());
        while low < high {
            let middle = low.midpoint(high);
            match self.observations[middle * self.width..][..self.width].partial_cmp(observation)? {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    /// Replaces the `[row, action]` values of those `observations` that it knows.
    pub fn overwrite(&self, observations: &[f32], values: &mut [f64]) {
        for (observation, values) in
            observations.chunks(self.width).zip(values.chunks_mut(self.actions))
        {
            if let Some(state) = self.find(observation) {
                values.copy_from_slice(&self.values[state * self.actions..][..self.actions]);
            }
        }
    }

    pub fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        state.put(&join(name, "observations"), &[self.count(), self.width], &self.observations[..]);
        state.put(&join(name, "values"), &[self.count(), self.actions], &self.values[..]);
    }

    pub fn read(name: &str, state: &mut State, spaces: &Spaces) -> Result<Self> {
        let (width, actions) = (spaces.observations.width(), spaces.actions.n);
        let observations = state.take(&join(name, "observations"), &[ANY, width])?;
        let values = state.take(&join(name, "values"), &[observations.len() / width, actions])?;
        Ok(Self { width, actions, observations, values })
    }
}
