//! Writes CSV that is safe to open in a spreadsheet.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{Error, Result, error::ensure, output::open_beside};

/// A spreadsheet would run text that begins with one of these.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Undoes the apostrophe that [`TableWriter`] puts before such text.
pub(super) fn unescaped(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(text)
}

/// Writes rows of CSV. A file appears only when it is whole.
pub struct TableWriter {
    writer: csv::Writer<Box<dyn Write>>,
    path: PathBuf,
    /// Removes the unfinished file if it is dropped.
    partial: Option<tempfile::TempPath>,
}

impl TableWriter {
    /// Writes to a file, making its folder if need be.
    pub fn create(path: &Path) -> Result<Self> {
        let is_npz = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npz"));
        ensure!(!is_npz, "tables are written as CSV, so {} needs another ending", path.display());
        let (file, partial) = open_beside(path)?;
        Ok(Self { writer: csv::Writer::from_writer(Box::new(file)), path: path.into(), partial })
    }

    /// Writes to any stream, which messages call `name`.
    pub fn to_stream(stream: impl Write + 'static, name: &str) -> Self {
        Self {
            writer: csv::Writer::from_writer(Box::new(stream)),
            path: name.into(),
            partial: None,
        }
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
        let Self { mut writer, path, partial } = self;
        writer.flush().map_err(Error::io(&path))?;
        drop(writer);
        partial
            .map_or(Ok(()), |partial| partial.persist(&path))
            .map_err(|failure| Error::io(&path)(failure.error))
    }
}
