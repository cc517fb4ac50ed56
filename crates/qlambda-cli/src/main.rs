//! The command as Cargo builds it, with the built-in environments only.

fn main() -> std::process::ExitCode {
    qlambda_cli::run(std::env::args_os(), &qlambda_cli::RustOnly).into()
}
