//! TensorBoard's event records, as far as scalars need them.

use std::{io::Read, time::SystemTime};

use prost::Message;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    /// A repeated field in TensorBoard's schema; one entry is encoded the same.
    #[prost(message, required, tag = "1")]
    value: Scalar,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, so that a zero is written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

/// Ours are under a hundred bytes.
const MAX_RECORD_BYTES: usize = 1 << 12;

/// Visits each scalar's tag, step and value, up to the first record that is not whole.
pub(super) fn read_scalars(mut file: impl Read, mut visit: impl FnMut(&str, u64, f64)) {
    let (mut event, mut buffer) = (Event::default(), [0; MAX_RECORD_BYTES]);
    let mut read_next = || {
        let mut head = [0; 12];
        file.read_exact(&mut head).ok()?;
        let length = usize::try_from(u64::from_le_bytes(*head.first_chunk()?)).ok()?;
        let record = buffer.get_mut(..length.checked_add(4)?)?;
        file.read_exact(record).ok()?;
        let (message, checksum) = record.split_at(length);
        event.step = 0;
        (checksum == masked_checksum(message)).then(|| event.merge(message).ok())??;
        if let Some(Summary { value: Scalar { tag, simple_value: Some(value) } }) = &event.summary {
            visit(tag, event.step, f64::from(*value));
        }
        Some(())
    };
    while read_next().is_some() {}
}

/// Keeps one event, so that writing allocates nothing.
#[derive(Default)]
pub(super) struct EventWriter(Event);

impl EventWriter {
    /// The record that begins a file.
    pub fn header(out: &mut Vec<u8>) {
        write_record(
            &mut Event { file_version: Some("brain.Event:2".into()), ..Event::default() },
            out,
        );
    }

    pub fn scalar(&mut self, tag: &str, step: u64, value: f64, out: &mut Vec<u8>) {
        self.0.step = step;
        let scalar = &mut self.0.summary.get_or_insert_default().value;
        tag.clone_into(&mut scalar.tag);
        scalar.simple_value = Some(value as f32);
        write_record(&mut self.0, out);
    }
}

fn write_record(event: &mut Event, out: &mut Vec<u8>) {
    event.wall_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let length = (event.encoded_len() as u64).to_le_bytes();
    out.extend(length);
    out.extend(masked_checksum(&length));
    let start = out.len();
    event.encode_raw(out);
    out.extend(masked_checksum(&out[start..]));
}

fn masked_checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
