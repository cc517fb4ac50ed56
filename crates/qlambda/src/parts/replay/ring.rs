//! A ring of past transitions, drawn from at random. A dataset is one that is filled at the start.

use std::iter::successors;

use rand::RngExt;

use super::{
    Batch, FrameStore, Layout, Priorities, Rounds, Sampler, Sequences, Stored, Transition,
    Transitions,
};
use crate::{
    Result,
    base::{
        error::invalid,
        machine::{gibibytes, require_memory},
        state::{List, stateful},
    },
};

/// What one draw takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Draw {
    /// One sample, with a window of this many transitions.
    Window(usize),
    /// Up to this many consecutive samples. A whole round's are drawn at once, and their returns
    /// are then kept until its end, as in DQN(λ).
    Block(usize),
    /// A piece of an episode, of up to this many samples. An update takes whole ones.
    Sequences(usize),
    /// The same, of the steps since the last round only.
    Rollouts(usize),
    /// Every transition in order, as one update.
    Everything,
}

pub(crate) struct Replay {
    capacity: usize,
    rounds: Rounds,
    batch_size: usize,
    draw: Draw,
    /// All but the images.
    stored: Transitions,
    frames: Option<FrameStore>,
    /// For each slot, how far ahead its stream's next transition lies; 0 if there is none yet.
    /// That one is newer, so it is never overwritten first, and no window crosses the write head.
    gaps: Vec<u32>,
    /// Transitions ever written.
    written: u64,
    /// The value of `written` at each stream's newest transition.
    newest: List<Option<u64>>,
    owed_updates: usize,
    /// A round has this many times fewer updates.
    stride: usize,
    pub priorities: Option<Priorities>,
    pub sequences: Option<Sequences>,
    drawn: Vec<usize>,
}

stateful!(Replay; "rows": stored, "frames": frames, "gaps": gaps, "written": written, "newest": newest,
    "owed_updates": owed_updates, "priorities": priorities, "sequences": sequences; if |replay| replay.is_consistent());

impl Replay {
    pub fn new(
        layout: Layout,
        capacity: usize,
        rounds: Rounds,
        batch_size: usize,
        draw: Draw,
        frames: Option<FrameStore>,
    ) -> Self {
        let (stored, gaps, newest) =
            (Transitions::new(Layout { pixel_bytes: 0, ..layout }), Vec::new(), List::default());
        Self {
            capacity,
            rounds,
            batch_size,
            draw,
            stored,
            frames,
            gaps,
            written: 0,
            newest,
            owed_updates: 0,
            stride: 1,
            priorities: None,
            sequences: None,
            drawn: Vec::new(),
        }
    }

    /// Its memory when full, if no frame can be compressed.
    pub fn bytes(&self) -> f64 {
        let frames = self.frames.as_ref().map_or(0, |frames| frames.transition_bytes());
        self.capacity as f64 * (self.stored.layout.bytes() + size_of::<u32>() + frames) as f64
    }

    fn is_consistent(&self) -> bool {
        let rows = self.stored.len();
        (rows as u64, self.gaps.len()) == (self.written.min(self.capacity as u64), rows)
            && self
                .gaps
                .iter()
                .enumerate()
                .all(|(slot, &gap)| (slot + gap as usize) % self.capacity < rows)
            && self.newest.iter().flatten().all(|&newest| newest < self.written)
            && (self.owed_updates == 0 || rows > 0)
            && self.frames.as_ref().is_none_or(|frames| frames.slots() == rows)
            && self.priorities.as_ref().is_none_or(|priorities| priorities.are_for(rows))
    }

    fn slot(&self, written: u64) -> usize {
        (written % self.capacity as u64) as usize
    }

    /// The stream's newest transition, unless it was overwritten.
    fn newest_of(&self, stream: usize) -> Option<u64> {
        self.newest.get(stream).copied()?.filter(|at| self.written - at <= self.capacity as u64)
    }

    /// The slots of a stream's transitions from `first` on, through the ends of episodes.
    fn chain(&self, first: usize) -> impl Iterator<Item = usize> {
        successors(Some(first), |&slot| match self.gaps[slot] {
            0 => None,
            // A division is slow, and seldom needed.
            gap if slot + (gap as usize) < self.capacity => Some(slot + gap as usize),
            gap => Some((slot + gap as usize) % self.capacity),
        })
    }

    /// Fills `batch` with whole pieces, and gives how many of the owed updates that counts for. Long
    /// pieces count for several, so a round's cost does not depend on the length of episodes.
    fn draw_sequences(&self, sequences: &mut Sequences, length: usize, batch: &mut Batch) -> usize {
        let stored = self.written - self.stored.len() as u64..self.written;
        let paid = (sequences.overdrawn / self.batch_size).min(self.owed_updates);
        sequences.overdrawn -= paid * self.batch_size;
        if paid == self.owed_updates {
            return paid;
        }
        let size = sequences.update_size(self.batch_size, self.stored.len());
        while batch.samples.len() < size {
            let Some(drawn) = sequences.draw(stored.clone(), &mut batch.rng) else { break };
            let mut has_ended = false;
            let goes_on =
                |&slot: &usize| !std::mem::replace(&mut has_ended, self.stored.records[slot].last);
            let slots =
                self.chain(self.slot(drawn.first)).take(drawn.lead_in.saturating_add(length));
            batch.past.push(drawn.spec, drawn.memory);
            batch.add_sequence(self, slots.take_while(goes_on), drawn.lead_in);
        }
        batch.learn_at_once(size);
        // Larger updates are fewer than in proportion, or the same noise would be fitted too often.
        let weight = (size as f64 / self.batch_size as f64).sqrt();
        sequences.overdrawn +=
            ((weight * batch.rows.len() as f64) as usize).saturating_sub(self.batch_size);
        paid + 1
    }
}

