//! Where environments come from: Rust alone, or Python as well.

use qlambda::{Builtin, Config, Environment, Error, Result, settings::Table};

use crate::arguments::EnvArgs;

/// The program that runs the command.
pub trait Host {
    /// The environment that an `ENV` argument stands for.
    fn environment(&self, id: &str, args: &Table) -> Result<Environment>;

    /// The ids that it knows besides the built-in ones.
    fn other_ids(&self) -> Vec<String> {
        Vec::new()
    }

    /// Prints what it knows about an error beyond its message, such as a traceback.
    fn explain(&self, _error: &Error) {}
}

/// The host with only the built-in environments.
pub struct RustOnly;

impl Host for RustOnly {
    fn environment(&self, id: &str, args: &Table) -> Result<Environment> {
        Builtin::named(id)?.environment(args)
    }
}

/// The module that making `id` would import.
pub(crate) fn imported_module(id: &str) -> Option<&str> {
    id.split_once(':').map(|(module, _)| module).filter(|&module| module != "gymnasium")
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
        (None, Some(id)) => require_no_import(id).map(|()| id)?,
        (None, None) => {
            return Err(Error::Invalid(
                "no environment is on record here; name one (--env ENV)".into(),
            ));
        }
    };
    let task = |id: &str| id.rsplit(':').next().map(str::to_owned);
    let is_own = config.env.as_deref().is_none_or(|own| task(own) == task(id));
    host.environment(id, &args.over(if is_own { config.env_args.clone() } else { Table::new() }))
}
