//! What one action has led to in one state.

/// A pair's recent tries are compared with its earlier ones each time there are this many more.
pub(super) const TRIES_PER_COMPARISON: u64 = 50;
/// Chance passes for a change about once in e to this power comparisons: a billion.
const LOG_ODDS: f64 = 21.0;

#[derive(Clone)]
pub(super) struct Pair {
    pub tries: u64,
    pub mean_reward: f64,
    /// Each arrival, how often it led there, and how often of late. The other tries ended the episode.
    pub outcomes: Vec<(u32, u64, u64)>,
    /// Where steps have durations, the mean discount on the way to each of those.
    pub discounts: Vec<f64>,
    /// Of rewards less the centre.
    pub value: f64,
    pub novelty: f64,
    pub reward_variance: f64,
    /// The lowest and the highest reward.
    pub reward_range: [f64; 2],
    pub recent_tries: u64,
    /// The sum of their rewards.
    pub recent_reward: f64,
}

pub(super) const UNTRIED: Pair = Pair {
    tries: 0,
    mean_reward: 0.0,
    outcomes: Vec::new(),
    discounts: Vec::new(),
    value: 0.0,
    novelty: 1.0,
    reward_variance: 0.0,
    reward_range: [f64::MAX, f64::MIN],
    recent_tries: 0,
    recent_reward: 0.0,
};

impl Pair {
    /// Each arrival, and the weight of its value in this pair's. `gamma` discounts a step with no duration.
    pub fn weights(&self, gamma: f64) -> impl Iterator<Item = (usize, f64)> {
        self.outcomes.iter().enumerate().map(move |(at, &(arrival, count, _))| {
            (
                arrival as usize,
                count as f64 / self.tries as f64 * self.discounts.get(at).unwrap_or(&gamma),
            )
        })
    }

    /// Drops the earlier tries if the recent ones contradict them, by Bernstein's inequality.
    pub fn follow_change(&mut self) {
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
