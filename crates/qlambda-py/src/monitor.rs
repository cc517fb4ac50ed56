//! Lets Python's signal handlers and warnings through while Rust computes.

use std::{ffi::CString, ops::ControlFlow};

use pyo3::{exceptions::PyRuntimeWarning, prelude::*};
use qlambda::{Error, Monitor, Progress};

use crate::errors::to_python;

#[derive(Default)]
pub struct PythonMonitor<'a> {
    /// Whether to pause for a callback. Python makes the call, so that it can use the agent.
    pub pauses: bool,
    pub on_poll: Option<&'a (dyn Fn(&Progress) + Sync)>,
    /// Called with the steps and the share that is done.
    display: Option<Py<PyAny>>,
    raised: Option<PyErr>,
}

impl<'a> PythonMonitor<'a> {
    pub fn for_training(pauses: bool, on_poll: &'a (dyn Fn(&Progress) + Sync)) -> Self {
        Self { pauses, on_poll: Some(on_poll), ..Self::default() }
    }

    pub fn showing(display: Option<Py<PyAny>>) -> Self {
        Self { display, ..Self::default() }
    }

    /// The work's result, unless Python raised something meanwhile.
    pub fn finish<T>(self, result: Result<T, Error>) -> PyResult<T> {
        self.raised.map_or_else(|| result.map_err(to_python), Err)
    }
}

impl Monitor for PythonMonitor<'_> {
    fn poll(&mut self, progress: &Progress) -> ControlFlow<()> {
        self.on_poll.inspect(|on_poll| on_poll(progress));
        let show = |py: Python| {
            py.check_signals()?;
            self.display.iter().try_for_each(|display| {
                display.call1(py, (progress.steps, progress.done)).map(drop)
            })
        };
        self.raised = self.raised.take().or_else(|| Python::attach(show).err());
        if self.raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn callback(&mut self, _: &Progress) -> ControlFlow<()> {
        if self.pauses { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn warn(&mut self, message: &str) {
        let message = CString::new(message).unwrap_or_default();
        // A filter may turn the warning into an exception.
        let raised = Python::attach(|py| {
            PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &message, 2).err()
        });
        self.raised = self.raised.take().or(raised);
    }
}
