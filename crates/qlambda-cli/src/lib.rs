//! The `qlambda` command. It is a library so that the Python package can run it too, with
//! Gymnasium's environments added.

mod arguments;
mod eval;
mod explain;
mod export;
mod fit;
mod gain;
mod host;
mod list;
mod output;
mod overwriting;
mod page;
mod plot;
mod progress;
mod report;
mod signals;
mod solve;
mod study;
mod sweep;
mod train;
mod transition_log;
mod watch;

use std::ffi::OsString;

use arguments::{Arguments, Command};
use clap::Parser;
pub use explain::{explanation_page, write_page};
pub use host::{Host, RustOnly, require_no_import};
pub use output::keep_standard_output;
use output::{Report, note};
use qlambda::{Error, Result};
use signals::Signals;
pub use sweep::{Capacity, Order, Workers};

/// What every command works with.
struct Context<'a> {
    host: &'a dyn Host,
    signals: Signals,
}

/// Runs a command line, whose first word is the program, and gives its exit status.
pub fn run(words: impl IntoIterator<Item = OsString>, host: &dyn Host) -> u8 {
    let arguments = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(usage) => {
            usage.print().ok();
            return usage.exit_code() as u8;
        }
    };
    let context = Context { host, signals: Signals::install(host.interrupter()) };
    match execute(arguments.command, arguments.json, &context) {
        Ok(report) => {
            report.inspect(|report| report.print(arguments.json));
            context.signals.exit_status().unwrap_or(0)
        }
        Err(error) => {
            host.explain(&error);
            note(format_args!("error: {error}"));
            context.signals.exit_status().unwrap_or(if matches!(error, Error::Invalid(_)) {
                2
            } else {
                1
            })
        }
    }
}

fn execute(command: Command, as_json: bool, context: &Context) -> Result<Option<Report>> {
    overwriting::protect_inputs(&command)?;
    let report = match command {
        Command::Predict(arguments) => return fit::predict(arguments, as_json),
        Command::Solve(arguments) => solve::solve(arguments, context),
        Command::Fit(arguments) => fit::fit(arguments, context),
        Command::Train(arguments) => train::train(arguments, context),
        Command::Resume(arguments) => train::resume(arguments, context),
        Command::Eval(arguments) if arguments.data.is_some() => gain::eval(&arguments, context),
        Command::Eval(arguments) => eval::eval(arguments, context),
        Command::Explain(arguments) => explain::explain(&arguments, context),
        Command::Export(arguments) => export::export(&arguments),
        Command::Watch(arguments) => watch::watch(&arguments, context),
        Command::Sweep(arguments) => sweep::sweep(&arguments, as_json, context),
        Command::Work(arguments) => return sweep::work(&arguments, context).map(|()| None),
        Command::Report(arguments) => report::report(&arguments, context),
        Command::Study(arguments) => study::study(arguments, context),
        Command::List(topic) => list::list(topic, context),
    };
    report.map(Some)
}
