//! The images of a replay, with each frame stored once.
//!
//! An observation's images are cut into frames. One that the stream has just shown is referred to
//! again, whoever stacked it and however the stack was padded. A new one is stored as its
//! differences from an earlier key frame, which takes only a copy and a few stores to read back.

use std::{collections::TryReserveError, ops::Range};

use crate::base::{
    space::Packing,
    state::{ANY, List, State, Stateful, stateful},
};

/// A full page never changes, so a checkpoint writes it once.
const PAGE_BYTES: usize = 1 << 22;
const MIN_PAGES_TO_PROJECT: usize = 16;
/// The unit in which frames are compared.
const BLOCK: usize = 16;
/// Stands before a frame that is stored whole, in place of its key frame's offset.
const WHOLE: u32 = u32::MAX;
const HEADER: usize = size_of::<u32>();
/// Smaller planes, or more of them, would cost more to refer to than they save.
const MIN_FRAME_BYTES: usize = 256;
const MAX_PLANES: usize = 64;

/// A page, and an offset in it.
type Place = [u32; 2];

#[derive(Default)]
struct Page {
    bytes: Vec<u8>,
    /// The number of the newest transition that refers to it.
    last_use: u64,
}

pub(crate) struct FrameStore {
    capacity: usize,
    /// Where each frame lies in an observation's bytes.
    frames: Vec<Range<usize>>,
    /// What a step adds if nothing can be compressed.
    step_bytes: usize,
    /// `[slot, observation or next, frame]`
    places: Vec<Place>,
    pages: List<Page>,
    /// The page that is being filled.
    open: usize,
    /// For each of `frames`, its key frame in that page.
    keys: List<Option<u32>>,
    /// The observation that the stream last led to, and the two of the new transition.
    recent: (Vec<u8>, Vec<Place>),
}

stateful!(FrameStore; "places": places, "pages": pages, "open": open, "keys": keys; if |store| store.is_consistent());
stateful!(Page = Page::default; "bytes": bytes, "last_use": last_use);

impl Stateful for Vec<Place> {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        state.put(name, &[self.len(), 2], self.as_flattened());
    }

    fn load(&mut self, name: &str, state: &mut State) -> crate::Result<()> {
        *self = state.take(name, &[ANY, 2])?.as_chunks().0.to_vec();
        Ok(())
    }
}

impl FrameStore {
    pub fn new(packing: &Packing, capacity: usize) -> Option<Self> {
        let (mut frames, mut step_bytes, mut end) = (Vec::new(), 0, 0);
        for picture in &packing.pictures {
            let (bytes, planes) = (picture.image.bytes(), picture.image.planes);
            let by_plane = planes <= MAX_PLANES && bytes / planes >= MIN_FRAME_BYTES;
            let size = bytes / if by_plane { planes } else { packing.frames };
            frames.extend((end..end + bytes).step_by(size).map(|start| start..start + size));
            end += bytes;
            // Several planes that are not colours are taken to be the environment's own stack.
            step_bytes += match planes / packing.frames {
                channels if by_plane && packing.frames == 1 && channels % 3 == 0 => {
                    3 * (size + HEADER)
                }
                _ if by_plane && packing.frames == 1 => size + HEADER,
                _ => bytes / size / packing.frames * (size + HEADER),
            };
        }
        (!frames.is_empty()).then(|| Self {
            capacity,
            keys: List(vec![None; frames.len()]),
            frames,
            step_bytes,
            places: Vec::new(),
            pages: List(vec![Page::default()]),
            open: 0,
            recent: Default::default(),
        })
    }

    pub fn slots(&self) -> usize {
        self.places.len() / (2 * self.frames.len())
    }

    /// Whether every loaded place and key lies within its page.
    fn is_consistent(&self) -> bool {
        let page = |index: usize| self.pages.get(index).map_or(&[][..], |page| &page.bytes);
        let mut places = self.places.iter().zip(self.frames.iter().cycle());
        let mut keys = self.keys.iter().zip(&self.frames);
        self.open < self.pages.len()
            && (self.keys.len(), self.places.len() % (2 * self.frames.len()))
                == (self.frames.len(), 0)
            && keys.all(|(key, frame)| {
                key.is_none_or(|key| key as usize + frame.len() <= page(self.open).len())
            })
            && places.all(|(&[index, offset], frame)| {
                is_decodable(page(index as usize), offset as usize, frame.len()) == Some(true)
            })
    }

    /// The memory of one transition whose frames cannot be compressed.
    pub fn transition_bytes(&self) -> usize {
        self.step_bytes + 2 * self.frames.len() * size_of::<Place>()
    }

