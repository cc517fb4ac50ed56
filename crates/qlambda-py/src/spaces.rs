//! What Python needs of the engine's spaces, so that it repeats none of their arithmetic.

use numpy::{PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::{IntoPyObjectExt, prelude::*, types::PyDict};
use qlambda::{Shaping, Spaces};

use crate::{
    convert::{PlainSpaces, describe, to_settings},
    errors::BadOutput,
};

/// An environment's own spaces, as an agent with these settings takes them.
#[pyfunction]
pub fn shaped(
    spaces: PlainSpaces,
    keys: &Bound<PyDict>,
    has_joint_masks: bool,
) -> PyResult<String> {
    let shaped = spaces.0.shaped(&Shaping::of(&to_settings(keys)?), has_joint_masks);
    shaped.map(|spaces| describe(&spaces)).map_err(|error| BadOutput::new_err(error.to_string()))
}

/// A list with each action's number, or with a list of levels for each that is factored.
pub fn grouped<'py>(
    py: Python<'py>,
    spaces: &Spaces,
    numbers: &[i64],
) -> PyResult<Bound<'py, PyAny>> {
    match spaces.is_factored() {
        true => Vec::from_iter(numbers.chunks(spaces.entries())).into_bound_py_any(py),
        false => numbers.into_bound_py_any(py),
    }
}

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
