//! Explores in stretches, each an episode or a part of a long one. Some seek what was seen least, and
//! the others dither around the best action. A way of exploring gets more steps while it costs no reward
//! and dithering finds nothing.

use rand::RngExt;

use super::{
    Explorer, Sampling, Situation,
    epsilon::Holds,
    payoffs::{DITHER, HOLD, Payoffs, SEEK},
};
use crate::{
    UserError,
    base::{
        actions::{allows, best_action, best_value},
        schedule::Schedule,
        state::{Added, List, stateful},
    },
    parts::replay::CountModel,
};

/// A stretch ends after this many steps, or after enough to cross a model's states four times.
const MIN_STRETCH: u64 = 1_000;
/// Until this step, seeking also counts as paying while an untried action is within reach. Later it does
/// only if there have been this many steps for each entry of the model, which may then soon be complete.
const FRONTIER_STEPS: u64 = 50_000;
const STEPS_PER_PAIR: u64 = 10;
/// The share of seeking that follows a model and not a network, with no untried action in reach and with one.
const MODEL_SHARES: [f64; 2] = [0.5, 0.9];
/// Seeking by a network's values takes this share of random actions, which break its loops.
const SEEKING_EPSILON: f64 = 0.05;
/// An entry takes a nearby level with this many times the chance of a random one, up to a limit.
const NEARBY_FACTOR: f64 = 8.0;
const MAX_NEARBY: f64 = 0.6;

pub(crate) struct Novelty {
    epsilon: Schedule,
    longest_hold: u64,
    stretches: List<Stretch>,
    payoffs: Added<Payoffs>,
    /// One for each action.
    novelty: Vec<f64>,
}

#[derive(Default)]
struct Stretch {
    mode: usize,
    /// Whether it seeks by a model of counts, and not by a network.
    uses_model: bool,
    /// Whether seeking by a network also heeds the rewards' values, and so takes a reward that it comes upon.
    heeds_rewards: bool,
    /// The chance that seeking by a model passes over an untried action.
    passing: f64,
    epsilon: f64,
    holds: Holds,
    steps: u64,
    steps_left: u64,
    total_reward: f64,
}

stateful!(Novelty; "stretches": stretches, "payoffs": payoffs);
stateful!(Stretch = Stretch::default; "mode": mode, "uses_model": uses_model, "heeds_rewards": heeds_rewards, "passing": passing, "epsilon": epsilon, "hold": holds,
    "steps": steps, "steps_left": steps_left, "total_reward": total_reward; if |stretch| stretch.mode <= SEEK && (0.0..=1.0).contains(&stretch.epsilon));

/// At times, a level near the best of a factored action's entry. Where levels are amounts, such small
/// steps show which way is better, and cost little.
fn nearby_level(epsilon: f64, at: Situation, sampling: &mut Sampling) -> Option<usize> {
    let chance = (1.0 - epsilon) * (NEARBY_FACTOR * epsilon).min(MAX_NEARBY);
    if at.entry.is_none()
        || at.values.len() <= 3
        || sampling.is_warming_up
        || !sampling.rng.random_bool(chance)
    {
        return None;
    }
    let (best, distance) = (
        best_action(at.values, at.mask),
        sampling.rng.random_range(1..=(at.values.len() as u32 / 5).max(1)) as usize,
    );
    let level = if sampling.rng.random() {
        (best + distance).min(at.values.len() - 1)
    } else {
        best.saturating_sub(distance)
    };
    allows(at.mask, level).then_some(level)
}

impl Stretch {
    /// Keeps the memory of its holds.
    fn replace(&mut self, next: Self) {
        self.holds.clear();
        *self = Self { holds: std::mem::take(&mut self.holds), ..next };
    }
}

impl Novelty {
    pub fn new(epsilon: Schedule, longest_hold: u64) -> Self {
        Self {
            epsilon,
            longest_hold,
            stretches: List::default(),
            payoffs: Added::default(),
            novelty: Vec::new(),
        }
    }

    fn begin_stretch(&mut self, at: Situation, sampling: &mut Sampling) -> Stretch {
        let (epsilon, payoffs) = (self.epsilon.at(at.step), &mut self.payoffs.0);
        let frontier = sampling.model.and_then(|model| {
            model.novelty(at.observation, &mut self.novelty);
            CountModel::steps_to_untried(best_value(&self.novelty, at.mask))
        });
        let has_frontier = frontier.is_some();
        let is_small = payoffs.has_seen_an_end
            && sampling.model.is_some_and(|model| STEPS_PER_PAIR * model.size() < at.step);
        payoffs.set_share(epsilon, has_frontier && (at.step < FRONTIER_STEPS || is_small));
        let can_seek = sampling.model.is_some() || !sampling.novelty.is_empty();
        let mode = if can_seek && payoffs.credit > 0.0 {
            SEEK
        } else if sampling.rng.random_bool(payoffs.holding_share()) {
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
        payoffs.credit = payoffs.credit.min(steps_left as f64);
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
            let stretch = self.begin_stretch(at, sampling);
            self.stretches[stream].replace(stretch);
        }
        let Stretch { mode, uses_model, heeds_rewards, passing, epsilon, holds, .. } =
            &mut self.stretches[stream];
        let hold = holds.of(at.entry);
        if !hold.is_holding()
            && let Some(level) = nearby_level(*epsilon, at, sampling)
        {
            return Ok((level, 1.0));
        }
        match (*mode, sampling.model.filter(|_| *uses_model)) {
            (SEEK, Some(model)) => {
                model.novelty(at.observation, &mut self.novelty);
                if sampling.rng.random::<f64>() < *passing {
                    CountModel::pass_over_untried(&mut self.novelty);
                }
                sampling.draw_best(&self.novelty, at.mask)
            }
            (SEEK, None) if !sampling.novelty.is_empty() => {
                self.payoffs.0.blend(at.values, sampling.novelty, &mut self.novelty);
                let values = if *heeds_rewards { &self.novelty } else { sampling.novelty };
                hold.choose(SEEKING_EPSILON, |_| 1, Situation { values, ..at }, sampling)
            }
            // A heavier tail than that of εz-greedy, since only some stretches hold.
            (HOLD, _) => hold.choose(
                *epsilon,
                |steps| self.longest_hold.min((steps * steps) as u64),
                at,
                sampling,
            ),
            _ => hold.choose(*epsilon, |_| 1, at, sampling),
        }
    }

    fn seeking_share(&self) -> f64 {
        self.payoffs.0.share
    }

    fn observe(&mut self, stream: usize, reward: f64, is_last: bool) {
        let (stretch, payoffs) = (self.stretches.of(stream), &mut self.payoffs.0);
        payoffs.credit += payoffs.share - f64::from(stretch.mode == SEEK);
        payoffs.has_seen_an_end |= is_last;
        (stretch.total_reward, stretch.steps) = (stretch.total_reward + reward, stretch.steps + 1);
        stretch.steps_left = stretch.steps_left.saturating_sub(1);
        if is_last || stretch.steps_left == 0 {
            payoffs.add(stretch.mode, stretch.total_reward, stretch.steps);
        }
    }

    fn reset(&mut self, stream: usize) {
        self.stretches.of(stream).replace(Stretch::default());
    }
}
