//! Settings and spaces as plain Python values.

use pyo3::{
    IntoPyObjectExt,
    exceptions::PyValueError,
    prelude::*,
    types::{PyBool, PyDict, PyFloat, PyInt, PyList},
};
use qlambda::{
    Discrete, Space, Spaces,
    settings::{Table, Value, is_none, none},
};

pub fn to_value(object: &Bound<PyAny>) -> PyResult<Value> {
    Ok(if object.is_none() {
        none()
    } else if object.is_instance_of::<PyBool>() {
        Value::Boolean(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        Value::Integer(
            object
                .extract()
                .map_err(|_| PyValueError::new_err(format!("{object} is too large")))?,
        )
    } else if object.is_instance_of::<PyFloat>() {
        Value::Float(object.extract()?)
    } else if let Ok(list) = object.cast::<PyList>() {
        Value::Array(list.iter().map(|entry| to_value(&entry)).collect::<PyResult<_>>()?)
    } else if let Ok(dict) = object.cast::<PyDict>() {
        Value::Table(to_table(dict)?)
    } else {
        Value::String(object.extract()?)
    })
}

pub fn to_table(dict: &Bound<PyDict>) -> PyResult<Table> {
    dict.iter().map(|(key, value)| Ok((key.extract()?, to_value(&value)?))).collect()
}

fn from_value<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        _ if is_none(value) => Ok(py.None().into_bound(py)),
        Value::Boolean(switch) => switch.into_bound_py_any(py),
        Value::Integer(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::String(text) => text.into_bound_py_any(py),
        Value::Datetime(moment) => moment.to_string().into_bound_py_any(py),
        Value::Array(entries) => entries
            .iter()
            .map(|entry| from_value(py, entry))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        Value::Table(table) => Ok(from_table(py, table)?.into_any()),
    }
}

pub fn from_table<'py>(py: Python<'py>, table: &Table) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    table.iter().try_for_each(|(key, value)| dict.set_item(key, from_value(py, value)?))?;
    Ok(dict)
}

/// The fields of `qlambda._spaces.Spaces`.
#[derive(FromPyObject, IntoPyObject)]
pub struct PlainSpaces {
    /// The count and the first of discrete observations.
    pub states: Option<(usize, i64)>,
    pub shape: Vec<usize>,
    pub low: Vec<f32>,
    pub high: Vec<f32>,
    /// For an array of bytes, in place of the bounds.
    pub largest_byte: Option<u8>,
    /// How many of those make an observation.
    pub frames: usize,
    pub actions: (usize, i64),
}

impl From<PlainSpaces> for Spaces {
    fn from(plain: PlainSpaces) -> Self {
        let discrete = |(n, start)| Discrete { n, start };
        let array = || match plain.largest_byte {
            Some(max) => Space::bytes(&plain.shape, max),
            None => Space::array(&plain.shape, &plain.low, &plain.high),
        };
        Self {
            observations: plain.states.map(discrete).map_or_else(array, Space::Discrete),
            actions: discrete(plain.actions),
        }
    }
}

impl From<&Spaces> for PlainSpaces {
    fn from(spaces: &Spaces) -> Self {
        let (frame, frames) = spaces.observations.frames();
        let (shape, actions) = (frame.shape(), (spaces.actions.n, spaces.actions.start));
        let (low, high) = Default::default();
        let plain = Self { states: None, shape, low, high, largest_byte: None, frames, actions };
        match frame.clone() {
            Space::Discrete(set) => Self { states: Some((set.n, set.start)), ..plain },
            Space::Box { low, high, .. } => Self { low, high, ..plain },
            Space::Bytes { max, .. } => Self { largest_byte: Some(max), ..plain },
            _ => plain,
        }
    }
}
