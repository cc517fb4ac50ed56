//! Adds up the rewards of training episodes.

use std::collections::VecDeque;

use super::trend::Trend;
pub(super) use crate::evaluation::Episode;
use crate::{
    Step,
    base::state::{Added, List, stateful},
};

const RECENT_EPISODES: usize = 100;

pub(super) struct EpisodeStats {
    /// One for each stream.
    running: List<Episode>,
    recent_returns: VecDeque<f64>,
    pub episodes: u64,
    pub worst_return: Option<f64>,
    /// The steps of the longest episode.
    pub longest: u64,
    pub trend: Added<Trend>,
}

stateful!(EpisodeStats; "running": running, "recent_returns": recent_returns, "ended": episodes, "worst_return": worst_return, "longest": longest, "trend": trend);
stateful!(Episode = Episode::default; "total_reward": total_reward, "length": length);

impl EpisodeStats {
    pub fn new() -> Self {
        Self {
            running: List::default(),
            recent_returns: VecDeque::with_capacity(RECENT_EPISODES),
            episodes: 0,
            worst_return: None,
            longest: 0,
            trend: Added::default(),
        }
    }

    /// Counts a step, and gives the episode if the step ended it.
    pub fn add(&mut self, stream: usize, step: Step, steps: u64) -> Option<Episode> {
        let episode = self.running.of(stream);
        episode.total_reward += step.reward;
        episode.length += 1;
        if !step.ending.ends_episode() {
            return None;
        }
        let episode = std::mem::take(episode);
        self.close(episode, steps);
        Some(episode)
    }

    /// Counts an episode that has ended.
    pub fn close(&mut self, episode: Episode, steps: u64) {
        self.trend.0.add(steps, episode.total_reward);
        if self.recent_returns.len() == RECENT_EPISODES {
            self.recent_returns.pop_front();
        }
        self.recent_returns.push_back(episode.total_reward);
        self.episodes += 1;
        self.worst_return = Some(episode.total_reward.min(self.worst_return.unwrap_or(f64::MAX)));
        self.longest = self.longest.max(episode.length);
    }

    pub fn last_return(&self) -> Option<f64> {
        self.recent_returns.back().copied()
    }

    /// Drops an episode that will never end, so that no partial return is reported.
    pub fn abandon(&mut self, stream: usize) {
        if let Some(episode) = self.running.get_mut(stream) {
            *episode = Episode::default();
        }
    }

    pub fn recent_return(&self) -> Option<f64> {
        let count = self.recent_returns.len();
        (count > 0).then(|| self.recent_returns.iter().sum::<f64>() / count as f64)
    }
}
