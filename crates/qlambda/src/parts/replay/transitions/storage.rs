//! Transitions as named arrays.

use super::{Layout, Record, Transitions};
use crate::{
    Result,
    base::state::{ANY, State, Stateful, join, misfit},
};

/// Calls `$each!` with each field of a [`Record`], which is saved as an array of that name.
macro_rules! for_each_field {
    ($each:ident) => {
        $each!(reward, discount, action, last, next_action, next_probability)
    };
}

impl Stateful for Transitions {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        let (Layout { width, pixel_bytes, actions, entries, is_ragged }, rows) =
            (self.layout, self.len());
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
        if self.records.iter().any(|record| record.duration != 1.0) {
            put!(duration);
        }
        if self.records.iter().any(|record| record.weight != 1.0) {
            put!(weight);
        }
        state.put(&join(name, "levels"), &[rows, entries], &self.levels[..]);
        for (prefix, seen, masks, spans) in [
            ("", &self.observations, &self.masks, &self.spans[0]),
            ("next_", &self.next_observations, &self.next_masks, &self.spans[1]),
        ] {
            let key = |key| join(name, format_args!("{prefix}{key}"));
            match is_ragged {
                true => spans.save(&seen.numbers, &key("numbers"), state),
                false => state.put(&key("numbers"), &[rows, width], &seen.numbers[..]),
            }
            state.put(&key("pixels"), &[rows, pixel_bytes], &seen.pixels[..]);
            state.put(&key("mask"), &[masks.len() / actions, actions], &masks[..]);
        }
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let (Layout { width, pixel_bytes, actions, entries, is_ragged }, mut rows) =
            (self.layout, ANY);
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
        if state.has(&join(name, "duration")) {
            take!(duration);
        }
        if state.has(&join(name, "weight")) {
            take!(weight);
        }
        for_each_field!(take);
        self.levels = state.take(&join(name, "levels"), &[rows, entries])?;
        let [spans, next_spans] = &mut self.spans;
        for (prefix, seen, masks, spans) in [
            ("", &mut self.observations, &mut self.masks, spans),
            ("next_", &mut self.next_observations, &mut self.next_masks, next_spans),
        ] {
            let key = |key| join(name, format_args!("{prefix}{key}"));
            seen.numbers = match is_ragged {
                true => spans.load(rows, &key("numbers"), state)?,
                false => state.take(&key("numbers"), &[rows, width])?,
            };
            seen.pixels = state.take(&key("pixels"), &[rows, pixel_bytes])?;
            *masks = state.take(&key("mask"), &[ANY, actions])?;
        }
        let fits = self.masks.len().max(self.next_masks.len()) <= rows * actions
            && self.records.iter().all(|record| {
                entries > 0 || usize::from(record.action.max(record.next_action)) < actions
            });
        if fits { Ok(()) } else { Err(misfit(name)) }
    }
}
