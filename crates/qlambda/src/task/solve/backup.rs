//! Bellman backups over all states.
//!
//! A vector of values here is followed by as many zeros, for the outcomes that end. Work is cut
//! into blocks by the model's size alone, so the number of threads never shows in the result.

use rayon::prelude::*;

use super::NO_CHOICE;
use crate::Mdp;

/// An even number of blocks, each with enough work to be worth a thread.
pub(super) fn blocks(mdp: &Mdp) -> usize {
    match mdp.successors.len() {
        0..100_000 => 1,
        outcomes => 4 * (outcomes / 2_000_000).clamp(1, 16),
    }
}

pub(super) fn block_length(mdp: &Mdp) -> usize {
    mdp.states().div_ceil(blocks(mdp))
}

#[inline(always)]
pub(super) fn action_value(mdp: &Mdp, choice: usize, gamma: f64, values: &[f64]) -> f64 {
    let outcomes = mdp.outcome_range(choice);
    let term = |next: u32, probability: f64| probability * values[next as usize];
    let expected = match (&mdp.successors[outcomes.clone()], &mdp.probabilities[outcomes]) {
        (&[a], &[p]) => term(a, p),
        (&[a, b], &[p, q]) => term(a, p) + term(b, q),
        (&[a, b, c], &[p, q, r]) => term(a, p) + term(b, q) + term(c, r),
        (successors, probabilities) => {
            let ((fours, rest), (chances, other_chances)) =
                (successors.as_chunks(), probabilities.as_chunks());
            let four = |(&[a, b, c, d], &[p, q, r, s]): (&[u32; 4], &[f64; 4])| {
                (term(a, p) + term(b, q)) + (term(c, r) + term(d, s))
            };
            let sum: f64 = fours.iter().zip(chances).map(four).sum();
            rest.iter()
                .zip(other_chances)
                .fold(sum, |sum, (&next, &probability)| sum + term(next, probability))
        }
    };
    mdp.choice_reward[choice] + gamma * expected
}

/// A state's best value, and the first choice that has it.
#[inline(always)]
pub(super) fn best(mdp: &Mdp, state: usize, gamma: f64, values: &[f64]) -> (f64, u32) {
    best_by(
        mdp,
        state,
        #[inline(always)]
        |choice| action_value(mdp, choice, gamma, values),
    )
}

#[inline(always)]
fn best_by(mdp: &Mdp, state: usize, value_of: impl Fn(usize) -> f64) -> (f64, u32) {
    let (mut best, mut chosen) = (f64::NEG_INFINITY, NO_CHOICE);
    for choice in mdp.choices(state) {
        let value = value_of(choice);
        chosen = std::hint::select_unpredictable(value > best, choice as u32, chosen);
        best = if value > best { value } else { best };
    }
    (if mdp.choices(state).is_empty() { 0.0 } else { best }, chosen)
}

/// The least and the greatest of some numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub low: f64,
    pub high: f64,
}

impl Span {
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };

    #[inline(always)]
    pub fn with(self, number: f64) -> Self {
        self.join(Self { low: number, high: number })
    }

    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        Self {
            low: if other.low < self.low { other.low } else { self.low },
            high: if other.high > self.high { other.high } else { self.high },
        }
    }

    pub fn of(numbers: &[f64]) -> Self {
        numbers.iter().fold(Self::EMPTY, |span, &number| span.with(number))
    }

    pub fn width(self) -> f64 {
        self.high - self.low
    }

    pub fn largest_size(self) -> f64 {
        self.high.max(-self.low)
    }
}

/// Backs up every state from `values` into `next`, and gives the span of the changes.
pub(super) fn sweep(
    mdp: &Mdp,
    gamma: f64,
    values: &[f64],
    next: &mut [f64],
    choices: &mut [u32],
) -> Span {
    let length = block_length(mdp);
    let blocks = next[..mdp.states()].par_chunks_mut(length).zip(choices.par_chunks_mut(length));
    let sweep_block = |(block, (next, choices)): (usize, (&mut [f64], &mut [u32]))| {
        let mut changes = Span::EMPTY;
        for (state, (next, choice)) in (block * length..).zip(next.iter_mut().zip(choices)) {
            (*next, *choice) = best(mdp, state, gamma, values);
            changes = changes.with(*next - values[state]);
        }
        changes
    };
    blocks.enumerate().map(sweep_block).reduce(|| Span::EMPTY, Span::join)
}

/// [`sweep`] from values of zero, which needs only the rewards.
pub(super) fn first_sweep(mdp: &Mdp, next: &mut [f64], choices: &mut [u32]) -> Span {
    for (state, (next, choice)) in next.iter_mut().zip(choices).enumerate() {
        (*next, *choice) = best_by(mdp, state, |choice| mdp.choice_reward[choice]);
    }
    Span::of(&next[..mdp.states()])
}

/// As [`sweep`], but within a block each state sees the new values of those before it.
pub(super) fn sweep_in_place(
    mdp: &Mdp,
    gamma: f64,
    values: &[f64],
    next: &mut [f64],
    backward: bool,
) {
    let length = block_length(mdp);
    let sweep_block = |local: &mut Vec<f64>, (block, next): (usize, &mut [f64])| {
        let states = block * length..block * length + next.len();
        for offset in 0..next.len() {
            let state = if backward { states.end - 1 - offset } else { states.start + offset };
            local[state] = best(mdp, state, gamma, local).0;
        }
        next.copy_from_slice(&local[states.clone()]);
        local[states.clone()].copy_from_slice(&values[states]);
    };
    // Each thread takes its blocks in one go, so that it copies the values only once.
    let share = blocks(mdp).div_ceil(rayon::current_num_threads());
    let blocks = next[..mdp.states()].par_chunks_mut(length).enumerate().with_min_len(share);
    blocks.for_each_init(|| values.to_vec(), sweep_block);
}

/// What rounding can add to one backup, in the sums and in the stored probabilities.
#[derive(Clone, Copy)]
pub(super) struct Rounding {
    per_unit: f64,
    largest_reward: f64,
}

impl Rounding {
    pub fn of(mdp: &Mdp) -> Self {
        let per_unit = (widest_choice(mdp) + 3) as f64 * f64::EPSILON;
        Self { per_unit, largest_reward: Span::of(&mdp.choice_reward).largest_size() }
    }

    /// The part that the rewards have no share in.
    pub fn within(self, values: &[f64]) -> f64 {
        self.per_unit * Span::of(values).largest_size()
    }

    pub fn at(self, values: &[f64]) -> f64 {
        self.per_unit * (self.largest_reward + Span::of(values).largest_size())
    }
}

/// The most outcomes that any choice has.
pub(super) fn widest_choice(mdp: &Mdp) -> usize {
    mdp.first_outcome.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0) as usize
}
