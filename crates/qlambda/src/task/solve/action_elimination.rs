//! Exact backups that skip the actions which cannot be best (Hastings and van Nunen, 1977).
//!
//! If the values change by a span of s, no action gains more than γs on another. So one that
//! trails the best by some gap can be left out until the spans since then add up to that gap.

use rayon::prelude::*;

use super::{
    NO_CHOICE,
    backup::{Rounding, Span, block_length, common_width, for_each_value, with_common_width},
};
use crate::Mdp;

pub(super) struct Elimination<'a> {
    mdp: &'a Mdp,
    gamma: f64,
    pub rounding: Rounding,
    /// The values of the last sweep.
    earlier: Vec<f64>,
    /// The sum of the spans so far.
    drift: f64,
    /// For each state, the drift up to which only its last best choice can be best.
    safe_until: Vec<f64>,
    /// The model's common width.
    pub width: usize,
}

impl<'a> Elimination<'a> {
    pub fn new(mdp: &'a Mdp, gamma: f64) -> Self {
        let states = mdp.states();
        Self {
            mdp,
            gamma,
            rounding: Rounding::of(mdp),
            earlier: vec![0.0; states],
            drift: 0.0,
            safe_until: vec![0.0; states],
            width: common_width(mdp),
        }
    }

    /// Backs up every state from `values` into `next`, and gives the span of the changes. `choices`
    /// must be as the last sweep left them, and become the first best of each state.
    pub fn sweep(&mut self, values: &[f64], next: &mut [f64], choices: &mut [u32]) -> Span {
        let (mdp, gamma) = (self.mdp, self.gamma);
        let noise = self.rounding.at(&values[..mdp.states()]);
        let mut moved = if mdp.can_end { Span::EMPTY.with(0.0) } else { Span::EMPTY };
        for (earlier, &value) in self.earlier.iter_mut().zip(values) {
            moved = moved.with(value - std::mem::replace(earlier, value));
        }
        self.drift =
            (self.drift + gamma * moved.width() + 4.0 * noise) * (1.0 + 8.0 * f64::EPSILON);
        let (length, drift) = (block_length(mdp), self.drift);
        let (backup, width) = (Backup { mdp, gamma, values, drift }, self.width);
        let blocks =
            next[..mdp.states()].par_chunks_mut(length).zip(choices.par_chunks_mut(length));
        blocks
            .zip(self.safe_until.par_chunks_mut(length))
            .enumerate()
            .map(|(block, ((next, choices), safe_until))| {
                with_common_width!(
                    width,
                    sweep_block(backup, block * length, next, choices, safe_until)
                )
            })
            .reduce(|| Span::EMPTY, Span::join)
    }
}

#[derive(Clone, Copy)]
struct Backup<'a> {
    mdp: &'a Mdp,
    gamma: f64,
    values: &'a [f64],
    drift: f64,
}

fn sweep_block<const WIDTH: usize>(
    Backup { mdp, gamma, values, drift }: Backup,
    first: usize,
    next: &mut [f64],
    choices: &mut [u32],
    safe_until: &mut [f64],
) -> Span {
    let mut changes = Span::EMPTY;
    for (state, ((next, chosen), safe_until)) in
        (first..).zip(next.iter_mut().zip(choices).zip(safe_until))
    {
        let is_safe = drift < *safe_until;
        let rivals =
            if is_safe { *chosen as usize..*chosen as usize + 1 } else { mdp.choices(state) };
        let (mut best, mut second, mut leader) = (f64::NEG_INFINITY, f64::NEG_INFINITY, NO_CHOICE);
        for_each_value::<WIDTH>(mdp, rivals, gamma, values, |choice, value| {
            leader = std::hint::select_unpredictable(value > best, choice, leader);
            let loser = if value < best { value } else { best };
            second = if loser > second { loser } else { second };
            best = if value > best { value } else { best };
        });
        (*next, *chosen) = (if leader == NO_CHOICE { 0.0 } else { best }, leader);
        *safe_until = if is_safe { *safe_until } else { drift + (best - second) };
        changes = changes.with(*next - values[state]);
    }
    changes
}
