//! Tables as users bring them: CSV files, `.npz` files, and columns in memory.

mod cells;
mod labels;
mod read_csv;
mod read_npz;
mod schema;
mod write;

use std::collections::HashMap;
use std::path::Path;

pub use cells::Cells;
pub use labels::Labels;
pub(crate) use schema::Feature;
pub use schema::Schema;
pub use write::TableWriter;

use crate::{
    Error, Result,
    error::{ensure, invalid, suggestion},
};

const MAX_ROWS: usize = 1 << 29;
const MAX_COLUMNS: usize = 1 << 14;
const OTHER_ENDINGS: [&str; 8] =
    ["done", "dones", "is_done", "terminal", "terminals", "is_terminal", "terminations", "ended"];

/// Named columns of equal length.
#[derive(Clone, Debug, Default)]
pub struct DataTable {
    /// What to call it in a message.
    source: String,
    columns: Vec<(String, Cells)>,
    /// Of each column, by its key.
    positions: HashMap<String, usize>,
    rows: usize,
    /// Pairs of a row and its line in the file, wherever the two stop advancing together.
    lines: Vec<(usize, u64)>,
}

/// Names are the same in any letter case, and with spaces or hyphens for underscores.
pub(crate) fn column_key(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

impl DataTable {
    /// A table of columns in memory, which messages call `source`.
    pub fn new(source: &str, columns: Vec<(String, Cells)>) -> Result<Self> {
        let rows = columns.first().map_or(0, |(_, cells)| cells.len());
        ensure!(
            rows <= MAX_ROWS && columns.len() <= MAX_COLUMNS,
            "{source} has over {MAX_ROWS} rows or {MAX_COLUMNS} columns"
        );
        let mut positions = HashMap::new();
        for (position, (name, cells)) in columns.iter().enumerate() {
            ensure!(
                cells.len() == rows,
                "{source}: `{name}` has {} rows, but `{}` has {rows}",
                cells.len(),
                columns[0].0
            );
            ensure!(
                name.is_empty() || positions.insert(column_key(name), position).is_none(),
                "{source} has two columns named `{name}`"
            );
        }
        ensure!(rows > 0, "{source} has no rows");
        Ok(Self { source: source.into(), columns, positions, rows, lines: Vec::new() })
    }

    /// Reads an `.npz` file, or else CSV. Its header is the first line that names all of
    /// `expected`, which may stand below a title.
    pub fn read(path: &Path, expected: &[&str]) -> Result<Self> {
        Self::read_as(path, expected, Cells::default())
    }

    /// As [`read`](Self::read), but CSV cells stay the text that was typed.
    pub fn read_verbatim(path: &Path, expected: &[&str]) -> Result<Self> {
        Self::read_as(path, expected, Cells::from_texts([""; 0]))
    }

    fn read_as(path: &Path, expected: &[&str], empty: Cells) -> Result<Self> {
        match path.extension().and_then(|ending| ending.to_str()).map(str::to_lowercase).as_deref()
        {
            Some("npz") => read_npz::read(path),
            Some("xlsx" | "xls" | "ods" | "parquet") => {
                Err(invalid!("{} must be saved as CSV or .npz first", path.display()))
            }
            _ => read_csv::read(path, expected, &empty),
        }
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Each column with its name.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &Cells)> + Clone {
        self.columns.iter().map(|(name, cells)| (name.as_str(), cells))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(&column_key(name)).copied()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    fn require(&self, name: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| {
            let names = self.columns().map(|(name, _)| name);
            let shown: Vec<_> = names.clone().take(30).collect();
            invalid!(
                "{} has no column `{name}` (it has {}){}",
                self.source,
                shown.join(", "),
                suggestion(name, names)
            )
        })
    }

    pub(crate) fn column(&self, name: &str) -> Result<&Cells> {
        Ok(&self.columns[self.require(name)?].1)
    }

    /// Takes a column out, so that its memory can be used again.
    pub(crate) fn take(&mut self, name: &str) -> Result<Cells> {
        let position = self.require(name)?;
        Ok(std::mem::take(&mut self.columns[position].1))
    }

    /// Takes a column of numbers. An empty cell is NaN.
    pub(crate) fn take_numbers(&mut self, name: &str) -> Result<Vec<f64>> {
        self.take(name)?.into_numbers().map_err(|(row, problem)| self.error(row, name, problem))
    }

    /// A column of true and false, if there is one. An empty cell is false where the column never
    /// says so itself, or where the row's `action` is empty too.
    pub(crate) fn flags(&self, name: &str) -> Result<Option<Vec<bool>>> {
        let Ok(cells) = self.column(name) else { return Ok(None) };
        let flags = cells.to_flags().map_err(|(row, problem)| self.error(row, name, problem))?;
        if !matches!(cells, Cells::Whole(_)) {
            let (actions, mut unset) =
                (self.column("action").ok(), (0..self.rows).filter(|&row| !flags[row]));
            let is_closing = |row| actions.is_some_and(|actions| actions.text(row).is_empty());
            let gap = unset.clone().find(|&row| cells.text(row).is_empty() && !is_closing(row));
            if let Some(row) = gap.filter(|_| unset.any(|row| !cells.text(row).is_empty())) {
                return Err(self.error(row, name, "the value is missing"));
            }
        }
        Ok(Some(flags))
    }

    /// Endings under another name would be passed over, and every value would be wrong.
    pub(crate) fn refuse_other_endings(&self, features: &[String]) -> Result<()> {
        let is_ending = |name: &&str| {
            self.column(name).is_ok_and(|cells| cells.to_flags().is_ok())
                && !features.iter().any(|feature| column_key(feature) == *name)
        };
        match OTHER_ENDINGS.into_iter().filter(|_| !self.has("terminated")).find(is_ending) {
            Some(name) => Err(invalid!(
                "{}: `{name}` could mean that nothing follows, or that only the record ends; rename it `terminated` for the first, or `truncated` for the second",
                self.source
            )),
            None => Ok(()),
        }
    }

    /// Takes `reward`, or else `cost` with its sign turned, and says whether it was the latter.
    pub(crate) fn take_rewards(&mut self) -> Result<(Vec<f64>, bool)> {
        let costs = self.has("cost");
        ensure!(
            !(costs && self.has("reward")),
            "{} has both `reward` and `cost`; keep one",
            self.source
        );
        let mut rewards = self.take_numbers(if costs { "cost" } else { "reward" })?;
        if costs {
            rewards.iter_mut().for_each(|cost| *cost = 0.0 - *cost);
        }
        Ok((rewards, costs))
    }

    pub(crate) fn source(&self) -> &str {
        &self.source
    }

    /// An error that names one cell.
    pub(crate) fn error(&self, row: usize, column: &str, problem: impl std::fmt::Display) -> Error {
        let place =
            match self.lines[..self.lines.partition_point(|&(first, _)| first <= row)].last() {
                Some(&(first, line)) => format!("line {}", line + (row - first) as u64),
                None => format!("row {row} (counted from 0)"),
            };
        invalid!("{}, {place}, column `{column}`: {problem}", self.source)
    }

    /// The error for a number that is needed, but is empty or infinite.
    pub(crate) fn require_finite(&self, row: usize, column: &str, number: f64) -> Result<f64> {
        match number {
            _ if number.is_finite() => Ok(number),
            _ if number.is_nan() => Err(self.error(row, column, "the value is missing")),
            _ => Err(self.error(row, column, "the value is too large")),
        }
    }
}
