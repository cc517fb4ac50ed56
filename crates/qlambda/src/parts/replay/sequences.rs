//! Where the sequences of a ring begin, for a network with memory.
//!
//! An episode is cut into pieces, and each is drawn with the same chance, so each step is learned equally
//! often. A first piece starts from an empty memory. A later one is drawn with the piece before it, over which
//! the network computes its state anew, from the memory that was acted on (Kapturowski et al., 2019).

use rand::RngExt;

use crate::base::{
    random::Rng,
    space::MemorySpec,
    state::{List, stateful},
};

const STORED_PER_SAMPLE: usize = 1024;
const MAX_GROWTH: usize = 8;

/// Transitions are named by how many were written before them.
pub(crate) struct Sequences {
    spec: MemorySpec,
    /// The first transition of each episode.
    starts: Vec<u64>,
    /// For each later piece, the first transition of the piece before, its length, and `[piece, memory]`.
    lead_ins: Vec<u64>,
    lead_in_lengths: Vec<usize>,
    memories: Vec<f32>,
    streams: List<Piece>,
    /// Rows that were drawn, and are not yet counted as updates.
    pub overdrawn: usize,
    /// Whether updates grow with the ring.
    grows: bool,
}

/// A stream's newest piece.
#[derive(Default)]
struct Piece {
    first: u64,
    /// 0 between episodes.
    length: usize,
    is_closed: bool,
    /// The memory before its first transition, and the one that was noted last. Empty stands for zeros.
    memory: Vec<f32>,
    noted: Vec<f32>,
}

/// A piece with what leads up to it.
pub(super) struct Drawn<'a> {
    pub first: u64,
    /// The transitions from `first` on that are not learned.
    pub lead_in: usize,
    pub spec: &'a MemorySpec,
    pub memory: &'a [f32],
}

stateful!(Sequences; "starts": starts, "lead_ins": lead_ins, "lead_in_lengths": lead_in_lengths,
    "memories": memories, "streams": streams, "overdrawn": overdrawn; if |sequences| sequences.is_consistent());
stateful!(Piece = Piece::default; "first": first, "length": length, "is_closed": is_closed, "memory": memory);

impl Sequences {
    pub fn new(spec: MemorySpec, grows: bool) -> Self {
        let (starts, lead_ins, lead_in_lengths, memories, streams, overdrawn) = Default::default();
        Self { spec, starts, lead_ins, lead_in_lengths, memories, streams, overdrawn, grows }
    }

    /// The samples that an update should have. Many small updates learn soonest from little experience, and
    /// large ones settle best where noise is all that is left.
    pub(super) fn update_size(&self, batch_size: usize, stored: usize) -> usize {
        let most = if self.grows { MAX_GROWTH * batch_size } else { batch_size };
        (stored / STORED_PER_SAMPLE).clamp(batch_size, most)
    }

    fn is_consistent(&self) -> bool {
        let mut memories = self.streams.iter().map(|piece| &piece.memory).chain([&self.memories]);
        self.lead_in_lengths.len() == self.lead_ins.len()
            && self.memories.len() == self.lead_ins.len() * self.spec.width()
            && memories.all(|memory| self.spec.are_valid(memory))
    }

    /// Takes the memory with which a stream's next transition began.
    pub(super) fn note_memory(&mut self, stream: usize, memory: &[f32]) {
        memory.clone_into(&mut self.streams.of(stream).noted);
    }

    /// Takes a stream's newest transition. No piece is longer than `most`.
    pub(super) fn push(&mut self, stream: usize, written: u64, most: usize) {
        let piece = self.streams.of(stream);
        if piece.length == 0 {
            self.starts.push(written);
        } else if piece.length >= most || piece.is_closed {
            self.lead_ins.push(piece.first);
            self.lead_in_lengths.push(piece.length);
            piece.memory.resize(self.spec.width(), 0.0);
            self.memories.extend(&piece.memory);
        } else {
            return piece.length += 1;
        }
        (piece.first, piece.length, piece.is_closed) = (written, 1, false);
        piece.memory.clone_from(&piece.noted);
    }

    pub(super) fn end_episode(&mut self, stream: usize) {
        self.streams.of(stream).length = 0;
    }

    /// From now on only newer transitions are learned.
    pub(super) fn retire_all(&mut self) {
        self.starts.clear();
        self.lead_ins.clear();
        self.lead_in_lengths.clear();
        self.memories.clear();
        self.streams.iter_mut().for_each(|piece| piece.is_closed = true);
        self.overdrawn = 0;
    }

    /// Draws among the pieces that begin within `stored`, and forgets any other that it comes upon.
    pub(super) fn draw(
        &mut self,
        stored: std::ops::Range<u64>,
        rng: &mut Rng,
    ) -> Option<Drawn<'_>> {
        let width = self.spec.width();
        while let count @ 1.. = self.starts.len() + self.lead_ins.len() {
            let index = rng.random_range(0..count as u64) as usize;
            match index.checked_sub(self.starts.len()) {
                None if stored.contains(&self.starts[index]) => {
                    return Some(Drawn {
                        first: self.starts[index],
                        lead_in: 0,
                        spec: &self.spec,
                        memory: &[],
                    });
                }
                None => drop(self.starts.swap_remove(index)),
                Some(later) if stored.contains(&self.lead_ins[later]) => {
                    let memory = &self.memories[later * width..][..width];
                    return Some(Drawn {
                        first: self.lead_ins[later],
                        lead_in: self.lead_in_lengths[later],
                        spec: &self.spec,
                        memory,
                    });
                }
                Some(later) => {
                    self.lead_ins.swap_remove(later);
                    self.lead_in_lengths.swap_remove(later);
                    let last = self.lead_ins.len() * width;
                    self.memories.copy_within(last.., later * width);
                    self.memories.truncate(last);
                }
            }
        }
        None
    }
}
