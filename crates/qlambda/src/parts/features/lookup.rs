//! A table over the distinct observations of a dataset.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lookup {
    /// The observations in ascending order, `[state][number]`.
    pub states: Vec<Vec<f32>>,
    /// One over the range of each number.
    pub scales: Vec<f32>,
}

fn compare(a: &[f32], b: &[f32]) -> Ordering {
    a.partial_cmp(b).unwrap_or(Ordering::Equal)
}

impl Lookup {
    /// `observations` must be finite, and not empty.
    pub fn new(observations: &[f32], width: usize) -> Self {
        let mut rows: Vec<&[f32]> = observations.chunks(width).collect();
        rows.sort_unstable_by(|a, b| compare(a, b));
        rows.dedup();
        let range = |at: usize| {
            rows.iter().fold(f32::MIN, |high, row| high.max(row[at]))
                - rows.iter().fold(f32::MAX, |low, row| low.min(row[at]))
        };
        Self {
            scales: (0..width).map(|at| 1.0 / range(at).max(1e-6)).collect(),
            states: rows.into_iter().map(Vec::from).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.states.len()
    }

    pub fn contains(&self, observation: &[f32]) -> bool {
        self.states.binary_search_by(|state| compare(state, observation)).is_ok()
    }

    /// The index of `observation`, or of the nearest one if it was never seen.
    pub fn find(&self, observation: &[f32]) -> usize {
        self.states.binary_search_by(|state| compare(state, observation)).unwrap_or_else(|place| {
            let distance = |index: &usize| -> f32 {
                self.states[*index]
                    .iter()
                    .zip(observation)
                    .zip(&self.scales)
                    .map(|((a, b), scale)| (a - b).abs() * scale)
                    .sum()
            };
            let candidates = if observation.len() == 1 {
                place.saturating_sub(1)..self.count().min(place + 1)
            } else {
                0..self.count()
            };
            candidates
                .map(|index| (distance(&index), index))
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .map_or(0, |nearest| nearest.1)
        })
    }
}
