//! What experience has shown of a task's rewards and episodes.

use crate::{
    Ending, Step,
    base::{
        moments::Moments,
        state::{List, stateful},
    },
};

/// The newest episode's share of the usual length.
const LENGTH_RATE: f64 = 0.1;
/// The usual duration is the mean over this many steps, and then stays, so that discounts do.
const STEPS_THAT_SET_TIME: u64 = 1_000;

#[derive(Default)]
pub(crate) struct TaskStats {
    pub rewards: Moments,
    pub lowest_reward: f64,
    pub highest_reward: f64,
    /// Steps after which nothing more was earned.
    pub terminations: u64,
    has_lives: bool,
    /// Episodes that have ended, by termination or truncation.
    pub episodes: u64,
    /// The steps of the shortest of those.
    shortest: u64,
    /// The steps of the longest episode, ended or not.
    pub longest: u64,
    /// A fading mean of the lengths of episodes that have ended.
    pub usual_length: f64,
    /// The steps of each stream's episode so far.
    running: List<u64>,
    /// `None` where steps have no durations.
    pub durations: Option<Durations>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Durations {
    moments: Moments,
    pub shortest: f64,
    pub longest: f64,
}

stateful!(Durations = Durations::default; "moments": moments, "shortest": shortest, "longest": longest);

stateful!(TaskStats; "rewards": rewards, "lowest_reward": lowest_reward, "highest_reward": highest_reward,
    "terminations": terminations, "has_lives": has_lives, "episodes": episodes, "shortest": shortest,
    "longest": longest, "usual_length": usual_length, "running": running, "durations": durations);

impl TaskStats {
    #[inline]
    pub fn add(&mut self, stream: usize, Step { reward, ending }: Step) {
        let [low, high] = if self.rewards.count == 0 {
            [reward; 2]
        } else {
            [self.lowest_reward, self.highest_reward]
        };
        (self.lowest_reward, self.highest_reward) = (low.min(reward), high.max(reward));
        self.rewards.add(reward);
        let length = self.running.of(stream);
        *length += 1;
        self.longest = self.longest.max(*length);
        self.terminations += u64::from(ending.discount(1.0) == 0.0);
        self.has_lives |= ending == Ending::LifeLost;
        if ending.ends_episode() {
            self.end_episode(stream);
        }
    }

    pub fn add_duration(&mut self, duration: f64) {
        let Durations { moments, shortest, longest } =
            self.durations.get_or_insert(Durations { shortest: duration, ..Durations::default() });
        (*shortest, *longest) = (shortest.min(duration), longest.max(duration));
        if moments.count < STEPS_THAT_SET_TIME || moments.mean == 0.0 {
            moments.add(duration);
        }
    }

    /// The time that a step usually takes.
    pub fn usual_duration(&self) -> f64 {
        self.durations
            .map(|durations| durations.moments.mean)
            .filter(|&mean| mean > 0.0)
            .unwrap_or(1.0)
    }

    /// Whether the usual duration has just settled.
    pub fn has_set_time(&self) -> bool {
        self.durations.is_some() && self.rewards.count == STEPS_THAT_SET_TIME
    }

    /// Whether steps have durations and nothing ends the task, so that what counts is the reward for each unit of time.
    pub fn is_judged_by_rate(&self) -> bool {
        self.durations.is_some() && self.terminations == 0
    }

    pub fn end_episode(&mut self, stream: usize) {
        let length = std::mem::take(self.running.of(stream));
        self.shortest = if self.episodes == 0 { length } else { self.shortest.min(length) };
        self.episodes += 1;
        let share = LENGTH_RATE.max(1.0 / self.episodes as f64);
        self.usual_length += share * (length as f64 - self.usual_length);
    }

    pub fn abandon(&mut self, stream: usize) {
        *self.running.of(stream) = 0;
    }

    pub fn is_at_start(&self, stream: usize) -> bool {
        self.running.get(stream).is_none_or(|&length| length == 0)
    }

    /// Whether all episodes terminate, and after the same number of steps. A constant in the
    /// rewards then adds the same to every policy's return, unless durations discount it.
    pub fn has_one_length(&self) -> bool {
        self.terminations == self.episodes
            && self.episodes > 1
            && !self.lengths_differ()
            && self.durations.is_none()
    }

    pub fn lengths_differ(&self) -> bool {
        self.has_lives || (self.episodes > 0 && self.shortest < self.longest)
    }

    /// Whether anything so far can tell one policy from another.
    pub fn has_signal(&self) -> bool {
        let lengths_count = self.terminations > 0 && !self.has_one_length();
        let times_count =
            self.durations.is_some_and(|durations| durations.shortest < durations.longest);
        self.rewards.squared_deviations > 0.0
            || ((lengths_count || times_count) && self.rewards.mean != 0.0)
    }
}
