//! Counts what each action led to in each state, and plans in that model.
//!
//! It also plans a second time, for visits to what was tried least. Those values only explore, so
//! they need no scale and leave no trace in the policy.

use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64;

use super::Transition;
use crate::{
    Mdp, MdpRow, Monitor, Problem, Result,
    base::{
        actions::{Mask, allows},
        state::{ANY, State, Stateful, join, misfit},
    },
    task::solve::find,
};

/// After this many visits with no action taken, episodes are assumed to be truncated in a state.
const VISITS_OF_AN_END: u64 = 3;
const NOVELTY_DISCOUNT: f64 = 0.99;
/// An action that was tried n times is worth 1/n of novelty. One that never was must outweigh any
/// circle of those, from far away.
const UNTRIED_NOVELTY: f64 = 1e4;

/// A pair's recent tries are compared with its earlier ones each time there are this many more.
const TRIES_PER_COMPARISON: u64 = 50;
/// Chance passes for a change about once in e to this power comparisons: a billion.
const LOG_ODDS: f64 = 21.0;

#[derive(Clone)]
pub(crate) struct CountModel {
    /// Numbers in an observation.
    width: usize,
    actions: usize,
    gamma: f64,
    /// Each observation, by its hash.
    states: IndexMap<u64, Vec<f32>>,
    /// `[state, action]`
    pairs: Vec<Pair>,
    /// Where steps have led, by the state and the hash of its mask, which may differ between visits.
    arrivals: IndexMap<(usize, u64), Arrival>,
    outcomes: u64,
    /// The best value and novelty at each arrival.
    best: Vec<(Option<f64>, f64)>,
}

#[derive(Clone)]
struct Arrival {
    /// Empty if all actions are allowed.
    mask: Vec<bool>,
    visits: u64,
}

#[derive(Clone)]
struct Pair {
    tries: u64,
    mean_reward: f64,
    /// Each arrival, how often it led there, and how often of late. The other tries ended the episode.
    outcomes: Vec<(u32, u64, u64)>,
    value: f64,
    novelty: f64,
    reward_variance: f64,
    /// The lowest and the highest reward.
    reward_range: [f64; 2],
    recent_tries: u64,
    /// The sum of their rewards.
    recent_reward: f64,
}

const UNTRIED: Pair = Pair {
    tries: 0,
    mean_reward: 0.0,
    outcomes: Vec::new(),
    value: 0.0,
    novelty: UNTRIED_NOVELTY,
    reward_variance: 0.0,
    reward_range: [f64::MAX, f64::MIN],
    recent_tries: 0,
    recent_reward: 0.0,
};

impl Pair {
    /// Drops the earlier tries if the recent ones contradict them, by Bernstein's inequality.
    fn follow_change(&mut self) {
        let (tries, recent) = (self.tries as f64, self.recent_tries as f64);
        let weight = LOG_ODDS * (1.0 / recent + 1.0 / (tries - recent));
        let differs = |total: f64, of_late: f64, variance: f64, range: f64| {
            let difference = of_late / recent - (total - of_late) / (tries - recent);
            difference.abs() > (2.0 * variance * weight).sqrt() + range * weight
        };
        let ([low, high], total_reward) = (self.reward_range, self.mean_reward * tries);
        let has_changed = (low < high
            && differs(total_reward, self.recent_reward, self.reward_variance, high - low))
            || self.outcomes.iter().any(|&(_, total, of_late)| {
                let share = total as f64 / tries;
                differs(total as f64, of_late as f64, share * (1.0 - share), 1.0)
            });
        if has_changed {
            (self.tries, self.mean_reward) = (self.recent_tries, self.recent_reward / recent);
            self.outcomes.iter_mut().for_each(|(_, total, of_late)| *total = *of_late);
        }
        if 2 * self.recent_tries >= self.tries {
            (self.recent_tries, self.recent_reward) = (0, 0.0);
            self.outcomes.iter_mut().for_each(|(.., of_late)| *of_late = 0);
        }
    }
}

fn hash(observation: &[f32]) -> u64 {
    // Adding zero makes -0 and 0 the same.
    observation
        .iter()
        .fold(0, |hash: u64, x| xxh3_64(&(hash ^ u64::from((x + 0.0).to_bits())).to_le_bytes()))
}

