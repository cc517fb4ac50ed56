//! Transitions, stored column by column so that observations go to an approximator in one piece.

use std::collections::TryReserveError;

use crate::{
    Result,
    base::{
        actions::Mask,
        space::{Observations, Observed},
        state::{ANY, State, Stateful, join, misfit},
    },
};

/// The numbers of one transition.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Record {
    pub reward: f64,
    /// The weight of the next observation's value.
    pub discount: f64,
    /// The probability with which `next_action` was chosen.
    pub next_probability: f64,
    pub action: u16,
    /// Only set if the target needs it.
    pub next_action: u16,
    /// Where the next observation's visits are counted, if it earns a bonus for being rare; else 0.
    pub cell: u16,
    /// No return may run on past this transition.
    pub last: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transition<'a> {
    pub observation: Observed<'a>,
    /// Only kept if a target needs it.
    pub mask: Mask<'a>,
    pub record: Record,
    pub next_observation: Observed<'a>,
    pub next_mask: Mask<'a>,
}

#[derive(Clone, Copy, Debug, Default)]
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

#[derive(Clone, Debug, Default)]
pub(crate) struct Transitions {
    pub layout: Layout,
    pub records: Vec<Record>,
    pub observations: Observations,
    pub next_observations: Observations,
    /// These two are `[row, action]`, up to the last row that has one. Most tasks have none.
    masks: Vec<bool>,
    next_masks: Vec<bool>,
}

/// Calls `$each!` with each field of a [`Record`], which is saved as an array of that name.
macro_rules! for_each_field {
    ($each:ident) => {
        $each!(reward, discount, action, last, next_action, next_probability)
    };
}

impl Stateful for Transitions {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        let (Layout { width, pixel_bytes, actions }, rows) = (self.layout, self.len());
        macro_rules! put {
            ($($field:ident),*) => {$(
                let column = Vec::from_iter(self.records.iter().map(|record| record.$field));
                state.put(&join(name, stringify!($field)), &[rows], column);
            )*};
        }
        for_each_field!(put);
        if self.records.iter().any(|record| record.cell != 0) {
            put!(cell);
        }
        for (prefix, seen, masks) in [
            ("", &self.observations, &self.masks),
            ("next_", &self.next_observations, &self.next_masks),
        ] {
            let key = |key| join(name, format_args!("{prefix}{key}"));
            state.put(&key("numbers"), &[rows, width], &seen.numbers[..]);
            state.put(&key("pixels"), &[rows, pixel_bytes], &seen.pixels[..]);
            state.put(&key("mask"), &[masks.len() / actions, actions], &masks[..]);
        }
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let (Layout { width, pixel_bytes, actions }, mut rows) = (self.layout, ANY);
        macro_rules! take {
            ($($field:ident),*) => {$(
                let column = state.take(&join(name, stringify!($field)), &[rows])?;
                rows = column.len();
                self.records.resize(rows, Record::default());
                self.records.iter_mut().zip(column).for_each(|(record, value)| record.$field = value);
            )*};
        }
        if state.has(&join(name, "cell")) {
            take!(cell);
        }
        for_each_field!(take);
        for (prefix, seen, masks) in [
            ("", &mut self.observations, &mut self.masks),
            ("next_", &mut self.next_observations, &mut self.next_masks),
        ] {
            let key = |key| join(name, format_args!("{prefix}{key}"));
            seen.numbers = state.take(&key("numbers"), &[rows, width])?;
            seen.pixels = state.take(&key("pixels"), &[rows, pixel_bytes])?;
            *masks = state.take(&key("mask"), &[ANY, actions])?;
        }
        let fits = self.masks.len().max(self.next_masks.len()) <= rows * actions
            && self
                .records
                .iter()
                .all(|record| usize::from(record.action.max(record.next_action)) < actions);
        if fits { Ok(()) } else { Err(misfit(name)) }
    }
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
            mask: self.masks.get(row * actions..(row + 1) * actions),
            record: self.records[row],
            next_observation: self.next_observations.view().rows(row..row + 1, width, pixel_bytes),
            next_mask: self.next_mask(row),
        }
    }

    #[inline(always)]
    pub fn next_mask(&self, row: usize) -> Mask<'_> {
        self.next_masks.get(row * self.layout.actions..(row + 1) * self.layout.actions)
    }

    #[inline(always)]
    pub fn push(&mut self, transition: Transition) {
        self.records.push(transition.record);
        self.observations.push(transition.observation);
        self.next_observations.push(transition.next_observation);
        if transition.mask.or(transition.next_mask).is_some() {
            self.set_masks(self.len() - 1, transition);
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
                self.records[row - 1].next_action = self.records[row].action;
            }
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
