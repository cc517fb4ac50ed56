//! Measures what each candidate policy really earns, in training episodes that take no random action.

use crate::{
    base::state::{Added, List, stateful},
    parts::{replay::Record, returns::TaskStats},
};

/// The share of steps that trials take: among the usual candidates, and between the two of factored actions.
pub(super) const SHARES: [f64; 2] = [0.3, 0.1];
/// Where episodes are usually longer than this or never end, trials compare rates over stretches.
const MAX_USUAL_LENGTH: f64 = 5_000.0;
/// The steps of such a stretch, and how many of them are not scored since the last policy still shows.
const STRETCH: u64 = 2_000;
const BURN_IN: u64 = 500;
/// A trial at step t weighs t to this power, so that about the last fifth of training counts.
const RECENCY: i32 = 4;
/// A candidate that may be the best gets this many times the steps of one that is not.
const CONTENDER_WEIGHT: f64 = 8.0;

pub(super) struct Trials {
    share: f64,
    /// A candidate that never changes, so that its old trials count as much as new ones.
    pub fixed: Option<usize>,
    scores: List<Score>,
    slots: List<Slot>,
    /// The steps that trials are owed.
    credit: f64,
    scored_at: u64,
    /// Whether the scores are of whole episodes.
    are_whole: bool,
    /// Whether they are for each unit of time.
    are_rates: Added<bool>,
}

/// The fading moments of a candidate's returns.
#[derive(Clone, Copy, Default)]
struct Score {
    weight: f64,
    mean: f64,
    squared_deviations: f64,
    /// The steps that it has had, each over its weight at the time. The least goes next.
    turns: f64,
    last_length: u64,
}

/// The steps of a stream that are one trial, or none.
#[derive(Default)]
struct Slot {
    candidate: Option<usize>,
    is_whole: bool,
    steps: u64,
    limit: u64,
    total_reward: f64,
    /// The time in which that was earned, if the score is a rate.
    time: Option<f64>,
}

stateful!(Trials; "scores": scores, "slots": slots, "credit": credit, "scored_at": scored_at, "are_whole": are_whole, "are_rates": are_rates;
    if |trials| trials.slots.iter().all(|slot| slot.candidate < Some(trials.scores.len())));
stateful!(Score; "weight": weight, "mean": mean, "squared_deviations": squared_deviations, "turns": turns, "last_length": last_length);
stateful!(Slot = Slot::default; "candidate": candidate, "is_whole": is_whole, "steps": steps, "limit": limit, "total_reward": total_reward, "time": time);

impl Trials {
    pub fn new(candidates: usize, share: f64) -> Self {
        let scores = List(vec![Score::default(); candidates]);
        Self {
            share,
            fixed: None,
            scores,
            slots: List::default(),
            credit: 0.0,
            scored_at: 0,
            are_whole: false,
            are_rates: Added(false),
        }
    }

    /// The candidate that is on trial in a stream.
    pub fn candidate(&self, stream: usize) -> Option<usize> {
        self.slots.get(stream)?.candidate
    }

    pub fn is_between_slots(&self, stream: usize) -> bool {
        self.slots.get(stream).is_none_or(|slot| slot.limit == 0)
    }

    /// The streams in which a candidate is on trial.
    pub fn running(&self, candidate: usize) -> usize {
        self.slots.iter().filter(|slot| slot.candidate == Some(candidate)).count()
    }

    /// How many trials a candidate's score is worth.
    pub fn weight(&self, candidate: usize) -> f64 {
        self.scores[candidate].weight
    }

    /// Begins a slot if a stream is in none, and says whether that is a trial. Only the first
    /// `candidates` take part.
    pub fn begin(
        &mut self,
        stream: usize,
        candidates: usize,
        leader: usize,
        stats: &TaskStats,
    ) -> bool {
        if self.slots.of(stream).limit > 0 {
            return false;
        }
        let is_whole = stats.episodes > 0 && stats.usual_length <= MAX_USUAL_LENGTH;
        let is_due = self.credit > 0.0
            && candidates > 1
            && stats.has_signal()
            && (!is_whole || stats.is_at_start(stream));
        let by_turns =
            |a: &usize, b: &usize| self.scores[*a].turns.total_cmp(&self.scores[*b].turns);
        let candidate = (0..candidates).min_by(by_turns).filter(|_| is_due);
        if let Some(candidate) = candidate {
            let is_contender = self.lead(leader, candidate).is_none_or(|lead| lead < 2.0);
            let score = &mut self.scores[candidate];
            let length = if score.last_length > 0 {
                score.last_length as f64
            } else {
                stats.usual_length.max(1.0)
            };
            score.turns += length / if is_contender { CONTENDER_WEIGHT } else { 1.0 };
        }
        self.start(stream, candidate, is_whole, stats);
        self.credit = self.credit.min(self.slots[stream].limit as f64);
        candidate.is_some()
    }

