//! Reads a Parquet file, column by column.

use std::{fs::File, panic::AssertUnwindSafe, path::Path};

use chrono::DateTime;
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit, Type},
    column::reader::get_typed_column_reader,
    data_type::{
        BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
        Int64Type, Int96Type,
    },
    errors::ParquetError,
    file::reader::{FileReader, SerializedFileReader},
    schema::types::ColumnDescriptor,
};

use super::{Cells, DataTable, MAX_COLUMNS, MAX_ROWS, times::time_text};
use crate::{
    Result,
    base::{
        error::{ensure, invalid},
        machine::require_memory,
    },
};

/// Rows that are decoded at once.
const ROWS_AT_ONCE: usize = 1 << 16;
const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;

type Source = SerializedFileReader<File>;

pub(super) fn read(path: &Path, expected: &[&str]) -> Result<DataTable> {
    let shown = path.display().to_string();
    let file = File::open(path).map_err(|error| invalid!("cannot read {shown}: {error}"))?;
    let source =
        Source::new(file).map_err(|error| invalid!("cannot read {shown} as Parquet: {error}"))?;
    let schema = source.metadata().file_metadata().schema_descr();
    let rows: f64 =
        source.metadata().row_groups().iter().map(|group| group.num_rows() as f64).sum();
    ensure!(
        rows <= MAX_ROWS as f64 && schema.num_columns() <= MAX_COLUMNS,
        "{shown} has over {MAX_ROWS} rows or {MAX_COLUMNS} columns"
    );
    require_memory(
        8.0 * rows * schema.num_columns() as f64,
        &shown,
        "save only the columns that are needed",
    )?;
    let column = |(index, described): (usize, &std::sync::Arc<ColumnDescriptor>)| {
        let column = Column { source: &source, index, described };
        // The decoders assume sound pages, and some panic on damaged ones.
        let read = std::panic::catch_unwind(AssertUnwindSafe(|| column.cells()));
        let cells = read.map_or(Err("its pages are damaged".into()), |read| {
            read.map_err(|error| error.to_string())
        });
        match described.max_rep_level() {
            0 => (described.path().string(), cells),
            _ => (schema.get_column_root(index).name().into(), cells),
        }
    };
    DataTable::with_faults(
        &shown,
        schema.columns().iter().enumerate().map(column).collect(),
        expected,
    )
}

struct Column<'a> {
    source: &'a Source,
    index: usize,
    described: &'a ColumnDescriptor,
}