impl Stored for Replay {
    fn rows(&self) -> &Transitions {
        &self.stored
    }

    #[inline(always)]
    fn add_pixels(&self, first: usize, last: usize, batch: &mut Transitions) {
        if let Some(frames) = &self.frames {
            frames.read(first, false, &mut batch.observations.pixels);
            frames.read(last, true, &mut batch.next_observations.pixels);
        }
    }
}

impl Sampler for Replay {
    fn push(&mut self, stream: usize, mut transition: Transition, steps: u64) {
        let previous = self.newest_of(stream).map(|previous| (previous, self.slot(previous)));
        if let Some((previous, slot)) = previous {
            self.gaps[slot] = (self.written - previous) as u32;
        }
        if let Some(frames) = &mut self.frames {
            let Transition { observation, next_observation, .. } = &mut transition;
            let images =
                [observation, next_observation].map(|seen| std::mem::take(&mut seen.pixels));
            frames.write(self.written, previous.map(|(_, slot)| slot), images);
        }
        if self.stored.len() < self.capacity {
            self.stored.push(transition);
            self.gaps.push(0);
        } else {
            let slot = self.slot(self.written);
            self.stored.overwrite(slot, transition);
            self.gaps[slot] = 0;
        }
        let slot = self.slot(self.written);
        self.priorities.iter_mut().for_each(|priorities| priorities.insert(slot));
        if let (Some(sequences), Draw::Sequences(length) | Draw::Rollouts(length)) =
            (&mut self.sequences, self.draw)
        {
            sequences.push(stream, self.written, length);
            if transition.record.last {
                sequences.end_episode(stream);
            }
        }
        *self.newest.of(stream) = Some(self.written);
        self.written += 1;
        if self.rounds.is_due(steps) {
            self.begin_round();
        }
    }

    fn note_memory(&mut self, stream: usize, memory: &[f32]) {
        self.sequences.iter_mut().for_each(|sequences| sequences.note_memory(stream, memory));
    }

    fn cut(&mut self, stream: usize) {
        self.sequences.iter_mut().for_each(|sequences| sequences.end_episode(stream));
        if let Some(newest) = self.newest_of(stream) {
            let slot = self.slot(newest);
            self.stored.records[slot].last = true;
        }
    }

    fn sample(&mut self, batch: &mut Batch, steps: u64) {
        if self.owed_updates == 0 {
            return;
        }
        let stored = self.stored.len();
        let random_slot = |batch: &mut Batch| batch.rng.random_range(0..stored as u32) as usize;
        let mut updates = 1;
        match self.draw {
            Draw::Window(length) => {
                // Drawing first lets the cache misses of the reads overlap.
                self.drawn.resize(self.batch_size, 0);
                match &mut self.priorities {
                    Some(priorities) => priorities.draw(&mut self.drawn, steps, batch),
                    None => self.drawn.fill_with(|| random_slot(batch)),
                }
                if length == 1 {
                    batch.add_steps(self, &self.drawn);
                } else {
                    for &first in &self.drawn {
                        batch.add_window(self, first, self.chain(first).take(length).skip(1));
                    }
                }
                batch.learn_in_order(self.batch_size);
            }
            Draw::Block(length) => {
                updates = self.rounds.updates.min(self.owed_updates);
                while let wanted @ 1.. = updates * self.batch_size - batch.samples.len() {
                    let first = random_slot(batch);
                    batch.add_stretch(self, self.chain(first).take(length.min(wanted)));
                }
                batch.learn_shuffled(self.batch_size, updates);
            }
            Draw::Sequences(length) | Draw::Rollouts(length) => {
                let mut sequences =
                    self.sequences.take().expect("the plan gives these draws their sequences");
                updates = self.draw_sequences(&mut sequences, length, batch);
                if updates == self.owed_updates && self.draw == Draw::Rollouts(length) {
                    sequences.retire_all();
                }
                self.sequences = Some(sequences);
            }
            Draw::Everything => {
                batch.add_stretch(self, 0..stored);
                batch.learn_in_order(stored);
            }
        }
        self.owed_updates -= updates;
    }

    fn begin_round(&mut self) {
        self.owed_updates += self.rounds.updates.div_ceil(self.stride);
    }

    fn set_stride(&mut self, stride: usize) {
        self.stride = stride;
    }

    fn update_priorities(&mut self, errors: &[f64]) {
        self.priorities
            .iter_mut()
            .for_each(|priorities| priorities.update(&mut self.drawn, errors));
    }

    fn require_room(&self) -> Result<()> {
        let bytes = self.frames.as_ref().and_then(|frames| frames.projected_bytes(self.written));
        require_memory(
            bytes.unwrap_or(0.0),
            "at the rate of its frames so far, the replay buffer",
            "lower `buffer_size`",
        )
    }

    fn reserve(&mut self) -> Result<()> {
        self.stored
            .reserve(self.capacity)
            .and_then(|()| self.gaps.try_reserve_exact(self.capacity - self.gaps.len()))
            .and_then(|()| self.frames.as_mut().map_or(Ok(()), |frames| frames.reserve()))
            .map_err(|_| {
                let size = gibibytes(self.bytes());
                invalid!("there is no memory for a replay of {size:.1} GiB; lower `buffer_size`")
            })
    }
}
