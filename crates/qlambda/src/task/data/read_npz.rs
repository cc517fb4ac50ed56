//! NumPy's archives. An array with more than one dimension is a column for each of its numbers.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use npyz::{DType, Endianness, NpyFile, Order, TypeChar};

use super::{Cells, DataTable, MAX_COLUMNS, MAX_ROWS};
use crate::{Result, UserError, base::error::invalid};

const MAX_CELLS: u64 = 1 << 31;

pub(super) fn read(path: &Path, expected: &[&str]) -> Result<DataTable> {
    let archive = File::open(path).and_then(|file| Ok(zip::ZipArchive::new(BufReader::new(file))?));
    let mut archive =
        archive.map_err(|error| invalid!("cannot read {}: {error}", path.display()))?;
    let mut columns = Vec::new();
    for index in 0..archive.len() {
        let entry = archive
            .by_index(index)
            .map_err(|error| invalid!("cannot read {}: {error}", path.display()))?;
        let name = entry
            .name()
            .map_or_else(|_| String::new(), |name| name.trim_end_matches(".npy").to_owned());
        match read_array(BufReader::new(entry)) {
            Ok(parts) => {
                let width = parts.len();
                let name = |at| if width == 1 { name.clone() } else { format!("{name}_{at}") };
                columns.extend((0..width).map(name).zip(parts.into_iter().map(Ok)));
            }
            Err(problem) => columns.push((name, Err(problem.to_string()))),
        }
    }
    DataTable::with_faults(&path.display().to_string(), columns, expected)
}

fn read_array(source: impl Read) -> Result<Vec<Cells>, UserError> {
    let array = NpyFile::new(source)?;
    let (DType::Plain(kind), Some((&rows, rest))) = (array.dtype(), array.shape().split_first())
    else {
        return Err("it must be a plain array with one entry for each row".into());
    };
    let width = rest.iter().fold(1, |width: u64, &n| width.saturating_mul(n));
    if rows > MAX_ROWS as u64 || width > MAX_COLUMNS as u64 || rows * width > MAX_CELLS {
        return Err(format!(
            "it has over {MAX_ROWS} rows, {MAX_COLUMNS} columns or {MAX_CELLS} cells"
        )
        .into());
    }
    if array.order() == Order::Fortran && rest.len() > 1 {
        return Err("save it in C order".into());
    }
    let layout = Layout {
        rows: rows as usize,
        width: width as usize,
        by_column: array.order() == Order::Fortran,
    };
    Ok(match (kind.type_char(), kind.size_field()) {
        (TypeChar::Bool, _) => layout.whole::<bool>(array)?,
        (TypeChar::Int, 1) => layout.whole::<i8>(array)?,
        (TypeChar::Int, 2) => layout.whole::<i16>(array)?,
        (TypeChar::Int, 4) => layout.columns(array, Cells::Whole)?,
        (TypeChar::Int, 8) => layout.whole::<i64>(array)?,
        (TypeChar::Uint, 1) => layout.whole::<u8>(array)?,
        (TypeChar::Uint, 2) => layout.whole::<u16>(array)?,
        (TypeChar::Uint, 4) => layout.whole::<u32>(array)?,
        (TypeChar::Uint, 8) => layout.whole::<u64>(array)?,
        (TypeChar::DateTime | TypeChar::TimeDelta, _) => layout.columns(array, from_times)?,
        (TypeChar::Float, 2) => {
            let (mut source, is_big) = (array.into_inner(), kind.endianness() == Endianness::Big);
            let halves = (0..rows * width).map(|_| {
                let mut bytes = [0; 2];
                source.read_exact(&mut bytes)?;
                Ok(widen(if is_big {
                    u16::from_be_bytes(bytes)
                } else {
                    u16::from_le_bytes(bytes)
                }))
            });
            layout.arrange(halves, Cells::from_singles)?
        }
        (TypeChar::Float, 4) => layout.columns(array, Cells::from_singles)?,
        (TypeChar::Float, 8) => layout.columns(array, Cells::Numbers)?,
        (TypeChar::UnicodeStr | TypeChar::ByteStr, ..=4096) => {
            layout.columns::<String>(array, Cells::from_texts)?
        }
        _ => {
            return Err(format!(
                "its type {kind} is not numbers or text; arrays of objects need `.astype(str)`"
            )
            .into());
        }
    })
}

/// Counts of the array's own unit, of which the least stands for no time.
fn from_times(times: Vec<i64>) -> Cells {
    let text = |time: i64| if time == i64::MIN { String::new() } else { time.to_string() };
    Cells::from_texts(times.into_iter().map(text))
}

/// A half-precision float: a sign, 5 bits of exponent and 10 of fraction.
fn widen(bits: u16) -> f32 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f32::from(bits & 1023));
    let size = match exponent {
        0 => libm::ldexpf(fraction, -24),
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        _ => libm::ldexpf(1024.0 + fraction, exponent - 25),
    };
    if bits >> 15 == 0 { size } else { -size }
}

#[derive(Clone, Copy)]
struct Layout {
    rows: usize,
    width: usize,
    by_column: bool,
}

impl Layout {
    fn columns<T: npyz::Deserialize>(
        self,
        array: NpyFile<impl Read>,
        make: impl Fn(Vec<T>) -> Cells,
    ) -> io::Result<Vec<Cells>> {
        self.arrange(array.data().map_err(io::Error::other)?, make)
    }

    /// Memory grows with what is really there, whatever the header claims.
    fn arrange<T>(
        self,
        values: impl Iterator<Item = io::Result<T>>,
        make: impl Fn(Vec<T>) -> Cells,
    ) -> io::Result<Vec<Cells>> {
        let mut columns: Vec<Vec<T>> = (0..self.width).map(|_| Vec::new()).collect();
        for (index, value) in values.enumerate() {
            columns[if self.by_column { index / self.rows } else { index % self.width }]
                .push(value?);
        }
        Ok(columns.into_iter().map(make).collect())
    }

    fn whole<T: npyz::Deserialize + Into<i128>>(
        self,
        array: NpyFile<impl Read>,
    ) -> io::Result<Vec<Cells>> {
        self.columns(array, |cells: Vec<T>| Cells::from_whole(cells.into_iter().map(Into::into)))
    }
}
