//! Plans the values of a model of counts.

use super::{Arrival, CountModel, Pair, VISITS_OF_AN_END};
use crate::{Mdp, MdpRow, Monitor, Problem, Result, task::solve::find};

/// Convergence is checked, and the centre corrected, after this many sweeps.
const SWEEPS_PER_ROUND: u64 = 10;

impl CountModel {
    /// What centring takes from the values of a state, for each unit of the centre.
    fn discounted_length(&self, state: usize) -> f64 {
        (1.0 - self.endings.get(state).unwrap_or(&0.0)) / (1.0 - self.gamma)
    }

    pub fn is_centered(&self) -> bool {
        self.center != 0.0
    }

    /// Takes `center` from each reward from now on. If it `keeps_values`, those that are reported stay
    /// the same. Otherwise the centred ones do.
    pub fn recenter(&mut self, center: f64, keeps_values: bool) {
        for state in (0..self.states()).filter(|_| keeps_values && center != self.center) {
            let shift = (self.center - center) * self.discounted_length(state);
            self.pairs[state * self.actions..][..self.actions]
                .iter_mut()
                .for_each(|pair| pair.value += shift);
        }
        self.center = center;
    }

    /// Sweeps until no value changes by more than `tolerance` of the largest, or `sweeps` are done.
    pub fn plan(&mut self, sweeps: u64, tolerance: f64) {
        let may_end =
            !self.is_centered() || (self.time_unit.is_none() && self.plan_endings(sweeps));
        // The longest step keeps the correction of the centre from overshooting.
        let [least, _] = self.discount_range();
        let reach = if least == self.gamma {
            least
        } else {
            least * (1.0 - self.gamma) / (1.0 - least).max(f64::EPSILON)
        };
        for _ in 0..sweeps.div_ceil(SWEEPS_PER_ROUND) {
            (1..SWEEPS_PER_ROUND).for_each(|_| _ = self.sweep());
            let (mean_change, change) = self.sweep();
            if !may_end {
                // Values that drift alike would take 1 / (1 − γ) sweeps to settle (MacQueen, 1966).
                self.center += reach * mean_change;
            }
            if change < tolerance {
                break;
            }
        }
    }

    /// It is synchronous, so while values still drift, all actions' drift alike. Gives the mean change of
    /// a value, and the largest as a share of the largest value.
    fn sweep(&mut self) -> (f64, f64) {
        let mut best = std::mem::take(&mut self.best);
        best.clear();
        best.extend(self.arrivals.iter().map(|(&(state, _), Arrival { mask, visits })| {
            let mut value = f64::NEG_INFINITY;
            for (action, pair) in self.pairs_of(state).iter().enumerate() {
                let counts =
                    (pair.tries > 0) & mask.get(action).is_none_or(|&is_allowed| is_allowed);
                value = if counts & (pair.value > value) { pair.value } else { value };
            }
            if value > f64::NEG_INFINITY {
                Some(value)
            } else {
                (*visits >= VISITS_OF_AN_END).then_some(0.0)
            }
        }));
        let (mut total, mut count, mut change, mut size) =
            (0.0, f64::MIN_POSITIVE, 0.0, f64::MIN_POSITIVE);
        for pair in self.pairs.iter_mut().filter(|pair| pair.tries > 0) {
            // An unexplored successor takes this pair's value.
            let worth = |&(arrival, count, _): &(u32, u64, u64)| {
                count as f64 * best[arrival as usize].unwrap_or(pair.value)
            };
            let value = if self.time_unit.is_none() {
                let later: f64 = pair.outcomes.iter().map(worth).sum();
                pair.mean_reward - self.center + self.gamma * (1.0 / pair.tries as f64) * later
            } else {
                // With durations, centring takes the same from every value.
                let taken = if self.center == 0.0 { 0.0 } else { self.center / (1.0 - self.gamma) };
                let later = pair.weights(self.gamma).map(|(arrival, weight)| {
                    weight * (best[arrival].unwrap_or(pair.value) + taken)
                });
                pair.mean_reward - taken + later.sum::<f64>()
            };
            (total, count) = (total + (value - pair.value), count + 1.0);
            (change, size) = (f64::max(change, (value - pair.value).abs()), value.abs().max(size));
            pair.value = value;
        }
        self.best = best;
        (total / count, change / size)
    }

