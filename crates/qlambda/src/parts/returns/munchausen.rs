//! Munchausen learning (Vieillard, Pietquin and Geist, 2020), with π = softmax(Q / τ):
//!
//! `G = R + α clip(τ ln π(A|S), −1, 0) + γ Σ π(a|S′) (Q(S′, a) − τ ln π(a|S′))`
//!
//! It widens the gaps between actions by 1 / (1 − α), so that noise less often changes the best.

use super::backup::{Backup, NextState};
use crate::base::{
    actions::{Mask, allows, best_value, softmax},
    need::Need,
};

/// The lowest value of τ ln π, in the reward's units.
const FLOOR: f64 = -1.0;

pub(crate) struct Munchausen {
    /// α
    pub scale: f64,
    /// τ
    pub temperature: f64,
}

impl Munchausen {
    /// τ ln Σ exp(Q / τ), so that τ ln π(a) = Q(a) − this.
    fn soft_maximum(&self, values: &[f64], mask: Mask) -> f64 {
        let best = best_value(values, mask);
        let allowed = values.iter().enumerate().filter(|&(action, _)| allows(mask, action));
        let total: f64 =
            allowed.map(|(_, value)| libm::exp((value - best) / self.temperature)).sum();
        best + self.temperature * libm::log(total)
    }
}

impl Backup for Munchausen {
    /// A return of several steps gets the bonus of its first action only: a later one's would
    /// nearly cancel that action's entropy term. Traces and corrections would carry it back.
    fn needs(&self) -> &'static [Need] {
        &[
            Need::CurrentValues,
            Need::Samples,
            Need::ForwardView,
            Need::NoCorrection,
            Need::SemiGradient,
        ]
    }

    fn value(&self, next: NextState, policy: &mut [f64]) -> f64 {
        let NextState { values, selection_values, mask, .. } = next;
        softmax(selection_values, mask, self.temperature, policy);
        let gaps = policy.iter().zip(values).zip(selection_values);
        let gap: f64 = gaps.map(|((chance, value), picking)| chance * (value - picking)).sum();
        self.soft_maximum(selection_values, mask) + gap
    }

    /// Along a greedy path the bonuses cancel all but the share 1 − α of the entropy.
    fn overshoot(&self, discount: f64, actions: usize) -> [f64; 2] {
        let entropy = self.temperature * libm::log(actions as f64);
        [entropy - self.scale * FLOOR, entropy * (1.0 + (1.0 - self.scale) / (1.0 - discount))]
    }

    fn bonus(&self, values: &[f64], mask: Mask, action: usize) -> f64 {
        self.scale * (values[action] - self.soft_maximum(values, mask)).clamp(FLOOR, 0.0)
    }
}
