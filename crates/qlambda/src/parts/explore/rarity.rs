//! A bonus for reaching a rare observation for the first time in an episode. A network learns its return
//! apart from the rewards, so it needs no scale and no reward can lure it away.
//!
//! An observation of whole numbers is counted as a whole. Any other counts in one bin for each of its
//! numbers, and is as rare as its rarest (Lipovetzky and Geffner, 2012). Numbers that are noise therefore
//! do not make every observation new.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Result,
    base::{
        moments::WinsorizedMoments,
        space::hash_observation,
        state::{List, State, Stateful, stateful},
    },
};

const CELLS: usize = 1 << 16;
/// A number's bins are this share of its deviation over the first steps.
const BIN_WIDTH: f64 = 0.5;
const STEPS_THAT_SET_BINS: u64 = 1_000;
/// In a long episode, an observation earns a bonus again after this many steps.
const STEPS_PER_ROUND: u64 = 1_000;

pub(crate) struct Rarity {
    bins: Bins,
    /// `[cell]`
    visits: Vec<u16>,
    rounds: List<Round>,
}

/// For each number of an observation.
struct Bins(Vec<WinsorizedMoments>);

#[derive(Default)]
struct Round {
    /// The cells that have earned a bonus, in order.
    cells: Vec<u16>,
    steps: u64,
}

stateful!(Rarity; "bins": bins, "visits": visits, "rounds": rounds);
stateful!(Round = Round::default; "cells": cells, "steps": steps);

impl Stateful for Bins {
    fn save(&self, name: &str, state: &mut State) {
        WinsorizedMoments::put(self.0.iter().copied(), name, state);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        WinsorizedMoments::take(self.0.len(), name, state).map(|moments| self.0 = moments)
    }
}

impl Rarity {
    pub fn new(width: usize) -> Self {
        Self {
            bins: Bins(vec![WinsorizedMoments::default(); width]),
            visits: vec![0; CELLS],
            rounds: List::default(),
        }
    }

    /// Counts an observation that a step has reached. Gives its cell, or 0 if it earns no bonus.
    pub fn visit(&mut self, stream: usize, observation: &[f32]) -> u16 {
        if self.bins.0[0].seen < STEPS_THAT_SET_BINS {
            self.bins
                .0
                .iter_mut()
                .zip(observation)
                .for_each(|(moments, &number)| moments.add(number.into()));
            return 0;
        }
        let mut count = |hash: u64| {
            let cell = (hash as u16).max(1);
            let visits = &mut self.visits[usize::from(cell)];
            *visits = visits.saturating_add(1);
            (*visits, cell)
        };
        let (_, cell) = if observation.iter().all(|&number| number == number as i32 as f32) {
            count(hash_observation(observation))
        } else {
            let bins =
                self.bins.0.iter().zip(observation).zip(0..).map(|((moments, &number), index)| {
                    let (center, scale) = moments.center_and_scale();
                    let bin = ((f64::from(number) - center) / (BIN_WIDTH * scale)).floor() as i64;
                    count(xxh3_64_with_seed(&bin.to_le_bytes(), index))
                });
            bins.min().unwrap_or_default()
        };
        if self.rounds.of(stream).steps >= STEPS_PER_ROUND {
            self.reset(stream);
        }
        let Round { cells, steps } = self.rounds.of(stream);
        *steps += 1;
        cells.reserve(STEPS_PER_ROUND as usize - cells.len().min(STEPS_PER_ROUND as usize));
        cells.binary_search(&cell).err().map_or(0, |place| {
            cells.insert(place, cell);
            cell
        })
    }

    pub fn reset(&mut self, stream: usize) {
        let Round { cells, steps } = self.rounds.of(stream);
        cells.clear();
        *steps = 0;
    }

    /// By the counts as they are now, so that replay never holds a stale bonus.
    pub fn bonus(&self, cell: u16) -> f64 {
        if cell == 0 { 0.0 } else { 1.0 / f64::from(self.visits[usize::from(cell)].max(1)).sqrt() }
    }
}
