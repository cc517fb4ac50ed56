//! What one network learns at once: returns at several discounts (Fedus et al., 2019), and what
//! serves them. Each objective has its own outputs, and its own scale.

use super::{Link, TaskStats};
use crate::{
    base::{duration::discount_over, state::stateful},
    parts::{heads::Scale, replay::Record},
};

/// The discounts among which `gamma = "auto"` chooses, and the one that it starts with.
pub(crate) const DISCOUNTS: [f64; 4] = [0.5, 0.9, 0.99, 0.999];
pub(crate) const FIRST_DISCOUNT: f64 = DISCOUNTS[2];
/// With factored actions, each discount costs an output for every level.
pub(crate) const FACTORED_DISCOUNTS: [f64; 2] = [0.95, FIRST_DISCOUNT];
const NOVELTY_DISCOUNT: f64 = 0.97;
/// For each batch. Values take tens of batches to follow the centre.
const DRIFT_RATE: f64 = 0.005;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Objective {
    /// The return at this discount, of rewards less their [`center`](Objectives::center).
    Return(f64),
    /// The return of the bonus for rare observations.
    Novelty,
    /// The number of steps that are left, in its first output. It tells what centring has taken from a value.
    Length,
}

#[derive(Clone)]
pub(crate) struct Objectives {
    /// The returns come first.
    pub list: Vec<Objective>,
    /// These three are as of the latest batch.
    has_begun: bool,
    has_signal: bool,
    is_centered: bool,
    /// What is added to the mean reward, if the centre [follows the values](Self::follow_values).
    pub drift: Option<Drift>,
}

#[derive(Clone, Default)]
pub(crate) struct Drift {
    amount: f64,
}

stateful!(Drift; "": amount);

stateful!(Objectives; "has_begun": has_begun, "has_signal": has_signal, "is_centered": is_centered, "drift": drift);

impl Objectives {
    pub fn new(list: Vec<Objective>) -> Self {
        Self { list, has_begun: false, has_signal: false, is_centered: false, drift: None }
    }

    pub fn position(&self, objective: Objective) -> Option<usize> {
        self.list.iter().position(|&listed| listed == objective)
    }

    pub fn discounts(&self) -> impl Iterator<Item = f64> {
        self.list.iter().map_while(|objective| match objective {
            Objective::Return(gamma) => Some(*gamma),
            _ => None,
        })
    }

    /// The time that its discounts are for. Those among which it chooses suit a usual step, in any unit.
    pub fn time_unit(&self, stats: &TaskStats) -> f64 {
        if self.discounts().nth(1).is_some() { stats.usual_duration() } else { 1.0 }
    }

    /// What is taken from each reward. Where nothing terminates, the scale's offset does that job.
    pub fn center(&self, stats: &TaskStats) -> f64 {
        if self.is_centered {
            stats.rewards.mean + self.drift.as_ref().map_or(0.0, |drift| drift.amount)
        } else {
            0.0
        }
    }

    /// Moves the centre toward the greedy policy's mean reward, where an objective's values in `links` average
    /// zero (Naik et al., 2024). An ending that comes unannounced then adds no noise.
    pub fn follow_values(&mut self, index: usize, links: &[Link]) {
        if let (Some(drift), Objective::Return(gamma), true) =
            (&mut self.drift, self.list[index], self.is_centered)
        {
            let mean = links.iter().map(|link| link.value).sum::<f64>() / links.len() as f64;
            drift.amount += DRIFT_RATE * (1.0 - gamma).max(DRIFT_RATE) * mean;
        }
    }

    /// Whether it has anything to learn. Pop-Art would blow up the noise of one that has not.
    pub fn is_active(&self, index: usize) -> bool {
        match self.list[index] {
            Objective::Return(_) => self.has_signal,
            Objective::Novelty => true,
            Objective::Length => self.is_centered,
        }
    }

