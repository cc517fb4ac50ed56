//! Counts what each action led to in each state, and plans in that model.
//!
//! It also plans a second time, for visits to what was tried least. Those values only explore, so
//! they need no scale and leave no trace in the policy.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Batch, Record, Supply, Transition};
use crate::behaviour::{Mask, allows};

/// Each plan goes on from the last, so this many sweeps of value iteration are plenty.
const SWEEPS: usize = 100;
/// Bounds the time of planning a policy to a fraction of a second, beyond its first sweeps.
const MAX_FINAL_BACKUPS: u64 = 100_000_000;
const MIN_STEPS_BETWEEN_PLANS: u64 = 20;
/// A state that was reached this often with nothing tried is one where a time limit always falls.
const VISITS_OF_AN_END: u64 = 3;
const NOVELTY_DISCOUNT: f64 = 0.99;
/// An action that was tried n times is worth 1/n of novelty. One that never was must outweigh any
/// circle of those, from far away.
const UNTRIED_NOVELTY: f64 = 1e4;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LearnedModel {
    actions: usize,
    gamma: f64,
    /// Each observation, by its hash.
    states: IndexMap<u64, Vec<f32>>,
    /// For each state, one for each action.
    pairs: Vec<Pair>,
    /// Where steps have led, by the state and the hash of its mask, which may differ between
    /// visits.
    arrivals: IndexMap<(usize, u64), Arrival>,
    outcomes: u64,
    planned_at: u64,
    has_new_pairs: bool,
    /// Whether it has counted steps. Those of a run from before this field are left as they were.
    #[serde(default)]
    pub has_counted: bool,
    /// States whose planned values the learner has yet to be given.
    unreported: usize,
    /// The best value and novelty at each arrival.
    #[serde(skip)]
    best: Vec<(Option<f64>, f64)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Arrival {
    /// Empty if all actions are allowed.
    mask: Vec<bool>,
    visits: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pair {
    tries: u64,
    mean_reward: f64,
    /// How often it led to each arrival. The other tries ended the episode.
    outcomes: Vec<(u32, u64)>,
    value: f64,
    novelty: f64,
}

const UNTRIED: Pair =
    Pair { tries: 0, mean_reward: 0.0, outcomes: Vec::new(), value: 0.0, novelty: UNTRIED_NOVELTY };

fn hash(observation: &[f32]) -> u64 {
    // Adding zero makes -0 and 0 the same.
    observation
        .iter()
        .fold(0, |hash: u64, x| xxh3_64(&(hash ^ u64::from((x + 0.0).to_bits())).to_le_bytes()))
}

impl LearnedModel {
    pub fn new(actions: usize, gamma: f64) -> Self {
        let (states, pairs, arrivals, best) = Default::default();
        Self {
            actions,
            gamma,
            states,
            pairs,
            arrivals,
            outcomes: 0,
            planned_at: 0,
            has_new_pairs: false,
            has_counted: false,
            unreported: 0,
            best,
        }
    }

    /// Writes how much each action leads to what is little known.
    pub fn novelty(&self, observation: &[f32], novelty: &mut Vec<f64>) {
        novelty.clear();
        match self.states.get_index_of(&hash(observation)) {
            Some(state) => novelty.extend(self.pairs_of(state).iter().map(|pair| pair.novelty)),
            None => novelty.resize(self.actions, UNTRIED_NOVELTY),
        }
    }

    fn pairs_of(&self, state: usize) -> &[Pair] {
        &self.pairs[state * self.actions..][..self.actions]
    }

    fn state(&mut self, observation: &[f32]) -> usize {
        let entry = self.states.entry(hash(observation));
        let state = entry.index();
        entry.or_insert_with(|| observation.to_vec());
        self.pairs.resize(self.states.len() * self.actions, UNTRIED);
        state
    }

    fn arrival(&mut self, observation: &[f32], mask: Mask) -> u32 {
        let (state, mask) = (self.state(observation), mask.unwrap_or_default());
        let entry = self.arrivals.entry((state, xxh3_64(bytemuck::cast_slice(mask))));
        let arrival = entry.index() as u32;
        entry.or_insert_with(|| Arrival { mask: mask.to_vec(), visits: 0 }).visits += 1;
        arrival
    }

    /// Waits in proportion to the model's size, which bounds the cost of planning for each step.
    fn is_due(&self, steps: u64) -> bool {
        let least = MIN_STEPS_BETWEEN_PLANS.max((self.outcomes + self.pairs.len() as u64) / 8);
        let wait = if self.has_new_pairs { least } else { (steps / 20).clamp(least, 20 * least) };
        steps >= self.planned_at + wait
    }

    /// The best value, if anything is known of it, and the best novelty.
    fn best_at(&self, state: usize, Arrival { mask, visits }: &Arrival) -> (Option<f64>, f64) {
        let (mask, mut value, mut novelty) = ((!mask.is_empty()).then_some(&mask[..]), None, 0.0);
        for (_, pair) in
            self.pairs_of(state).iter().enumerate().filter(|&(action, _)| allows(mask, action))
        {
            if pair.tries > 0 {
                value = Some(pair.value.max(value.unwrap_or(pair.value)));
            }
            novelty = pair.novelty.max(novelty);
        }
        if value.is_none() && *visits >= VISITS_OF_AN_END {
            // A quicker way there may still be found, so it stays a goal for a while.
            (Some(0.0), novelty / (*visits as f64 * *visits as f64))
        } else {
            (value, novelty)
        }
    }

    /// The sweeps are synchronous, so while values still drift, all actions' drift alike.
    /// Gives the largest change of a value in the last sweep, as a share of the largest value.
    fn plan(&mut self, sweeps: usize) -> f64 {
        let (mut best, mut change, mut size) = (std::mem::take(&mut self.best), 0.0, 0.0);
        for _ in 0..sweeps {
            (change, size) = (0.0, f64::MIN_POSITIVE);
            best.clear();
            best.extend(
                self.arrivals.iter().map(|(&(state, _), arrival)| self.best_at(state, arrival)),
            );
            for pair in self.pairs.iter_mut().filter(|pair| pair.tries > 0) {
                let (share, mut later, mut novelty) = (1.0 / pair.tries as f64, 0.0, 0.0);
                for &(arrival, count) in &pair.outcomes {
                    let (value, own_novelty) = best[arrival as usize];
                    // Where nothing was tried yet, things are taken to go on as they are here.
                    later += count as f64 * value.unwrap_or(pair.value);
                    novelty += count as f64 * own_novelty;
                }
                let value = pair.mean_reward + self.gamma * share * later;
                (change, size) =
                    (f64::max(change, (value - pair.value).abs()), value.abs().max(size));
                pair.value = value;
                pair.novelty = share * (1.0 + NOVELTY_DISCOUNT * novelty);
            }
        }
        self.best = best;
        change / size
    }

    /// Plans a copy on all counts until it settles, and shows `visit` each state's values.
    pub fn plan_fully(&self, mut visit: impl FnMut(&[f32], &[f64])) {
        let (mut copy, mut values) = (self.clone(), Vec::new());
        let rounds = MAX_FINAL_BACKUPS / (10 * (self.outcomes + self.pairs.len() as u64 + 1));
        (0..rounds.clamp(10, 1_000)).find(|_| copy.plan(10) < 1e-8);
        for (state, observation) in copy.states.values().enumerate() {
            values.clear();
            values.extend(copy.values_of(state).into_iter().flatten());
            visit(observation, &values);
        }
    }

    /// Each action's planned value, if any was tried there.
    fn values_of(&self, state: usize) -> Option<impl Iterator<Item = f64>> {
        let tried = self.pairs_of(state).iter().filter(|pair| pair.tries > 0);
        let worst = tried.map(|pair| pair.value).reduce(f64::min)?;
        // The policy must not prefer an action of which nothing is known.
        let untried = worst - 1e-6 * worst.abs() - 1e-30;
        Some(
            self.pairs_of(state)
                .iter()
                .map(move |pair| if pair.tries > 0 { pair.value } else { untried }),
        )
    }
}

impl Supply for LearnedModel {
    fn push(&mut self, _: usize, transition: Transition, steps: u64) {
        let Transition { observation, record, next_observation, next_mask } = transition;
        let state = self.state(observation.numbers);
        let arrival =
            (record.discount > 0.0).then(|| self.arrival(next_observation.numbers, next_mask));
        let pair = &mut self.pairs[state * self.actions + usize::from(record.action)];
        if pair.tries == 0 {
            (self.has_new_pairs, pair.novelty) = (true, 1.0);
        }
        (pair.tries, self.has_counted) = (pair.tries + 1, true);
        pair.mean_reward += (record.reward - pair.mean_reward) / pair.tries as f64;
        if let Some(arrival) = arrival {
            match pair.outcomes.binary_search_by_key(&arrival, |outcome| outcome.0) {
                Ok(known) => pair.outcomes[known].1 += 1,
                Err(place) => {
                    pair.outcomes.insert(place, (arrival, 1));
                    self.outcomes += 1;
                }
            }
        }
        if self.is_due(steps) {
            self.plan(SWEEPS);
            (self.planned_at, self.has_new_pairs, self.unreported) =
                (steps, false, self.states.len());
        }
    }

    fn cut(&mut self, _: usize) {}

    /// One state's planned values, as transitions that pay them and end.
    fn fill(&mut self, batch: &mut Batch, _: u64) {
        let planned = |state| Some((state, self.values_of(state)?));
        let Some((state, values)) = (0..self.unreported).rev().find_map(planned) else {
            self.unreported = 0;
            return;
        };
        let observation = self.states[state][..].into();
        for (action, reward) in values.enumerate() {
            let record = Record { reward, action: action as u16, last: true, ..Record::default() };
            batch.samples.push(action);
            batch.weights.push(self.actions as f64);
            batch.rows.push(Transition {
                observation,
                record,
                next_observation: observation,
                next_mask: None,
            });
        }
        batch.learn_in_order(self.actions);
        self.unreported = state;
    }
}
