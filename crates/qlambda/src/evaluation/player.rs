//! Plays episodes in a batch of environments. No result depends on the size of the batch.

use super::Evaluation;
use crate::{
    Ending, Error, Played, Result, Sample,
    base::{
        error::ensure,
        monitor::{Poller, Progress},
        random::Seeds,
    },
    policy::{Memory, Turn},
    task::env::Runner,
};

/// Steps after which an episode is stopped if nothing else limits it: two years of minutes.
pub(super) const DEFAULT_CAP: u64 = 1_000_000;

/// Writes the indices of an action, and gives the chance that it had.
pub(crate) type Choose<'a> = dyn FnMut(Turn, &mut [usize]) -> Result<f64> + 'a;

/// An episode so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Episode {
    pub length: u64,
    pub total_reward: f64,
}

/// When playing stops before it has all its episodes.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The user's cap on an episode's steps.
    pub max_steps: Option<u64>,
    /// The steps that all further episodes may take together.
    pub budget: u64,
    /// Playing ends once this many episodes have been stopped with no cap or time limit given.
    pub endless_episodes: usize,
    /// Such an episode is also stopped once it is longer than this one, and has earned no more.
    pub early_cutoff: Option<Episode>,
}

pub(crate) struct Player<'a> {
    pub runner: &'a mut Runner,
    pub needs_mask: bool,
    pub limits: Limits,
    /// Whether the monitor is shown each transition.
    pub reports_steps: bool,
    pub poller: Poller<'a>,
    pub progress: Progress,
}

/// Where a lane's episode stands.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Playing,
    Ended,
    Capped,
}

impl Player<'_> {
    /// Plays more episodes, until `result` has `total` or the limits allow no more.
    pub fn play(
        &mut self,
        choose: &mut Choose,
        seeds: Seeds,
        total: usize,
        result: &mut Evaluation,
    ) -> Result<()> {
        while result.returns.len() < total && self.may_begin(result) {
            let first = result.returns.len();
            let count = self.runner.lanes().min(total - first);
            let episodes = self.play_together(choose, seeds, first..first + count)?;
            for (lane, (episode, status, time)) in episodes.into_iter().enumerate() {
                let fits = status != Status::Playing && episode.length <= self.limits.budget;
                // A later lane did not know how much of the budget was left, so it plays again.
                if lane > 0 && !(fits && self.may_begin(result)) {
                    break;
                }
                self.limits.budget -= episode.length;
                if fits {
                    result.returns.push(episode.total_reward);
                    result.times.extend(time);
                    result.steps += episode.length;
                    result.capped += usize::from(status == Status::Capped);
                }
                if !fits || (status == Status::Capped && self.given_cap().is_none()) {
                    result.unfinished = Some(episode);
                }
            }
        }
        Ok(())
    }

    /// Whether `result` has had its share of episodes that never end.
    pub fn has_given_up(&self, result: &Evaluation) -> bool {
        self.given_cap().is_none() && result.capped >= self.limits.endless_episodes
    }

    fn may_begin(&self, result: &Evaluation) -> bool {
        self.limits.budget >= result.mean_length().max(1) && !self.has_given_up(result)
    }

    fn given_cap(&self) -> Option<u64> {
        self.limits.max_steps.or(self.runner.spec.max_episode_steps)
    }

    /// Each of the first lanes plays one of `numbers` to its end, however long the others take.
    /// Keeping whichever episodes finish first would favour short ones. Each comes with its time, if steps have durations.
    fn play_together(
        &mut self,
        choose: &mut Choose,
        seeds: Seeds,
        numbers: std::ops::Range<usize>,
    ) -> Result<Vec<(Episode, Status, Option<f64>)>> {
        let early_cutoff = self.limits.early_cutoff.filter(|_| self.given_cap().is_none());
        let (cap, first) = (self.given_cap().unwrap_or(DEFAULT_CAP), numbers.start);
        let is_capped = |Episode { length, total_reward }| {
            length == cap
                || early_cutoff
                    .is_some_and(|bar| length > bar.length && total_reward <= bar.total_reward)
        };
        let failure =
            |source| Error::user(format_args!("evaluation episode {}", first + 1))(source);
        let runner = &mut *self.runner;
        let lane_seeds: Vec<u64> =
            (0..runner.lanes()).map(|lane| seeds.get((first + lane) as u64)).collect();
        runner.reset(&lane_seeds).map_err(failure)?;
        ensure!(
            runner.frames.masked || !self.needs_mask,
            "this agent was trained with action masks, but the environment gives none"
        );
        let mut episodes = vec![(Episode::default(), Status::Playing, None); numbers.len()];
        let (entries, count, mut masks_before) =
            (runner.spec.spaces.entries(), runner.spec.spaces.actions.n, Vec::new());
        let (mut actions, mut before) = (vec![0; runner.lanes() * entries], Vec::new());
        let mut propensities = vec![1.0; numbers.len()];
        let mut memories = vec![Memory::default(); numbers.len()];
        for _ in 0..self.limits.budget {
            let kind = runner.restart;
            runner
                .restart(|lane, ended| ended.then_some(kind.cheapest_reset(lane_seeds[lane])))
                .map_err(failure)?;
            for (lane, action) in actions.chunks_mut(entries).enumerate() {
                match episodes.get(lane) {
                    Some((_, Status::Playing, _)) => {
                        let (observation, mask) = (runner.observation(lane), runner.mask(lane));
                        let (reward, memory) =
                            (runner.frames.steps[lane].reward, &mut memories[lane]);
                        propensities[lane] =
                            choose(Turn { observation, mask, reward, memory }, action)?
                    }
                    _ => runner.spec.spaces.first_allowed(runner.mask(lane), action),
                }
            }
            if self.reports_steps {
                masks_before.clone_from(&runner.frames.masks);
                before.clear();
                (0..episodes.len()).for_each(|lane| before.extend_from_slice(runner.frame(lane)));
            }
            runner.step(&actions).map_err(failure)?;
            for (lane, (episode, status, time)) in episodes.iter_mut().enumerate() {
                if *status != Status::Playing {
                    continue;
                }
                let (mut step, next_observation) = (runner.frames.steps[lane], runner.frame(lane));
                let duration = runner.duration(lane);
                *time = duration.map(|duration| time.unwrap_or(0.0) + duration);
                episode.length += 1;
                episode.total_reward += step.reward;
                if runner.has_ended(lane) {
                    *status = Status::Ended;
                } else if is_capped(*episode) {
                    (*status, step.ending) = (Status::Capped, Ending::Truncated);
                }
                if self.reports_steps {
                    let (width, indices) =
                        (next_observation.len(), &actions[lane * entries..][..entries]);
                    let sample = Sample {
                        observation: &before[lane * width..][..width],
                        action: runner.spec.spaces.actions.number(indices[0]),
                        reward: step.reward,
                        next_observation,
                        ending: step.ending,
                        next_mask: runner.frames.masked.then(|| runner.mask(lane)),
                    };
                    self.poller.monitor.played(
                        first + lane,
                        Played {
                            sample,
                            mask: runner
                                .frames
                                .masked
                                .then(|| &masks_before[lane * count..][..count]),
                            indices,
                            propensity: propensities[lane],
                            duration,
                        },
                    )?;
                }
            }
            if self.poller.is_due() {
                self.poller.poll(&self.progress)?;
            }
            if episodes.iter().all(|&(_, status, _)| status != Status::Playing) {
                break;
            }
        }
        Ok(episodes)
    }
}
