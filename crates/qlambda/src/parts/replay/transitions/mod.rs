//! Transitions, stored column by column so that observations go to an approximator in one piece.

mod ragged;
mod storage;

use std::collections::TryReserveError;

use ragged::Spans;

use crate::base::{
    actions::{Mask, TAKEN},
    space::{Observations, Observed},
};

/// The numbers of one transition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub reward: f64,
    /// The weight of the next observation's value.
    pub discount: f64,
    /// The probability with which `next_action` was chosen.
    pub next_probability: f64,
    /// How long the step took; 1 where steps have no durations.
    pub duration: f64,
    /// How much its error counts.
    pub weight: f32,
    /// Not used where the transition has `levels`.
    pub action: u16,
    /// Only set if the target needs it.
    pub next_action: u16,
    /// Where the next observation's visits are counted, if it earns a bonus for being rare; else 0.
    pub cell: u16,
    /// No return may run on past this transition.
    pub last: bool,
}

impl Default for Record {
    fn default() -> Self {
        let (reward, discount, next_probability, action, next_action, cell, last) =
            Default::default();
        Self {
            reward,
            discount,
            next_probability,
            duration: 1.0,
            weight: 1.0,
            action,
            next_action,
            cell,
            last,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Transition<'a> {
    pub observation: Observed<'a>,
    /// Only kept if a target needs it.
    pub mask: Mask<'a>,
    pub record: Record,
    /// The index for each entry of an action that is factored, or that picks a candidate.
    pub levels: &'a [u16],
    pub next_observation: Observed<'a>,
    pub next_mask: Mask<'a>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    /// The numbers and the bytes of a packed observation.
    pub width: usize,
    pub pixel_bytes: usize,
    pub actions: usize,
    /// The length of a transition's `levels`.
    pub entries: usize,
    /// Whether observations have lists, and so `width` numbers or more.
    pub is_ragged: bool,
}

impl Layout {
    /// For observations that are not packed.
    pub fn flat(width: usize, actions: usize) -> Self {
        Self { width, actions, ..Self::default() }
    }

    /// The memory of one transition with a mask.
    pub fn bytes(self) -> usize {
        2 * (self.width * size_of::<f32>() + self.pixel_bytes)
            + size_of::<Record>()
            + self.actions
            + 2 * self.entries
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Transitions {
    pub layout: Layout,
    pub records: Vec<Record>,
    pub observations: Observations,
    pub next_observations: Observations,
    /// These two are `[row, action]`, up to the last row that has one. Most tasks have none.
    masks: Vec<bool>,
    next_masks: Vec<bool>,
    /// `[row, entry]`
    levels: Vec<u16>,
    /// Where ragged observations and next observations are.
    spans: [Spans; 2],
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
        self.levels.try_reserve_exact(more * self.layout.entries)?;
        self.observations.numbers.try_reserve_exact(more * self.layout.width)?;
        self.next_observations.numbers.try_reserve_exact(more * self.layout.width)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Transition<'_> {
        let Layout { width, pixel_bytes, actions, entries, is_ragged } = self.layout;
        let (observation, next_observation) = match is_ragged {
            false => (
                self.observations.view().rows(row..row + 1, width, pixel_bytes),
                self.next_observations.view().rows(row..row + 1, width, pixel_bytes),
            ),
            true => (
                self.observations.numbers[self.spans[0].of(row)].into(),
                self.next_observations.numbers[self.spans[1].of(row)].into(),
            ),
        };
        Transition {
            observation,
            mask: self.masks.get(row * actions..(row + 1) * actions),
            record: self.records[row],
            levels: if entries > 0 { &self.levels[row * entries..][..entries] } else { &[] },
            next_observation,
            next_mask: self.next_mask(row),
        }
    }

    /// The mask of the values that a backup is given. Those of a decision have been through theirs.
    #[inline(always)]
    pub fn backup_mask(&self, row: usize) -> Mask<'_> {
        self.next_mask(row).filter(|_| self.layout.entries == 0)
    }

    #[inline(always)]
    pub fn next_mask(&self, row: usize) -> Mask<'_> {
        self.next_masks.get(row * self.layout.actions..(row + 1) * self.layout.actions)
    }

    #[inline(always)]
    pub fn push(&mut self, transition: Transition) {
        self.records.push(transition.record);
        if self.layout.entries > 0 {
            self.levels.extend(transition.levels);
        }
        if self.layout.is_ragged {
            self.spans[0].push(&self.observations.numbers, transition.observation.numbers);
            self.spans[1]
                .push(&self.next_observations.numbers, transition.next_observation.numbers);
        }
        self.observations.push(transition.observation);
        self.next_observations.push(transition.next_observation);
        if transition.mask.or(transition.next_mask).is_some() {
            self.set_masks(self.len() - 1, transition);
        }
    }

    /// Adds these rows of `from`, column by column if they are plain.
    pub fn gather(&mut self, from: &impl Stored, rows: &[usize]) {
        let source @ Self { layout, records, masks, next_masks, .. } = from.rows();
        let is_plain = !layout.is_ragged && layout.entries + layout.pixel_bytes == 0;
        if is_plain && masks.is_empty() && next_masks.is_empty() {
            self.records.extend(rows.iter().map(|&row| records[row]));
            self.observations.gather_numbers(&source.observations, layout.width, rows);
            self.next_observations.gather_numbers(&source.next_observations, layout.width, rows);
        } else {
            rows.iter().for_each(|&row| self.push(source.get(row)));
        }
        rows.iter().for_each(|&row| from.add_pixels(row, row, self));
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
        let Layout { width, entries, is_ragged, .. } = self.layout;
        self.records[row] = transition.record;
        self.levels[row * entries..][..entries].copy_from_slice(transition.levels);
        let columns = [&mut self.observations.numbers, &mut self.next_observations.numbers];
        let seen = [transition.observation, transition.next_observation];
        for ((column, spans), Observed { numbers, .. }) in
            columns.into_iter().zip(&mut self.spans).zip(seen)
        {
            match is_ragged {
                true => spans.overwrite(row, column, numbers),
                false => column[row * width..][..width].copy_from_slice(numbers),
            }
        }
        self.set_masks(row, transition);
    }

    fn set_masks(&mut self, row: usize, transition: Transition) {
        let span = row * self.layout.actions..(row + 1) * self.layout.actions;
        for (masks, mask) in
            [(&mut self.masks, transition.mask), (&mut self.next_masks, transition.next_mask)]
        {
            match mask {
                Some(mask) => {
                    if masks.len() < span.end {
                        masks.reserve_exact(
                            self.records.capacity() * self.layout.actions - masks.len(),
                        );
                        masks.resize(span.end, true);
                    }
                    masks[span.clone()].copy_from_slice(mask);
                }
                None => masks.get_mut(span.clone()).into_iter().for_each(|mask| mask.fill(true)),
            }
        }
    }

    /// Marks the newest transition as one that no return runs past.
    pub fn cut(&mut self) {
        if let Some(record) = self.records.last_mut() {
            record.last = true;
        }
    }

    /// Gives each transition the action of the one that continues it.
    pub fn link_actions(&mut self) {
        for row in 1..self.len() {
            if !self.records[row - 1].last {
                self.records[row - 1].next_action = match self.layout.entries {
                    0 => self.records[row].action,
                    _ => TAKEN as u16,
                };
            }
        }
    }

    pub fn ends_episode(&self) -> bool {
        self.records.last().is_some_and(|record| record.last)
    }

    pub fn remove_oldest(&mut self) {
        self.records.remove(0);
        self.levels.drain(..self.layout.entries);
        for (column, spans) in
            [&mut self.observations, &mut self.next_observations].into_iter().zip(&mut self.spans)
        {
            column.numbers.drain(..spans.remove_oldest().unwrap_or(self.layout.width));
            column.pixels.drain(..self.layout.pixel_bytes);
        }
        for masks in [&mut self.masks, &mut self.next_masks] {
            masks.drain(..self.layout.actions.min(masks.len()));
        }
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.observations.clear();
        self.next_observations.clear();
        self.masks.clear();
        self.next_masks.clear();
        self.levels.clear();
        self.spans.iter_mut().for_each(Spans::clear);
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
