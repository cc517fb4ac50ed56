//! The inputs that tell a network with memory the last action and reward. They end each of its rows.

use super::input::{Column, Input, InputSpec, Prepared};
use crate::base::space::{MemorySpec, Packing};

impl Input {
    /// What prepares the previous numbers. The levels of factored actions are taken as amounts.
    pub(super) fn for_previous(memory: &MemorySpec, is_factored: bool) -> Self {
        let (space, spec) = (
            memory.previous_space(),
            InputSpec { normalizes: true, grades: is_factored, ..InputSpec::default() },
        );
        let mut input = Self::new(&space, &Packing::new(&space, Vec::new(), None), &spec);
        for column in &mut input.columns {
            if let Column::Thermometer(set) = *column {
                *column = Column::OneHot(set);
            }
        }
        input
    }

    /// All inputs of one of the network's rows.
    pub fn network_width(&self) -> usize {
        self.row_width() + self.previous.as_ref().map_or(0, |previous| previous.width)
    }

    /// Writes `prepared.joined`: each row of `observed`, or else of `prepared.numbers`, and then its step's `previous`.
    pub(super) fn join_previous(
        &self,
        observed: Option<&[f32]>,
        previous: &[f32],
        prepared: &mut Prepared,
    ) {
        let (Some(input), Prepared { numbers, rows, previous: steps, joined, .. }) =
            (&self.previous, prepared)
        else {
            return;
        };
        input.prepare(previous, steps);
        let (mut own, width) = (observed.unwrap_or(numbers), self.row_width());
        joined.clear();
        for (step, previous) in steps.chunks(input.width).enumerate() {
            for _ in 0..rows.groups.get(step).copied().unwrap_or(1) {
                joined.extend_from_slice(own.split_off(..width).unwrap_or_default());
                joined.extend_from_slice(previous);
            }
        }
    }
}
