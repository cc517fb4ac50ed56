//! What a model's states are called, and how an agent sees them.

use std::{borrow::Cow, cell::LazyCell, collections::HashMap};

use serde::{Deserialize, Serialize};

use super::Mdp;
use crate::{Discrete, Labels, Schema, Space, Spaces, task::data::Feature};

/// Whole numbers with at most this many combinations are categories, which a table can hold.
const MAX_COMBINATIONS: f64 = 65_536.0;
/// Observations are `f32`, which has every whole number up to here.
const MAX_EXACT: f64 = (1 << 24) as f64;

/// The numbers that each state consists of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateNumbers {
    /// How many each state has.
    pub width: usize,
    /// The name of each, if the states are named tuples. Else it is empty.
    pub fields: Vec<String>,
    /// `[state, number]`
    pub numbers: Vec<f64>,
}

impl StateNumbers {
    /// Those of one state.
    pub fn of(&self, state: usize) -> &[f64] {
        &self.numbers[state * self.width..][..self.width]
    }

    fn space(&self) -> Space {
        let bound = |pick: fn(f64, f64) -> f64| -> Vec<f64> {
            let column = |at| self.numbers[at..].iter().copied().step_by(self.width).reduce(pick);
            (0..self.width).filter_map(column).collect()
        };
        let (low, high) = (bound(f64::min), bound(f64::max));
        let sizes = low.iter().zip(&high).map(|(low, high)| high - low + 1.0);
        let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < MAX_EXACT;
        if sizes.clone().product::<f64>() <= MAX_COMBINATIONS && self.numbers.iter().all(is_whole) {
            let set = |(size, &low): (f64, &f64)| Discrete { n: size as usize, start: low as i64 };
            return Space::MultiDiscrete {
                shape: vec![self.width],
                sets: sizes.zip(&low).map(set).collect(),
            };
        }
        let narrow =
            |bounds: Vec<f64>| Vec::from_iter(bounds.into_iter().map(|bound| bound as f32));
        Space::vector(&narrow(low), &narrow(high))
    }
}

impl Mdp {
    /// The user's names for the states. Tuples of numbers are only counted here; see
    /// [`state_name`](Self::state_name) and [`state_numbers`](Self::state_numbers).
    pub fn state_labels(&self) -> &Labels {
        &self.state_labels
    }

    /// One state as text.
    pub fn state_name(&self, state: usize) -> Cow<'_, str> {
        let Some(vectors) = &self.vectors else { return self.state_labels.text(state) };
        match &Vec::from_iter(vectors.of(state).iter().map(f64::to_string))[..] {
            [number] => number.clone().into(),
            numbers => format!("({})", numbers.join(", ")).into(),
        }
    }

    /// The numbers of every state, if each is a number or a tuple of numbers.
    pub fn state_numbers(&self) -> Option<Cow<'_, StateNumbers>> {
        let numbers = match (&self.vectors, &self.state_labels) {
            (Some(vectors), _) => return Some(Cow::Borrowed(vectors)),
            (_, Labels::Range(range)) => (0..range.n).map(|at| range.number(at) as f64).collect(),
            (_, Labels::Numbers(numbers)) => numbers.clone(),
            (_, Labels::Names(_)) => return None,
        };
        Some(Cow::Owned(StateNumbers { width: 1, fields: Vec::new(), numbers }))
    }

    /// Gives the index of a state's name.
    pub(crate) fn state_finder(&self) -> impl Fn(&str) -> Option<usize> {
        let key = |name: &str| name.replace([' ', '(', ')', '[', ']'], "");
        let by_name = LazyCell::new(move || {
            (0..self.states())
                .map(|state| (key(&self.state_name(state)), state))
                .collect::<HashMap<_, _>>()
        });
        move |name| match self.vectors {
            Some(_) => by_name.get(&key(name)).copied(),
            None => self.state_labels.find(name),
        }
    }

    /// The spaces of an environment that samples it. A tuple of numbers is observed as those
    /// numbers. Labels that are whole numbers with no gap keep their numbering, and others are
    /// counted from 0.
    pub fn spaces(&self) -> Spaces {
        let numbered = || Space::Discrete(self.state_labels.numbering());
        let observations = self.vectors.as_deref().map_or_else(numbered, StateNumbers::space);
        Spaces::numbered(observations, self.action_labels.numbering())
    }

    /// Writes what an agent sees of a state.
    pub(crate) fn observe(&self, state: usize, observation: &mut [f32]) {
        match &self.vectors {
            Some(vectors) => observation
                .iter_mut()
                .zip(vectors.of(state))
                .for_each(|(seen, &x)| *seen = x as f32),
            None => observation[0] = self.state_labels.numbering().number(state) as f32,
        }
    }

    /// The names that go with observations which are the states' indices.
    pub(crate) fn schema(&self) -> Option<Schema> {
        self.vectors.is_none().then(|| Schema {
            features: vec![Feature::new("state", Some(self.state_labels.clone()))],
            one_hot: false,
            actions: self.action_labels.clone(),
            has_costs: self.has_costs,
        })
    }
}
