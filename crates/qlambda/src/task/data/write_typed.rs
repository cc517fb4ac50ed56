//! Formats whose columns have types: Parquet and Excel.

use std::sync::Arc;

use parquet::{
    basic::{Compression, LogicalType, Repetition, Type as Physical},
    data_type::{ByteArrayType, DataType, DoubleType, Int32Type},
    file::{
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};

use super::Cells;
use crate::UserError;

/// Named columns as the bytes of a file.
pub(super) type Encode = fn(&[(String, Cells)]) -> Result<Vec<u8>, UserError>;

/// Text is stored as text, so none of it can be a formula.
pub(super) fn excel(columns: &[(String, Cells)]) -> Result<Vec<u8>, UserError> {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    for (column, (name, cells)) in (0..).zip(columns) {
        sheet.write_string(0, column, name)?;
        for row in (0..cells.len()).filter(|&row| !cells.text(row).is_empty()) {
            match cells {
                Cells::Whole(numbers) => {
                    sheet.write_number(row as u32 + 1, column, numbers[row])?
                }
                Cells::Numbers(numbers) => {
                    sheet.write_number(row as u32 + 1, column, numbers[row])?
                }
                Cells::Text(..) => sheet.write_string(row as u32 + 1, column, cells.text(row))?,
            };
        }
    }
    Ok(workbook.save_to_buffer()?)
}

pub(super) fn parquet(columns: &[(String, Cells)]) -> Result<Vec<u8>, UserError> {
    let field = |(name, cells): &(String, Cells)| {
        let (physical, logical) = match cells {
            Cells::Whole(_) => (Physical::INT32, None),
            Cells::Numbers(_) => (Physical::DOUBLE, None),
            Cells::Text(..) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let builder = Type::primitive_type_builder(name, physical).with_logical_type(logical);
        builder.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let schema = Type::group_type_builder("table")
        .with_fields(columns.iter().map(field).collect::<Result<_, _>>()?);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.build()?.into(), properties.into())?;
    let mut group = file.next_row_group()?;
    for (_, cells) in columns {
        let column = group.next_column()?.ok_or("the schema has a field for each column")?;
        match cells {
            Cells::Whole(numbers) => {
                write::<Int32Type>(column, numbers.iter().map(|&number| Some(number)))
            }
            Cells::Numbers(numbers) => write::<DoubleType>(
                column,
                numbers.iter().map(|&number| (!number.is_nan()).then_some(number)),
            ),
            Cells::Text(rows, words) => {
                let texts = rows.iter().map(|&word| words[word as usize].as_str());
                write::<ByteArrayType>(
                    column,
                    texts.map(|text| (!text.is_empty()).then(|| text.into())),
                )
            }
        }?;
    }
    group.close()?;
    Ok(file.into_inner()?)
}

fn write<T: DataType>(
    mut column: SerializedColumnWriter,
    cells: impl Iterator<Item = Option<T::T>>,
) -> Result<(), UserError> {
    let mut levels = Vec::new();
    let values = Vec::from_iter(cells.inspect(|cell| levels.push(cell.is_some().into())).flatten());
    column.typed::<T>().write_batch(&values, Some(&levels), None)?;
    Ok(column.close()?)
}
