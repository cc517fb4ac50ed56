//! Plays whole episodes with a fixed policy, and reports their returns.

mod explaining;
mod player;
mod watching;

use player::DEFAULT_CAP;
pub(crate) use player::{Choose, Episode, Limits, Player};
use rand::RngExt;
pub use watching::{Moment, Showing};

use crate::{
    Environment, ExactReturns, Policy, Result,
    base::{
        error::ensure,
        monitor::{Monitor, Poller, Progress},
        random::{self, Seeds},
    },
    policy::{Bridge, Turn},
    task::env::Runner,
};

/// With no cap given, an evaluation ends once this many episodes have shown no end.
const MAX_ENDLESS_EPISODES: usize = 5;
const MAX_EPISODES: usize = 100_000_000;

/// The result of playing a policy.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// Each episode's sum of rewards, undiscounted.
    pub returns: Vec<f64>,
    /// Each episode's sum of durations. It is empty where steps have none.
    pub times: Vec<f64>,
    /// Episodes that were stopped at the cap on steps. They count with what they had earned.
    pub capped: usize,
    /// The steps of all the episodes in `returns`.
    pub(crate) steps: u64,
    /// The last episode that ran out of a budget, or that was stopped with no cap given.
    pub(crate) unfinished: Option<Episode>,
}

impl Evaluation {
    /// The mean of the returns.
    pub fn mean_return(&self) -> f64 {
        self.returns.iter().sum::<f64>() / self.returns.len() as f64
    }

    /// Their sample standard deviation; 0 for a single episode.
    pub fn deviation(&self) -> f64 {
        let mean = self.mean_return();
        let squares: f64 = self.returns.iter().map(|value| (value - mean) * (value - mean)).sum();
        (squares / (self.returns.len().max(2) - 1) as f64).sqrt()
    }

    /// The standard error of the mean.
    pub fn standard_error(&self) -> f64 {
        self.deviation() / (self.returns.len() as f64).sqrt()
    }

    /// The reward for each unit of time, where steps have durations.
    pub fn reward_rate(&self) -> Option<f64> {
        let time: f64 = self.times.iter().sum();
        (time > 0.0).then(|| self.returns.iter().sum::<f64>() / time)
    }

    /// Each episode's return, or `by_rate` its reward for each unit of time.
    pub(crate) fn scores(&self, by_rate: bool) -> impl Iterator<Item = f64> {
        let time = move |episode| {
            self.times.get(episode).filter(|&&time| by_rate && time > 0.0).unwrap_or(&1.0)
        };
        self.returns.iter().enumerate().map(move |(episode, total)| total / time(episode))
    }

    /// Rounded up; 0 with no episodes.
    pub(crate) fn mean_length(&self) -> u64 {
        self.steps.div_ceil(self.returns.len().max(1) as u64)
    }
}

/// What an evaluation plays.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// How many episodes.
    pub episodes: usize,
    /// Decides the episodes. They are never ones that training used.
    pub seed: u64,
    /// Steps after which an episode is stopped. By default an agent's `eval_max_steps`, or the
    /// environment's time limit, or else a million. The evaluation ends early once five episodes
    /// have reached that million.
    pub max_steps: Option<u64>,
    /// The probability of a random action, for collecting data.
    pub epsilon: f64,
}

impl Trial {
    /// This many greedy episodes from seed 0.
    pub fn of(episodes: usize) -> Self {
        Self { episodes, seed: 0, max_steps: None, epsilon: 0.0 }
    }

    /// Those of its episodes.
    pub(crate) fn seeds(&self) -> Seeds {
        Seeds::new(self.seed, "trial")
    }

    fn check(&self) -> Result<()> {
        ensure!(
            (1..=MAX_EPISODES).contains(&self.episodes),
            "an evaluation needs 1 to {MAX_EPISODES} episodes, not {}",
            self.episodes
        );
        ensure!(self.max_steps != Some(0), "an episode needs at least one step");
        ensure!(
            (0.0..=1.0).contains(&self.epsilon),
            "`epsilon` must be from 0 to 1, not {}",
            self.epsilon
        );
        Ok(())
    }
}

impl Policy {
    /// Plays in a new copy of `environment`.
    pub fn evaluate(
        &self,
        environment: &mut Environment,
        trial: Trial,
        monitor: &mut dyn Monitor,
    ) -> Result<Evaluation> {
        environment.adapt_to_policy(self);
        let mut runner = Runner::new(environment.make(1)?)?.stacked_like(self.spaces())?;
        self.evaluate_in(&mut runner, trial, monitor)
    }

    pub(crate) fn evaluate_in(
        &self,
        runner: &mut Runner,
        trial: Trial,
        monitor: &mut dyn Monitor,
    ) -> Result<Evaluation> {
        trial.check()?;
        let (spec, mut result) = (runner.spec.clone(), Evaluation::default());
        let (mut bridge, mut rng) =
            (Bridge::new(self, &spec)?, random::stream(trial.seed, "trial actions"));
        let mut best = Vec::new();
        let mut choose = |turn: Turn, indices: &mut [usize]| {
            bridge.choose(Turn { memory: turn.memory, ..turn }, indices)?;
            if trial.epsilon == 0.0 {
                return Ok(1.0);
            }
            indices.clone_into(&mut best);
            if rng.random_bool(trial.epsilon) {
                spec.spaces.draw(turn.observation, turn.mask, &mut rng, indices);
                bridge.note_action(turn.observation, indices, turn.memory);
            }
            let by_chance = trial.epsilon / spec.spaces.count_allowed(turn.observation, turn.mask);
            Ok(by_chance + (1.0 - trial.epsilon) * f64::from(*indices == best))
        };
        let limits = Limits {
            max_steps: trial.max_steps,
            budget: u64::MAX,
            endless_episodes: MAX_ENDLESS_EPISODES,
            early_cutoff: None,
        };
        let mut player = Player {
            runner,
            needs_mask: self.needs_mask(),
            limits,
            reports_steps: true,
            poller: Poller::new(monitor),
            progress: Progress { steps: self.steps(), ..Progress::default() },
        };
        player.play(&mut choose, trial.seeds(), trial.episodes, &mut result)?;
        if player.has_given_up(&result) && result.returns.len() < trial.episodes {
            player.poller.monitor.warn(&format!(
                "{MAX_ENDLESS_EPISODES} episodes had not ended after {DEFAULT_CAP} steps, so only {} were played; give a time limit or a cap on steps to play them all",
                result.returns.len()
            ));
        }
        Ok(result)
    }

    /// What the mean return of `trial` tends to, and the most that it could, if `environment` has
    /// a model that says where episodes begin.
    pub fn exact_returns(
        &self,
        environment: &mut Environment,
        trial: Trial,
        monitor: &mut dyn Monitor,
    ) -> Result<Option<ExactReturns>> {
        trial.check()?;
        if self.spaces().observations.frames().1 > 1
            || self.has_memory()
            || self.spaces().is_factored()
            || self.metadata.duration.is_some()
        {
            return Ok(None);
        }
        environment.adapt_to_policy(self);
        let (spec, model) = (environment.make(1)?.spec(), environment.model()?);
        let Some(model) = model.filter(|model| {
            !model.starts().is_empty() && model.spaces().require_same(&spec.spaces).is_ok()
        }) else {
            return Ok(None);
        };
        let steps = [trial.max_steps, spec.max_episode_steps]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(DEFAULT_CAP);
        ExactReturns::of(
            &model,
            &Bridge::new(self, &spec)?.in_model(&model, trial.epsilon)?,
            steps,
            monitor,
        )
        .map(Some)
    }
}
