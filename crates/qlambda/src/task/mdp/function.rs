//! From a function of the state and action, by a search from the start.

use std::{hash::Hash, sync::Arc};

use foldhash::fast::FixedState;
use indexmap::IndexSet;

use super::{
    Mdp, StateNumbers,
    build::{Rows, check_chance, check_total},
};
use crate::{
    BadOutput, Cells, Discrete, Error, Labels, Monitor, Progress, Result, UserError,
    base::{
        duration::check_duration,
        error::{ensure, invalid},
        machine::free_memory,
        monitor::Poller,
    },
};

/// Stands for an ending until the states have been counted.
const ENDS: u32 = u32::MAX;
/// The most outcomes and states that indices of 32 bits are trusted with.
const MAX_ROWS: usize = 1 << 30;
/// Memory is checked after this many outcomes, and must have room for them all again.
const CHECK_EVERY: usize = 1 << 18;
const BYTES_PER_ROW: f64 = 64.0;
const SPARE_BYTES: f64 = (1 << 28) as f64;

/// One outcome, as a function gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch<State> {
    /// Its chance, or in continuous time its rate.
    pub probability: f64,
    /// `None` ends the episode.
    pub next_state: Option<State>,
    /// Its reward or cost.
    pub reward: f64,
    /// How long it takes, or in continuous time the reward or cost for a unit of time until the
    /// jump. Either every outcome has a duration, or none.
    pub time: Option<f64>,
}

/// A model as functions, for [`Mdp::from_function`].
pub trait Dynamics {
    /// Equal values are one state.
    type State: Clone + Eq + Hash;
    /// Equal values are one action.
    type Action: Eq + Hash;

    /// Adds the actions that a state offers. One with none is terminal.
    fn actions(
        &mut self,
        state: &Self::State,
        actions: &mut Vec<Self::Action>,
    ) -> Result<(), UserError>;

    /// Adds what an action can lead to.
    fn outcomes(
        &mut self,
        state: &Self::State,
        action: &Self::Action,
        outcomes: &mut Vec<Branch<Self::State>>,
    ) -> Result<(), UserError>;

    /// A state in messages and files.
    fn state_name(&self, state: &Self::State) -> String;

    /// An action in messages and files.
    fn action_name(&self, action: &Self::Action) -> String;

    /// A state as a whole number, if it is one.
    fn state_number(&self, _state: &Self::State) -> Option<i32> {
        None
    }

    /// The numbers of all states, if they are tuples of numbers. An agent then observes those.
    fn state_numbers(&self, _states: &[Self::State]) -> Option<StateNumbers> {
        None
    }
}

/// How [`Mdp::from_function`] reads the functions.
#[derive(Clone, Copy, Debug)]
pub struct FunctionOptions {
    /// A model that reaches more states is refused.
    pub max_states: usize,
    /// Whether the rewards are costs, which are minimised.
    pub costs: bool,
    /// Whether the probabilities are rates, in continuous time.
    pub rates: bool,
}

impl Default for FunctionOptions {
    fn default() -> Self {
        Self { max_states: 5_000_000, costs: false, rates: false }
    }
}

/// A model, with the user's own value for each of its indices.
pub struct Reached<D: Dynamics> {
    /// The model.
    pub mdp: Mdp,
    /// Whole numbers in ascending order, and others in the order in which they were found.
    pub states: Vec<D::State>,
    /// Ordered in the same way.
    pub actions: Vec<D::Action>,
}

impl Mdp {
    /// Builds the states that can be reached from `starts`, where episodes begin in proportion to
    /// the weights. `monitor` is polled with the count of finished states as `steps`.
    pub fn from_function<D: Dynamics>(
        dynamics: &mut D,
        starts: Vec<(D::State, f64)>,
        options: FunctionOptions,
        monitor: &mut dyn Monitor,
    ) -> Result<Reached<D>> {
        let (states, actions, rows) = Default::default();
        let mut search = Search { dynamics, options, states, actions, rows, has_durations: None };
        let starts: Vec<_> = starts
            .into_iter()
            .map(|(state, weight)| (search.states.insert_full(state).0, weight))
            .collect();
        let is_terminal = search.run(&mut Poller::new(monitor))?;
        search.finish(starts, is_terminal)
    }
}

