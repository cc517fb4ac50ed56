//! Transitions, stored column by column so that observations go to an approximator in one piece.

use std::collections::TryReserveError;

use bytemuck::{CheckedBitPattern, NoUninit};
use qlambda_nn::bulk;
use serde::{Deserialize, Serialize};

use crate::{Spaces, behaviour::Mask};

/// The numbers of one transition.
#[derive(Clone, Copy, Debug, Default, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(crate) struct Record {
    pub reward: f64,
    /// The weight of the next observation's value.
    pub discount: f64,
    /// The probability with which `next_action` was chosen.
    pub next_probability: f64,
    pub action: u16,
    /// Only set if the target needs it.
    pub next_action: u16,
    /// No return may run on past this transition.
    pub last: bool,
    pub padding: [u8; 3],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transition<'a> {
    pub observation: &'a [f32],
    pub record: Record,
    pub next_observation: &'a [f32],
    pub next_mask: Mask<'a>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub width: usize,
    pub actions: usize,
}

impl Layout {
    pub fn of(spaces: &Spaces) -> Self {
        Self { width: spaces.observations.width(), actions: spaces.actions.n }
    }

    /// The memory of one transition with a mask.
    pub fn bytes(self) -> usize {
        2 * self.width * size_of::<f32>() + size_of::<Record>() + self.actions
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Transitions {
    pub layout: Layout,
    #[serde(with = "bulk")]
    pub records: Vec<Record>,
    #[serde(with = "bulk")]
    pub observations: Vec<f32>,
    #[serde(with = "bulk")]
    pub next_observations: Vec<f32>,
    /// Ends at the last transition that has a mask, so it is empty for most environments.
    #[serde(with = "bulk")]
    next_masks: Vec<bool>,
}

impl Transitions {
    pub fn new(layout: Layout) -> Self {
        Self { layout, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn reserve(&mut self, total: usize) -> Result<(), TryReserveError> {
        let more = total.saturating_sub(self.len());
        self.records.try_reserve_exact(more)?;
        self.observations.try_reserve_exact(more * self.layout.width)?;
        self.next_observations.try_reserve_exact(more * self.layout.width)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Transition<'_> {
        let Layout { width, actions } = self.layout;
        Transition {
            observation: &self.observations[row * width..][..width],
            record: self.records[row],
            next_observation: &self.next_observations[row * width..][..width],
            next_mask: self.next_masks.get(row * actions..(row + 1) * actions),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, transition: Transition) {
        self.records.push(transition.record);
        append(&mut self.observations, transition.observation);
        append(&mut self.next_observations, transition.next_observation);
        if transition.next_mask.is_some() {
            self.set_mask(self.len() - 1, transition.next_mask);
        }
    }

    /// Adds a logged transition, which continues the last only if it begins where that one led.
    pub fn push_logged(&mut self, transition: Transition) {
        if self.len() > 0 && self.get(self.len() - 1).next_observation != transition.observation {
            self.cut();
        }
        self.push(transition);
    }

    pub fn overwrite(&mut self, row: usize, transition: Transition) {
        let width = self.layout.width;
        self.records[row] = transition.record;
        self.observations[row * width..][..width].copy_from_slice(transition.observation);
        self.next_observations[row * width..][..width].copy_from_slice(transition.next_observation);
        self.set_mask(row, transition.next_mask);
    }

    fn set_mask(&mut self, row: usize, mask: Mask) {
        let span = row * self.layout.actions..(row + 1) * self.layout.actions;
        match mask {
            Some(mask) => {
                if self.next_masks.len() < span.end {
                    let room = self.records.capacity() * self.layout.actions;
                    self.next_masks.reserve_exact(room - self.next_masks.len());
                    self.next_masks.resize(span.end, true);
                }
                self.next_masks[span].copy_from_slice(mask);
            }
            None => self.next_masks.get_mut(span).into_iter().for_each(|mask| mask.fill(true)),
        }
    }

    /// Marks the newest transition as one that no return runs past.
    pub fn cut(&mut self) {
        if let Some(record) = self.records.last_mut() {
            record.last = true;
        }
    }

    pub fn ends_episode(&self) -> bool {
        self.records.last().is_some_and(|record| record.last)
    }

    pub fn remove_oldest(&mut self) {
        self.records.remove(0);
        self.observations.drain(..self.layout.width);
        self.next_observations.drain(..self.layout.width);
        self.next_masks.drain(..self.layout.actions.min(self.next_masks.len()));
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.observations.clear();
        self.next_observations.clear();
        self.next_masks.clear();
    }
}

/// Most observations are a few numbers, for which calling `memcpy` costs more than the copy.
#[inline(always)]
fn append(column: &mut Vec<f32>, numbers: &[f32]) {
    if numbers.len() > 16 {
        return column.extend_from_slice(numbers);
    }
    let (quads, rest) = numbers.as_chunks::<4>();
    quads.iter().for_each(|quad| column.extend_from_slice(quad));
    rest.iter().for_each(|&number| column.push(number));
}
