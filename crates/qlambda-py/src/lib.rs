//! The module `qlambda._native`. It moves flat arrays and plain values; the package's Python
//! half checks shapes, adapts Gymnasium, and carries the documentation.

mod agent;
mod builtin_env;
mod cluster;
mod command;
mod convert;
mod dynamics;
mod environment;
mod errors;
mod explanation;
mod functions;
mod monitor;
mod packer;
mod planning;
mod policy;
mod spaces;
mod tables;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        agent::Agent,
        builtin_env::{BuiltinEnv, builtin_ids},
        cluster::write_atomically,
        command::{main, require_no_import},
        environment::{is_file, spaces_of},
        errors::{BadOutput, DivergenceError},
        explanation::write_page,
        packer::Packer,
        planning::{Mdp, Solution, fit},
        policy::{Names, Policy},
        spaces::{action_tables, encode_text, push_frames, shaped, stacked},
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