struct Search<'a, D: Dynamics> {
    dynamics: &'a mut D,
    options: FunctionOptions,
    states: IndexSet<D::State, FixedState>,
    actions: IndexSet<D::Action, FixedState>,
    rows: Rows,
    has_durations: Option<bool>,
}

impl<D: Dynamics> Search<'_, D> {
    /// Says which states are terminal.
    fn run(&mut self, poller: &mut Poller) -> Result<Vec<bool>> {
        let (mut offered, mut outcomes, mut is_terminal) = (Vec::new(), Vec::new(), Vec::new());
        // The latest state that offered each action.
        let (mut offered_by, mut next_check) = (Vec::new(), CHECK_EVERY);
        while let Some(state) = self.states.get_index(is_terminal.len()).cloned() {
            let index = is_terminal.len();
            if let Err(error) = self.dynamics.actions(&state, &mut offered) {
                let name = self.dynamics.state_name(&state);
                return Err(Error::user(format!("the actions of state `{name}`"))(error));
            }
            is_terminal.push(offered.is_empty());
            for (place, action) in offered.drain(..).enumerate() {
                // Most states offer the actions in the same order.
                let is_known = self.actions.get_index(place) == Some(&action);
                let action = if is_known { place } else { self.actions.insert_full(action).0 };
                offered_by.resize(self.actions.len(), usize::MAX);
                let added = if std::mem::replace(&mut offered_by[action], index) == index {
                    Err(BadOutput("the action is offered twice".into()).into())
                } else {
                    self.dynamics.outcomes(&state, &self.actions[action], &mut outcomes).and_then(
                        |()| {
                            self.add(index, action, &mut outcomes)
                                .map_err(|problem| BadOutput(problem).into())
                        },
                    )
                };
                if let Err(error) = added {
                    let (state, action) = (
                        self.dynamics.state_name(&state),
                        self.dynamics.action_name(&self.actions[action]),
                    );
                    return Err(Error::user(format!("state `{state}`, action `{action}`"))(error));
                }
                let (rows, limit) = (self.rows.states.len(), self.options.max_states);
                if self.states.len() > limit {
                    return Err(self.too_large(&format!("is over `max_states`, {limit}")));
                } else if rows >= next_check {
                    next_check = rows + CHECK_EVERY;
                    if rows > MAX_ROWS || free_memory() < SPARE_BYTES + BYTES_PER_ROW * rows as f64
                    {
                        return Err(self.too_large(&format!(
                            "would not fit in memory with its {rows} outcomes"
                        )));
                    }
                }
            }
            if poller.is_due() {
                poller
                    .poll(&Progress { steps: is_terminal.len() as u64, ..Progress::default() })?;
            }
        }
        Ok(is_terminal)
    }

    fn add(
        &mut self,
        state: usize,
        action: usize,
        outcomes: &mut Vec<Branch<D::State>>,
    ) -> Result<(), String> {
        let FunctionOptions { costs, rates, .. } = self.options;
        let (rows, mut total) = (&mut self.rows, 0.0);
        let signed = |reward: f64| match reward.is_finite() {
            true => Ok(if costs { 0.0 - reward } else { reward }),
            false => Err(format!("the {} is {reward}", if costs { "cost" } else { "reward" })),
        };
        for Branch { probability, next_state, reward, time } in outcomes.drain(..) {
            // What cannot happen need not make sense, and leads nowhere. Rounding may take `1 - p - q` just below 0.
            if (-1e-14..=0.0).contains(&probability) {
                continue;
            }
            check_chance(probability, rates).map_err(|problem| {
                format!("the {} {problem}", if rates { "rate" } else { "probability" })
            })?;
            if rates {
                rows.times.push(signed(time.unwrap_or(0.0))?);
            } else if *self.has_durations.get_or_insert(time.is_some()) != time.is_some() {
                return Err("some outcomes have a duration and others have none".into());
            } else if let Some(duration) = time {
                check_duration(duration)?;
                rows.times.push(duration);
            }
            total += probability;
            rows.states.push(state as u32);
            rows.actions.push(action as u32);
            rows.successors
                .push(next_state.map_or(ENDS, |next| self.states.insert_full(next).0 as u32));
            rows.probabilities.push(probability);
            rows.rewards.push(signed(reward)?);
        }
        check_total(total, rates, "")
    }

    fn too_large(&self, reason: &str) -> Error {
        let latest = self.states.iter().rev().take(3).rev();
        let names =
            Vec::from_iter(latest.map(|state| format!("`{}`", self.dynamics.state_name(state))));
        invalid!(
            "the model {reason}, and is still growing; its latest states are {}. If a part of them has no bound, give it one",
            names.join(", ")
        )
    }

    fn finish(
        self,
        mut starts: Vec<(usize, f64)>,
        mut is_terminal: Vec<bool>,
    ) -> Result<Reached<D>> {
        let Self { dynamics, options, states, actions, mut rows, .. } = self;
        let (mut states, mut actions) = (Vec::from_iter(states), Vec::from_iter(actions));
        ensure!(!actions.is_empty(), "the start state offers no action");
        let names = Vec::from_iter(actions.iter().map(|action| dynamics.action_name(action)));
        let action_labels = match ascending(
            names.iter().map(|name| name.parse().ok().filter(|n: &i32| n.to_string() == *name)),
        ) {
            Some((labels, places)) => {
                rows.actions.iter_mut().for_each(|action| *action = places[*action as usize]);
                actions = moved(actions, &places);
                labels
            }
            None => distinct(names.into_iter()),
        };

        let count = states.len();
        let numbered = ascending(states.iter().map(|state| dynamics.state_number(state)));
        if let Some((_, places)) = numbered.as_ref().filter(|(_, places)| !places.is_sorted()) {
            let indices = rows.states.iter_mut().chain(&mut rows.successors);
            indices
                .filter(|index| **index != ENDS)
                .for_each(|index| *index = places[*index as usize]);
            starts.iter_mut().for_each(|start| start.0 = places[start.0] as usize);
            (states, is_terminal) = (moved(states, places), moved(is_terminal, places));
        }
        // Numbers with gaps are observed as they are, and not by their rank.
        let range =
            numbered.map(|(labels, _)| labels).filter(|labels| matches!(labels, Labels::Range(_)));
        let vectors = range.is_none().then(|| dynamics.state_numbers(&states)).flatten();
        let vectors = vectors.filter(|vectors| {
            vectors.width > 0
                && vectors.numbers.len() == count * vectors.width
                && vectors.numbers.iter().all(|&number| is_observable(number))
        });
        let state_labels = range.unwrap_or_else(|| match vectors {
            Some(_) => Labels::Range(Discrete::new(count)),
            None => distinct(states.iter().map(|state| dynamics.state_name(state))),
        });
        for (successor, &state) in rows.successors.iter_mut().zip(&rows.states) {
            match *successor {
                ENDS => *successor = state + count as u32,
                next if is_terminal[next as usize] => *successor += count as u32,
                _ => {}
            }
        }
        let model = Mdp {
            has_costs: options.costs,
            is_continuous: options.rates,
            vectors: vectors.map(Arc::new),
            ..Mdp::labelled(state_labels, action_labels)
        };
        let mdp =
            model.with_rows(rows, &is_terminal).map_err(Error::Invalid)?.with_starts(&starts)?;
        Ok(Reached { mdp, states, actions })
    }
}

