//! A [`State`] as a checkpoint: an index in MessagePack, and its arrays in pages.
//!
//! Large pages are [`chunks`], so those of replay that did not change are not written again. Small
//! ones stand in the index. Replacing the index is the one step that switches from the last
//! checkpoint to the next. The one before is kept, in case the disk damages the last.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    fs,
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    chunks,
    folder::{CHUNKS_FOLDER, LockedFolder},
};
use crate::{
    Error, FORMAT_VERSION, Result,
    base::{
        error::invalid,
        layout::{INDEX_FILE, PREVIOUS_FILE, require_known_format},
        state::{Array, Dtype, Scalar, State},
    },
    migration,
};

const MAGIC: &[u8; 8] = b"qlambda\n";
/// Pages begin at fixed offsets, so that one which did not change keeps its hash.
const PAGE_BYTES: usize = 1 << 22;
const MIN_CHUNK_BYTES: usize = 1 << 18;

/// Tells one save from every other.
pub(super) type Generation = u64;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Index {
    specs: BTreeMap<String, serde_json::Value>,
    scalars: BTreeMap<String, Scalar>,
    arrays: BTreeMap<String, (Dtype, Vec<usize>, Vec<Page>)>,
    /// Format 1 has only these, which together are one document.
    #[serde(skip_serializing)]
    pieces: Vec<Page>,
}

#[derive(Serialize, Deserialize)]
enum Page {
    Inline(ByteBuf),
    Chunk(String),
}

impl Index {
    fn chunks(&self) -> impl Iterator<Item = &String> {
        let pages = self.arrays.values().flat_map(|(.., pages)| pages).chain(&self.pieces);
        pages.filter_map(|page| if let Page::Chunk(name) = page { Some(name) } else { None })
    }
}

pub(super) fn write(folder: &LockedFolder, state: State) -> Result<Generation> {
    let previous = read_index(&folder.path, INDEX_FILE).ok().map(|(index, _)| index);
    // The chunks of the last save and of this one. Any other file of such a name may be damaged.
    let mut known: HashSet<String> = previous.iter().flat_map(Index::chunks).cloned().collect();
    let mut store = |bytes: &[u8]| {
        if bytes.len() < MIN_CHUNK_BYTES {
            return Ok(Page::Inline(ByteBuf::from(bytes)));
        }
        let name = chunks::name_of(bytes);
        let file = chunks::file(&name);
        let length = folder.path.join(&file).metadata().map(|found| found.len()).ok();
        if known.insert(name.clone()) || length != Some(bytes.len() as u64) {
            folder.replace(&file, bytes)?;
        }
        Ok(Page::Chunk(name))
    };
    let mut index = Index { specs: state.specs, scalars: state.scalars, ..Index::default() };
    for (name, Array { dtype, shape, pages }) in state.arrays {
        let pages = pages.iter().flat_map(|bytes| bytes.chunks(PAGE_BYTES)).map(&mut store);
        index.arrays.insert(name, (dtype, shape, pages.collect::<Result<_>>()?));
    }

    let mut bytes = [*MAGIC, FORMAT_VERSION.to_le_bytes()].concat();
    rmp_serde::encode::write_named(&mut bytes, &index).expect("an index is plain data");
    let generation = xxh3_64(&bytes);
    bytes.extend(generation.to_le_bytes());
    folder.sync(CHUNKS_FOLDER);
    if previous.is_some() {
        // A file system with no hard links keeps no previous save.
        fs::remove_file(folder.path.join(PREVIOUS_FILE)).ok();
        fs::hard_link(folder.path.join(INDEX_FILE), folder.path.join(PREVIOUS_FILE)).ok();
    }
    folder.replace(INDEX_FILE, &bytes)?;
    folder.sync("checkpoint");
    chunks::remove_unused(&folder.path, &known).map_err(Error::io(&folder.path))?;
    Ok(generation)
}

/// The generation of the checkpoint in `run`, if it has one that is whole.
pub(super) fn generation(run: &Path) -> Option<Generation> {
    read_index(run, INDEX_FILE).ok().map(|(_, generation)| generation)
}

fn read_index(run: &Path, file: &str) -> Result<(Index, Generation)> {
    let path = run.join(file);
    let bytes = fs::read(&path)
        .map_err(|error| invalid!("{} holds no saved run ({file}: {error})", run.display()))?;
    let damaged = || invalid!("{} is damaged: its checksum does not match", path.display());
    let (covered, checksum) = bytes.split_last_chunk().ok_or_else(damaged)?;
    let generation = u64::from_le_bytes(*checksum);
    let parts = covered.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
    let (version, index) = parts.ok_or_else(damaged)?;
    let unreadable = |error| invalid!("cannot read {}: {error}", path.display());
    // A later format may have another kind of checksum.
    match (xxh3_64(covered) == generation, require_known_format(u64::from_le_bytes(*version))) {
        (true, Ok(())) => Ok((rmp_serde::from_slice(index).map_err(unreadable)?, generation)),
        (true, Err(newer)) => Err(Error::within(&path)(newer)),
        (false, Ok(())) => Err(damaged()),
        (false, Err(newer)) => Err(invalid!("{} is damaged, or {newer}", path.display())),
    }
}

pub(super) fn read(run: &Path) -> Result<(State<'static>, Generation)> {
    read_state(run).map_err(|error| {
        let is_whole =
            |(index, _): (Index, _)| index.chunks().all(|name| chunks::read(run, name).is_ok());
        match read_index(run, PREVIOUS_FILE).is_ok_and(is_whole) {
            false => error,
            true => invalid!(
                "{error}. The save before it is whole: to go on from that, copy {} over {}",
                run.join(PREVIOUS_FILE).display(),
                run.join(INDEX_FILE).display()
            ),
        }
    })
}

fn read_state(run: &Path) -> Result<(State<'static>, Generation)> {
    let (Index { specs, scalars, arrays, pieces }, generation) = read_index(run, INDEX_FILE)?;
    let load = |page| match page {
        Page::Inline(bytes) => Ok(bytes.into_vec()),
        Page::Chunk(name) => chunks::read(run, &name),
    };
    if !pieces.is_empty() {
        let pieces = pieces.into_iter().map(load).collect::<Result<_>>()?;
        let state = migration::upgrade_run(pieces).map_err(Error::within(&run.join(INDEX_FILE)))?;
        return Ok((state, generation));
    }
    let mut state = State { specs, scalars, ..State::default() };
    for (name, (dtype, shape, pages)) in arrays {
        let pages =
            pages.into_iter().map(|page| load(page).map(Cow::Owned)).collect::<Result<_>>()?;
        state.arrays.insert(name, Array { dtype, shape, pages });
    }
    Ok((state, generation))
}
