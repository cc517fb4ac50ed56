//! The parts of an observation that are lists of rows, whose order means nothing.

use serde::{Deserialize, Serialize};

use super::{Field, Space};
use crate::base::actions::{Mask, allows};

/// Where a list lies in an observation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListField {
    /// Its index among the fields.
    pub field: usize,
    pub start: usize,
    pub capacity: usize,
    /// Numbers in a row.
    pub width: usize,
    /// Whether it is an array of candidates, whose rows the mask says are present, and not a `Sequence`.
    pub is_array: bool,
}

impl ListField {
    /// Its rows that are present, each with its index.
    pub fn rows<'a>(
        self,
        observation: &'a [f32],
        mask: Mask<'a>,
    ) -> impl Iterator<Item = (usize, &'a [f32])> {
        let rows = observation[self.start + usize::from(!self.is_array)..].chunks(self.width);
        rows.take(self.count(observation))
            .enumerate()
            .filter(move |&(at, _)| !self.is_array || allows(mask, at))
    }

    /// The numbers of the row with this index.
    pub fn row(self, observation: &[f32], index: usize) -> &[f32] {
        &observation[self.start + usize::from(!self.is_array) + index * self.width..][..self.width]
    }

    /// Rows from this one on are absent.
    pub fn count(self, observation: &[f32]) -> usize {
        if self.is_array { self.capacity } else { observation[self.start] as usize }
    }
}

impl Space {
    /// The space of each row, and how many there can be, if it can be taken as a list.
    pub(crate) fn as_list(&self) -> Option<(Self, usize)> {
        let (shape, mut row) = (self.shape(), self.clone());
        let (&capacity, row_shape) = shape.split_first()?;
        let width = row_shape.iter().product::<usize>();
        match &mut row {
            Self::Sequence { capacity, of } => return Some(((**of).clone(), *capacity)),
            Self::Box { shape, low, high } => {
                *shape = row_shape.to_vec();
                low.truncate(width);
                high.truncate(width);
            }
            Self::Bytes { shape, .. } => *shape = row_shape.to_vec(),
            _ => return None,
        }
        Some((row, capacity))
    }

    pub(crate) fn has_sequence(&self) -> bool {
        self.fields().iter().any(|field| matches!(field.space, Self::Sequence { .. }))
    }

    /// The field of this index as a list, if it can be one.
    pub(crate) fn list(&self, field: usize) -> Option<ListField> {
        let &Field { space, start } = self.fields().get(field)?;
        let ((row, capacity), is_array) =
            (space.as_list()?, !matches!(space, Self::Sequence { .. }));
        Some(ListField { field, start, capacity, width: row.width(), is_array })
    }

    /// Every `Sequence`, and the field of `candidates`, in their order.
    pub(crate) fn lists(&self, candidates: Option<usize>) -> Vec<ListField> {
        let is_list = |&(index, field): &(usize, Field)| {
            Some(index) == candidates || matches!(field.space, Self::Sequence { .. })
        };
        self.fields()
            .into_iter()
            .enumerate()
            .filter(is_list)
            .filter_map(|(index, _)| self.list(index))
            .collect()
    }

    /// Gives the field of this index room for so many rows, if it can be a list.
    pub(crate) fn resize_list(&mut self, field: usize, rows: usize) {
        if let Self::Parts(parts) = self {
            let mut rest = field;
            for (_, part) in parts {
                match rest.checked_sub(part.fields().len()) {
                    Some(later) => rest = later,
                    None => return part.resize_list(rest, rows),
                }
            }
        }
        match (self.as_list(), self) {
            (_, Self::Sequence { capacity, .. }) => *capacity = rows,
            (Some((row, _)), Self::Box { shape, low, high }) => {
                [*low, *high] = row.bounds().map(|bounds| bounds.repeat(rows));
                shape[0] = rows;
            }
            (Some(_), Self::Bytes { shape, .. }) => shape[0] = rows,
            _ => {}
        }
    }
}
