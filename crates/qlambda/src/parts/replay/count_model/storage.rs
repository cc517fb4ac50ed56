//! A model of counts as named arrays.

use super::{CountModel, Pair};
use crate::{
    Result,
    base::state::{ANY, State, Stateful, join, misfit},
};

/// `tries` has each pair's tries and recent tries. `pairs` has its mean reward, value, novelty, the
/// variance, lowest and highest of its rewards, and the sum of the recent ones.
/// `outcomes` has a row of a pair, an arrival and two counts for each, and with durations `discounts` has their means. An arrival with no mask has a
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
        let discounts = Vec::from_iter(pairs().flat_map(|pair| pair.discounts.iter().copied()));
        state.put(&key("discounts"), &[discounts.len()], discounts);
        self.time_unit.save(&key("time_unit"), state);
        self.gamma.save(&key("gamma"), state);
        self.center.save(&key("center"), state);
        self.endings.save(&key("endings"), state);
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
        self.time_unit.load(&key("time_unit"), state)?;
        if self.time_unit.is_some() {
            let mut discounts =
                state.take::<f64>(&key("discounts"), &[self.outcomes as usize])?.into_iter();
            self.pairs.iter_mut().for_each(|pair| {
                pair.discounts.extend(discounts.by_ref().take(pair.outcomes.len()))
            });
        }
        self.gamma = state.read::<Option<f64>>(&key("gamma"))?.unwrap_or(self.gamma);
        self.center = state.read::<Option<f64>>(&key("center"))?.unwrap_or(0.0);
        self.endings.load(&key("endings"), state)
    }
}
