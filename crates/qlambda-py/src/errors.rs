//! Errors across the border, in both directions.

use pyo3::{
    create_exception,
    exceptions::{PyException, PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyValueError},
    prelude::*,
};
use qlambda::{Error, Interruption, UserError};

create_exception!(qlambda, DivergenceError, PyRuntimeError, "The values grew without bound.");
create_exception!(
    qlambda,
    BadOutput,
    PyValueError,
    "Output that breaks the environment's own spaces."
);

/// The user's own exception comes back as it was raised, with its traceback.
pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Invalid(_) | Error::BadOutput { .. } => PyValueError::new_err(message),
        Error::Diverged { .. } => DivergenceError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::Io { source, .. } => match source.raw_os_error() {
            Some(code) if cfg!(unix) => PyOSError::new_err((code, message)),
            _ => PyOSError::new_err(message),
        },
        Error::User { place, source } => match unwrapped(source).downcast::<PyErr>() {
            Ok(raised) => Python::attach(|py| {
                raised.value(py).call_method1("add_note", (format!("qlambda: {place}"),)).ok();
                *raised
            }),
            Err(_) => PyRuntimeError::new_err(message),
        },
        _ => PyRuntimeError::new_err(message),
    }
}

fn unwrapped(error: UserError) -> UserError {
    error.downcast::<Interruption>().map_or_else(|other| other, |stop| stop.0)
}

/// Runs Python code on behalf of the engine.
pub fn call<T>(code: impl FnOnce(Python) -> PyResult<T>) -> Result<T, UserError> {
    Python::attach(|py| code(py).map_err(|raised| from_python(py, raised)))
}

/// What the engine makes of an exception.
pub fn from_python(py: Python, raised: PyErr) -> UserError {
    if raised.is_instance_of::<BadOutput>(py) {
        qlambda::BadOutput(raised.value(py).to_string()).into()
    } else if raised.is_instance_of::<PyException>(py) {
        raised.into()
    } else {
        Interruption(raised.into()).into()
    }
}

/// As [`call`], for code that sets things up, where the package's own refusals are bad input.
pub fn set_up<T>(place: &str, code: impl FnOnce(Python) -> PyResult<T>) -> qlambda::Result<T> {
    call(code).map_err(|source| match source.downcast::<qlambda::BadOutput>() {
        Ok(refusal) => Error::Invalid(refusal.0),
        Err(source) => Error::User { place: place.into(), source },
    })
}
