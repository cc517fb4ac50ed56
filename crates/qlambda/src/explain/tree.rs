//! A small tree of questions that sorts states by their class.
//!
//! There may be several ways to class them, such as by the action, and by the stock that it leads to. Each leaf takes
//! the way under which it is purest.

use std::collections::HashMap;

use super::column::{Column, Unit};

/// The tree is grown to this many times the leaves that may be kept.
const OVERGROWTH: usize = 4;
/// Categories are ordered by their share of each of this many commonest classes.
const ORDERS: usize = 3;

/// One way to class the states.
pub(super) struct Classes {
    /// `[state]`
    of: Vec<u32>,
    count: usize,
}

/// About the feature with this index.
#[derive(Clone)]
pub(super) struct Question {
    pub feature: usize,
    pub test: Test,
}

#[derive(Clone)]
pub(super) enum Test {
    /// The number is at most the first, where the next is the second. The last is the answer for a missing one.
    AtMost([f64; 2], bool),
    /// The answer for each category.
    Among(Vec<bool>),
}

pub(super) struct Leaf {
    /// The questions on the way to it, each with its answer.
    pub path: Vec<(Question, bool)>,
    pub states: Vec<u32>,
    /// The way that suits it, and a state of its commonest class under that.
    pub way: usize,
    pub example: usize,
    /// How many of its states are of that class.
    pub hits: usize,
}

struct Node {
    leaf: Leaf,
    /// Until it is split, its states in the order of each feature.
    sorted: Vec<Vec<u32>>,
    best: Option<(f64, Question)>,
    children: Option<[usize; 2]>,
}

pub(super) struct Tree<'a> {
    features: &'a [Column],
    ways: &'a [Classes],
    nodes: Vec<Node>,
    /// For each feature, the impurity that its questions removed.
    pub gains: Vec<f64>,
}

impl Classes {
    /// States with equal keys are of one class.
    pub fn new<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = K>) -> Self {
        let mut classes = HashMap::new();
        let class = |key| {
            let next = classes.len() as u32;
            *classes.entry(key).or_insert(next)
        };
        Self { of: keys.map(class).collect(), count: classes.len() }
    }

    pub fn are_alike(&self, one: usize, other: usize) -> bool {
        self.of[one] == self.of[other]
    }

    fn counts(&self, states: &[u32]) -> Vec<usize> {
        let mut counts = vec![0; self.count];
        states.iter().for_each(|&state| counts[self.of[state as usize] as usize] += 1);
        counts
    }

    /// How many of these states are of their commonest class, and the first that is.
    pub fn commonest(&self, states: &[u32]) -> (usize, usize) {
        let counts = self.counts(states);
        let states = states
            .iter()
            .rev()
            .map(|&state| (counts[self.of[state as usize] as usize], state as usize));
        states.max_by_key(|&(count, _)| count).unwrap_or_default()
    }

    /// The Gini impurity, times their count, of each beginning of these states.
    fn impurities<'s>(
        &'s self,
        states: impl Iterator<Item = &'s u32> + 's,
    ) -> impl Iterator<Item = f64> + 's {
        let (mut counts, mut squares) = (vec![0.0; self.count], 0.0);
        states.zip(1u32..).map(move |(&state, length)| {
            let count = &mut counts[self.of[state as usize] as usize];
            squares += 2.0 * *count + 1.0;
            *count += 1.0;
            f64::from(length) - squares / f64::from(length)
        })
    }

    pub fn impurity(&self, states: &[u32]) -> f64 {
        self.impurities(states.iter()).last().unwrap_or(0.0)
    }
}

impl Question {
    fn answer(&self, value: f64) -> bool {
        match &self.test {
            Test::AtMost([most, _], if_missing) => {
                value <= *most || (value.is_nan() && *if_missing)
            }
            Test::Among(answers) => answers[value as usize],
        }
    }
}

impl<'a> Tree<'a> {
    /// Always splits the leaf that gains most.
    pub fn grow(features: &'a [Column], ways: &'a [Classes], max_leaves: usize) -> Self {
        let all = Vec::from_iter(0..ways[0].of.len() as u32);
        let by = |feature: &Column| {
            let (mut order, key) = (all.clone(), |state: &u32| feature.values[*state as usize]);
            order.sort_by(|a, b| {
                key(a).is_nan().cmp(&key(b).is_nan()).then(key(a).total_cmp(&key(b)))
            });
            order
        };
        let mut tree = Self { features, ways, nodes: Vec::new(), gains: vec![0.0; features.len()] };
        tree.push(Vec::new(), features.iter().map(by).collect());
        for _ in 1..OVERGROWTH * max_leaves {
            let open = tree
                .nodes
                .iter()
                .enumerate()
                .filter_map(|(at, node)| Some((node.best.as_ref()?.0, at)));
            let Some((_, at)) = open.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            tree.split(at);
        }
        tree
    }

    fn split(&mut self, at: usize) {
        let (Some((gain, question)), sorted) =
            (self.nodes[at].best.take(), std::mem::take(&mut self.nodes[at].sorted))
        else {
            return;
        };
        self.gains[question.feature] += gain.max(0.0);
        let values = &self.features[question.feature].values;
        self.nodes[at].children = Some([true, false].map(|answer| {
            let goes = |state: &u32| question.answer(values[*state as usize]) == answer;
            let path = [&self.nodes[at].leaf.path[..], &[(question.clone(), answer)]].concat();
            self.push(
                path,
                sorted.iter().map(|order| order.iter().copied().filter(goes).collect()).collect(),
            )
        }));
    }