/// Observations are `f32`, in which large whole numbers would run together.
fn is_observable(number: f64) -> bool {
    (number as f32).is_finite()
        && (number.fract() != 0.0 || number.abs() <= f64::from(1 << f32::MANTISSA_DIGITS))
}

/// The labels of values that are all different whole numbers, and the place of each among them.
fn ascending(numbers: impl Iterator<Item = Option<i32>>) -> Option<(Labels, Vec<u32>)> {
    let (labels, [places]) = Labels::of([Cells::Whole(numbers.collect::<Option<_>>()?)]).ok()?;
    (labels.count() == places.len()).then_some((labels, places))
}

fn moved<T>(items: Vec<T>, places: &[u32]) -> Vec<T> {
    let mut slots = Vec::from_iter(places.iter().map(|_| None));
    items.into_iter().zip(places).for_each(|(item, &place)| slots[place as usize] = Some(item));
    slots.into_iter().flatten().collect()
}

/// Values that differ may still be written alike, as 1 and "1" are.
fn distinct(names: impl ExactSizeIterator<Item = String>) -> Labels {
    let mut labels = IndexSet::with_capacity(names.len());
    for name in names {
        let (mut index, mut is_new) = labels.insert_full(name);
        while !is_new {
            (index, is_new) = labels.insert_full(format!("{} #{}", labels[index], labels.len()));
        }
    }
    Labels::Names(labels)
}
