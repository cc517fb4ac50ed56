//! The large pieces of a checkpoint, as files named by the hash of their contents.

use std::{collections::HashSet, fs, io, path::Path};

use xxhash_rust::xxh3::xxh3_128;

use super::folder::CHUNKS_FOLDER;
use crate::{Result, base::error::invalid};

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
            // If another program has it open, the next save removes it.
            fs::remove_file(entry.path()).ok();
        }
    }
    Ok(())
}
