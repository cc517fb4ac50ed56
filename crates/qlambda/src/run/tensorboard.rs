//! TensorBoard's event records, as far as scalars need them.

use std::{
    io::{Read, Seek},
    time::SystemTime,
};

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
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

/// With the status `START`, it withdraws the earlier events from its event's step on.
#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

const START: i32 = 1;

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

/// Visits each event and the offset of its end, up to the first record that is not whole.
fn read_events(mut file: impl Read, mut visit: impl FnMut(&Event, u64)) {
    let (mut event, mut buffer, mut end) = (Event::default(), [0; MAX_RECORD_BYTES], 0);
    let mut read_next = || {
        let mut head = [0; 12];
        file.read_exact(&mut head).ok()?;
        let length = usize::try_from(u64::from_le_bytes(*head.first_chunk()?)).ok()?;
        let record = buffer.get_mut(..length.checked_add(4)?)?;
        file.read_exact(record).ok()?;
        end += (head.len() + record.len()) as u64;
        let (message, checksum) = record.split_at(length);
        event.clear();
        (checksum == masked_checksum(message)).then(|| event.merge(message).ok())??;
        visit(&event, end);
        Some(())
    };
    while read_next().is_some() {}
}

/// Visits the tag, step and value of each scalar that no restart has withdrawn.
pub(super) fn read_scalars(mut file: impl Read + Seek, mut visit: impl FnMut(&str, u64, f64)) {
    let mut restarts = Vec::new();
    read_events(&mut file, |event, end| {
        restarts.extend(event.session_log.as_ref().map(|_| (end, event.step)));
    });
    file.rewind().ok();
    read_events(file, |event, end| {
        if let Some(Summary { value: Scalar { tag, simple_value: Some(value) } }) = &event.summary
            && !restarts.iter().any(|&(at, step)| at > end && step <= event.step)
        {
            visit(tag, event.step, f64::from(*value));
        }
    });
}

/// For a file that goes on past its `saved` bytes: where its whole records end, and the records
/// that withdraw the unsaved ones.
pub(super) fn restart(file: impl Read, saved: u64) -> (u64, Vec<u8>) {
    let (mut whole, mut step) = (saved, 0);
    read_events(file, |event, end| {
        if end <= saved {
            step = event.step + u64::from(event.summary.is_some());
        }
        whole = whole.max(end);
    });
    let session_log = Some(SessionLog { status: START });
    let (mut event, mut records) = (Event { step, session_log, ..Event::default() }, Vec::new());
    // TensorBoard takes the first that it sees for the start of the run, which withdraws nothing.
    (0..2).for_each(|_| write_record(&mut event, &mut records));
    (whole, records)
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