impl Column<'_> {
    fn cells(&self) -> Result<Cells, ParquetError> {
        let refusal = |what: &str| Err(ParquetError::General(format!("it holds {what}")));
        match self.described.physical_type() {
            _ if self.described.max_rep_level() > 0 => refusal("lists; give each number a column"),
            Type::BOOLEAN => self.collect::<BoolType>(Cells::default(), |cells, &switch| {
                cells.push_whole(switch.into())
            }),
            Type::INT32 if self.is_unsigned() => {
                self.integers::<Int32Type>(|&number| (number as u32).into())
            }
            Type::INT64 if self.is_unsigned() => {
                self.integers::<Int64Type>(|&number| (number as u64).into())
            }
            Type::INT32 => self.integers::<Int32Type>(|&number| number.into()),
            Type::INT64 => self.integers::<Int64Type>(|&number| number.into()),
            Type::INT96 => self.integers::<Int96Type>(|time| 1_000 * i128::from(time.to_micros())),
            Type::FLOAT => self
                .collect::<FloatType>(Cells::Numbers(Vec::new()), |cells, &number| {
                    cells.push_number(super::cells::widened(number))
                }),
            Type::DOUBLE => self
                .collect::<DoubleType>(Cells::Numbers(Vec::new()), |cells, &number| {
                    cells.push_number(number)
                }),
            Type::BYTE_ARRAY if self.is_decimal() => {
                self.integers::<ByteArrayType>(|bytes| big_endian(bytes.data()))
            }
            Type::FIXED_LEN_BYTE_ARRAY if self.is_decimal() => {
                self.integers::<FixedLenByteArrayType>(|bytes| big_endian(bytes.data()))
            }
            Type::BYTE_ARRAY => self
                .collect::<ByteArrayType>(Cells::from_texts([""; 0]), |cells, bytes| {
                    cells.push(String::from_utf8_lossy(bytes.data()).trim())
                }),
            Type::FIXED_LEN_BYTE_ARRAY
                if matches!(self.described.logical_type_ref(), Some(LogicalType::Uuid)) =>
            {
                self.collect::<FixedLenByteArrayType>(Cells::from_texts([""; 0]), |cells, bytes| {
                    cells.push(&format!("{:032x}", big_endian(bytes.data())))
                })
            }
            Type::FIXED_LEN_BYTE_ARRAY => refusal("raw bytes or 16-bit floats"),
        }
    }

    fn is_decimal(&self) -> bool {
        self.described.converted_type() == ConvertedType::DECIMAL
    }

    fn is_unsigned(&self) -> bool {
        matches!(self.described.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64)
    }

    /// The nanoseconds in its unit, if it holds dates or times.
    fn time_unit(&self) -> Option<i128> {
        Some(match (self.described.logical_type_ref(), self.described.converted_type()) {
            (Some(LogicalType::Timestamp(time)), _) if time.unit == TimeUnit::NANOS => 1,
            _ if self.described.physical_type() == Type::INT96 => 1,
            (_, ConvertedType::TIMESTAMP_MICROS) => 1_000,
            (_, ConvertedType::TIMESTAMP_MILLIS) => 1_000_000,
            (Some(LogicalType::Timestamp(time)), _) if time.unit == TimeUnit::MICROS => 1_000,
            (Some(LogicalType::Timestamp(_)), _) => 1_000_000,
            (_, ConvertedType::DATE) => NANOSECONDS_PER_DAY,
            _ => return None,
        })
    }

    /// Whole numbers, which may stand for decimals or for times.
    fn integers<T: DataType>(&self, read: impl Fn(&T::T) -> i128) -> Result<Cells, ParquetError> {
        if let Some(unit) = self.time_unit() {
            return self.collect::<T>(Cells::from_texts([""; 0]), |cells, value| {
                let nanoseconds = read(value) * unit;
                let seconds = i64::try_from(nanoseconds.div_euclid(1_000_000_000)).ok();
                let time = seconds.and_then(|seconds| {
                    DateTime::from_timestamp(seconds, nanoseconds.rem_euclid(1_000_000_000) as u32)
                });
                cells.push(
                    &time.map_or_else(
                        || nanoseconds.to_string(),
                        |time| time_text(time.naive_utc()),
                    ),
                );
            });
        }
        match self.described.type_scale() {
            scale @ 1.. if self.is_decimal() => self
                .collect::<T>(Cells::Numbers(Vec::new()), |cells, value| {
                    cells.push_number(read(value) as f64 / 10f64.powi(scale))
                }),
            _ => self.collect::<T>(Cells::default(), |cells, value| cells.push_whole(read(value))),
        }
    }

    fn collect<T: DataType>(
        &self,
        mut cells: Cells,
        push: impl Fn(&mut Cells, &T::T),
    ) -> Result<Cells, ParquetError> {
        let (present, mut levels, mut values) =
            (self.described.max_def_level(), Vec::new(), Vec::new());
        for group in 0..self.source.num_row_groups() {
            let mut reader = get_typed_column_reader::<T>(
                self.source.get_row_group(group)?.get_column_reader(self.index)?,
            );
            while let (rows @ 1.., ..) =
                reader.read_records(ROWS_AT_ONCE, Some(&mut levels), None, &mut values)?
            {
                // A column that can have no gaps has no levels.
                levels.resize(rows, present);
                let mut values = values.drain(..);
                for level in levels.drain(..) {
                    match (level == present).then(|| values.next()).flatten() {
                        Some(value) => push(&mut cells, &value),
                        None => cells.push(""),
                    }
                }
            }
        }
        Ok(cells)
    }
}

/// In two's complement.
fn big_endian(bytes: &[u8]) -> i128 {
    let sign = -i128::from(bytes.first().is_some_and(|&byte| byte > 127));
    bytes.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte))
}
