//! Joins the parts of an observation, where they come in the usual types. Python handles all else, and
//! names what is wrong.

use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::{
    prelude::*,
    types::{PyDict, PyFloat, PyInt, PyString, PyTuple},
};

#[pyclass(frozen)]
pub struct Packer {
    fields: Vec<Field>,
    width: usize,
    /// The base of NumPy's scalars that are real numbers, and its `bool`.
    scalar_types: Py<PyTuple>,
}

struct Field {
    /// Each key, and the index that it stands for in a tuple.
    path: Vec<(Py<PyString>, Option<usize>)>,
    shape: Vec<usize>,
}

#[pymethods]
impl Packer {
    /// From each field's path and shape.
    #[new]
    fn new(py: Python, fields: Vec<(Vec<String>, Vec<usize>)>) -> PyResult<Self> {
        let key = |key: &String| (PyString::intern(py, key).unbind(), key.parse().ok());
        let numpy = py.import("numpy")?;
        let scalar_types = ["floating", "integer", "bool_"].map(|name| numpy.getattr(name));
        Ok(Self {
            width: fields.iter().map(|(_, shape)| shape.iter().product::<usize>()).sum(),
            fields: fields
                .into_iter()
                .map(|(path, shape)| Field { path: path.iter().map(key).collect(), shape })
                .collect(),
            scalar_types: PyTuple::new(
                py,
                scalar_types.into_iter().collect::<PyResult<Vec<_>>>()?,
            )?
            .unbind(),
        })
    }

    /// The numbers of one observation, unless any part is of an unusual type or has another shape.
    fn pack<'py>(&self, observation: &Bound<'py, PyAny>) -> Option<Bound<'py, PyArray1<f32>>> {
        let mut numbers = Vec::with_capacity(self.width);
        for field in &self.fields {
            self.append(&field.find(observation)?, &field.shape, &mut numbers)?;
        }
        Some(PyArray1::from_vec(observation.py(), numbers))
    }
}

impl Packer {
    fn append(&self, part: &Bound<PyAny>, shape: &[usize], numbers: &mut Vec<f32>) -> Option<()> {
        if let Ok(array) = part.cast_exact::<PyUntypedArray>() {
            (array.shape().iter().eq(shape) && array.is_c_contiguous()).then_some(())?;
            return append_array(part, numbers, |x: f32| x)
                .or_else(|| append_array(part, numbers, |x: f64| x as f32))
                .or_else(|| append_array(part, numbers, |x: i64| x as f32))
                .or_else(|| append_array(part, numbers, |x: i32| x as f32))
                .or_else(|| append_array::<i8>(part, numbers, f32::from))
                .or_else(|| append_array::<u8>(part, numbers, f32::from))
                .or_else(|| {
                    // To NumPy any byte but 0 is true, while a Rust `bool` must be 0 or 1.
                    let bytes = part.cast::<PyArrayDyn<bool>>().ok()?.call_method1("view", ("u1",));
                    append_array(&bytes.ok()?, numbers, |x: u8| f32::from(x != 0))
                });
        }
        let is_number = part.is_instance_of::<PyFloat>()
            || part.is_instance_of::<PyInt>()
            || part.is_instance(self.scalar_types.bind(part.py())).ok()?;
        (is_number && shape.is_empty()).then_some(())?;
        numbers.push(part.extract::<f64>().ok()? as f32);
        Some(())
    }
}

impl Field {
    fn find<'py>(&self, observation: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        self.path.iter().try_fold(observation.clone(), |outer, (key, index)| {
            match outer.cast::<PyDict>() {
                Ok(_) => outer.get_item(key).ok(),
                Err(_) => outer.cast::<PyTuple>().ok()?.get_item((*index)?).ok(),
            }
        })
    }
}

fn append_array<T: Element + Copy>(
    part: &Bound<PyAny>,
    numbers: &mut Vec<f32>,
    convert: impl Fn(T) -> f32,
) -> Option<()> {
    let array = part.cast::<PyArrayDyn<T>>().ok()?;
    // Borrowing an array costs more than all else that a single number needs.
    if array.shape() == [1] {
        numbers.push(convert(array.get_owned([0].as_slice())?));
    } else {
        numbers.extend(array.try_readonly().ok()?.as_slice().ok()?.iter().copied().map(convert));
    }
    Some(())
}
