//! What each way of exploring has earned, and the share that it therefore gets.

use crate::base::{actions::best_value, state::stateful};

/// The modes of a stretch.
pub(super) const DITHER: usize = 0;
pub(super) const HOLD: usize = 1;
pub(super) const SEEK: usize = 2;

/// The newest stretch's share of the mean return of its mode.
const RETURN_RATE: f64 = 0.1;
/// A mode pays if it earns no less than dithering does, within this share of the range of all returns,
/// while most stretches of dithering earn just the same as the one before.
const TOLERANCE: f64 = 0.02;
/// A mode's share is multiplied by the first while it pays, and by the second where it costs and no
/// reset ever undoes what it did.
const FACTORS: [f64; 2] = [6.0, 0.25];
/// Before those factors, seeking has this share of ε of the steps, and holding this share of the other stretches.
const SEEKING_SHARE: f64 = 0.5;
const HOLDING_SHARE: f64 = 0.35;
const MAX_HOLDING: f64 = 0.45;
const MAX_SEEKING: f64 = 0.8;
/// The weight of the rewards' values beside those of novelty, each in units of its usual spread.
const REWARD_WEIGHT: f64 = 0.2;
const GAP_RATE: f64 = 1e-3;

pub(super) struct Payoffs {
    /// The fading mean return of each mode, or NaN before its first stretch.
    returns: Vec<f64>,
    /// The same of their steps.
    lengths: Vec<f64>,
    /// The fading share of dithering stretches that earned what the one before did, and what the last earned.
    ties: f64,
    last_return: f64,
    /// The lowest and the highest return of any stretch.
    range: Vec<f64>,
    /// The fading mean spread of the actions' values: those of the rewards, and those of novelty.
    gaps: Vec<f64>,
    /// The steps that seeking is owed. Counting steps keeps its long episodes from crowding out short ones.
    pub credit: f64,
    /// The share of steps that it earns.
    pub share: f64,
    pub has_seen_an_end: bool,
}

stateful!(Payoffs; "returns": returns, "lengths": lengths, "ties": ties, "last_return": last_return,
    "range": range, "gaps": gaps, "credit": credit, "share": share, "has_seen_an_end": has_seen_an_end);

impl Default for Payoffs {
    fn default() -> Self {
        Self {
            returns: vec![f64::NAN; 3],
            lengths: vec![f64::NAN; 3],
            ties: 1.0,
            last_return: 0.0,
            range: vec![f64::MAX, f64::MIN],
            gaps: vec![0.0; 2],
            credit: 0.0,
            share: 0.0,
            has_seen_an_end: false,
        }
    }
}

impl Payoffs {
    fn pays(&self, mode: usize) -> bool {
        let shortfall = self.returns[DITHER] - self.returns[mode];
        shortfall.is_nan()
            || (self.ties > 0.5 && shortfall <= TOLERANCE * (self.range[1] - self.range[0]))
    }

    /// Holds that cut episodes short would fill replay with ruin, and holds that drag them out would take
    /// all the steps. So they are as much rarer as their stretches differ in length from the others.
    pub fn holding_share(&self) -> f64 {
        let ratio = self.lengths[HOLD] / self.lengths[DITHER];
        let likeness = ratio.min(1.0 / ratio).min(1.0);
        (HOLDING_SHARE * self.factor(self.pays(HOLD)) * likeness).min(MAX_HOLDING)
    }

    /// Counts a stretch that has ended.
    pub fn add(&mut self, mode: usize, total_reward: f64, steps: u64) {
        let fade = |mean: &mut f64, new: f64| {
            *mean = if mean.is_nan() { new } else { *mean + RETURN_RATE * (new - *mean) }
        };
        (self.range[0], self.range[1]) =
            (self.range[0].min(total_reward), self.range[1].max(total_reward));
        fade(&mut self.returns[mode], total_reward);
        fade(&mut self.lengths[mode], steps as f64);
        if mode == DITHER {
            fade(
                &mut self.ties,
                f64::from(std::mem::replace(&mut self.last_return, total_reward) == total_reward),
            );
        }
    }

    /// Sets the share of seeking. With `is_promising`, it counts as paying whatever it has earned.
    pub fn set_share(&mut self, epsilon: f64, is_promising: bool) {
        let factor = self.factor(self.pays(SEEK) || is_promising);
        self.share = (factor * SEEKING_SHARE * epsilon).min(MAX_SEEKING);
    }

    fn factor(&self, pays: bool) -> f64 {
        match (pays, self.has_seen_an_end) {
            (true, _) => FACTORS[0],
            (false, true) => 1.0,
            (false, false) => FACTORS[1],
        }
    }

    /// Writes the values of novelty, plus the rewards' `values` on a like scale.
    pub fn blend(&mut self, values: &[f64], novelty: &[f64], blended: &mut Vec<f64>) {
        for (gap, values) in self.gaps.iter_mut().zip([values, novelty]) {
            let spread = best_value(values, None) - values.iter().copied().fold(f64::MAX, f64::min);
            *gap += GAP_RATE * (spread - *gap);
        }
        let weight =
            if self.gaps[0] > 0.0 { REWARD_WEIGHT * self.gaps[1] / self.gaps[0] } else { 0.0 };
        blended.clear();
        blended.extend(
            novelty
                .iter()
                .zip(values)
                .map(|(novelty, value)| novelty + weight * (value - values[0])),
        );
    }
}