    /// The memory of the frames when full, at the rate of the first `written` transitions, once
    /// there are enough of those to tell.
    pub fn projected_bytes(&self, written: u64) -> Option<f64> {
        let bytes: usize = self.pages.iter().map(|page| page.bytes.len()).sum();
        (self.pages.len() > MIN_PAGES_TO_PROJECT)
            .then(|| bytes as f64 * (self.capacity as f64 / written as f64).max(1.0))
    }

    /// Pages are taken as they are needed, so this only asks whether they could be.
    pub fn reserve(&mut self) -> Result<(), TryReserveError> {
        let places = self.capacity * 2 * self.frames.len() - self.places.len();
        self.places.try_reserve_exact(places)?;
        Vec::<u8>::new().try_reserve_exact(places / (2 * self.frames.len()) * self.step_bytes)
    }

    /// Appends the images of a slot's observation, or of its next one, to `pixels`.
    pub fn read(&self, slot: usize, is_next: bool, pixels: &mut Vec<u8>) {
        for (&[page, offset], frame) in self.places_of(slot, is_next).iter().zip(&self.frames) {
            decode(&self.pages[page as usize].bytes, offset as usize, frame.len(), pixels);
        }
    }

    fn places_of(&self, slot: usize, is_next: bool) -> &[Place] {
        let count = self.frames.len();
        &self.places[(2 * slot + usize::from(is_next)) * count..][..count]
    }

    /// Stores the images of the transition with this `number`, counted from 0. `previous` is the
    /// slot of its stream's last one.
    pub fn write(&mut self, number: u64, previous: Option<usize>, images: [&[u8]; 2]) {
        let ((mut bytes, mut places), count) =
            (std::mem::take(&mut self.recent), self.frames.len());
        bytes.clear();
        places.clear();
        if let Some(previous) = previous {
            self.read(previous, true, &mut bytes);
            places.extend(self.places_of(previous, true));
        }
        images.iter().for_each(|images| bytes.extend_from_slice(images));
        for index in places.len()..places.len() + 2 * count {
            let frame = |index: usize| {
                &bytes[index / count * images[0].len()..][self.frames[index % count].clone()]
            };
            let (newest, mut earlier) = (frame(index), index.saturating_sub(count)..index);
            let place = match earlier.find(|&earlier| frame(earlier) == newest) {
                Some(earlier) => places[earlier],
                None => self.append(index % count, newest, number),
            };
            self.pages[place[0] as usize].last_use = number;
            places.push(place);
        }
        let first = (number % self.capacity as u64) as usize * 2 * count;
        self.places.resize(self.places.len().max(first + 2 * count), Place::default());
        self.places[first..first + 2 * count].copy_from_slice(&places[places.len() - 2 * count..]);
        self.recent = (bytes, places);
    }

    fn append(&mut self, index: usize, frame: &[u8], number: u64) -> Place {
        let room = PAGE_BYTES.max(HEADER + frame.len());
        if self.pages[self.open].bytes.len() + HEADER + frame.len() > room {
            let is_free = |page: &Page| page.last_use + (self.capacity as u64) < number;
            self.open = self.pages.iter().position(is_free).unwrap_or(self.pages.len());
            self.pages.of(self.open).bytes.clear();
            self.keys.fill(None);
        }
        let page = &mut self.pages[self.open].bytes;
        let offset = page.len() as u32;
        page.reserve_exact(room - page.len());
        if self.keys[index].is_none_or(|key| !encode(page, key, frame)) {
            page.truncate(offset as usize);
            page.extend(WHOLE.to_le_bytes());
            page.extend_from_slice(frame);
            self.keys[index] = Some(offset + HEADER as u32);
        }
        [self.open as u32, offset]
    }
}

/// Appends the key's offset, a bit for each block, and the blocks that differ. Gives up when that
/// saves less than half.
fn encode(page: &mut Vec<u8>, key: u32, frame: &[u8]) -> bool {
    let (flags, limit) = (page.len() + HEADER, page.len() + frame.len() / 2);
    page.extend(key.to_le_bytes());
    page.resize(flags + frame.len().div_ceil(8 * BLOCK), 0);
    for (index, block) in frame.chunks(BLOCK).enumerate() {
        if page[key as usize + index * BLOCK..][..block.len()] != *block {
            if page.len() + block.len() > limit {
                return false;
            }
            page[flags + index / 8] |= 1 << (index % 8);
            page.extend_from_slice(block);
        }
    }
    true
}

