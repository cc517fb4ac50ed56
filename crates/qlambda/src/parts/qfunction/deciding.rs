//! Values of actions that are too many to list: factored ones, and candidates.
//!
//! An action is decided entry by entry, and its value is the state's less a gap for each entry:
//!
//! `Q(s, a) = V(s) + Σ (A(s, a[..i], a[i]) − max A(s, a[..i], ·))`
//!
//! Since each entry sees those before it, any values can be written so, and taking the best level of each
//! entry in turn gives the best action. Candidates are the levels of a single entry.
//!
//! A mask changes what the best action is worth. With several entries the network is told the mask, and each
//! maximum is over the allowed levels. With candidates it is over all, so no value depends on the mask.

use qlambda_nn::{Inputs, Network, Workspace};

use super::list_input::Rows;
use crate::{
    base::actions::{Mask, TAKEN, allows},
    parts::heads::{CANDIDATE_SCALE, Readout, Scale, Structure},
};

/// Where the level of each entry comes from.
pub(crate) enum Levels<'a> {
    /// For each row, the levels that were taken and the mask. The best stands in for one that is not allowed.
    Taken(&'a dyn Fn(usize) -> (&'a [u16], Mask<'a>)),
    /// The rows' masks, and what picks a level.
    Chosen(Mask<'a>, &'a mut dyn FnMut(Offer) -> usize),
}

impl<'a> Levels<'a> {
    fn mask(&self, row: usize, actions: usize) -> Mask<'a> {
        match self {
            Self::Taken(of) => of(row).1,
            Self::Chosen(masks, _) => masks.map(|masks| &masks[row * actions..][..actions]),
        }
    }
}

/// One entry to be decided.
pub(crate) struct Offer<'a> {
    pub row: usize,
    /// `None` for candidates.
    pub entry: Option<usize>,
    /// Where its first level is among a state's values.
    pub first: usize,
    /// `[objective, level]`: the values of actions that go on with each level, had the best been taken so far.
    /// They end with the last candidate that is present, and are −∞ for those that are not.
    pub values: &'a [f64],
    /// Which of the levels can be taken.
    pub mask: &'a [bool],
}

/// What the last prediction decided, which its backward pass needs.
#[derive(Clone, Debug, Default)]
pub(super) struct Decisions {
    /// `[entry, row, objective]`
    positions: Vec<Positions>,
    /// `[objective, position]`, for the entry at hand.
    advantages: Vec<f32>,
    allowed: Vec<bool>,
    values: Vec<f64>,
    mask: Vec<bool>,
    network_gradient: Vec<f32>,
}

/// Places among an entry's levels that are present.
#[derive(Clone, Copy, Debug, Default)]
struct Positions {
    taken: usize,
    /// The best that is allowed.
    best: usize,
    /// The one from which gaps are measured.
    top: usize,
}

impl Positions {
    /// Calls `add` with each position, and its advantage's part of a pair's `gradient`.
    fn spread(self, gradient: &[f32], mut add: impl FnMut(usize, f32)) {
        for (position, gradient) in [(self.best, gradient[0]), (self.taken, gradient[TAKEN])] {
            if position != self.top {
                add(position, gradient);
                add(self.top, -gradient);
            }
        }
    }
}

/// The first position of the largest of the advantages that count.
#[inline]
fn largest(advantages: &[f32], counts: impl Iterator<Item = bool>) -> usize {
    let (mut most, mut found) = (f32::NEG_INFINITY, 0);
    for (position, (&advantage, counts)) in advantages.iter().zip(counts).enumerate() {
        (most, found) =
            if counts & (advantage > most) { (advantage, position) } else { (most, found) };
    }
    found
}

/// One row's entry, whose levels are `indices`.
struct Entry<'a> {
    row: usize,
    index: usize,
    first: usize,
    levels: usize,
    /// For candidates, the level at each position.
    indices: Option<&'a [usize]>,
}

impl Decisions {
    /// Runs `network`, and appends `[row, objective, 2]` to `pairs`: the best action's value and the decided one's.
    pub fn forward(
        &mut self,
        (readout, scales, actions): (&Readout, &[Scale], usize),
        (network, workspace): (&Network, &mut Workspace),
        (inputs, rows): (Inputs, &Rows),
        (levels, first_row): (&mut Levels, usize),
        pairs: &mut Vec<f32>,
    ) {
        let (objectives, before) = (readout.objectives, pairs.len());
        self.positions.clear();
        let &Some(Structure::Factored { ref factors, ranked }) = &readout.structure else {
            let outputs = network.forward(inputs, workspace);
            for (row, (whole, candidates)) in (first_row..).zip(&rows.candidates) {
                let before = pairs.len();
                pairs.extend(
                    outputs[whole * objectives..][..objectives]
                        .iter()
                        .flat_map(|&value| [value; 2]),
                );
                self.advantages.clear();
                let of = |objective| {
                    candidates
                        .clone()
                        .map(move |at| CANDIDATE_SCALE * outputs[at * objectives + objective])
                };
                self.advantages.extend((0..objectives).flat_map(of));
                let indices = Some(&rows.indices[candidates.clone()]);
                let entry = Entry { row, index: 0, first: 0, levels: candidates.len(), indices };
                self.decide(entry, actions, scales, levels, &mut pairs[before..]);
            }
            return;
        };
        let mut first = 0;
        let mut choose = |branches: usize, outputs: &[f32], features: &mut [f32]| {
            if branches == 0 {
                for (row, switches) in (first_row..).zip(features.chunks_mut(actions)) {
                    let mask = levels.mask(row, actions).into_iter().flatten();
                    switches
                        .iter_mut()
                        .zip(mask)
                        .for_each(|(switch, is_allowed)| *switch = f32::from(!is_allowed));
                }
                return;
            }
            let Some(index) = branches.checked_sub(2) else {
                return pairs.extend(outputs.iter().flat_map(|&value| [value; 2]));
            };
            let (factor, width) = (factors[index], factors[index].width());
            self.advantages.clear();
            self.advantages.resize(objectives * factor.0, 0.0);
            let rows =
                outputs.chunks(ranked * width).zip(pairs[before..].chunks_mut(2 * objectives));
            for (row, (outputs, pairs)) in rows.enumerate() {
                let by_objective = outputs.chunks(width).zip(self.advantages.chunks_mut(factor.0));
                by_objective
                    .for_each(|(outputs, advantages)| factor.advantages(outputs, advantages));
                let entry =
                    Entry { row: first_row + row, index, first, levels: factor.0, indices: None };
                let level = self.decide(entry, actions, scales, levels, pairs);
                if let Some(features) = features.get_mut(row * width..(row + 1) * width) {
                    factor.add_condition(level, factors.len(), features);
                }
            }
            first += factor.0;
        };
        network.forward_choosing(inputs, &mut choose, workspace);
    }

