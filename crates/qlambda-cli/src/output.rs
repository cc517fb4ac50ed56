//! Results go to standard output, and everything else to standard error.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

/// A command's result, for people and for programs.
pub struct Report {
    pub text: String,
    pub json: serde_json::Value,
}

impl Report {
    /// A closed pipe is the reader's choice, so errors of writing are ignored.
    pub fn print(&self, as_json: bool) {
        let shown: &dyn Display = if as_json { &self.json } else { &self.text.trim_end() };
        writeln!(io::stdout(), "{shown}").and_then(|()| io::stdout().flush()).ok();
    }
}

pub fn note(message: impl Display) {
    writeln!(io::stderr(), "{message}").ok();
}

/// The user's text as one word of a shell command.
pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.to_owned(), Into::into)
}

/// A path as one word of a shell command that cannot be taken for an option.
pub fn quoted_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    quoted(&if text.starts_with('-') { format!("./{text}") } else { text.into() })
}

/// Four significant digits or so, whatever the units.
pub fn figure(value: f64) -> String {
    match value.abs() {
        size if size == 0.0 || (100.0..1e9).contains(&size) => format!("{value:.1}"),
        1.0..100.0 => format!("{value:.2}"),
        0.001..1.0 => format!("{value:.4}"),
        _ => format!("{value:.3e}"),
    }
}

/// Two columns, the first padded to its widest entry.
pub fn columns<'a>(rows: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> String {
    let width = rows.clone().map(|(left, _)| left.len()).max().unwrap_or(0);
    rows.map(|(left, right)| format!("{left:width$}  {right}").trim_end().to_owned() + "\n")
        .collect()
}
