//! A recurrence on the GPU, and the skip connection around it.

use std::sync::Arc;

use qlambda_nn::{Inputs, Units};

use crate::{
    kernels::{GROUP, Kernel},
    recorder::{Array, Bound, Recorder, Ticket},
};

/// The arrays are those of `recurrence.wgsl`.
pub struct Recurrence {
    /// The sequences of the last forward pass, and the units.
    sizes: [usize; 2],
    starts: Array,
    constants: Array,
    first_states: Array,
    last_states: Array,
    gates: Array,
}

impl Recurrence {
    pub fn new(Units { cos, sin, gain, slope, bias }: &Units, recorder: &mut Recorder) -> Self {
        let [starts, mut constants, first_states, last_states, gates] =
            std::array::from_fn(|_| recorder.array(0));
        if !cos.is_empty() {
            recorder.replace(
                &mut constants,
                bytemuck::cast_slice(&[&cos[..], sin, gain, slope, bias].concat()),
            );
        }
        Self { sizes: [0, cos.len()], starts, constants, first_states, last_states, gates }
    }

    /// Turns the sums in `values` into states.
    pub fn forward(&mut self, recorder: &mut Recorder, inputs: Inputs, values: &Array) {
        let mut starts = vec![0];
        inputs
            .sequences
            .iter()
            .for_each(|&steps| starts.push(starts[starts.len() - 1] + steps as u32));
        self.sizes[0] = inputs.sequences.len();
        recorder.replace(&mut self.starts, bytemuck::cast_slice(&starts));
        recorder.replace(&mut self.first_states, bytemuck::cast_slice(inputs.states));
        recorder.make_room(&mut self.last_states, inputs.states.len());
        recorder.make_room(&mut self.gates, values.floats);
        self.dispatch(recorder, Kernel::Recur, None, values);
    }

    pub fn last_states(&self, recorder: &mut Recorder) -> Arc<Ticket> {
        recorder.download(&self.last_states, 2 * self.sizes[0] * self.sizes[1])
    }

    /// Turns `deltas` from the gradient of the `states` into that of the sums.
    pub fn backward(&self, recorder: &mut Recorder, states: &Array, deltas: &Array) {
        self.dispatch(recorder, Kernel::RecurBackward, Some(states), deltas);
    }

    fn dispatch(
        &self,
        recorder: &mut Recorder,
        kernel: Kernel,
        source: Option<&Array>,
        result: &Array,
    ) {
        let bound = Bound {
            read: [Some(&self.starts), Some(&self.constants), Some(&self.first_states), source],
            written: [result, &self.last_states, &self.gates].map(Some),
        };
        let groups = (self.sizes[0] * self.sizes[1]).div_ceil(GROUP);
        recorder.dispatch(kernel, &self.sizes.map(|size| size as u32), bound, groups);
    }
}

/// Adds the first `floats` of `source` to `result`. Forward, a ReLU follows. Backward, they are added where
/// the values that were `skipped` are above zero.
pub fn skip(
    recorder: &mut Recorder,
    floats: usize,
    [source, result]: [&Array; 2],
    skipped: Option<&Array>,
) {
    let kernel = if skipped.is_some() { Kernel::SkipBackward } else { Kernel::Skip };
    let bound =
        Bound { read: [skipped, None, None, Some(source)], written: [Some(result), None, None] };
    recorder.dispatch(kernel, &[1, floats as u32], bound, floats.div_ceil(GROUP));
}