    /// Gives the position that is taken among `advantages`, and takes its gaps off one row's `pairs`.
    fn decide(
        &mut self,
        entry: Entry,
        actions: usize,
        scales: &[Scale],
        levels: &mut Levels,
        pairs: &mut [f32],
    ) -> usize {
        let Entry { row, index, first, levels: count, indices } = entry;
        let level_at = |position: usize| indices.map_or(position, |indices| indices[position]);
        let (mask, at) = (levels.mask(row, actions), self.positions.len());
        self.positions.resize(at + scales.len(), Positions::default());
        if count == 0 {
            return 0;
        }
        self.allowed.clear();
        self.allowed.extend((0..count).map(|position| allows(mask, first + level_at(position))));
        let positions = &mut self.positions[at..];
        for (Positions { best, top, .. }, advantages) in
            positions.iter_mut().zip(self.advantages.chunks(count))
        {
            *best = largest(advantages, self.allowed.iter().copied());
            *top = if indices.and(mask).is_some() {
                largest(advantages, std::iter::repeat(true))
            } else {
                *best
            };
        }
        let gap = |objective: usize, position: usize, top: usize| {
            self.advantages[objective * count + position] - self.advantages[objective * count + top]
        };
        let level = match levels {
            Levels::Taken(of) => of(row).0.get(index).map(|&level| usize::from(level)),
            Levels::Chosen(_, choose) => {
                let extent = level_at(count - 1) + 1;
                self.values.clear();
                self.values.resize(scales.len() * extent, f64::NEG_INFINITY);
                self.mask.clear();
                self.mask.resize(extent, false);
                for position in 0..count {
                    self.mask[level_at(position)] = self.allowed[position];
                    for (objective, Scale { unit, offset }) in scales.iter().enumerate() {
                        let value = f64::from(pairs[2 * objective])
                            + f64::from(gap(objective, position, positions[objective].top));
                        self.values[objective * extent + level_at(position)] =
                            value * unit + offset;
                    }
                }
                Some(choose(Offer {
                    row,
                    entry: indices.is_none().then_some(index),
                    first,
                    values: &self.values,
                    mask: &self.mask,
                }))
            }
        };
        let found = level.and_then(|level| {
            indices.map_or(Some(level), |indices| indices.binary_search(&level).ok())
        });
        let found = found.filter(|&position| self.allowed.get(position) == Some(&true));
        for (objective, (Positions { taken, best, top }, pair)) in
            positions.iter_mut().zip(pairs.chunks_mut(2)).enumerate()
        {
            *taken = found.unwrap_or(*best);
            pair[0] += gap(objective, *best, *top);
            pair[TAKEN] += gap(objective, *taken, *top);
        }
        positions[0].taken
    }

    /// Turns a gradient of the last prediction's pairs into one of the network's outputs.
    pub fn backward(&mut self, readout: &Readout, rows: &Rows, gradient: &mut Vec<f32>) {
        let (objectives, network) = (readout.objectives, &mut self.network_gradient);
        let mut positions = self.positions.iter();
        network.clear();
        if let &Some(Structure::Factored { ref factors, ranked }) = &readout.structure {
            network.extend(gradient.chunks(2).map(|pair| pair[0] + pair[1]));
            for factor in factors {
                let at = network.len();
                network
                    .resize(at + gradient.len() / (2 * objectives) * ranked * factor.width(), 0.0);
                let mut outputs = network[at..].chunks_mut(factor.width());
                for (index, (pair, positions)) in gradient.chunks(2).zip(&mut positions).enumerate()
                {
                    if index % objectives < ranked
                        && let Some(outputs) = outputs.next()
                    {
                        positions.spread(pair, |level, weight| {
                            factor.add_gradient(level, weight, outputs)
                        });
                    }
                }
            }
        } else {
            network.resize(rows.indices.len() * objectives, 0.0);
            for (pairs, (whole, candidates)) in
                gradient.chunks(2 * objectives).zip(&rows.candidates)
            {
                for (objective, (pair, positions)) in
                    pairs.chunks(2).zip(&mut positions).enumerate()
                {
                    network[whole * objectives + objective] = pair[0] + pair[1];
                    positions.spread(pair, |position, weight| {
                        network[(candidates.start + position) * objectives + objective] +=
                            CANDIDATE_SCALE * weight
                    });
                }
            }
        }
        std::mem::swap(gradient, network);
    }
}
