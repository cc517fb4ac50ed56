//! The large pieces of a checkpoint, as files named by the hash of their contents.
//!
//! Most are shared by many saves, so damage to one would cost them all. Each save therefore has a
//! further chunk, the XOR of its others, from which any one of them can be rebuilt.

use std::{collections::HashSet, fs, io, path::Path};

use xxhash_rust::xxh3::xxh3_128;

use super::folder::CHUNKS_FOLDER;
use crate::{Result, error::invalid};

const LENGTH_BYTES: usize = size_of::<u64>();

pub(super) fn name_of(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}

fn is_name(name: &str) -> bool {
    name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn file(name: &str) -> String {
    format!("{CHUNKS_FOLDER}/{name}")
}

pub(super) fn read(run: &Path, name: &str) -> Result<Vec<u8>> {
    let path = run.join(file(name));
    match is_name(name).then(|| fs::read(&path)) {
        Some(Ok(bytes)) if name_of(&bytes) == name => Ok(bytes),
        Some(Err(error)) => Err(invalid!("cannot read {}: {error}", path.display())),
        _ => Err(invalid!("{} is damaged: its checksum does not match", path.display())),
    }
}

pub(super) fn remove_unused(run: &Path, used: &HashSet<String>) -> io::Result<()> {
    for entry in fs::read_dir(run.join(CHUNKS_FOLDER))? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(|name| is_name(name) && !used.contains(name)) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// The XOR of chunks, each after its length.
#[derive(Default)]
pub(super) struct Parity(pub Vec<u8>);

impl Parity {
    pub fn toggle(&mut self, chunk: &[u8]) {
        self.0.resize(self.0.len().max(LENGTH_BYTES + chunk.len()), 0);
        let (length, rest) = self.0.split_at_mut(LENGTH_BYTES);
        for (sums, bytes) in [(length, &(chunk.len() as u64).to_le_bytes()[..]), (rest, chunk)] {
            sums.iter_mut().zip(bytes).for_each(|(sum, byte)| *sum ^= byte);
        }
    }

    /// The chunk `lost`, if it is the only one that is still in the sum.
    pub fn remainder(self, lost: &str) -> Option<Vec<u8>> {
        let (length, rest) = self.0.split_first_chunk()?;
        let bytes = rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?;
        (name_of(bytes) == lost).then(|| bytes.to_vec())
    }
}
