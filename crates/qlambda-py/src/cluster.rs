//! A Ray cluster as the workers of a sweep.

use std::{io, path::PathBuf};

use pyo3::prelude::*;
use qlambda::{AtomicFile, Result};
use qlambda_cli::{Capacity, Order, Workers};

use crate::errors::set_up;

/// Puts a file that a node sent in its place, by way of `partial`.
#[pyfunction]
pub fn write_atomically(
    py: Python,
    path: PathBuf,
    partial: PathBuf,
    bytes: &[u8],
) -> io::Result<()> {
    py.detach(|| AtomicFile::create(&path, Some(&partial))?.commit_with(bytes))
}

/// A `qlambda._ray.Cluster`.
pub struct Cluster(Py<PyAny>);

impl Cluster {
    pub fn connect(address: &str) -> Result<Self> {
        set_up("connecting to Ray", |py| {
            Ok(Self(py.import("qlambda._ray")?.call_method1("Cluster", (address,))?.unbind()))
        })
    }
}

impl Workers for Cluster {
    fn capacity(&self) -> Result<Capacity> {
        let cores = set_up("asking Ray", |py| self.0.call_method0(py, "cores")?.extract(py))?;
        // Ray places each run where its memory fits.
        Ok(Capacity { cores, bytes: f64::INFINITY, shares_cores: false })
    }

    fn attempt(&self, order: &Order, should_stop: &dyn Fn() -> bool) -> Result<String> {
        const PLACE: &str = "running on Ray";
        let wanted = (&order.run, &order.env, order.threads, order.bytes);
        let attempt = set_up(PLACE, |py| self.0.call_method1(py, "start", wanted))?;
        loop {
            let poll = |py: Python| attempt.call_method1(py, "poll", (should_stop(),))?.extract(py);
            if let Some(ending) = set_up(PLACE, poll)? {
                return Ok(ending);
            }
        }
    }
}
