//! Features that were learned: each number's bin, and the leaf of each of some trees.

use serde::{Deserialize, Serialize};

use super::Active;
use crate::{Discrete, Space};

pub(crate) const MAX_DEPTH: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Forest {
    /// One for each number of an observation.
    pub bins: Vec<Bins>,
    /// Each asks the same question at all nodes of a level, so the answers are the bits of a leaf's number,
    /// with the first the highest.
    pub trees: Vec<Vec<Question>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Bins {
    /// A number's bin is the count of these ascending edges that lie below it.
    Amount(Vec<f32>),
    Category(Discrete),
}

/// About the bin of the observation's number with this index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    Above(usize, u16),
    /// Has the answer for each bin.
    Among(usize, Vec<bool>),
}

impl Bins {
    pub fn count(&self) -> usize {
        match self {
            Self::Amount(edges) => edges.len() + 1,
            Self::Category(set) => set.n,
        }
    }

    pub fn of(&self, number: f32) -> u16 {
        match self {
            Self::Amount(edges) => edges.partition_point(|&edge| edge < number) as u16,
            Self::Category(set) => set.observed(number).min(set.n - 1) as u16,
        }
    }
}

impl Question {
    pub fn column(&self) -> usize {
        let (Self::Above(column, _) | Self::Among(column, _)) = self;
        *column
    }

    #[inline]
    pub fn answer(&self, bin: u16) -> bool {
        match self {
            Self::Above(_, threshold) => bin > *threshold,
            Self::Among(_, answers) => answers[usize::from(bin)],
        }
    }
}

impl Forest {
    /// The features of each number, and then those of each tree.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.bins.iter().map(Bins::count).chain(self.trees.iter().map(|tree| 1 << tree.len()))
    }

    pub fn fits(&self, space: &Space) -> bool {
        let fits = |question: &Question| {
            self.bins.get(question.column()).is_some_and(|bins| match question {
                Question::Above(..) => true,
                Question::Among(_, answers) => answers.len() == bins.count(),
            })
        };
        self.bins.len() == space.width()
            && self.bins.iter().all(|bins| (1..=1 << u16::BITS).contains(&bins.count()))
            && self.trees.iter().all(|tree| tree.len() <= MAX_DEPTH && tree.iter().all(fits))
    }

    pub fn encode(&self, observation: &[f32], active: &mut Vec<Active>) {
        // Each index is first the place within its own part, which for a number is its bin.
        let first = active.len();
        let bins = self.bins.iter().zip(observation).map(|(bins, &number)| bins.of(number));
        active.extend(bins.map(|bin| Active { index: bin.into(), value: 1.0 }));
        for tree in &self.trees {
            let bins = &active[first..];
            let index = tree.iter().fold(0, |leaf, question| {
                2 * leaf + usize::from(question.answer(bins[question.column()].index as u16))
            });
            active.push(Active { index, value: 1.0 });
        }
        let mut offset = 0;
        for (feature, size) in active[first..].iter_mut().zip(self.sizes()) {
            feature.index += offset;
            offset += size;
        }
    }
}
