//! Results go to standard output, and everything else to standard error.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Write},
    path::Path,
    sync::OnceLock,
};

static KEPT_OUTPUT: OnceLock<Option<File>> = OnceLock::new();

/// Keeps what is now standard output for the result. A [`Host`](crate::Host) may then point that
/// descriptor elsewhere, so that nothing a simulator prints can reach the result's reader.
pub fn keep_standard_output() {
    #[cfg(unix)]
    let copy = || std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let copy = || std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    KEPT_OUTPUT.get_or_init(|| copy().ok().map(File::from));
}

/// A command's result, for people and for programs.
pub struct Report {
    pub text: String,
    pub json: serde_json::Value,
}

impl Report {
    /// A closed pipe is the reader's choice, so errors of writing are ignored.
    pub fn print(&self, as_json: bool) {
        let shown: &dyn Display = if as_json { &self.json } else { &self.text.trim_end() };
        let mut out: Box<dyn Write> = match KEPT_OUTPUT.get() {
            Some(Some(kept)) => Box::new(kept),
            _ => Box::new(io::stdout()),
        };
        out.write_all(format!("{shown}\n").as_bytes()).and_then(|()| out.flush()).ok();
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

/// Any text as a file name that every system takes. Texts that differ give names that differ.
pub fn file_name(text: &str) -> String {
    let plain = |letter: char| match letter {
        ' ' => ',',
        _ if letter.is_ascii_alphanumeric() || "-_=.+".contains(letter) => letter,
        _ => '-',
    };
    let name: String = text.chars().map(plain).take(100).collect();
    let name = name.trim_matches(['-', '.']);
    match name.replace(',', " ") == text {
        true => name.to_owned(),
        false => format!("{name}_{:08x}", crc32c::crc32c(text.as_bytes())),
    }
}

/// A count and its noun, such as "1 run" or "1,000 runs".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count as u64), if count == 1 { "" } else { "s" })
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

/// Rows of cells, each padded to the widest in its column.
pub fn grid(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let header = (!header.is_empty()).then(|| header.iter().map(|&name| name.into()).collect());
    let rows: Vec<Vec<String>> = header.into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  ")).collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}

/// Two columns with no header.
pub fn columns<'a>(rows: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    grid(&[], rows.map(|(left, right)| vec![left.into(), right.into()]))
}
