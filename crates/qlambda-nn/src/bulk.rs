//! Serialises a large array of plain numbers as pages of raw bytes: `#[serde(with = "bulk")]`.
//!
//! Pages begin at fixed offsets, so a store can recognise the ones that did not change, and
//! reading needs no second copy of the array.

use std::{fmt, marker::PhantomData};

use bytemuck::{CheckedBitPattern, NoUninit, checked};
use serde::{Deserializer, Serializer, de};
use serde_bytes::{ByteBuf, Bytes};

const PAGE_BYTES: usize = 1 << 22;

const _: () = assert!(cfg!(target_endian = "little"), "stored numbers are little-endian");

/// Writes `values` as a sequence of byte strings.
pub fn serialize<T: NoUninit, S: Serializer>(
    values: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let pages = values.chunks(PAGE_BYTES / size_of::<T>());
    serializer.collect_seq(pages.map(|page| Bytes::new(bytemuck::cast_slice(page))))
}

/// Reads what [`serialize`] wrote.
pub fn deserialize<'de, T: CheckedBitPattern, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(Pages(PhantomData))
}

struct Pages<T>(PhantomData<T>);

impl<'de, T: CheckedBitPattern> de::Visitor<'de> for Pages<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("pages of raw bytes")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut pages: A) -> Result<Vec<T>, A::Error> {
        let mut values = Vec::new();
        while let Some(page) = pages.next_element::<ByteBuf>()? {
            values.reserve(page.len() / size_of::<T>());
            for bytes in page.chunks(size_of::<T>()) {
                values.push(checked::try_pod_read_unaligned(bytes).map_err(de::Error::custom)?);
            }
        }
        Ok(values)
    }
}
