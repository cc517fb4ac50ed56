//! Rows of different lengths in one array.

use std::ops::Range;

use crate::{
    Result,
    base::state::{State, join},
};

/// Where each row is. Rows follow each other in order until one is overwritten.
#[derive(Clone, Debug, Default)]
pub(super) struct Spans {
    spans: Vec<Range<usize>>,
    /// Numbers of rows that were overwritten.
    unused: usize,
    /// Rows are copied here when half of the array is unused.
    spare: Vec<f32>,
}

impl Spans {
    pub fn of(&self, row: usize) -> Range<usize> {
        self.spans[row].clone()
    }

    /// Notes a `row` that is about to be added to `numbers`.
    pub fn push(&mut self, numbers: &[f32], row: &[f32]) {
        self.spans.push(numbers.len()..numbers.len() + row.len());
    }

    pub fn overwrite(&mut self, index: usize, numbers: &mut Vec<f32>, row: &[f32]) {
        self.unused +=
            std::mem::replace(&mut self.spans[index], numbers.len()..numbers.len() + row.len())
                .len();
        numbers.extend(row);
        if 2 * self.unused > numbers.len() {
            self.spare.clear();
            for span in &mut self.spans {
                let start = self.spare.len();
                self.spare.extend(&numbers[span.clone()]);
                *span = start..self.spare.len();
            }
            std::mem::swap(numbers, &mut self.spare);
            self.unused = 0;
        }
    }

    /// Forgets the first of rows that are in order, and gives its length.
    pub fn remove_oldest(&mut self) -> Option<usize> {
        let length = (!self.spans.is_empty()).then(|| self.spans.remove(0).len())?;
        self.spans.iter_mut().for_each(|span| *span = span.start - length..span.end - length);
        Some(length)
    }

    pub fn clear(&mut self) {
        self.spans.clear();
        self.unused = 0;
    }

    /// The rows in order, and `lengths` under their name.
    pub fn save(&self, numbers: &[f32], name: &str, state: &mut State) {
        let rows =
            Vec::from_iter(self.spans.iter().flat_map(|span| &numbers[span.clone()]).copied());
        state.put(name, &[rows.len()], rows);
        let lengths = Vec::from_iter(self.spans.iter().map(|span| span.len() as u32));
        state.put(&join(name, "lengths"), &[lengths.len()], lengths);
    }

    pub fn load(&mut self, rows: usize, name: &str, state: &mut State) -> Result<Vec<f32>> {
        let (lengths, mut end) = (state.take::<u32>(&join(name, "lengths"), &[rows])?, 0);
        let span = |length| {
            end += length as usize;
            end - length as usize..end
        };
        self.spans = lengths.into_iter().map(span).collect();
        state.take(name, &[end])
    }
}
