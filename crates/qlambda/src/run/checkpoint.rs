//! Any serialisable value as a checkpoint: MessagePack, cut into pieces.
//!
//! Large pieces are [`chunks`], so pages of replay that did not change are not written again.
//! Small ones stand in the index. Replacing the index is the one step that switches from the last
//! checkpoint to the next. The one before is kept, in case the disk damages the last.

use std::{
    collections::HashSet,
    fs,
    io::{self, Cursor, Read, Write},
    path::Path,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    FORMAT_VERSION, chunks,
    folder::{CHUNKS_FOLDER, LockedFolder},
    require_known_format,
};
use crate::{Error, Result, error::invalid};

pub(super) const INDEX_FILE: &str = "checkpoint/state.bin";
pub(super) const PREVIOUS_FILE: &str = "checkpoint/previous.bin";
const MAGIC: &[u8; 8] = b"qlambda\n";
const MIN_CHUNK_BYTES: usize = 1 << 18;

/// Tells one save from every other.
pub(super) type Generation = u64;

#[derive(Default, Serialize, Deserialize)]
struct Index {
    pieces: Vec<Piece>,
}

#[derive(Serialize, Deserialize)]
enum Piece {
    Inline(ByteBuf),
    Chunk(String),
}

impl Index {
    fn chunks(&self) -> HashSet<&String> {
        let pieces = self.pieces.iter();
        pieces
            .filter_map(|piece| if let Piece::Chunk(name) = piece { Some(name) } else { None })
            .collect()
    }
}

pub(super) fn write(folder: &LockedFolder, value: &impl Serialize) -> Result<Generation> {
    let previous = read_index(&folder.path, INDEX_FILE).ok().map(|(index, _)| index);
    let earlier = previous.iter().flat_map(Index::chunks);
    let mut cutter = Cutter {
        folder,
        known: earlier.cloned().collect(),
        index: Index::default(),
        failure: None,
    };
    let unencodable = |error| Error::io(&folder.path)(io::Error::other(error));
    let encoded = rmp_serde::encode::write_named(&mut cutter, value);
    encoded.map_err(|error| cutter.failure.take().unwrap_or_else(|| unencodable(error)))?;
    let mut index = [*MAGIC, FORMAT_VERSION.to_le_bytes()].concat();
    rmp_serde::encode::write_named(&mut index, &cutter.index).map_err(unencodable)?;
    let generation = xxh3_64(&index);
    index.extend(generation.to_le_bytes());
    folder.sync(CHUNKS_FOLDER);
    if previous.is_some() {
        // A file system with no hard links keeps no previous save.
        fs::remove_file(folder.path.join(PREVIOUS_FILE)).ok();
        fs::hard_link(folder.path.join(INDEX_FILE), folder.path.join(PREVIOUS_FILE)).ok();
    }
    folder.replace(INDEX_FILE, &index)?;
    folder.sync("checkpoint");
    chunks::remove_unused(&folder.path, &cutter.known).map_err(Error::io(&folder.path))?;
    Ok(generation)
}

struct Cutter<'a> {
    folder: &'a LockedFolder,
    /// The chunks of the last save and of this one. Any other file of such a name may be damaged.
    known: HashSet<String>,
    index: Index,
    failure: Option<Error>,
}

impl Write for Cutter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.index.pieces.last_mut() {
            _ if bytes.len() >= MIN_CHUNK_BYTES => {
                let name = chunks::name_of(bytes);
                let file = chunks::file(&name);
                let length = self.folder.path.join(&file).metadata().map(|own| own.len()).ok();
                if self.known.insert(name.clone()) || length != Some(bytes.len() as u64) {
                    self.failure = self.folder.replace(&file, bytes).err();
                }
                self.index.pieces.push(Piece::Chunk(name));
            }
            Some(Piece::Inline(inline)) => inline.extend_from_slice(bytes),
            _ => self.index.pieces.push(Piece::Inline(ByteBuf::from(bytes))),
        }
        if self.failure.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
    // A later format may have another kind of checksum.
    match (xxh3_64(covered) == generation, require_known_format(u64::from_le_bytes(*version))) {
        (true, Ok(())) => Ok((rmp_serde::from_slice(index).map_err(|_| damaged())?, generation)),
        (true, Err(newer)) => Err(invalid!("{}: {newer}", path.display())),
        (false, Ok(())) => Err(damaged()),
        (false, Err(newer)) => Err(invalid!("{} is damaged, or {newer}", path.display())),
    }
}

pub(super) fn read<T: DeserializeOwned>(run: &Path) -> Result<(T, Generation)> {
    read_save(run).map_err(|error| {
        let is_whole = |(index, _): (Index, _)| {
            io::copy(&mut Joiner::new(run, &index), &mut io::sink()).is_ok()
        };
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

fn read_save<T: DeserializeOwned>(run: &Path) -> Result<(T, Generation)> {
    let (index, generation) = read_index(run, INDEX_FILE)?;
    let mut joiner = Joiner::new(run, &index);
    match rmp_serde::from_read(&mut joiner) {
        Ok(value) => Ok((value, generation)),
        Err(error) => Err(joiner.failure.unwrap_or_else(|| {
            invalid!("cannot read {}: {error}", run.join(INDEX_FILE).display())
        })),
    }
}

struct Joiner<'a> {
    run: &'a Path,
    unread: std::slice::Iter<'a, Piece>,
    current: Cursor<Vec<u8>>,
    failure: Option<Error>,
}

impl<'a> Joiner<'a> {
    fn new(run: &'a Path, index: &'a Index) -> Self {
        Self { run, unread: index.pieces.iter(), current: Cursor::default(), failure: None }
    }

    fn load(&self, piece: &Piece) -> Result<Vec<u8>> {
        match piece {
            Piece::Inline(bytes) => Ok(bytes.to_vec()),
            Piece::Chunk(name) => chunks::read(self.run, name),
        }
    }
}

impl Read for Joiner<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.current.read(buffer)?;
        if count > 0 || buffer.is_empty() {
            return Ok(count);
        }
        match self.unread.next().map(|piece| self.load(piece)) {
            None => return Ok(0),
            Some(Ok(bytes)) => self.current = Cursor::new(bytes),
            Some(Err(failure)) => {
                self.failure = Some(failure);
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        self.current.read(buffer)
    }
}
