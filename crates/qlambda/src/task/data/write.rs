//! Writes CSV that is safe to open in a spreadsheet.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{
    AtomicFile, Error, Result,
    base::{error::invalid, output},
};

/// A spreadsheet would run text that begins with one of these.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Endings that promise no more than text.
const TEXT_ENDINGS: [&str; 8] = ["csv", "txt", "text", "dat", "data", "out", "log", "tmp"];

/// Undoes the apostrophe that [`TableWriter`] puts before such text.
pub(super) fn unescaped(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(text)
}

/// Writes rows of CSV. A file appears only when it is whole.
pub struct TableWriter {
    writer: csv::Writer<Sink>,
    path: PathBuf,
}

enum Sink {
    File(AtomicFile),
    Stream(Box<dyn Write>),
}

impl Sink {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::File(file) => file,
            Self::Stream(stream) => stream,
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

impl TableWriter {
    /// Writes to a file, making its folder if need be. A `.tsv` file gets tabs.
    pub fn create(path: &Path) -> Result<Self> {
        let separator = Self::separator_for(path)?;
        let file = Sink::File(output::create(path)?);
        let writer = csv::WriterBuilder::new().delimiter(separator).from_writer(file);
        Ok(Self { writer, path: path.into() })
    }

    /// What parts the cells in a file of this name, or an error if it names another format.
    pub fn separator_for(path: &Path) -> Result<u8> {
        output::require_outside_runs(path)?;
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "tsv" | "tab" => Ok(b'\t'),
            other if TEXT_ENDINGS.contains(&other) || !other.contains(char::is_alphabetic) => {
                Ok(b',')
            }
            _ => Err(invalid!(
                "tables are written as CSV, so {} needs another ending: .csv or .tsv",
                path.display()
            )),
        }
    }

    /// Writes to any stream, which messages call `name`.
    pub fn to_stream(stream: impl Write + 'static, name: &str) -> Self {
        Self { writer: csv::Writer::from_writer(Sink::Stream(Box::new(stream))), path: name.into() }
    }

    /// Writes one row. Text that a spreadsheet would take for a formula gets an apostrophe.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let is_number =
            |text: &str| text.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
        let written = cells.into_iter().try_for_each(|cell| match cell.as_ref() {
            text if text.starts_with(FORMULA_STARTS) && !is_number(text) => {
                self.writer.write_field(format!("'{text}"))
            }
            text => self.writer.write_field(text),
        });
        written.and_then(|()| self.writer.write_record([""; 0])).map_err(|error| {
            match error.into_kind() {
                csv::ErrorKind::Io(error) => Error::io(&self.path)(error),
                kind => Error::io(&self.path)(io::Error::other(format!("{kind:?}"))),
            }
        })
    }

    /// Puts the file in its place.
    pub fn finish(self) -> Result<()> {
        let finished = match self.writer.into_inner() {
            Ok(Sink::File(file)) => file.commit(),
            Ok(Sink::Stream(_)) => Ok(()),
            Err(failure) => Err(failure.into_error()),
        };
        finished.map_err(Error::io(&self.path))
    }
}
