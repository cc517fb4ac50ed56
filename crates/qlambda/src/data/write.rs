//! Writes CSV that is safe to open in a spreadsheet.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{Error, Result, error::invalid, output::open_beside};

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
    writer: csv::Writer<Box<dyn Write>>,
    path: PathBuf,
    /// Removes the unfinished file if it is dropped.
    partial: Option<tempfile::TempPath>,
}

impl TableWriter {
    /// Writes to a file, making its folder if need be. A `.tsv` file gets tabs.
    pub fn create(path: &Path) -> Result<Self> {
        let separator = Self::separator_for(path)?;
        let (file, partial) = open_beside(path)?;
        let writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Box::new(file) as _);
        Ok(Self { writer, path: path.into(), partial })
    }

    /// What parts the cells in a file of this name, or an error if it names another format.
    pub fn separator_for(path: &Path) -> Result<u8> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "tsv" | "tab" => Ok(b'\t'),
            own if TEXT_ENDINGS.contains(&own) || !own.contains(char::is_alphabetic) => Ok(b','),
            _ => Err(invalid!(
                "tables are written as CSV, so {} needs another ending: .csv or .tsv",
                path.display()
            )),
        }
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
