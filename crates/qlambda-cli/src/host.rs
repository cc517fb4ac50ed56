//! Where environments come from: Rust alone, or Python as well.

use std::ffi::OsString;

use qlambda::{Config, DataTable, Environment, Error, Result, settings::Table};

use crate::{Workers, arguments::EnvArgs};

/// The program that runs the command.
pub trait Host {
    /// The environment that an `ENV` argument stands for.
    fn environment(&self, id: &str, args: &Table) -> Result<Environment>;

    /// The logged data that `name` stands for, if it is of a kind that only this host reads.
    fn dataset(&self, _name: &std::path::Path) -> Result<Option<DataTable>> {
        Ok(None)
    }

    /// The ids that it knows besides the built-in ones.
    fn other_ids(&self) -> Vec<String> {
        Vec::new()
    }

    /// The words that start this command in another process.
    fn program(&self) -> Result<Vec<OsString>> {
        let program = std::env::current_exe().map_err(Error::io("this program".as_ref()))?;
        Ok(vec![program.into()])
    }

    /// The Ray cluster at `address`.
    fn cluster(&self, _address: &str) -> Result<Box<dyn Workers>> {
        Err(Error::Invalid("--ray needs the Python package, with its extra \"ray\"".into()))
    }

    /// A function that makes an environment's call return with an error. After a signal, it is
    /// called from another thread for as long as the command has not stopped.
    fn interrupter(&self) -> fn() {
        || ()
    }

    /// Prints what it knows about an error beyond its message, such as a traceback.
    fn explain(&self, _error: &Error) {}
}

/// The host with only the built-in environments.
pub struct RustOnly;

impl Host for RustOnly {
    fn environment(&self, id: &str, args: &Table) -> Result<Environment> {
        Environment::from_id(id, args)
    }
}

/// The module that making `id` would import.
pub(crate) fn imported_module(id: &str) -> Option<&str> {
    id.split_once(':')
        .map(|(module, _)| module)
        .filter(|&module| module != "gymnasium" && !Environment::is_file(id))
}

/// Refuses an id that came from a file and would import a module. Importing runs code, and
/// opening someone else's run must not.
pub fn require_no_import(id: &str) -> Result<()> {
    match imported_module(id) {
        None => Ok(()),
        Some(module) => Err(Error::Invalid(format!(
            "making `{id}` would import the module `{module}`, which only a file names; if you trust it, name the environment yourself (--env {id})"
        ))),
    }
}

/// The environment that the user typed, or else the one that `config` names. The arguments in
/// `config` go with its own environment only.
pub(crate) fn choose(
    host: &dyn Host,
    typed: Option<&str>,
    args: &EnvArgs,
    config: &Config,
) -> Result<Environment> {
    let id = match (typed, config.env.as_deref()) {
        (Some(id), _) => id,
        (None, Some(id)) if Environment::is_file(id) && !std::path::Path::new(id).exists() => {
            return Err(Error::Invalid(format!(
                "cannot read {id}, which is on record here; if it has moved, name it (--env FILE)"
            )));
        }
        (None, Some(id)) => require_no_import(id).map(|()| id)?,
        (None, None) => {
            return Err(Error::Invalid(
                "no environment is on record here; name one (--env ENV)".into(),
            ));
        }
    };
    host.environment(
        id,
        &args.over(if config.is_for(id) { config.env_args.clone() } else { Table::new() }),
    )
}
