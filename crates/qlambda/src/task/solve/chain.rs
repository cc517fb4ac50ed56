//! Quick, approximate evaluation of one policy.
//!
//! The sweeps solve for a correction to the values, so `f32` is enough: exact backups in `f64`
//! check every result. One action's outcomes for each state, packed at a fixed width, are then small
//! enough that a sweep runs mostly from cache.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::{
    NO_CHOICE,
    backup::{Span, block_length, widest_choice},
};
use crate::Mdp;

/// Keeps corrections far from any reward from fading into slow denormal numbers.
const FLOOR: f32 = 1e-25;

#[derive(Clone, Copy, Default)]
struct Term {
    from: u32,
    weight: f32,
}

/// Relaxed atomics are plain loads and stores. No thread reads what another is writing, so they
/// serve only to let threads share the vector.
#[derive(Default)]
struct Shared(AtomicU32);

impl Shared {
    #[inline(always)]
    fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Relaxed))
    }

    #[inline(always)]
    fn set(&self, value: f32) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// Every state from the last sweep's values. An error that is the same everywhere stays so,
    /// and span bounds remove it at once: best when the states mix quickly.
    Jacobi,
    /// In place: the even blocks, then the odd ones. Blocks that run together read each other's
    /// values from a copy.
    GaussSeidel,
}

pub(super) struct Chain<'a> {
    mdp: &'a Mdp,
    gamma: f64,
    order: Order,
    /// Terms in a unit. Each state has room for its widest choice, in whole units.
    width: usize,
    first_unit: Vec<u32>,
    terms: Vec<Term>,
    /// The choices that `terms` holds.
    choices: Vec<u32>,
    residuals: Vec<f32>,
    /// Two vectors of corrections: the current one, and the copy or the next.
    corrections: Vec<Shared>,
    reads_copy: AtomicBool,
}

/// Calls a method with the chain's width as a constant, so that its loops unroll.
macro_rules! with_width {
    ($chain:expr, $method:ident($($argument:expr),*)) => {
        match $chain.width {
            1 => $chain.$method::<1>($($argument),*),
            2 => $chain.$method::<2>($($argument),*),
            3 => $chain.$method::<3>($($argument),*),
            4 => $chain.$method::<4>($($argument),*),
            6 => $chain.$method::<6>($($argument),*),
            _ => $chain.$method::<8>($($argument),*),
        }
    };
}

impl<'a> Chain<'a> {
    pub fn new(mdp: &'a Mdp, gamma: f64) -> Self {
        let (states, widest) = (mdp.states(), widest_choice(mdp));
        let width = [1, 2, 3, 4, 6, 8].into_iter().find(|&width| width >= widest).unwrap_or(4);
        let room = |state| match widest <= width {
            true => 1,
            false => mdp
                .choices(state)
                .map(|choice| mdp.outcome_range(choice).len().div_ceil(width))
                .max()
                .unwrap_or(1),
        };
        let first_unit: Vec<u32> = std::iter::once(0)
            .chain((0..states).scan(0, |total, state| {
                *total += room(state) as u32;
                Some(*total)
            }))
            .collect();
        Self {
            mdp,
            gamma,
            order: Order::Jacobi,
            width,
            terms: vec![Term::default(); first_unit[states] as usize * width],
            first_unit,
            choices: vec![NO_CHOICE; states],
            residuals: vec![0.0; states],
            corrections: (0..2 * states).map(|_| Shared::default()).collect(),
            reads_copy: AtomicBool::new(false),
        }
    }

    /// Takes a policy and what one exact backup would add to each value, as a share of their
    /// span. Says how many choices have changed.
    pub fn load(
        &mut self,
        order: Order,
        choices: &[u32],
        residual: impl Fn(usize) -> f64 + Sync,
    ) -> usize {
        if std::mem::replace(&mut self.order, order) != order {
            self.choices.fill(NO_CHOICE);
        }
        let (mdp, gamma, width) = (self.mdp, self.gamma, self.width);
        let (states, length) = (mdp.states(), block_length(mdp));
        let (first_unit, reads_copy, corrections) =
            (&self.first_unit, &self.reads_copy, &self.corrections);
        let mut rest = &mut self.terms[..];
        let units = |states: std::ops::Range<usize>| {
            (first_unit[states.end] - first_unit[states.start]) as usize
        };
        let terms: Vec<_> = (0..states)
            .step_by(length)
            .filter_map(|first| {
                rest.split_off_mut(..units(first..states.min(first + length)) * width)
            })
            .collect();
        let blocks = terms
            .into_par_iter()
            .zip(self.choices.par_chunks_mut(length).zip(self.residuals.par_chunks_mut(length)));
        let load_block = |block: usize,
                          terms: &mut [Term],
                          held: &mut [u32],
                          residuals: &mut [f32]| {
            let (first, mut changed) = (block * length, 0);
            for (state, (held, slot)) in (first..).zip(held.iter_mut().zip(residuals)) {
                *slot = residual(state) as f32 + FLOOR;
                corrections[state].set(*slot);
                if std::mem::replace(held, choices[state]) == choices[state] || *held == NO_CHOICE {
                    continue;
                }
                changed += 1;
                let room = &mut terms[units(first..state) * width..units(first..state + 1) * width];
                room.fill(Term { from: state as u32, weight: 0.0 });
                for (term, outcome) in room.iter_mut().zip(mdp.outcome_range(*held as usize)) {
                    let mut from = mdp.successors[outcome];
                    if (from as usize) < states {
                        if order == Order::GaussSeidel
                            && (from as usize).wrapping_sub(first) >= length
                            && (from as usize / length + block).is_multiple_of(2)
                        {
                            from += states as u32;
                            reads_copy.store(true, Relaxed);
                        }
                        *term = Term { from, weight: (gamma * mdp.probabilities[outcome]) as f32 };
                    }
                }
            }
            changed
        };
        blocks
            .enumerate()
            .map(|(block, (terms, (held, residuals)))| load_block(block, terms, held, residuals))
            .sum()
    }

