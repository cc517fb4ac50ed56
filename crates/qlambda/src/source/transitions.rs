//! Transitions, stored column by column so that observations go to an approximator in one piece.

use std::collections::TryReserveError;

use bytemuck::{CheckedBitPattern, NoUninit};
use qlambda_nn::bulk;
use serde::{Deserialize, Serialize};

use crate::{
    behaviour::Mask,
    space::{Observations, Observed},
};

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
    pub observation: Observed<'a>,
    pub record: Record,
    pub next_observation: Observed<'a>,
    pub next_mask: Mask<'a>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// The numbers and the bytes of a packed observation.
    pub width: usize,
    pub pixel_bytes: usize,
    pub actions: usize,
}

impl Layout {
    /// For observations that are not packed.
    pub fn flat(width: usize, actions: usize) -> Self {
        Self { width, pixel_bytes: 0, actions }
    }

    /// The memory of one transition with a mask.
    pub fn bytes(self) -> usize {
        2 * (self.width * size_of::<f32>() + self.pixel_bytes) + size_of::<Record>() + self.actions
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Transitions {
    pub layout: Layout,
    #[serde(with = "bulk")]
    pub records: Vec<Record>,
    pub observations: Observations,
    pub next_observations: Observations,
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
        self.observations.numbers.try_reserve_exact(more * self.layout.width)?;
        self.next_observations.numbers.try_reserve_exact(more * self.layout.width)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Transition<'_> {
        let Layout { width, pixel_bytes, actions } = self.layout;
        Transition {
            observation: self.observations.view().rows(row..row + 1, width, pixel_bytes),
            record: self.records[row],
            next_observation: self.next_observations.view().rows(row..row + 1, width, pixel_bytes),
            next_mask: self.next_masks.get(row * actions..(row + 1) * actions),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, transition: Transition) {
        self.records.push(transition.record);
        self.observations.push(transition.observation);
        self.next_observations.push(transition.next_observation);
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

    /// For layouts with no pixels.
    pub fn overwrite(&mut self, row: usize, transition: Transition) {
        let width = self.layout.width;
        self.records[row] = transition.record;
        self.observations.numbers[row * width..][..width]
            .copy_from_slice(transition.observation.numbers);
        self.next_observations.numbers[row * width..][..width]
            .copy_from_slice(transition.next_observation.numbers);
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
        for column in [&mut self.observations, &mut self.next_observations] {
            column.numbers.drain(..self.layout.width);
            column.pixels.drain(..self.layout.pixel_bytes);
        }
        self.next_masks.drain(..self.layout.actions.min(self.next_masks.len()));
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.observations.clear();
        self.next_observations.clear();
        self.next_masks.clear();
    }
}

/// Where a batch's rows come from.
pub(crate) trait Stored {
    fn rows(&self) -> &Transitions;

    /// Gives the newest row of `batch` what images are kept apart from the rows: those that
    /// `first` began with, and those that `last` led to.
    fn add_pixels(&self, _first: usize, _last: usize, _batch: &mut Transitions) {}
}

impl Stored for Transitions {
    fn rows(&self) -> &Transitions {
        self
    }
}
