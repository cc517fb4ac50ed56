//! Steps of unequal length. Each outcome keeps the mean of γ to the power of its durations.

use super::CountModel;
use crate::base::duration::discount_over;

impl CountModel {
    pub fn gamma_per_time(&self) -> f64 {
        discount_over(self.gamma, 1.0 / self.time_unit.unwrap_or(1.0))
    }

    /// Discounts by `gamma` for each step, or with a `time_unit` for each of those.
    ///
    /// Means that were counted under another discount are raised to the power that suits the new one. That
    /// is exact for a fixed duration, and off by the second order for a random one, which is nothing
    /// between the discounts near 1 that a table chooses from.
    pub fn set_discount(&mut self, gamma: f64, time_unit: Option<f64>) {
        if let Some(unit) = time_unit.filter(|_| (gamma, time_unit) != (self.gamma, self.time_unit))
        {
            let ratio =
                if gamma == self.gamma { 1.0 } else { libm::log(gamma) / libm::log(self.gamma) };
            let power = ratio * self.time_unit.unwrap_or(1.0) / unit;
            for pair in &mut self.pairs {
                pair.discounts.resize(pair.outcomes.len(), self.gamma);
                pair.discounts.iter_mut().for_each(|mean| *mean = discount_over(*mean, power));
            }
            self.endings.clear();
        }
        (self.gamma, self.time_unit) = (gamma, time_unit);
    }

    /// The smallest and the largest discount of a step.
    pub(super) fn discount_range(&self) -> [f64; 2] {
        let means = || self.pairs.iter().flat_map(|pair| pair.discounts.iter().copied());
        [f64::min, f64::max]
            .map(|pick| self.time_unit.and_then(|_| means().reduce(pick)).unwrap_or(self.gamma))
    }
}
