//! Bellman backups over all states.
//!
//! A vector of values here is followed by as many zeros, for the outcomes that end. Work is cut
//! into blocks by the model's size alone, so the number of threads never shows in the result.

use std::ops::Range;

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
    mdp.choice_reward[choice] + gamma * expected(mdp, choice, values)
}

/// The count of outcomes that every choice has, or 0 if they differ.
pub(super) fn common_width(mdp: &Mdp) -> usize {
    let widest = widest_choice(mdp);
    if widest * mdp.choice_reward.len() == mdp.successors.len() { widest } else { 0 }
}

/// Calls a function with a [`common_width`] as a constant, so that it needs no offsets and no loop.
macro_rules! with_common_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            2 => $function::<2>($($argument),*),
            3 => $function::<3>($($argument),*),
            4 => $function::<4>($($argument),*),
            8 => $function::<8>($($argument),*),
            _ => $function::<0>($($argument),*),
        }
    };
}
pub(super) use with_common_width;

/// Calls `visit` with each of a state's choices and its value.
#[inline(always)]
pub(super) fn for_each_value<const WIDTH: usize>(
    mdp: &Mdp,
    choices: Range<usize>,
    gamma: f64,
    values: &[f64],
    mut visit: impl FnMut(u32, f64),
) {
    if WIDTH == 0 {
        for choice in choices {
            visit(choice as u32, action_value(mdp, choice, gamma, values));
        }
        return;
    }
    let outcomes = choices.start * WIDTH..choices.end * WIDTH;
    let rows = mdp.successors[outcomes.clone()]
        .chunks_exact(WIDTH)
        .zip(mdp.probabilities[outcomes].chunks_exact(WIDTH));
    for ((choice, reward), (successors, chances)) in
        (choices.start as u32..).zip(&mdp.choice_reward[choices]).zip(rows)
    {
        visit(choice, reward + gamma * mean(successors, chances, values));
    }
}

/// The mean of `values` over a choice's outcomes.
#[inline(always)]
pub(super) fn expected(mdp: &Mdp, choice: usize, values: &[f64]) -> f64 {
    let outcomes = mdp.outcome_range(choice);
    mean(&mdp.successors[outcomes.clone()], &mdp.probabilities[outcomes], values)
}

#[inline(always)]
fn mean(successors: &[u32], probabilities: &[f64], values: &[f64]) -> f64 {
    let term = |next: u32, probability: f64| probability * values[next as usize];
    match (successors, probabilities) {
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
    }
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

/// A backup of every state from values of zero, which needs only the rewards.
pub(super) fn first_sweep(mdp: &Mdp, next: &mut [f64], choices: &mut [u32]) -> Span {
    for (state, (next, chosen)) in next.iter_mut().zip(choices).enumerate() {
        let (mut best, mut leader) = (f64::NEG_INFINITY, NO_CHOICE);
        for choice in mdp.choices(state) {
            let reward = mdp.choice_reward[choice];
            leader = std::hint::select_unpredictable(reward > best, choice as u32, leader);
            best = if reward > best { reward } else { best };
        }
        (*next, *chosen) = (if leader == NO_CHOICE { 0.0 } else { best }, leader);
    }
    Span::of(&next[..mdp.states()])
}

/// Backs up every state. Within a block, each sees the new values of those before it.
pub(super) fn sweep_in_place(
    mdp: &Mdp,
    gamma: f64,
    values: &[f64],
    next: &mut [f64],
    backward: bool,
    width: usize,
) {
    fn sweep_states<const WIDTH: usize>(
        mdp: &Mdp,
        gamma: f64,
        values: &mut [f64],
        states: Range<usize>,
        backward: bool,
    ) {
        for offset in 0..states.len() {
            let state = if backward { states.end - 1 - offset } else { states.start + offset };
            let mut best = f64::NEG_INFINITY;
            for_each_value::<WIDTH>(mdp, mdp.choices(state), gamma, values, |_, value| {
                best = if value > best { value } else { best }
            });
            values[state] = if mdp.choices(state).is_empty() { 0.0 } else { best };
        }
    }
    let length = block_length(mdp);
    let sweep_block = |local: &mut Vec<f64>, (block, next): (usize, &mut [f64])| {
        let states = block * length..block * length + next.len();
        with_common_width!(width, sweep_states(mdp, gamma, local, states.clone(), backward));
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