    /// Plans `endings` over all actions together, and says whether any episode ends.
    fn plan_endings(&mut self, sweeps: u64) -> bool {
        self.endings.resize(self.states(), 0.0);
        for _ in 0..sweeps {
            let mut change: f64 = 0.0;
            for state in (0..self.states()).rev() {
                let (mut tries, mut unended) = (0, 0.0);
                for Pair { outcomes, tries: own_tries, .. } in self.pairs_of(state) {
                    tries += own_tries;
                    for &(arrival, count, _) in
                        outcomes.iter().filter(|outcome| !self.is_end(outcome.0 as usize))
                    {
                        let next = self.state_at(arrival as usize);
                        unended += count as f64 * (1.0 - self.endings[next]);
                    }
                }
                let ending =
                    if tries == 0 { 0.0 } else { self.gamma * (1.0 - unended / tries as f64) };
                change = change
                    .max((ending - std::mem::replace(&mut self.endings[state], ending)).abs());
            }
            if change < 1e-13 {
                break;
            }
        }
        self.endings.iter().any(|&ending| ending > 0.0)
    }

    /// Plans exactly, for a policy that keeps to the `allowed` pairs, and gives the state values.
    /// Masks are not read, and every state must have a pair that was tried.
    pub fn solve(
        &mut self,
        allowed: &[bool],
        problem: Problem,
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<f64>> {
        let (mut rows, mut largest) = (Vec::new(), f64::MIN_POSITIVE);
        // A step that is discounted more than by the problem's `gamma` may as well end the episode.
        let [_, gamma] = self.discount_range();
        for (at, pair) in
            self.pairs.iter().enumerate().filter(|&(at, pair)| allowed[at] && pair.tries > 0)
        {
            let (state, action, reward) = (at / self.actions, at % self.actions, pair.mean_reward);
            let outcomes = pair.outcomes.iter().enumerate().map(|(at, &(arrival, count, _))| {
                let share =
                    pair.discounts.get(at).filter(|_| gamma > 0.0).map_or(1.0, |mean| mean / gamma);
                (self.state_at(arrival as usize), count as f64 * share, false)
            });
            let endings =
                pair.tries as f64 - outcomes.clone().map(|(_, count, _)| count).sum::<f64>();
            for (next_state, count, terminated) in
                outcomes.chain((endings > 0.0).then_some((state, endings, true)))
            {
                let probability = count / pair.tries as f64;
                rows.push(MdpRow { state, action, next_state, probability, reward, terminated });
            }
            largest = largest.max(reward.abs());
        }
        let values = find(
            &Mdp::new(rows)?,
            &Problem { tolerance: (1e-10 * largest).min(1e-6), gamma, ..problem },
            monitor,
        )?
        .values;
        for at in 0..self.pairs.len() {
            let later = self.pairs[at]
                .weights(self.gamma)
                .map(|(arrival, weight)| weight * values[self.state_at(arrival)]);
            self.pairs[at].value = self.pairs[at].mean_reward + later.sum::<f64>();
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
        let taken =
            if self.is_centered() { self.center * self.discounted_length(state) } else { 0.0 };
        let tried = self.pairs_of(state).iter().filter(|pair| pair.tries > 0);
        let worst = tried.map(|pair| pair.value).reduce(f64::min)? + taken;
        let untried = if penalize_untried { worst - 1e-6 * worst.abs() - 1e-30 } else { worst };
        Some(
            self.pairs_of(state)
                .iter()
                .map(move |pair| if pair.tries > 0 { pair.value + taken } else { untried }),
        )
    }
}