    /// Gives `links` an objective's rewards and discount. `bonus` gives a transition's bonus for novelty.
    pub fn shape(
        &self,
        index: usize,
        links: &mut [Link],
        records: &[Record],
        bonus: impl Fn(&Record) -> f64,
        stats: &TaskStats,
    ) {
        let center = self.center(stats);
        let (gamma, rewards) = match self.list[index] {
            Objective::Return(gamma) => {
                links.iter_mut().for_each(|link| link.reward -= center);
                (gamma, [stats.lowest_reward - center, stats.highest_reward - center])
            }
            Objective::Novelty => {
                links
                    .iter_mut()
                    .zip(records)
                    .for_each(|(link, record)| link.reward = bonus(record));
                (NOVELTY_DISCOUNT, [0.0, 1.0])
            }
            Objective::Length => {
                links.iter_mut().for_each(|link| link.reward = 1.0);
                (1.0, [1.0, 1.0])
            }
        };
        // A long horizon can run away while no policy follows it, so no value may exceed what the rewards allow.
        let most_steps = if self.is_centered { stats.longest as f64 } else { 1e9 };
        let durations =
            stats.durations.filter(|_| matches!(self.list[index], Objective::Return(_)));
        let unit = self.time_unit(stats);
        let discount =
            |duration: f64| durations.map_or(gamma, |_| discount_over(gamma, duration / unit));
        let horizons =
            durations.map_or([1.0; 2], |durations| [durations.shortest, durations.longest]);
        let [far, near] =
            horizons.map(|duration| (1.0 / (1.0 - discount(duration))).min(most_steps));
        let [low, high] =
            [(rewards[0] * far).min(rewards[0] * near), (rewards[1] * far).max(rewards[1] * near)];
        let may_end = stats.terminations > 0 || gamma == 1.0;
        let [low, high] =
            if may_end { [low.min(rewards[0]), high.max(rewards[1])] } else { [low, high] };
        for (link, record) in links.iter_mut().zip(records) {
            let excess = link.value - link.value.max(low).min(high);
            (link.value, link.baseline) = (link.value - excess, link.baseline - excess);
            link.discount = if link.discount > 0.0 { discount(record.duration) } else { 0.0 };
        }
    }

    /// Takes up what `stats` show. For each objective whose values must start afresh, calls `restart`
    /// with a first guess of its offset and unit.
    pub fn adapt(&mut self, stats: &TaskStats, mut restart: impl FnMut(usize, Scale)) {
        let is_centered = self.position(Objective::Length).is_some() && stats.has_one_length();
        let (is_first, recenters) = (!self.has_begun, is_centered != self.is_centered);
        let restarts_returns = recenters || !self.has_signal;
        (self.has_begun, self.is_centered) = (true, is_centered);
        let reward = stats.rewards.mean - self.center(stats);
        self.has_signal = stats.has_signal() || (stats.terminations > 0 && reward != 0.0);

        let steps = stats.rewards.count.max(1) as f64;
        let ending_chance = stats.terminations as f64 / steps;
        // The constant that fits the steps so far, and the size of its TD errors.
        let constant = |reward: f64, variance: f64, gamma: f64| {
            let offset = reward / (1.0 - gamma * (1.0 - ending_chance)).max(1e-4);
            let unit = (variance + ending_chance * offset * offset).sqrt().max(1e-30);
            Scale { unit, offset }
        };
        let (variance, half_length) =
            (stats.rewards.squared_deviations / steps, stats.longest as f64 / 2.0);
        let usual = stats.usual_duration() / self.time_unit(stats);
        for (index, objective) in self.list.iter().enumerate() {
            match *objective {
                Objective::Return(gamma) if restarts_returns => {
                    restart(index, constant(reward, variance, discount_over(gamma, usual)))
                }
                Objective::Length if recenters => {
                    restart(index, Scale { unit: half_length, offset: half_length })
                }
                Objective::Novelty if is_first => restart(index, Scale { unit: 0.1, offset: 0.0 }),
                _ => {}
            }
        }
    }
}
