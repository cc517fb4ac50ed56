//! Reads a sheet of an Excel workbook. Its cells then go the way of a CSV file's, so the same rules hold.

use std::{fs::File, io::BufReader, path::Path};

use calamine::{DataRef, Reader, Xlsx, XlsxError};

use super::{Cells, DataTable, column_key, read_csv, times::time_text};
use crate::{
    Result,
    base::error::{ensure, invalid},
};

/// Counting the empty ones between them.
const MAX_CELLS: usize = 1 << 28;

/// The cells that hold anything, each with its row and column, in that order.
type Sheet = Vec<((u32, u32), String)>;

pub(super) fn read(path: &Path, expected: &[&str], empty: &Cells) -> Result<DataTable> {
    let shown = path.display();
    let unreadable =
        |error: XlsxError| invalid!("cannot read {shown} as an Excel workbook: {error}");
    let mut workbook: Xlsx<_> = calamine::open_workbook(path).map_err(unreadable)?;
    let keys = Vec::from_iter(expected.iter().map(|name| column_key(name)));
    let mut found = Vec::new();
    for name in workbook.sheet_names() {
        // A sheet that is only a chart has no cells.
        let top = cells(&mut workbook, &name, read_csv::MAX_TITLE_LINES as u32).unwrap_or_default();
        let count =
            keys.iter().filter(|key| top.iter().any(|(_, text)| column_key(text) == **key)).count();
        found.push((count, name));
    }
    let most = found.iter().map(|(count, _)| *count).max().unwrap_or(0);
    found.retain(|(count, _)| *count == most);
    let name = match &found[..] {
        [(1.., first), (_, second), ..] => {
            return Err(invalid!(
                "{shown} has the table's columns in both the sheets `{first}` and `{second}`; save the one that is meant alone"
            ));
        }
        [(_, name), ..] => name,
        [] => return Err(invalid!("{shown} has no sheet")),
    };
    let sheet = cells(&mut workbook, name, u32::MAX).map_err(unreadable)?;
    let width = sheet.iter().map(|((_, column), _)| *column as usize + 1).max().unwrap_or(1);
    let height = sheet.iter().map(|((row, _), _)| *row as usize + 1).max().unwrap_or(0);
    ensure!(
        width.saturating_mul(height) <= MAX_CELLS,
        "{shown}: the sheet `{name}` spans over {MAX_CELLS} cells"
    );

    let (mut text, mut rest) = (csv::Writer::from_writer(Vec::new()), &sheet[..]);
    for row in 0..height as u32 {
        let (mut record, count) =
            (vec![""; width], rest.iter().take_while(|((at, _), _)| *at <= row).count());
        rest.split_off(..count)
            .into_iter()
            .flatten()
            .for_each(|((_, column), cell)| record[*column as usize] = cell);
        text.write_record(record).expect("a vector takes any record");
    }
    let text = text.into_inner().expect("a vector needs no flushing");
    read_csv::parse(&format!("{shown}, sheet `{name}`"), &text[..], expected, empty)
}

fn cells(workbook: &mut Xlsx<BufReader<File>>, name: &str, rows: u32) -> Result<Sheet, XlsxError> {
    let (mut reader, mut sheet) = (workbook.worksheet_cells_reader(name)?, Sheet::new());
    while let Some(cell) = reader.next_cell()?.filter(|cell| cell.get_position().0 < rows) {
        let text = match cell.get_value() {
            DataRef::Empty => continue,
            DataRef::Int(number) => number.to_string(),
            DataRef::Float(number) => number.to_string(),
            DataRef::Bool(switch) => switch.to_string(),
            DataRef::SharedString(text) => (*text).into(),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                text.clone()
            }
            // A time of day or a span of time is a number of days to Excel.
            DataRef::DateTime(time) => {
                let date =
                    time.as_datetime().filter(|_| time.is_datetime() && time.as_f64() >= 1.0);
                date.map_or_else(|| time.as_f64().to_string(), time_text)
            }
            DataRef::Error(error) => error.to_string(),
        };
        // A line break would put each later row's number off by one.
        sheet.push((cell.get_position(), text.replace(['\r', '\n'], " ")));
    }
    Ok(sheet)
}
