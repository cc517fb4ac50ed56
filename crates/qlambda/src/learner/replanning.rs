//! Keeps the plans of a model of counts up to date, at a bounded cost for each step.

use crate::{
    base::state::stateful,
    parts::{
        replay::{CountModel, Transition},
        returns::TaskStats,
    },
};

/// Each plan goes on from the last, so a few sweeps are enough unless the last was long ago.
const SWEEPS: [u64; 2] = [30, 2_000];
const BACKUPS_PER_STEP: u64 = 100;
const MIN_STEPS_BETWEEN_PLANS: u64 = 20;
/// These keep the planning of a policy to a fraction of a second, beyond its first sweeps.
const MAX_FINAL_BACKUPS: u64 = 100_000_000;
const FINAL_SWEEPS: [u64; 2] = [100, 50_000];
/// Under `gamma = "auto"`, the first of these whose horizon is half again as long as the longest episode.
/// Planning has no noise that a long horizon would add up, so only its sweeps set a limit.
const TABLE_DISCOUNTS: [f64; 3] = [0.997, 0.999, 0.9997];

#[derive(Clone)]
pub(crate) struct Replanning {
    pub model: CountModel,
    chooses_gamma: bool,
    centers_rewards: bool,
    planned_at: u64,
    has_new_pairs: bool,
}

stateful!(Replanning; "model": model, "planned_at": planned_at, "has_new_pairs": has_new_pairs);

impl Replanning {
    /// With no `gamma`, it chooses its own.
    pub fn new(width: usize, actions: usize, gamma: Option<f64>, centers_rewards: bool) -> Self {
        Self {
            model: CountModel::new(width, actions, gamma.unwrap_or(TABLE_DISCOUNTS[0])),
            chooses_gamma: gamma.is_none(),
            centers_rewards: centers_rewards && gamma < Some(1.0),
            planned_at: 0,
            has_new_pairs: false,
        }
    }

    /// Counts a transition, and says whether it then planned.
    pub fn push(&mut self, transition: Transition, step: u64, stats: &TaskStats) -> bool {
        self.model.set_discount(self.model.gamma, self.time_unit(stats));
        self.has_new_pairs |= self.model.count(transition, 1, true);
        // Waiting in proportion to the model's size bounds the cost of planning for each step.
        let least = MIN_STEPS_BETWEEN_PLANS.max(self.model.size() / 8);
        let wait = if self.has_new_pairs { least } else { (step / 20).clamp(least, 20 * least) };
        if step < self.planned_at.saturating_add(wait) {
            return false;
        }
        self.recenter(stats);
        if self.chooses_gamma {
            let covers = |gamma: &f64| 1.5 * stats.longest as f64 * (1.0 - gamma) <= 1.0;
            let gamma = TABLE_DISCOUNTS.into_iter().find(covers).unwrap_or(TABLE_DISCOUNTS[2]);
            self.model.set_discount(gamma, self.time_unit(stats));
        }
        self.model
            .plan((wait * BACKUPS_PER_STEP / self.model.size()).clamp(SWEEPS[0], SWEEPS[1]), 1e-9);
        self.model.plan_novelty();
        (self.planned_at, self.has_new_pairs) = (step, false);
        true
    }

    fn time_unit(&self, stats: &TaskStats) -> Option<f64> {
        stats.durations.map(|_| if self.chooses_gamma { stats.usual_duration() } else { 1.0 })
    }

    fn recenter(&mut self, stats: &TaskStats) {
        let model = &mut self.model;
        if self.centers_rewards {
            match (stats.terminations, stats.has_one_length()) {
                // A goal that only truncates is worth 0, so the steps to it must keep their cost.
                (0, _) if stats.lengths_differ() && model.has_ends() => model.recenter(0.0, true),
                // Planning moves this centre to the best rate.
                (0, _) if model.is_centered() => {}
                (0, _) => model.recenter(stats.rewards.mean, false),
                (_, true) => model.recenter(stats.rewards.mean, model.is_centered()),
                (_, false) => model.recenter(0.0, true),
            }
        }
    }

    /// A copy that is planned until it settles, so that later learning is the same without it.
    pub fn settled(&self, stats: &TaskStats) -> CountModel {
        let mut copy = self.clone();
        copy.recenter(stats);
        let sweeps = MAX_FINAL_BACKUPS / (copy.model.size() + 1);
        copy.model.plan(sweeps.clamp(FINAL_SWEEPS[0], FINAL_SWEEPS[1]), 1e-11);
        copy.model
    }
}
