//! Counts what each action led to in each state, and plans in that model.

mod durations;
mod novelty;
mod pair;
mod storage;
mod values;

use indexmap::IndexMap;
use pair::{Pair, TRIES_PER_COMPARISON, UNTRIED};
use xxhash_rust::xxh3::xxh3_64;

use super::Transition;
use crate::base::{
    actions::{Mask, allows},
    duration::discount_over,
    space::hash_observation,
};

/// After this many visits with no action taken, episodes are assumed to be truncated in a state.
const VISITS_OF_AN_END: u64 = 3;
/// A state with this many tries for each action is known, even if some actions were never allowed.
const TRIES_OF_KNOWN_STATE: u64 = 4;

#[derive(Clone)]
pub(crate) struct CountModel {
    /// Numbers in an observation.
    width: usize,
    actions: usize,
    /// The discount for a step, or for `time_unit`.
    pub gamma: f64,
    /// `None` where steps have no durations.
    time_unit: Option<f64>,
    /// What planning takes from each reward.
    center: f64,
    /// For each state, the expected γ to the power of the steps until the episode ends. It is only
    /// planned with a centre, and a state that is missing has 0.
    endings: Vec<f64>,
    /// Each observation, by its hash.
    states: IndexMap<u64, Vec<f32>>,
    /// `[state, action]`
    pairs: Vec<Pair>,
    /// Where steps have led, by the state and the hash of its mask, which may differ between visits.
    arrivals: IndexMap<(usize, u64), Arrival>,
    outcomes: u64,
    /// Scratch memory: the best value or novelty at each arrival.
    best: Vec<Option<f64>>,
}

#[derive(Clone)]
struct Arrival {
    /// Empty if all actions are allowed.
    mask: Vec<bool>,
    visits: u64,
}

impl CountModel {
    pub fn new(width: usize, actions: usize, gamma: f64) -> Self {
        let (states, pairs, arrivals, outcomes, best) = Default::default();
        Self {
            width,
            actions,
            gamma,
            time_unit: None,
            center: 0.0,
            endings: Vec::new(),
            states,
            pairs,
            arrivals,
            outcomes,
            best,
        }
    }

    pub fn states(&self) -> usize {
        self.states.len()
    }

    pub fn observation(&self, state: usize) -> &[f32] {
        &self.states[state]
    }

    /// About the work of one sweep.
    pub fn size(&self) -> u64 {
        self.outcomes + self.pairs.len() as u64
    }

    fn pairs_of(&self, state: usize) -> &[Pair] {
        &self.pairs[state * self.actions..][..self.actions]
    }

    /// The pairs that an arrival's mask allows.
    fn allowed_at(&self, arrival: usize) -> impl Iterator<Item = &Pair> + Clone {
        let (state, mask) = (self.state_at(arrival), &self.arrivals[arrival].mask);
        let mask = (!mask.is_empty()).then_some(&mask[..]);
        let pairs = self.pairs_of(state).iter().enumerate();
        pairs.filter(move |&(action, _)| allows(mask, action)).map(|(_, pair)| pair)
    }

    /// Whether episodes seem to be truncated at an arrival.
    fn is_end(&self, arrival: usize) -> bool {
        self.allowed_at(arrival).all(|pair| pair.tries == 0)
            && self.arrivals[arrival].visits >= VISITS_OF_AN_END
    }

    pub fn has_ends(&self) -> bool {
        (0..self.arrivals.len()).any(|arrival| self.is_end(arrival))
    }

    /// The index of a state that has been seen.
    pub fn find(&self, observation: &[f32]) -> Option<usize> {
        self.states.get_index_of(&hash_observation(observation))
    }

    /// Whether a state has a way on, or every action has had its chance there. Where only actions that
    /// change nothing were tried, following the table would never leave.
    pub fn is_known(&self, state: usize) -> bool {
        let (pairs, stays) = (self.pairs_of(state), |pair: &Pair| {
            matches!(pair.outcomes[..],
            [(arrival, count, _)] if count == pair.tries && self.state_at(arrival as usize) == state)
        });
        let best =
            pairs.iter().filter(|pair| pair.tries > 0).max_by(|a, b| a.value.total_cmp(&b.value));
        best.is_some_and(|best| !stays(best))
            || pairs.iter().all(|pair| pair.tries > 0)
            || self.visits(state) >= TRIES_OF_KNOWN_STATE * self.actions as u64
    }

    /// The actions that were taken in a state.
    pub fn visits(&self, state: usize) -> u64 {
        self.pairs_of(state).iter().map(|pair| pair.tries).sum()
    }

    fn state_at(&self, arrival: usize) -> usize {
        self.arrivals.get_index(arrival).expect("outcomes name arrivals").0.0
    }

    /// The index of a state, which is added if it is new.
    pub fn state(&mut self, observation: &[f32]) -> usize {
        let entry = self.states.entry(hash_observation(observation));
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

    /// Counts a step this many `times`, and says whether it was its action's first in its state. If the task `may_change`,
    /// counts that later ones contradict are dropped.
    pub fn count(
        &mut self,
        Transition { observation, record, next_observation, next_mask, .. }: Transition,
        times: u64,
        may_change: bool,
    ) -> bool {
        let state = self.state(observation.numbers);
        let arrival =
            (record.discount > 0.0).then(|| self.arrival(next_observation.numbers, next_mask));
        let at = state * self.actions + usize::from(record.action);
        if self.pairs[at].tries == 0 {
            // From zero, an action that changes nothing would take many sweeps to find its level.
            let tried = self.pairs_of(state).iter().filter(|pair| pair.tries > 0);
            self.pairs[at].value = tried.map(|pair| pair.value).reduce(f64::max).unwrap_or(0.0);
        }
        self.pairs[at].tries += times;
        self.update_novelty(at, arrival);
        let pair = &mut self.pairs[at];
        let deviation = record.reward - pair.mean_reward;
        pair.mean_reward += times as f64 * deviation / pair.tries as f64;
        pair.reward_variance += times as f64
            * (deviation * (record.reward - pair.mean_reward) - pair.reward_variance)
            / pair.tries as f64;
        (pair.recent_tries, pair.recent_reward) =
            (pair.recent_tries + times, pair.recent_reward + times as f64 * record.reward);
        pair.reward_range =
            [pair.reward_range[0].min(record.reward), pair.reward_range[1].max(record.reward)];
        if let Some(arrival) = arrival {
            let place = pair.outcomes.binary_search_by_key(&arrival, |outcome| outcome.0);
            let place = place.unwrap_or_else(|place| {
                pair.outcomes.insert(place, (arrival, 0, 0));
                self.time_unit.inspect(|_| pair.discounts.insert(place, 0.0));
                self.outcomes += 1;
                place
            });
            let (_, total, of_late) = &mut pair.outcomes[place];
            (*total, *of_late) = (*total + times, *of_late + times);
            if let Some(unit) = self.time_unit {
                let mean = &mut pair.discounts[place];
                *mean += times as f64 * (discount_over(self.gamma, record.duration / unit) - *mean)
                    / *total as f64;
            }
        }
        if may_change && pair.recent_tries.is_multiple_of(TRIES_PER_COMPARISON) {
            pair.follow_change();
        }
        pair.tries == times
    }
}
