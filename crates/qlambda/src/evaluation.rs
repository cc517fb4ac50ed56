//! Plays whole episodes greedily, and reports their returns.

use crate::{
    Environment, Error, Policy, Result,
    behaviour::best_action,
    env::{Runner, first_allowed},
    error::ensure,
    monitor::{Monitor, Progress, Pulse},
    plan::EVALUATION_CAP,
    random::Seeds,
};

const MAX_EPISODES: usize = 100_000_000;

/// The result of playing a policy.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// Each episode's sum of rewards, undiscounted.
    pub returns: Vec<f64>,
    /// Episodes that were stopped at the cap on steps. They count with what they had earned.
    pub capped: usize,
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
}

/// What an evaluation plays.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// How many episodes.
    pub episodes: usize,
    /// Decides the episodes. They are never ones that training used.
    pub seed: u64,
    /// Steps after which an episode is stopped. By default the agent's `eval_max_steps`, or for
    /// a policy the environment's time limit or else 10,000.
    pub max_steps: Option<u64>,
}

impl Trial {
    /// This many episodes from seed 0.
    pub fn of(episodes: usize) -> Self {
        Self { episodes, seed: 0, max_steps: None }
    }
}

/// Writes the action values of a batch of observations.
type Predict<'a> = dyn FnMut(&[f32], &mut Vec<f64>) -> Result<()> + 'a;

/// Plays episodes of one family of seeds, and adds them up.
pub(crate) struct Player<'a> {
    pub runner: &'a mut Runner,
    pub values: &'a mut Predict<'a>,
    pub needs_mask: bool,
    pub max_steps: u64,
    pub pulse: Pulse<'a>,
    pub progress: Progress,
}

impl Player<'_> {
    /// Plays more episodes, until `result` has `total`.
    pub fn play(&mut self, seeds: Seeds, total: usize, result: &mut Evaluation) -> Result<()> {
        while result.returns.len() < total {
            self.play_wave(seeds, self.runner.lanes().min(total - result.returns.len()), result)?;
        }
        Ok(())
    }

    /// Each of the first `counted` lanes plays one episode to its end, however long the others
    /// take. Keeping whichever episodes finish first would favour short ones.
    fn play_wave(&mut self, seeds: Seeds, counted: usize, result: &mut Evaluation) -> Result<()> {
        let (runner, first) = (&mut *self.runner, result.returns.len());
        let failure =
            |source| Error::user(format_args!("evaluation episode {}", first + 1))(source);
        let lane_seeds: Vec<u64> =
            (0..runner.lanes()).map(|lane| seeds.get((first + lane) as u64)).collect();
        runner.reset(&lane_seeds).map_err(failure)?;
        ensure!(
            runner.frames.masked || !self.needs_mask,
            "this agent was trained with action masks, but the environment gives none"
        );
        let mut playing: Vec<bool> = (0..runner.lanes()).map(|lane| lane < counted).collect();
        let (mut returns, mut actions, mut values) =
            (vec![0.0; counted], vec![0; playing.len()], Vec::new());
        for _ in 0..self.max_steps {
            runner.restart(|lane, ended| ended.then_some(lane_seeds[lane])).map_err(failure)?;
            (self.values)(&runner.frames.observations, &mut values)?;
            for (lane, values) in values.chunks_exact(runner.spec.spaces.actions.n).enumerate() {
                let mask = runner.mask(lane);
                actions[lane] = if playing[lane] {
                    best_action(values, Some(mask))
                } else {
                    first_allowed(mask)
                };
            }
            runner.step(&actions).map_err(failure)?;
            for (lane, playing) in playing.iter_mut().enumerate().filter(|(_, playing)| **playing) {
                returns[lane] += runner.frames.steps[lane].reward;
                *playing = !runner.has_ended(lane);
            }
            if self.pulse.is_due() {
                self.pulse.poll(&self.progress)?;
            }
            if !playing.contains(&true) {
                break;
            }
        }
        result.capped += playing.iter().filter(|&&playing| playing).count();
        result.returns.extend(returns);
        Ok(())
    }
}

impl Policy {
    /// Plays greedily in a new copy of `environment`.
    pub fn evaluate(
        &self,
        mut environment: Environment,
        trial: Trial,
        monitor: &mut dyn Monitor,
    ) -> Result<Evaluation> {
        self.evaluate_in(&mut Runner::new(environment.make(1)?)?, trial, monitor)
    }

    pub(crate) fn evaluate_in(
        &self,
        runner: &mut Runner,
        trial: Trial,
        monitor: &mut dyn Monitor,
    ) -> Result<Evaluation> {
        ensure!(
            (1..=MAX_EPISODES).contains(&trial.episodes),
            "an evaluation needs 1 to {MAX_EPISODES} episodes, not {}",
            trial.episodes
        );
        ensure!(trial.max_steps != Some(0), "an episode needs at least one step");
        self.require_action_values()?;
        self.spaces().require_same(&runner.spec.spaces)?;
        let (mut actor, mut result) = (self.actor(), Evaluation::default());
        let mut player = Player {
            max_steps: trial.max_steps.or(runner.spec.max_episode_steps).unwrap_or(EVALUATION_CAP),
            runner,
            values: &mut |observations, values| {
                actor.q_values(observations).map(|found| found.clone_into(values))
            },
            needs_mask: self.needs_mask(),
            pulse: Pulse::new(monitor),
            progress: Progress { steps: self.steps(), ..Progress::default() },
        };
        player.play(Seeds::new(trial.seed, "trial"), trial.episodes, &mut result)?;
        Ok(result)
    }
}
