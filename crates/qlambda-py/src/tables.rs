//! Columns and labels across the border.

use numpy::PyReadonlyArray1;
use pyo3::{IntoPyObjectExt, prelude::*};
use qlambda::{Cells, DataTable, Labels};

use crate::errors::to_python;

#[derive(FromPyObject)]
pub enum Column<'py> {
    Whole(PyReadonlyArray1<'py, i32>),
    Singles(PyReadonlyArray1<'py, f32>),
    Numbers(PyReadonlyArray1<'py, f64>),
    Text(Vec<String>),
    /// Why it is no column.
    Fault(String),
}

/// What `qlambda._tables.table` gives.
#[derive(FromPyObject)]
pub enum Data<'py> {
    File(std::path::PathBuf),
    Columns(Vec<(String, Column<'py>)>),
}

impl Data<'_> {
    pub fn read(self, py: Python, expected: &[&str]) -> PyResult<DataTable> {
        let cells = |(name, column)| {
            let cells = match column {
                Column::Whole(array) => Cells::Whole(array.as_array().to_vec()),
                Column::Singles(array) => Cells::from_singles(array.as_array().iter().copied()),
                Column::Numbers(array) => Cells::Numbers(array.as_array().to_vec()),
                Column::Text(texts) => Cells::from_texts(texts),
                Column::Fault(problem) => return (name, Err(problem)),
            };
            (name, Ok(cells))
        };
        match self {
            Self::File(path) => py.detach(|| DataTable::read(&path, expected)),
            Self::Columns(columns) => DataTable::with_faults(
                "the table",
                columns.into_iter().map(cells).collect(),
                expected,
            ),
        }
        .map_err(to_python)
    }
}

pub fn labels<'py>(py: Python<'py>, labels: &Labels) -> PyResult<Bound<'py, PyAny>> {
    match labels {
        Labels::Range(range) => Vec::from_iter((range.start..).take(range.n)).into_bound_py_any(py),
        Labels::Numbers(numbers) if numbers.iter().all(|number| number.fract() == 0.0) => {
            Vec::from_iter(numbers.iter().map(|&number| number as i128)).into_bound_py_any(py)
        }
        Labels::Numbers(numbers) => numbers.into_bound_py_any(py),
        Labels::Names(names) => Vec::from_iter(names).into_bound_py_any(py),
    }
}