    /// Begins a slot for a candidate of the caller's choice, or for none. Episodes are taken to end until one has dragged on.
    pub fn begin_for(&mut self, stream: usize, candidate: Option<usize>, stats: &TaskStats) {
        let is_at_start = stats.is_at_start(stream);
        let is_whole =
            if stats.episodes > 0 { stats.usual_length <= MAX_USUAL_LENGTH } else { is_at_start };
        self.start(stream, candidate.filter(|_| is_at_start || !is_whole), is_whole, stats);
    }

    fn start(
        &mut self,
        stream: usize,
        candidate: Option<usize>,
        is_whole: bool,
        stats: &TaskStats,
    ) {
        let limit = if is_whole { STRETCH.max(4 * stats.usual_length as u64) } else { STRETCH };
        *self.slots.of(stream) = Slot {
            candidate,
            is_whole,
            limit,
            time: stats.is_judged_by_rate().then_some(0.0),
            ..Slot::default()
        };
    }

    /// Counts a step, and says whether it completed a trial.
    pub fn observe(
        &mut self,
        stream: usize,
        Record { reward, duration, last: is_last, .. }: Record,
        step: u64,
    ) -> bool {
        let slot = self.slots.of(stream);
        self.credit += self.share - f64::from(slot.candidate.is_some());
        slot.steps += 1;
        if slot.is_whole || slot.steps > BURN_IN {
            slot.total_reward += reward;
            slot.time.iter_mut().for_each(|time| *time += duration);
        }
        (is_last || slot.steps >= slot.limit) && self.finish(stream, step)
    }

    /// Ends a stream's slot, and says whether that completed a trial.
    pub fn finish(&mut self, stream: usize, step: u64) -> bool {
        let slot = self.slots.of(stream);
        let Slot { candidate, is_whole, steps, limit, total_reward, time } = std::mem::take(slot);
        let Some(candidate) =
            candidate.filter(|_| (is_whole || steps == limit) && time != Some(0.0))
        else {
            return false;
        };
        let is_comparable = (std::mem::replace(&mut self.are_whole, is_whole) == is_whole)
            & (std::mem::replace(&mut self.are_rates.0, time.is_some()) == time.is_some());
        let age = std::mem::replace(&mut self.scored_at, step) as f64 / step as f64;
        let kept = if is_comparable { (0..RECENCY).fold(1.0, |kept, _| kept * age) } else { 0.0 };
        for (candidate, score) in self.scores.iter_mut().enumerate() {
            let kept = if self.fixed == Some(candidate) { f64::from(is_comparable) } else { kept };
            (score.weight, score.squared_deviations) =
                (kept * score.weight, kept * score.squared_deviations);
        }
        let Score { weight, mean, squared_deviations, last_length, .. } =
            &mut self.scores[candidate];
        let deviation = total_reward / time.unwrap_or(1.0) - *mean;
        *squared_deviations += deviation * deviation * *weight / (*weight + 1.0);
        *weight += 1.0;
        (*mean, *last_length) = (*mean + deviation / *weight, steps);
        true
    }

    /// Makes the rest of a stream's slot no trial.
    pub fn withdraw(&mut self, stream: usize) {
        self.slots.of(stream).candidate = None;
    }

    pub fn abandon(&mut self, stream: usize) {
        *self.slots.of(stream) = Slot::default();
    }

    /// By how many standard errors one candidate has earned more than another, if both were tried.
    pub fn lead(&self, one: usize, other: usize) -> Option<f64> {
        let total = |part: fn(&Score) -> f64| self.scores.iter().map(part).sum::<f64>();
        let freedom = total(|score| score.weight * score.weight / (score.weight + 1.0));
        let pooled = total(|score| score.squared_deviations) / freedom;
        // A few trials say little of their own variance, so that of all candidates counts as two more.
        let squared_error = |score: Score| {
            (score.squared_deviations + 2.0 * pooled) / (score.weight + 1.0) / score.weight
        };
        let [one, other] = [self.scores[one], self.scores[other]];
        // Means of equal returns may differ by rounding.
        let error = (squared_error(one) + squared_error(other)).sqrt()
            + 1e-12 * one.mean.abs()
            + f64::MIN_POSITIVE;
        (one.weight > 0.0 && other.weight > 0.0).then(|| (one.mean - other.mean) / error)
    }
}
