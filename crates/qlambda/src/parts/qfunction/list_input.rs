//! The inputs of observations with lists. Each becomes a group of rows for the network: first one for the
//! observation as a whole, and then one for each row of each list.
//!
//! Every row has the plain inputs, and the size of each list. Then each list has a switch and its row's
//! inputs, which are zero in all other rows.
//!
//! Longer lists come with sizes, clocks and totals beyond any in training. Those are held to the range that was
//! seen, so that rows are ranked as in the nearest case that the network knows.

use std::ops::Range;

use super::input::{Input, Prepared};

/// How a batch's rows belong to its observations.
#[derive(Clone, Debug, Default)]
pub(super) struct Rows {
    /// The size of each observation's group.
    pub groups: Vec<usize>,
    /// For each observation, the first row of its group, and the rows that are its candidates.
    pub candidates: Vec<(usize, Range<usize>)>,
    /// For each of the network's rows, its index in its list.
    pub indices: Vec<usize>,
    /// The plain numbers and then each list's, as they were observed and as inputs.
    parts: Vec<[Vec<f32>; 2]>,
    /// `[observation, list]`
    counts: Vec<usize>,
    /// For each list, how many of its inputs are in their rows.
    copied: Vec<usize>,
}

/// A list of n rows has the input `SIZE_SCALE × ln((1 + n) / USUAL_SIZE)`.
pub(crate) const SIZE_SCALE: f32 = 0.5;
pub(crate) const USUAL_SIZE: f32 = 8.0;

impl Input {
    /// The inputs that the observation gives to one of the network's rows.
    pub fn row_width(&self) -> usize {
        self.width + self.lists.iter().map(|list| 2 + list.width).sum::<usize>()
    }

    /// What prepares each list's rows, after the index of its first input.
    pub(super) fn placed_lists(&self) -> impl Iterator<Item = (usize, &Self)> {
        self.lists.iter().scan(self.width + self.lists.len(), |switch, list| {
            Some((std::mem::replace(switch, *switch + 1 + list.width) + 1, list))
        })
    }

    /// The range that a plain number, or after those a list's size, is held to.
    pub fn range(&self, index: usize) -> [f32; 2] {
        let [low, high] = [self.seen[0][index], self.seen[1][index]];
        if low <= high { [low, high] } else { [f32::MIN, f32::MAX] }
    }

    fn held(&self, index: usize, number: f32) -> f32 {
        let [low, high] = self.range(index);
        number.clamp(low, high)
    }

    /// Notes the rows and the ranges of one packed observation.
    pub(super) fn update_lists(&mut self, mut packed: &[f32]) {
        let [low, high] = &mut self.seen;
        let mut note = |index: usize, number: f32| {
            (low[index], high[index]) = (low[index].min(number), high[index].max(number))
        };
        let plain = self.packing.split_first(&mut packed, |index, rows| {
            let rows = rows.chunks(1 + self.packing.lists[index].width);
            note(self.packing.numbers + index, rows.len() as f32);
            rows.for_each(|row| self.lists[index].update_moments(row[1..].into()));
        });
        plain.iter().enumerate().for_each(|(index, &number)| note(index, number));
    }

    pub(super) fn prepare_rows(
        &self,
        mut packed: &[f32],
        Prepared { numbers, rows, .. }: &mut Prepared,
    ) {
        let Rows { groups, candidates, indices, parts, counts, copied } = rows;
        parts.resize_with(1 + self.lists.len(), Default::default);
        parts.iter_mut().flatten().for_each(Vec::clear);
        [&mut *groups, indices, counts].into_iter().for_each(Vec::clear);
        candidates.clear();
        while !packed.is_empty() {
            let first = indices.len();
            indices.push(0);
            let plain = self.packing.split_first(&mut packed, |list, rows| {
                let (field, before) = (self.packing.lists[list], indices.len());
                for row in rows.chunks(1 + field.width) {
                    indices.push(row[0] as usize);
                    parts[1 + list][0].extend(&row[1..]);
                }
                counts.push(indices.len() - before);
                if Some(field.field) == self.spec.candidates {
                    candidates.push((first, before..indices.len()));
                }
            });
            parts[0][0]
                .extend(plain.iter().enumerate().map(|(index, &number)| self.held(index, number)));
            groups.push(indices.len() - first);
        }
        for (input, [observed, inputs]) in [self].into_iter().chain(&*self.lists).zip(&mut *parts) {
            if !observed.is_empty() {
                input.prepare(observed, inputs);
            }
        }

        let (width, shared) = (self.row_width(), self.width + self.lists.len());
        numbers.clear();
        numbers.resize(indices.len() * width, 0.0);
        let mut rest = &mut numbers[..];
        copied.clear();
        copied.resize(self.lists.len(), 0);
        for (observation, (&size, counts)) in
            groups.iter().zip(counts.chunks(self.lists.len())).enumerate()
        {
            let (whole, others) =
                rest.split_off_mut(..size * width).unwrap_or_default().split_at_mut(width);
            whole[..self.width]
                .copy_from_slice(&parts[0][1][observation * self.width..][..self.width]);
            for (index, (input, &count)) in whole[self.width..].iter_mut().zip(counts).enumerate() {
                let size = self.held(self.packing.numbers + index, count as f32);
                *input = SIZE_SCALE * libm::logf((1.0 + size) / USUAL_SIZE);
            }
            let mut others = others.chunks_mut(width);
            for (index, ((first, list), &count)) in self.placed_lists().zip(counts).enumerate() {
                let inputs = parts[1 + index][1][copied[index]..].chunks(list.width).take(count);
                for (inputs, row) in inputs.zip(&mut others) {
                    row[..shared].copy_from_slice(&whole[..shared]);
                    row[first - 1] = 1.0;
                    row[first..][..list.width].copy_from_slice(inputs);
                }
                copied[index] += count * list.width;
            }
        }
    }
}
