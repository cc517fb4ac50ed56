//! The command line, with Gymnasium's environments.

use std::{ffi::OsString, path::Path};

use pyo3::prelude::*;
use qlambda::{DataTable, Environment, Error, settings::Table};
use qlambda_cli::{Host, Workers};

use crate::{
    builtin_env::builtin_ids,
    cluster::Cluster,
    convert::from_table,
    environment::Source,
    errors::{set_up, to_python},
    tables::Data,
};

struct PythonHost;

impl Host for PythonHost {
    fn environment(&self, id: &str, args: &Table) -> qlambda::Result<Environment> {
        if builtin_ids().contains(&id) || Environment::is_file(id) {
            return Environment::from_id(id, args);
        }
        set_up("finding the environment", |py| {
            // Compiled simulators and their children print to the descriptor itself.
            qlambda_cli::keep_standard_output();
            py.import("os")?.call_method1("dup2", (2, 1)).ok();
            let source = py
                .import("qlambda._sources")?
                .call_method1("source", (id, from_table(py, args)?, true))?;
            Ok(source.extract::<Source>()?.into_environment())
        })?
    }

    fn dataset(&self, name: &Path) -> qlambda::Result<Option<DataTable>> {
        set_up("reading the dataset", |py| {
            let found: Option<Data> =
                py.import("qlambda._minari")?.call_method1("find", (name,))?.extract()?;
            found.map(|data| data.read(py, &[])).transpose()
        })
    }

    fn other_ids(&self) -> Vec<String> {
        Python::attach(|py| py.import("qlambda._sources")?.call_method0("gymnasium_ids")?.extract())
            .unwrap_or_default()
    }

    fn program(&self) -> qlambda::Result<Vec<OsString>> {
        set_up("finding Python", |py| py.import("_qlambda_command")?.getattr("PROGRAM")?.extract())
    }

    fn cluster(&self, address: &str) -> qlambda::Result<Box<dyn Workers>> {
        Ok(Box::new(Cluster::connect(address)?))
    }

    fn interrupter(&self) -> fn() {
        || {
            Python::try_attach(|py| {
                py.import("_qlambda_command.signals")?.call_method0("interrupt_simulator").map(drop)
            });
        }
    }

    fn explain(&self, error: &Error) {
        if let Error::User { source, .. } = error
            && let Some(raised) = source.downcast_ref::<PyErr>()
        {
            Python::attach(|py| raised.display(py));
        }
    }
}

#[pyfunction]
pub fn main(py: Python, words: Vec<OsString>) -> u8 {
    py.detach(|| qlambda_cli::run(words, &PythonHost))
}

#[pyfunction]
pub fn require_no_import(id: &str) -> PyResult<()> {
    qlambda_cli::require_no_import(id).map_err(to_python)
}