impl CountModel {
    pub fn new(width: usize, actions: usize, gamma: f64) -> Self {
        let (states, pairs, arrivals, outcomes, best) = Default::default();
        Self { width, actions, gamma, states, pairs, arrivals, outcomes, best }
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

    /// The index of a state, which is added if it is new.
    pub fn state(&mut self, observation: &[f32]) -> usize {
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

    /// Counts a step, and says whether it was its action's first in its state. If the task `may_change`,
    /// counts that later ones contradict are dropped.
    pub fn count(
        &mut self,
        Transition { observation, record, next_observation, next_mask, .. }: Transition,
        may_change: bool,
    ) -> bool {
        let state = self.state(observation.numbers);
        let arrival =
            (record.discount > 0.0).then(|| self.arrival(next_observation.numbers, next_mask));
        let pair = &mut self.pairs[state * self.actions + usize::from(record.action)];
        if pair.tries == 0 {
            pair.novelty = 1.0;
        }
        pair.tries += 1;
        let deviation = record.reward - pair.mean_reward;
        pair.mean_reward += deviation / pair.tries as f64;
        pair.reward_variance += (deviation * (record.reward - pair.mean_reward)
            - pair.reward_variance)
            / pair.tries as f64;
        (pair.recent_tries, pair.recent_reward) =
            (pair.recent_tries + 1, pair.recent_reward + record.reward);
        pair.reward_range =
            [pair.reward_range[0].min(record.reward), pair.reward_range[1].max(record.reward)];
        if let Some(arrival) = arrival {
            match pair.outcomes.binary_search_by_key(&arrival, |outcome| outcome.0) {
                Ok(known) => {
                    let (_, total, of_late) = &mut pair.outcomes[known];
                    (*total, *of_late) = (*total + 1, *of_late + 1);
                }
                Err(place) => {
                    pair.outcomes.insert(place, (arrival, 1, 1));
                    self.outcomes += 1;
                }
            }
        }
        if may_change && pair.recent_tries.is_multiple_of(TRIES_PER_COMPARISON) {
            pair.follow_change();
        }
        pair.tries == 1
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
    pub fn plan(&mut self, sweeps: usize) -> f64 {
        let (mut best, mut change, mut size) = (std::mem::take(&mut self.best), 0.0, 0.0);
        for _ in 0..sweeps {
            (change, size) = (0.0, f64::MIN_POSITIVE);
            best.clear();
            best.extend(
                self.arrivals.iter().map(|(&(state, _), arrival)| self.best_at(state, arrival)),
            );
            for pair in self.pairs.iter_mut().filter(|pair| pair.tries > 0) {
                let (share, mut later, mut novelty) = (1.0 / pair.tries as f64, 0.0, 0.0);
                for &(arrival, count, _) in &pair.outcomes {
                    let (value, own_novelty) = best[arrival as usize];
                    // An unexplored successor takes this pair's value.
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

    /// How often each pair was tried, `[state, action]`.
    pub fn tries(&self) -> impl Iterator<Item = u64> {
        self.pairs.iter().map(|pair| pair.tries)
    }

    /// Plans exactly, for a policy that keeps to the `allowed` pairs, and gives the state values.
    /// Masks are not read, and every state must have a pair that was tried.
    pub fn solve(
        &mut self,
        allowed: &[bool],
        problem: Problem,
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<f64>> {
        let arrives_in = Vec::from_iter(self.arrivals.keys().map(|&(state, _)| state));
        let (mut rows, mut largest) = (Vec::new(), f64::MIN_POSITIVE);
        for (at, pair) in
            self.pairs.iter().enumerate().filter(|&(at, pair)| allowed[at] && pair.tries > 0)
        {
            let (state, action, reward) = (at / self.actions, at % self.actions, pair.mean_reward);
            let endings =
                pair.tries - pair.outcomes.iter().map(|&(_, count, _)| count).sum::<u64>();
            let outcomes = pair
                .outcomes
                .iter()
                .map(|&(arrival, count, _)| (arrives_in[arrival as usize], count, false));
            for (next_state, count, terminated) in
                outcomes.chain((endings > 0).then_some((state, endings, true)))
            {
                rows.push(MdpRow {
                    state,
                    action,
                    next_state,
                    probability: count as f64 / pair.tries as f64,
                    reward,
                    terminated,
                });
            }
            largest = largest.max(reward.abs());
        }
        let values = find(
            &Mdp::new(rows)?,
            &Problem { tolerance: (1e-10 * largest).min(1e-6), ..problem },
            monitor,
        )?
        .values;
        for pair in self.pairs.iter_mut().filter(|pair| pair.tries > 0) {
            let later: f64 = pair
                .outcomes
                .iter()
                .map(|&(arrival, count, _)| count as f64 * values[arrives_in[arrival as usize]])
                .sum();
            pair.value = pair.mean_reward + self.gamma * later / pair.tries as f64;
        }
        Ok(values)
    }

    /// Each action's planned value, if any was tried there. One that was not gets the worst of
    /// the others, or if it `penalize_untried` a little less, so that no policy prefers it.
    pub fn values(
        &self,
        state: usize,
        penalize_untried: bool,
    ) -> Option<impl Iterator<Item = f64>> {
        let tried = self.pairs_of(state).iter().filter(|pair| pair.tries > 0);
        let worst = tried.map(|pair| pair.value).reduce(f64::min)?;
        let untried = if penalize_untried { worst - 1e-6 * worst.abs() - 1e-30 } else { worst };
        Some(
            self.pairs_of(state)
                .iter()
                .map(move |pair| if pair.tries > 0 { pair.value } else { untried }),
        )
    }
}

/// `tries` has each pair's tries and recent tries. `pairs` has its mean reward, value, novelty, the
/// variance, lowest and highest of its rewards, and the sum of the recent ones.
/// `outcomes` has a row of a pair, an arrival and two counts for each. An arrival with no mask has a
/// row of `masks` that allows nothing.
impl Stateful for CountModel {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        let (key, pairs, arrivals) =
            (|key| join(name, key), || self.pairs.iter(), self.arrivals.len());
        state.put(
            &key("states"),
            &[self.states(), self.width],
            Vec::from_iter(self.states.values().flatten().copied()),
        );
        state.put(
            &key("tries"),
            &[self.pairs.len(), 2],
            Vec::from_iter(pairs().flat_map(|pair| [pair.tries, pair.recent_tries])),
        );
        let reals = pairs().flat_map(|pair| {
            let Pair {
                mean_reward,
                value,
                novelty,
                reward_variance,
                reward_range: [low, high],
                recent_reward,
                ..
            } = *pair;
            [mean_reward, value, novelty, reward_variance, low, high, recent_reward]
        });
        state.put(&key("pairs"), &[self.pairs.len(), 7], Vec::from_iter(reals));
        let outcomes = (0..).zip(pairs()).flat_map(|(index, pair)| {
            pair.outcomes
                .iter()
                .flat_map(move |&(arrival, count, of_late)| [index, arrival.into(), count, of_late])
        });
        state.put(&key("outcomes"), &[self.outcomes as usize, 4], Vec::from_iter(outcomes));
        let visits =
            self.arrivals.iter().flat_map(|(&(at, _), arrival)| [at as u64, arrival.visits]);
        state.put(&key("arrivals"), &[arrivals, 2], Vec::from_iter(visits));
        let masks = self.arrivals.values().flat_map(|arrival| {
            (0..self.actions).map(|action| arrival.mask.get(action) == Some(&true))
        });
        state.put(&key("masks"), &[arrivals, self.actions], Vec::from_iter(masks));
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let key = |key| join(name, key);
        for observation in state.take(&key("states"), &[ANY, self.width])?.chunks(self.width) {
            self.state(observation);
        }
        let tries = state.take(&key("tries"), &[self.pairs.len(), 2])?;
        let reals = state.take(&key("pairs"), &[self.pairs.len(), 7])?;
        for (at, pair) in self.pairs.iter_mut().enumerate() {
            let [low, high] = &mut pair.reward_range;
            [pair.tries, pair.recent_tries] = tries.as_chunks().0[at];
            [
                pair.mean_reward,
                pair.value,
                pair.novelty,
                pair.reward_variance,
                *low,
                *high,
                pair.recent_reward,
            ] = reals.as_chunks().0[at];
        }
        let arrivals = state.take::<u64>(&key("arrivals"), &[ANY, 2])?;
        let masks = state.take(&key("masks"), &[arrivals.len() / 2, self.actions])?;
        for (&[at, visits], mask) in arrivals.as_chunks().0.iter().zip(masks.chunks(self.actions)) {
            let observation =
                self.states.get_index(at as usize).ok_or_else(|| misfit(name))?.1.clone();
            let arrival =
                self.arrival(&observation, Some(mask).filter(|mask| mask.contains(&true)));
            self.arrivals[arrival as usize].visits = visits;
        }
        for &[pair, arrival, count, of_late] in
            state.take::<u64>(&key("outcomes"), &[ANY, 4])?.as_chunks().0
        {
            let pair =
                self.pairs.get_mut(pair as usize).filter(|_| arrival < self.arrivals.len() as u64);
            pair.ok_or_else(|| misfit(name))?.outcomes.push((arrival as u32, count, of_late));
            self.outcomes += 1;
        }
        Ok(())
    }
}
