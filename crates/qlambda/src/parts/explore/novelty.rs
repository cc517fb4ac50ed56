//! Explores in stretches, each an episode or a part of a long one. Some seek what was seen least, and
//! the others dither around the best action. A way of exploring gets more steps while it costs no reward.

use rand::RngExt;

use super::{Explorer, Sampling, Situation, epsilon::Hold};
use crate::{
    UserError,
    base::{
        actions::best_value,
        schedule::Schedule,
        state::{Added, List, stateful},
    },
    parts::replay::CountModel,
};

/// A stretch ends after this many steps, or after enough to cross a model's states four times.
const MIN_STRETCH: u64 = 1_000;
/// The newest stretch's share of the mean return of its mode.
const RETURN_RATE: f64 = 0.1;
/// A mode pays if it earns no less than dithering does, within this share of the range of all returns.
const TOLERANCE: f64 = 0.02;
/// A mode's share is multiplied by the first while it pays, and by the second where it costs and no
/// reset ever undoes what it did.
const FACTORS: [f64; 2] = [3.0, 0.25];
/// Before those factors, seeking has the share ε of steps, and holding this share of the other stretches.
const HOLDING_SHARE: f64 = 0.15;
const MAX_SEEKING: f64 = 0.8;
/// Until this step, seeking also counts as paying while an untried action is within reach. Later it does
/// only if there have been this many steps for each entry of the model, which may then soon be complete.
const FRONTIER_STEPS: u64 = 50_000;
const STEPS_PER_PAIR: u64 = 10;
/// The share of seeking that follows a model and not a network, with no untried action in reach and with one.
const MODEL_SHARES: [f64; 2] = [0.5, 0.9];
/// Seeking by a network's values takes this share of random actions, which break its loops.
const SEEKING_EPSILON: f64 = 0.05;
/// In half of its stretches it also heeds the rewards' values, with this weight on their usual gaps, so
/// that it takes a reward that it comes upon.
const REWARD_WEIGHT: f64 = 0.2;
const GAP_RATE: f64 = 1e-3;

/// The modes of a stretch.
const DITHER: usize = 0;
const HOLD: usize = 1;
const SEEK: usize = 2;

pub(crate) struct Novelty {
    epsilon: Schedule,
    longest_hold: u64,
    stretches: List<Stretch>,
    tally: Added<Tally>,
    /// One for each action.
    novelty: Vec<f64>,
}

#[derive(Default)]
struct Stretch {
    mode: usize,
    /// Whether it seeks by a model of counts, and not by a network.
    uses_model: bool,
    heeds_rewards: bool,
    /// The chance that it then passes over an untried action.
    passing: f64,
    epsilon: f64,
    hold: Hold,
    steps_left: u64,
    total_reward: f64,
}

struct Tally {
    /// The fading mean return of each mode, or NaN before its first stretch.
    returns: Vec<f64>,
    /// The lowest and the highest return of any stretch.
    range: Vec<f64>,
    /// The fading mean spread of the actions' values: those of the rewards, and those of novelty.
    gaps: Vec<f64>,
    /// The steps that seeking is owed. Counting steps keeps its long episodes from crowding out short ones.
    credit: f64,
    /// The share of steps that it earns.
    share: f64,
    has_seen_an_end: bool,
}

stateful!(Novelty; "stretches": stretches, "tally": tally);
stateful!(Stretch = Stretch::default; "mode": mode, "uses_model": uses_model, "heeds_rewards": heeds_rewards, "passing": passing, "epsilon": epsilon, "hold": hold,
    "steps_left": steps_left, "total_reward": total_reward; if |stretch| stretch.mode <= SEEK && (0.0..=1.0).contains(&stretch.epsilon));
stateful!(Tally; "returns": returns, "range": range, "gaps": gaps, "credit": credit, "share": share, "has_seen_an_end": has_seen_an_end);

impl Tally {
    fn pays(&self, mode: usize) -> bool {
        let shortfall = self.returns[DITHER] - self.returns[mode];
        shortfall.is_nan() || shortfall <= TOLERANCE * (self.range[1] - self.range[0])
    }

    fn factor(&self, pays: bool) -> f64 {
        match (pays, self.has_seen_an_end) {
            (true, _) => FACTORS[0],
            (false, true) => 1.0,
            (false, false) => FACTORS[1],
        }
    }

