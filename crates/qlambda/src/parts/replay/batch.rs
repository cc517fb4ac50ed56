//! Transitions whose targets are computed together, and the updates that are made from them.

use rand::seq::SliceRandom;

use super::{Layout, Record, Stored, Transition, Transitions};
use crate::base::{random::Rng, space::Past, state::stateful};

/// It is part of a run's state, so a long round of updates can be stopped in the middle.
pub(crate) struct Batch {
    /// Stretches of consecutive transitions. Each ends with a record marked `last`.
    pub rows: Transitions,
    /// The rows that are learned. The others only supply rewards to n-step returns, or lead up to a sequence.
    pub samples: Vec<usize>,
    /// Each sample's importance weight; empty if rows were not drawn by priority.
    pub weights: Vec<f64>,
    /// For a network with memory, the first step of each stretch.
    pub past: Past,
    /// The stream that an online batch came from.
    pub stream: usize,
    pub rng: Rng,
    /// Whether a window's rewards are summed into one row, which saves predicting the others.
    merges_windows: bool,
    updates_left: usize,
    samples_per_update: usize,
    shuffled: bool,
    cursor: usize,
}

stateful!(Batch; "rng": rng, "rows": rows, "samples": samples, "updates_left": updates_left,
    "samples_per_update": samples_per_update, "shuffled": shuffled, "cursor": cursor;
    if |batch| !batch.has_updates() || batch.is_consistent());

impl Batch {
    pub fn new(layout: Layout, merges_windows: bool, rng: Rng) -> Self {
        let (rows, samples) = (Transitions::new(layout), Vec::new());
        Self {
            rows,
            samples,
            weights: Vec::new(),
            past: Past::default(),
            stream: 0,
            rng,
            merges_windows,
            updates_left: 0,
            samples_per_update: 0,
            shuffled: false,
            cursor: 0,
        }
    }

    fn is_consistent(&self) -> bool {
        let (samples, per_update) = (self.samples.len(), self.samples_per_update);
        self.samples.iter().all(|&row| row < self.rows.len())
            && (1..=u32::MAX as usize).contains(&per_update)
            && samples > 0
            && self.cursor <= samples
            && (self.shuffled || self.updates_left == (samples - self.cursor).div_ceil(per_update))
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.samples.clear();
        self.weights.clear();
        self.past.clear();
        (self.updates_left, self.cursor) = (0, 0);
    }

    /// Adds one sample: the row `first`, with the rewards of `following` up to the episode's end.
    #[inline(always)]
    pub fn add_window(
        &mut self,
        from: &impl Stored,
        mut first: usize,
        mut following: impl Iterator<Item = usize>,
    ) {
        self.samples.push(self.rows.len());
        let (mut current, mut last) = (from.rows().get(first), first);
        while !current.record.last
            && let Some(row) = following.next()
        {
            let next = from.rows().get(row);
            if self.merges_windows {
                current = merged(current, next);
            } else {
                self.rows.push(std::mem::replace(&mut current, next));
                from.add_pixels(first, last, &mut self.rows);
                first = row;
            }
            last = row;
        }
        current.record.last = true;
        self.rows.push(current);
        from.add_pixels(first, last, &mut self.rows);
    }

    /// Adds a sample of one step for each of `rows`.
    pub fn add_steps(&mut self, from: &impl Stored, rows: &[usize]) {
        let first = self.rows.len();
        self.samples.extend(first..first + rows.len());
        self.rows.gather(from, rows);
        self.rows.records[first..].iter_mut().for_each(|record| record.last = true);
    }

    /// Adds consecutive transitions, each of which is a sample.
    pub fn add_stretch(&mut self, from: &impl Stored, rows: impl Iterator<Item = usize>) {
        let (first, first_row) = (self.samples.len(), self.rows.len());
        // For a moment the new samples hold the rows that they come from.
        self.samples.extend(rows);
        self.rows.gather(from, &self.samples[first..]);
        self.samples[first..].iter_mut().zip(first_row..).for_each(|(sample, row)| *sample = row);
        self.rows.cut();
    }

    /// As [`add_stretch`](Self::add_stretch), but the first `lead_in` rows are no samples.
    pub fn add_sequence(
        &mut self,
        from: &impl Stored,
        rows: impl Iterator<Item = usize>,
        lead_in: usize,
    ) {
        let first = self.samples.len();
        self.add_stretch(from, rows);
        self.samples.drain(first..self.samples.len().min(first + lead_in));
    }

    pub fn has_sequences(&self) -> bool {
        !self.past.lengths.is_empty()
    }

    /// Plans one update of all sequences, in which a sample counts as one of `usual_size`.
    pub fn learn_at_once(&mut self, usual_size: usize) {
        self.updates_left = usize::from(!self.samples.is_empty());
        (self.samples_per_update, self.shuffled) = (usual_size, false);
    }

    /// Plans one pass over the samples in their order.
    pub fn learn_in_order(&mut self, samples_per_update: usize) {
        self.updates_left = self.samples.len().div_ceil(samples_per_update);
        (self.samples_per_update, self.shuffled) = (samples_per_update, false);
    }

    /// Plans updates that go through the samples in a new random order on each pass.
    pub fn learn_shuffled(&mut self, samples_per_update: usize, updates: usize) {
        self.updates_left = if self.samples.is_empty() { 0 } else { updates };
        (self.samples_per_update, self.shuffled) = (samples_per_update, true);
    }

    /// Each sample's share of an update. It is the same in an episode's short last update, or
    /// the returns of short episodes would count for more than those of long ones.
    pub fn sample_weight(&self, index: usize, row: usize) -> f64 {
        self.weights.get(index).unwrap_or(&1.0) * f64::from(self.rows.records[row].weight)
            / self.samples_per_update as f64
    }

    pub fn has_updates(&self) -> bool {
        self.updates_left > 0
    }

    /// The positions in `samples` that the next update learns.
    pub fn next_update(&mut self) -> std::ops::Range<usize> {
        if self.shuffled
            && (self.cursor == 0 || self.cursor + self.samples_per_update > self.samples.len())
        {
            self.samples.shuffle(&mut self.rng);
            self.cursor = 0;
        }
        let start = self.cursor;
        let size = if self.has_sequences() { self.samples.len() } else { self.samples_per_update };
        self.cursor = self.samples.len().min(start + size);
        self.updates_left -= 1;
        start..self.cursor
    }

    /// Whether one update learns every row in order, so that nothing needs gathering.
    pub fn is_learned_whole(&self) -> bool {
        !self.shuffled
            && self.samples.len() == self.rows.len()
            && self.samples_per_update >= self.rows.len()
    }
}

fn merged<'a>(first: Transition<'a>, second: Transition<'a>) -> Transition<'a> {
    let record = Record {
        reward: first.record.reward + first.record.discount * second.record.reward,
        discount: first.record.discount * second.record.discount,
        duration: first.record.duration + second.record.duration,
        weight: first.record.weight,
        action: first.record.action,
        ..second.record
    };
    Transition {
        observation: first.observation,
        mask: first.mask,
        record,
        levels: first.levels,
        ..second
    }
}
