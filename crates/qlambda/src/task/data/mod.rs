//! Tables as users bring them: CSV, Parquet, Excel and `.npz` files, and columns in memory.

mod cells;
mod endings;
mod episodes;
mod feature;
mod labels;
mod read_csv;
mod read_excel;
mod read_npz;
mod read_parquet;
mod schema;
mod spelling;
mod times;
mod write;
mod write_typed;

use std::collections::HashMap;
use std::path::Path;

pub use cells::Cells;
pub(crate) use feature::{Feature, Reading};
pub use labels::Labels;
pub use schema::Schema;
pub(crate) use spelling::is_placeholder;
pub(crate) use times::times;
pub use write::TableWriter;

use crate::{
    Error, Result,
    base::error::{ensure, invalid, suggestion},
};

const MAX_ROWS: usize = 1 << 29;
const MAX_COLUMNS: usize = 1 << 14;

/// Named columns of equal length.
#[derive(Clone, Debug, Default)]
pub struct DataTable {
    /// What to call it in a message.
    source: String,
    columns: Vec<(String, Cells)>,
    /// Of each column, by its key.
    positions: HashMap<String, usize>,
    /// Why the column at a position cannot be used. That is an error only if it is needed.
    faults: HashMap<usize, String>,
    /// The keys of the columns whose numbers are names.
    categorical: Vec<String>,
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
        let columns = columns.into_iter().map(|(name, cells)| (name, Ok(cells)));
        Self::with_faults(source, columns.collect(), &["action"])
    }

    /// Has [`fit`](crate::fit) take the numbers in these columns as categories, and not as amounts.
    pub fn with_categorical(mut self, names: &[String]) -> Result<Self> {
        names.iter().try_for_each(|name| self.column(name).map(drop))?;
        self.categorical.extend(names.iter().map(|name| column_key(name)));
        Ok(self)
    }

    pub(crate) fn is_categorical(&self, name: &str) -> bool {
        self.categorical.contains(&column_key(name))
    }

    /// As [`new`](Self::new), with a reason in place of each column that could not be read.
    /// The table is as long as its first column among `expected`.
    pub fn with_faults(
        source: &str,
        columns: Vec<(String, Result<Cells, String>)>,
        expected: &[&str],
    ) -> Result<Self> {
        let lengths =
            columns.iter().filter_map(|(name, cells)| Some((name, cells.as_ref().ok()?.len())));
        let is_expected =
            |name| expected.iter().any(|wanted| column_key(wanted) == column_key(name));
        let (measure, rows) = lengths
            .min_by_key(|(name, _)| !is_expected(name))
            .map(|(name, rows)| (name.clone(), rows))
            .unwrap_or_default();
        ensure!(
            rows <= MAX_ROWS && columns.len() <= MAX_COLUMNS,
            "{source} has over {MAX_ROWS} rows or {MAX_COLUMNS} columns"
        );
        let mut table = Self { source: source.into(), rows, ..Self::default() };
        for (position, (name, cells)) in columns.into_iter().enumerate() {
            let is_repeated =
                !name.is_empty() && table.positions.insert(column_key(&name), position).is_some();
            let fault = match &cells {
                Err(problem) => Some(format!("{source}, column `{name}`: {problem}")),
                _ if is_repeated => Some(format!("{source} has two columns named `{name}`")),
                Ok(cells) => (cells.len() != rows).then(|| {
                    format!(
                        "{source}: `{name}` has {} rows, but `{measure}` has {rows}",
                        cells.len()
                    )
                }),
            };
            table.faults.extend(fault.map(|fault| (position, fault)));
            table.columns.push((name, cells.unwrap_or_default()));
        }
        let cause = table.faults.get(&0).filter(|_| measure.is_empty());
        ensure!(rows > 0, "{}", cause.cloned().unwrap_or(format!("{source} has no rows")));
        Ok(table)
    }

    /// Reads a Parquet, Excel or `.npz` file by its name, or else CSV. Its header is the first line that names all of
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
            Some("npz") => read_npz::read(path, expected),
            Some("parquet" | "pq") => read_parquet::read(path, expected),
            Some("xlsx" | "xlsm") => read_excel::read(path, expected, &empty),
            Some("xls" | "xlsb" | "ods") => {
                Err(invalid!("{} must be saved as .xlsx or CSV first", path.display()))
            }
            _ => read_csv::read(path, expected, &empty),
        }
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Each column that has a cell for every row, with its name.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &Cells)> + Clone {
        let whole = self.columns.iter().filter(|(_, cells)| cells.len() == self.rows);
        whole.map(|(name, cells)| (name.as_str(), cells))
    }

    /// Of all columns, also those that cannot be used.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|(name, _)| name.as_str())
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(&column_key(name)).copied()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    fn require(&self, name: &str) -> Result<usize> {
        let position = self.position(name).ok_or_else(|| {
            let names = self.names();
            let shown: Vec<_> = names.clone().take(30).collect();
            invalid!(
                "{} has no column `{name}` (it has {}){}",
                self.source,
                shown.join(", "),
                suggestion(name, names)
            )
        })?;
        self.faults.get(&position).map_or(Ok(position), |fault| Err(invalid!("{fault}")))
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
        let numbers = self.take(name)?.into_numbers(name == "probability");
        numbers.map_err(|(row, problem)| self.error(row, name, problem))
    }

    /// A copy of a column of numbers. An empty cell is NaN.
    pub(crate) fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        let numbers = self.column(name)?.clone().into_numbers(false);
        numbers.map_err(|(row, problem)| self.error(row, name, problem))
    }

    /// The same, where a dash, a question mark or the like is an empty cell too.
    fn numbers_with_placeholders(&self, name: &str) -> Result<Vec<f64>> {
        let numbers = self.column(name)?.without_placeholders().into_numbers(false);
        numbers.map_err(|(row, problem)| self.error(row, name, problem))
    }

    /// A column of true and false, if there is one. An empty cell is false where the column never
    /// says so itself, or where the row's `action` is empty too.
    pub(crate) fn flags(&self, name: &str) -> Result<Option<Vec<bool>>> {
        if !self.has(name) {
            return Ok(None);
        }
        let flags = self.column(name)?.to_flags();
        let flags = flags.map_err(|(row, problem)| self.error(row, name, problem))?;
        let actions = self.column("action").ok();
        let is_closing = |row| actions.is_some_and(|actions| actions.is_missing(row));
        match (0..self.rows).find(|&row| flags[row].is_none() && !is_closing(row)) {
            Some(row) if flags.contains(&Some(false)) => Err(self.missing(row, name)),
            _ => Ok(Some(flags.into_iter().map(|flag| flag == Some(true)).collect())),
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

    /// The error for a cell that is needed, but holds no value.
    pub(crate) fn missing(&self, row: usize, column: &str) -> Error {
        self.error(row, column, "the value is missing (empty, or NA, N/A, NaN, null or the like)")
    }

    /// The error for a number that is needed, but is empty or infinite.
    pub(crate) fn require_finite(&self, row: usize, column: &str, number: f64) -> Result<f64> {
        match number {
            _ if number.is_finite() => Ok(number),
            _ if number.is_nan() => Err(self.missing(row, column)),
            _ => Err(self.error(row, column, "the value is too large")),
        }
    }
}