    /// Writes the values of novelty, plus the rewards' `values` on a like scale.
    fn blend(&mut self, values: &[f64], novelty: &[f64], blended: &mut Vec<f64>) {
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

impl Novelty {
    pub fn new(epsilon: Schedule, longest_hold: u64) -> Self {
        let tally = Tally {
            returns: vec![f64::NAN; 3],
            range: vec![f64::MAX, f64::MIN],
            gaps: vec![0.0; 2],
            credit: 0.0,
            share: 0.0,
            has_seen_an_end: false,
        };
        Self {
            epsilon,
            longest_hold,
            stretches: List::default(),
            tally: Added(tally),
            novelty: Vec::new(),
        }
    }

    fn begin_stretch(&mut self, at: Situation, sampling: &mut Sampling) -> Stretch {
        let (epsilon, tally) = (self.epsilon.at(at.step), &mut self.tally.0);
        let frontier = sampling.model.and_then(|model| {
            model.novelty(at.observation, &mut self.novelty);
            CountModel::steps_to_untried(best_value(&self.novelty, at.mask))
        });
        let has_frontier = frontier.is_some();
        let is_small = tally.has_seen_an_end
            && sampling.model.is_some_and(|model| STEPS_PER_PAIR * model.size() < at.step);
        let factor = tally
            .factor(tally.pays(SEEK) || (has_frontier && (at.step < FRONTIER_STEPS || is_small)));
        tally.share = (factor * epsilon).min(MAX_SEEKING);
        let can_seek = sampling.model.is_some() || !sampling.novelty.is_empty();
        let mode = if can_seek && tally.credit > 0.0 {
            SEEK
        } else if sampling.rng.random_bool(HOLDING_SHARE * tally.factor(tally.pays(HOLD))) {
            HOLD
        } else {
            DITHER
        };
        let uses_model = sampling.novelty.is_empty()
            || sampling.rng.random_bool(MODEL_SHARES[usize::from(has_frontier)]);
        // Stretches that hardly dither go far along the best path, and the others test its alternatives.
        // The mean of this factor is 1.
        let drawn: f64 = sampling.rng.random();
        let spread = 3.0 * drawn * drawn;
        let steps_left = MIN_STRETCH.max(4 * sampling.model.map_or(0, CountModel::states) as u64);
        tally.credit = tally.credit.min(steps_left as f64);
        // Always trying the nearest untried action would take steps in proportion to the square of a
        // chain's length. So a stretch goes on past them, by up to as far as it had to come.
        let passing =
            frontier.map_or(0.0, |steps| 1.0 - 1.0 / (1.0 + steps * sampling.rng.random::<f64>()));
        Stretch {
            mode,
            uses_model,
            heeds_rewards: sampling.rng.random(),
            passing,
            epsilon: (spread * epsilon).min(1.0),
            steps_left,
            ..Stretch::default()
        }
    }
}

impl Explorer for Novelty {
    fn epsilon(&self, step: u64) -> Option<f64> {
        Some(self.epsilon.at(step))
    }

    fn choose(
        &mut self,
        stream: usize,
        at: Situation,
        sampling: &mut Sampling,
    ) -> Result<(usize, f64), UserError> {
        if self.stretches.of(stream).steps_left == 0 {
            self.stretches[stream] = self.begin_stretch(at, sampling);
        }
        let Stretch { mode, uses_model, heeds_rewards, passing, epsilon, hold, .. } =
            &mut self.stretches[stream];
        match (*mode, sampling.model.filter(|_| *uses_model)) {
            (SEEK, Some(model)) => {
                model.novelty(at.observation, &mut self.novelty);
                if sampling.rng.random::<f64>() < *passing {
                    CountModel::pass_over_untried(&mut self.novelty);
                }
                sampling.draw_best(&self.novelty, at.mask)
            }
            (SEEK, None) if !sampling.novelty.is_empty() => {
                self.tally.0.blend(at.values, sampling.novelty, &mut self.novelty);
                let values = if *heeds_rewards { &self.novelty } else { sampling.novelty };
                hold.choose(SEEKING_EPSILON, |_| 1, Situation { values, ..at }, sampling)
            }
            // Few stretches hold, so their holds have a heavier tail than those of εz-greedy.
            (HOLD, _) => hold.choose(
                *epsilon,
                |steps| self.longest_hold.min((steps * steps) as u64),
                at,
                sampling,
            ),
            _ => hold.choose(*epsilon, |_| 1, at, sampling),
        }
    }

    fn observe(&mut self, stream: usize, reward: f64, is_last: bool) {
        let (stretch, tally) = (self.stretches.of(stream), &mut self.tally.0);
        tally.credit += tally.share - f64::from(stretch.mode == SEEK);
        tally.has_seen_an_end |= is_last;
        stretch.total_reward += reward;
        stretch.steps_left = stretch.steps_left.saturating_sub(1);
        if is_last || stretch.steps_left == 0 {
            (tally.range[0], tally.range[1]) = (
                tally.range[0].min(stretch.total_reward),
                tally.range[1].max(stretch.total_reward),
            );
            let mean = &mut tally.returns[stretch.mode];
            *mean = if mean.is_nan() {
                stretch.total_reward
            } else {
                *mean + RETURN_RATE * (stretch.total_reward - *mean)
            };
        }
    }

    fn reset(&mut self, stream: usize) {
        *self.stretches.of(stream) = Stretch::default();
    }
}
