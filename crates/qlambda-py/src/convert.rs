//! Settings and spaces as plain Python values.

use pyo3::{
    IntoPyObjectExt,
    exceptions::PyValueError,
    prelude::*,
    types::{PyBool, PyDict, PyFloat, PyInt, PyList},
};
use qlambda::{
    Settings, Spaces,
    settings::{Table, Value, is_none, none},
};

use crate::errors::to_python;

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

pub fn to_settings(dict: &Bound<PyDict>) -> PyResult<Settings> {
    let mut settings = Settings::default();
    to_table(dict)?
        .iter()
        .try_for_each(|(key, value)| settings.set(key, value))
        .map_err(to_python)?;
    Ok(settings)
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

/// Spaces cross the border as JSON, in the form that `qlambda._spaces` describes.
pub struct PlainSpaces(pub Spaces);

impl<'py> FromPyObject<'_, 'py> for PlainSpaces {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let text: String = object.getattr("json")?.extract()?;
        serde_json::from_str(&text)
            .map(Self)
            .map_err(|error| PyValueError::new_err(format!("cannot use these spaces: {error}")))
    }
}

pub fn describe(spaces: &Spaces) -> String {
    serde_json::json!(spaces).to_string()
}
