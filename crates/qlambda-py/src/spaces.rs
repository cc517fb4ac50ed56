//! What Python needs of the engine's spaces, so that it repeats none of their arithmetic.

use numpy::{PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::convert::{PlainSpaces, describe};

#[pyfunction]
pub fn stacked(mut spaces: PlainSpaces, frames: usize) -> String {
    spaces.0.observations = spaces.0.observations.stacked(frames);
    describe(&spaces.0)
}

/// What each action stands for, `[action][entry]`, and its switches in a mask, `[entry][action]`.
#[pyfunction]
pub fn action_tables(spaces: PlainSpaces) -> (Vec<Vec<f64>>, Vec<Vec<usize>>) {
    let values = (0..spaces.0.actions.n).map(|action| spaces.0.action_values(action as i64));
    (values.collect(), spaces.0.action_switches())
}

/// Pushes each row of `frames` onto that row of `stacks`.
#[pyfunction]
pub fn push_frames(
    mut stacks: PyReadwriteArray2<f32>,
    frames: PyReadonlyArray2<f32>,
    are_first: Vec<bool>,
) -> PyResult<()> {
    let (depth, width) = (stacks.shape()[1], frames.shape()[1]);
    let rows = stacks.as_slice_mut()?.chunks_mut(depth).zip(frames.as_slice()?.chunks(width));
    rows.zip(are_first)
        .for_each(|((stack, frame), is_first)| qlambda::push_frame(stack, frame, is_first));
    Ok(())
}

#[pyfunction]
pub fn encode_text(text: &str) -> Vec<u8> {
    qlambda::encode_text(text).into()
}