    fn push(&mut self, path: Vec<(Question, bool)>, sorted: Vec<Vec<u32>>) -> usize {
        let states = sorted[0].clone();
        let found = self.ways.iter().map(|classes| classes.commonest(&states)).enumerate().rev();
        let (way, (hits, example)) = found.max_by_key(|&(_, (hits, _))| hits).unwrap_or_default();
        let questions = sorted.iter().enumerate().filter(|_| hits < states.len()).rev();
        let best = questions
            .filter_map(|(feature, order)| self.best_question(feature, order))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        self.nodes.push(Node {
            leaf: Leaf { path, states, way, example, hits },
            sorted,
            best,
            children: None,
        });
        self.nodes.len() - 1
    }

    fn best_question(&self, feature: usize, sorted: &[u32]) -> Option<(f64, Question)> {
        let values = &self.features[feature].values;
        let value = |state: u32| values[state as usize];
        let mut questions = Vec::new();
        if let Unit::Names(names) = &self.features[feature].unit {
            let mut groups = Vec::from_iter(sorted.chunk_by(|&a, &b| value(a) == value(b)));
            // Many small categories could be sorted to fit anything.
            let by_chance =
                (groups.len() - 1) as f64 * self.ways[0].impurity(sorted) / sorted.len() as f64;
            let by_chance = if self.features.len() > 1 { by_chance } else { 0.0 };
            let mut commonest = Vec::from_iter(self.ways[0].counts(sorted).into_iter().zip(0u32..));
            commonest.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
            for &(_, class) in commonest.iter().take(ORDERS) {
                let is_other = |state: &&u32| self.ways[0].of[**state as usize] != class;
                groups.sort_by_cached_key(|group| {
                    (group.iter().filter(is_other).count() << 20) / group.len()
                });
                let order = groups.concat();
                let (gain, cut) = self.best_cut(&order, values)?;
                let mut answers = vec![false; names.len()];
                order[..cut].iter().for_each(|&state| answers[value(state) as usize] = true);
                questions.push((gain - by_chance, Test::Among(answers)));
            }
        } else {
            let (present, missing) =
                sorted.split_at(sorted.partition_point(|&state| !value(state).is_nan()));
            for is_first in
                [false, true].into_iter().filter(|&is_first| !is_first || !missing.is_empty())
            {
                let order = if is_first { [missing, present] } else { [present, missing] }.concat();
                let (gain, cut) = self.best_cut(&order, values)?;
                // A cut between the missing and the others is at an end of all numbers.
                let [last, next] = [order[cut - 1], order[cut]].map(value);
                let around = if last.is_nan() {
                    [f64::NEG_INFINITY; 2]
                } else if next.is_nan() {
                    [f64::INFINITY; 2]
                } else {
                    [last, next]
                };
                questions.push((gain, Test::AtMost(around, is_first)));
            }
        }
        let (gain, test) = questions.into_iter().rev().max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((gain, Question { feature, test }))
    }

    /// The gain of the best cut between unequal `values`, and how many states come before it.
    fn best_cut(&self, order: &[u32], values: &[f64]) -> Option<(f64, usize)> {
        let [mut before, mut after] = [(); 2].map(|()| vec![f64::INFINITY; order.len()]);
        for classes in self.ways {
            before
                .iter_mut()
                .zip(classes.impurities(order.iter()))
                .for_each(|(least, own)| *least = least.min(own));
            after
                .iter_mut()
                .rev()
                .zip(classes.impurities(order.iter().rev()))
                .for_each(|(least, own)| *least = least.min(own));
        }
        let differs = |&cut: &usize| {
            let [last, next] = [order[cut - 1], order[cut]].map(|state| values[state as usize]);
            last != next && !(last.is_nan() && next.is_nan())
        };
        (1..order.len())
            .filter(differs)
            .map(|cut| (after[0] - before[cut - 1] - after[cut], cut))
            .max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The leaves of the part of it that is right most often, with at most `max_leaves`. Fewer are kept if they lose
    /// at most the share `tolerance` of the states, unless more would be exact on whole numbers.
    pub fn pruned(&self, max_leaves: usize, tolerance: f64) -> Vec<&Leaf> {
        // For each node and each count of leaves below it, the most hits and those leaves. Children come after parents.
        let mut best: Vec<Vec<(usize, Vec<usize>)>> = vec![Vec::new(); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let mut own = vec![(node.leaf.hits, vec![at])];
            let Some([yes, no]) = node.children else {
                best[at] = own;
                continue;
            };
            for one in &best[yes] {
                for other in
                    best[no].iter().filter(|other| one.1.len() + other.1.len() <= max_leaves)
                {
                    let both = (one.0 + other.0, [&one.1[..], &other.1].concat());
                    match own.get_mut(both.1.len() - 1) {
                        Some(known) if known.0 < both.0 => *known = both,
                        Some(_) => {}
                        None => own.push(both),
                    }
                }
            }
            best[at] = own;
        }
        let (states, most) = (
            self.nodes[0].leaf.states.len(),
            best[0].iter().map(|choice| choice.0).max().unwrap_or(0),
        );
        let enough = if most == states && self.features.iter().all(Column::is_whole) {
            most
        } else {
            most.saturating_sub((tolerance * states as f64) as usize)
        };
        let kept = best[0].iter().find(|choice| choice.0 >= enough);
        kept.into_iter().flat_map(|choice| &choice.1).map(|&at| &self.nodes[at].leaf).collect()
    }
}