    pub fn correction(&self, state: usize) -> f32 {
        self.corrections[state].get()
    }

    pub fn set_correction(&self, state: usize, correction: f32) {
        self.corrections[state].set(correction);
    }

    /// Two Jacobi sweeps, there and back. Gives the span of the second's changes.
    pub fn sweep_jacobi_twice(&self) -> Span {
        let (current, other) = self.corrections.split_at(self.mdp.states());
        with_width!(self, jacobi(current, other));
        with_width!(self, jacobi(other, current))
    }

    pub fn sweep_gauss_seidel(&self) {
        let (current, copy) = self.corrections.split_at(self.mdp.states());
        if self.reads_copy.load(Relaxed) {
            copy.iter().zip(current).for_each(|(copy, current)| copy.set(current.get()));
        }
        let blocks = self.mdp.states().div_ceil(block_length(self.mdp));
        for parity in 0..2 {
            (0..(blocks + 1 - parity) / 2)
                .into_par_iter()
                .for_each(|pair| with_width!(self, gauss_seidel(2 * pair + parity)));
        }
    }

    fn is_one_unit_each(&self) -> bool {
        self.terms.len() == self.width * self.residuals.len()
    }

    #[inline(always)]
    fn backed_up<const WIDTH: usize>(&self, state: usize, from: &[Shared]) -> f32 {
        let units = self.terms.as_chunks::<WIDTH>().0;
        let of_state = &units[self.first_unit[state] as usize..self.first_unit[state + 1] as usize];
        of_state.iter().fold(self.residuals[state], |sum, unit| sum + dot(unit, from))
    }

    fn jacobi<const WIDTH: usize>(&self, from: &[Shared], to: &[Shared]) -> Span {
        let length = block_length(self.mdp);
        let sweep_block = |(block, to): (usize, &[Shared])| {
            let first = block * length;
            let write = |changes: Span, (value, (to, old)): (f32, (&Shared, &Shared))| {
                to.set(value);
                changes.with((value - old.get()).into())
            };
            let slots = to.iter().zip(&from[first..]);
            if self.is_one_unit_each() {
                let rows =
                    self.terms.as_chunks::<WIDTH>().0[first..].iter().zip(&self.residuals[first..]);
                rows.map(|(unit, residual)| residual + dot(unit, from))
                    .zip(slots)
                    .fold(Span::EMPTY, write)
            } else {
                (first..first + to.len())
                    .map(|state| self.backed_up::<WIDTH>(state, from))
                    .zip(slots)
                    .fold(Span::EMPTY, write)
            }
        };
        to.par_chunks(length).enumerate().map(sweep_block).reduce(|| Span::EMPTY, Span::join)
    }

    /// Goes through four quarters of the block at once, since a state often waits on the last.
    fn gauss_seidel<const WIDTH: usize>(&self, block: usize) {
        let (length, all) = (block_length(self.mdp), &self.corrections[..]);
        let mut states = block * length..self.mdp.states().min((block + 1) * length);
        let quarter = states.len() / 4;
        if self.is_one_unit_each() {
            let [a, b, c, d] = [0, 1, 2, 3].map(|index| {
                let part = states.start + index * quarter..states.start + (index + 1) * quarter;
                self.terms.as_chunks::<WIDTH>().0[part.clone()]
                    .iter()
                    .zip(&self.residuals[part.clone()])
                    .zip(&all[part])
            });
            for ((a, b), (c, d)) in a.zip(b).zip(c.zip(d)) {
                for ((unit, residual), result) in [a, b, c, d] {
                    result.set(residual + dot(unit, all));
                }
            }
            states.start += 4 * quarter;
        }
        states.for_each(|state| all[state].set(self.backed_up::<WIDTH>(state, all)));
    }
}

#[inline(always)]
fn dot<const WIDTH: usize>(unit: &[Term; WIDTH], values: &[Shared]) -> f32 {
    let term = |term: &Term| term.weight * values[term.from as usize].get();
    unit[1..].iter().fold(term(&unit[0]), |sum, next| sum + term(next))
}