fn is_decodable(page: &[u8], offset: usize, len: usize) -> Option<bool> {
    let (key, stored) = page.get(offset..)?.split_first_chunk::<HEADER>()?;
    if u32::from_le_bytes(*key) == WHOLE {
        return Some(stored.len() >= len);
    }
    let (flags, changes) = stored.split_at_checked(len.div_ceil(8 * BLOCK))?;
    let is_changed =
        |block: usize| flags.get(block / 8).is_some_and(|flags| flags >> (block % 8) & 1 == 1);
    let blocks = flags.iter().map(|flags| flags.count_ones() as usize).sum::<usize>();
    // The frame's last block may be a short one.
    let bytes = blocks * BLOCK - usize::from(is_changed(len / BLOCK)) * (BLOCK - len % BLOCK);
    Some(u32::from_le_bytes(*key) as usize + len <= page.len() && bytes <= changes.len())
}

fn decode(page: &[u8], offset: usize, len: usize, pixels: &mut Vec<u8>) {
    let (key, stored) = page[offset..].split_at(HEADER);
    let (key, start) = (bytemuck::pod_read_unaligned::<u32>(key), pixels.len());
    if key == WHOLE {
        return pixels.extend_from_slice(&stored[..len]);
    }
    pixels.extend_from_slice(&page[key as usize..][..len]);
    let (blocks, tail) = pixels[start..].as_chunks_mut::<BLOCK>();
    let (flags, mut changes) = stored.split_at(len.div_ceil(8 * BLOCK));
    for (index, &(mut flags)) in flags.iter().enumerate() {
        while flags != 0 {
            let Some(block) = blocks.get_mut(8 * index + flags.trailing_zeros() as usize) else {
                return tail.copy_from_slice(&changes[..tail.len()]);
            };
            block.copy_from_slice(&changes[..BLOCK]);
            (changes, flags) = (&changes[BLOCK..], flags & (flags - 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::{
        Space,
        base::{random, space::Picture},
    };

    const FRAME: usize = 83 * 85;

    fn store(capacity: usize) -> FrameStore {
        let space = Space::bytes(&[4, 83, 85], 255);
        let picture = Picture::of(space.fields()[0], 1, None);
        FrameStore::new(&Packing::new(&space, picture.into_iter().collect(), None), capacity)
            .unwrap()
    }

    /// Three streams take turns at random, and each new frame has `changes` new bytes.
    fn play(store: &mut FrameStore, steps: usize, changes: impl Fn(usize) -> usize) {
        let (mut rng, capacity) = (random::stream(0, "test"), store.capacity);
        let (mut stacks, mut newest) = ([0, 1, 2].map(|_| vec![0u8; 4 * FRAME]), [None; 3]);
        let (mut truth, mut found) = (vec![Vec::new(); capacity], Vec::new());
        for number in 0..steps {
            let stream = rng.random_range(0..3usize);
            let stack = &mut stacks[stream];
            if number % 1000 == 999 {
                // A new episode, padded with its first frame.
                stack.fill(rng.random());
            }
            let before = stack.clone();
            stack.copy_within(FRAME.., 0);
            (0..changes(number))
                .for_each(|_| stack[3 * FRAME + rng.random_range(0..FRAME)] = rng.random());
            let previous = newest[stream].replace(number).filter(|last| number - last <= capacity);
            store.write(number as u64, previous.map(|last| last % capacity), [&before, stack]);
            truth[number % capacity] = [before, stack.clone()].concat();
            for slot in [
                (number + 1) % capacity.min(number + 1),
                rng.random_range(0..capacity.min(number + 1)),
            ] {
                found.clear();
                [false, true].into_iter().for_each(|is_next| store.read(slot, is_next, &mut found));
                assert!(found == truth[slot], "slot {slot} at step {number}");
            }
        }
    }

    fn bytes(store: &FrameStore) -> usize {
        store.pages.iter().map(|page| page.bytes.len()).sum()
    }

    #[test]
    fn every_stack_comes_back_as_it_was_and_old_pages_are_reused() {
        for capacity in [1, 2, 700] {
            let mut store = store(capacity);
            play(&mut store, 5000, |number| [0, 3, 40, 1000][number / 50 % 4]);
            assert!(store.pages.len() <= 3, "{}", store.pages.len());
        }
    }

    #[test]
    fn noise_is_stored_once_and_a_quiet_picture_in_a_fraction() {
        let [mut noisy, mut quiet] = [store(2000), store(2000)];
        play(&mut noisy, 2000, |_| FRAME);
        assert!(bytes(&noisy) < 2010 * FRAME && noisy.transition_bytes() < FRAME + 80);
        play(&mut quiet, 900, |number| usize::from(number % 10 == 0));
        assert!(bytes(&quiet) < 900 * FRAME / 20);
    }
}
