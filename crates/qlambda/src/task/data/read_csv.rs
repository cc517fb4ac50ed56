//! CSV as people and spreadsheets save it.

use std::{
    fs::File,
    io::{BufRead, BufReader, Cursor, Read},
    path::Path,
};

use csv::{ReaderBuilder, StringRecord};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    Cells, DataTable, MAX_COLUMNS, MAX_ROWS, column_key,
    spelling::{Points, minor_version},
};
use crate::{
    Result,
    base::error::{ensure, invalid},
};

const SEPARATORS: [u8; 4] = *b",;\t|";
const LABEL_COLUMNS: [&str; 4] = ["state", "action", "next_state", "episode"];
pub(super) const MAX_TITLE_LINES: u64 = 50;
const MAX_LINE_BYTES: u64 = 1 << 22;

fn reader<R: Read>(source: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(source)
}

fn cell(text: &str) -> &str {
    let text = text.trim();
    // After a space, the reader takes quotes for part of the text.
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// The separator and the index of the record that names the most of `expected`.
fn find_header(top: &[u8], expected: &[&str]) -> (u8, usize) {
    let expected: Vec<String> = expected.iter().map(|name| column_key(name)).collect();
    let mut best = ((0, 0), (SEPARATORS[0], 0));
    for separator in SEPARATORS {
        for (index, record) in reader(top, separator).byte_records().flatten().enumerate() {
            let names =
                || record.iter().map(|name| column_key(cell(&String::from_utf8_lossy(name))));
            let found =
                expected.iter().filter(|name| names().any(|header| header == **name)).count();
            let score = (found, names().filter(|name| !name.is_empty()).count());
            if score > best.0 {
                best = (score, (separator, index));
            }
        }
    }
    best.1
}

pub(super) fn read(path: &Path, expected: &[&str], empty: &Cells) -> Result<DataTable> {
    let file =
        File::open(path).map_err(|error| invalid!("cannot read {}: {error}", path.display()))?;
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file);
    parse(&path.display().to_string(), BufReader::new(decoded), expected, empty)
}

/// Messages call the text `shown`.
pub(super) fn parse(
    shown: &str,
    mut file: impl BufRead,
    expected: &[&str],
    empty: &Cells,
) -> Result<DataTable> {
    let unreadable = |error: std::io::Error| invalid!("cannot read {shown}: {error}");
    let (mut top, mut limited) = (Vec::new(), file.by_ref().take(MAX_LINE_BYTES));
    (0..MAX_TITLE_LINES)
        .try_for_each(|_| limited.read_until(b'\n', &mut top).map(drop))
        .map_err(unreadable)?;
    let (separator, header_index) = find_header(&top, expected);

    let (mut reader, mut record) =
        (reader(Cursor::new(top).chain(file).take(0), separator), StringRecord::new());
    let mut next = |record: &mut StringRecord| {
        let line = reader.position().line();
        reader.get_mut().set_limit(MAX_LINE_BYTES);
        let read = reader.read_record(record);
        ensure!(
            reader.get_ref().limit() > 0,
            "{shown}, line {line}: the row is longer than 4 MiB; is a quotation mark left open?"
        );
        read.map_err(|error| match error.kind() {
            csv::ErrorKind::Utf8 { pos: Some(at), .. } => invalid!(
                "{shown}, line {}: the text is not UTF-8; save the file as UTF-8",
                at.line()
            ),
            _ => invalid!("cannot read {shown}: {error}"),
        })
    };
    (0..=header_index).try_for_each(|_| next(&mut record).map(drop))?;
    ensure!(record.len() <= MAX_COLUMNS, "{shown} has over {MAX_COLUMNS} columns");
    let mut columns: Vec<_> = record.iter().map(|name| Column::new(cell(name), empty)).collect();
    let named =
        columns.iter().rposition(|column| !column.name.is_empty()).map_or(0, |last| last + 1);
    columns.truncate(named);

    let (mut rows, mut lines) = (0, Vec::<(usize, u64)>::new());
    while next(&mut record)? {
        let line = record.position().map_or(0, csv::Position::line);
        let is_header =
            || record.iter().zip(&columns).all(|(text, column)| cell(text) == column.name);
        if record.iter().all(|text| text.trim().is_empty()) || is_header() {
            continue;
        }
        let fits =
            record.len() >= named && record.iter().skip(named).all(|text| text.trim().is_empty());
        ensure!(
            fits,
            "{shown}, line {line}: there are {} cells, but the header names {named}",
            record.len()
        );
        ensure!(rows < MAX_ROWS, "{shown} has over {MAX_ROWS} rows");
        if lines.last().is_none_or(|&(first, start)| start + (rows - first) as u64 != line) {
            lines.push((rows, line));
        }
        columns.iter_mut().zip(&record).for_each(|(column, text)| column.push(rows, cell(text)));
        rows += 1;
    }
    let doubts = doubtful_points(&columns, separator);
    let columns = columns.into_iter().map(|column| (column.name, column.cells)).collect();
    let mut table = DataTable { lines, ..DataTable::new(shown, columns)? };
    for (position, (row, text)) in doubts {
        let problem = format_args!(
            "the point in `{text}` may part thousands or decimals; write numbers with no thousands mark, or give one of them a fourth decimal"
        );
        let fault = table.error(row, &table.columns[position].0, problem).to_string();
        table.faults.insert(position, fault);
    }
    Ok(table)
}

/// A column while it is read.
struct Column {
    name: String,
    cells: Cells,
    holds_labels: bool,
    /// Until a cell rules it out, 3.10 keeps its zero.
    may_hold_versions: bool,
    points: Points,
}

impl Column {
    fn new(name: &str, empty: &Cells) -> Self {
        Self {
            name: name.into(),
            cells: empty.clone(),
            holds_labels: LABEL_COLUMNS.contains(&column_key(name).as_str()),
            may_hold_versions: !matches!(empty, Cells::Text(..)),
            points: Points::default(),
        }
    }

    fn push(&mut self, row: usize, text: &str) {
        if self.holds_labels {
            return self.cells.push_label(text);
        }
        self.points.record_spelling(row, text);
        if self.may_hold_versions && text.as_bytes().contains(&b'.') {
            match minor_version(text) {
                Some(10 | 20) => return self.cells.push_label(text),
                Some(_) => {}
                None => {
                    (self.cells, self.may_hold_versions) =
                        (std::mem::take(&mut self.cells).narrowed(), false)
                }
            }
        }
        self.cells.push(text);
    }
}

/// The columns in which 1.250 may be a thousand and a quarter, each with its first such cell.
fn doubtful_points(columns: &[Column], separator: u8) -> Vec<(usize, (usize, String))> {
    // A probability has no thousands.
    let is_decimal = |column: &Column| {
        column.points.are_decimal
            || column.points.grouped.is_some() && column_key(&column.name) == "probability"
    };
    let has_commas =
        columns.iter().any(|column| !column.holds_labels && column.cells.has_decimal_commas());
    let has_points = columns.iter().any(is_decimal);
    let doubt = |(position, column): (usize, &Column)| {
        let is_open =
            has_commas || !has_points && (separator != b',' || column.points.are_uneven());
        Some((position, column.points.grouped.clone().filter(|_| is_open && !is_decimal(column))?))
    };
    columns.iter().enumerate().filter_map(doubt).collect()
}
