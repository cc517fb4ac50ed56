//! Writes tables that are safe to open in a spreadsheet.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{
    Cells,
    write_typed::{self, Encode},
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

/// Writes the rows of a table, the first of which names its columns. A file appears only when it is whole.
pub struct TableWriter {
    target: Target,
    path: PathBuf,
}

enum Target {
    Text(Box<csv::Writer<Sink>>),
    /// The columns so far, whose types are only known at the end.
    Typed(Vec<(String, Cells)>, Encode, AtomicFile),
}

enum Format {
    /// With this separator.
    Text(u8),
    Typed(Encode),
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

impl Format {
    fn of(path: &Path) -> Result<Self> {
        output::require_outside_runs(path)?;
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "tsv" | "tab" => Ok(Self::Text(b'\t')),
            "parquet" | "pq" => Ok(Self::Typed(write_typed::parquet)),
            "xlsx" => Ok(Self::Typed(write_typed::excel)),
            other if TEXT_ENDINGS.contains(&other) || !other.contains(char::is_alphabetic) => {
                Ok(Self::Text(b','))
            }
            _ => Err(invalid!(
                "{} needs another ending: .csv, .tsv, .parquet or .xlsx",
                path.display()
            )),
        }
    }
}

impl TableWriter {
    /// Writes to a file in the format that its name says, making its folder if need be.
    pub fn create(path: &Path) -> Result<Self> {
        let target = match (Format::of(path)?, output::create(path)?) {
            (Format::Text(separator), file) => Target::Text(
                csv::WriterBuilder::new().delimiter(separator).from_writer(Sink::File(file)).into(),
            ),
            (Format::Typed(encode), file) => Target::Typed(Vec::new(), encode, file),
        };
        Ok(Self { target, path: path.into() })
    }

    /// Refuses a name that [`create`](Self::create) would, before the work that is to be written.
    pub fn check_name(path: &Path) -> Result<()> {
        Format::of(path).map(drop)
    }

    /// Writes CSV to any stream, which messages call `name`.
    pub fn to_stream(stream: impl Write + 'static, name: &str) -> Self {
        let writer = csv::Writer::from_writer(Sink::Stream(Box::new(stream)));
        Self { target: Target::Text(writer.into()), path: name.into() }
    }

    /// Writes one row. In CSV, text that a spreadsheet would take for a formula gets an apostrophe.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let mut cells = cells.into_iter();
        let writer = match &mut self.target {
            Target::Text(writer) => writer,
            Target::Typed(columns, ..) => {
                columns
                    .iter_mut()
                    .zip(&mut cells)
                    .for_each(|((_, column), cell)| column.push_verbatim(cell.as_ref()));
                columns.extend(cells.map(|name| (name.as_ref().into(), Cells::default())));
                return Ok(());
            }
        };
        let is_number =
            |text: &str| text.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
        let written = cells.try_for_each(|cell| match cell.as_ref() {
            text if text.starts_with(FORMULA_STARTS) && !is_number(text) => {
                writer.write_field(format!("'{text}"))
            }
            text => writer.write_field(text),
        });
        written.and_then(|()| writer.write_record([""; 0])).map_err(|error| {
            match error.into_kind() {
                csv::ErrorKind::Io(error) => Error::io(&self.path)(error),
                kind => Error::io(&self.path)(io::Error::other(format!("{kind:?}"))),
            }
        })
    }

    /// Puts the file in its place.
    pub fn finish(self) -> Result<()> {
        let finished = match self.target {
            Target::Text(writer) => match writer.into_inner() {
                Ok(Sink::File(file)) => file.commit(),
                Ok(Sink::Stream(_)) => Ok(()),
                Err(failure) => Err(failure.into_error()),
            },
            Target::Typed(columns, encode, file) => {
                let bytes = encode(&columns)
                    .map_err(|error| invalid!("cannot write {}: {error}", self.path.display()))?;
                file.commit_with(&bytes)
            }
        };
        finished.map_err(Error::io(&self.path))
    }
}
