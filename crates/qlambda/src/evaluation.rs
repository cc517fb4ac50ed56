//! Plays whole episodes with a fixed policy, and reports their returns.

use rand::RngExt;

use crate::{
    Environment, Error, ExactReturns, Policy, Result, Sample,
    behaviour::uniform,
    env::{Runner, first_allowed},
    error::ensure,
    monitor::{Monitor, Progress, Pulse},
    policy::Bridge,
    random::{self, Seeds, pick},
};

/// Steps after which an episode is stopped, if nothing else limits it.
const DEFAULT_CAP: u64 = 10_000;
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
    /// Steps after which an episode is stopped. By default an agent's `eval_max_steps`, or the
    /// environment's time limit, or else 10,000.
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

/// Gives the index of the action for an observation and its mask.
type Choose<'a> = dyn FnMut(&[f32], &[bool]) -> Result<usize> + 'a;

/// Plays episodes of one family of seeds, and adds them up.
pub(crate) struct Player<'a> {
    pub runner: &'a mut Runner,
    pub choose: &'a mut Choose<'a>,
    pub needs_mask: bool,
    pub max_steps: Option<u64>,
    /// Whether the monitor is shown each transition.
    pub reports_steps: bool,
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
        let (mut returns, mut actions, mut before) =
            (vec![0.0; counted], vec![0; playing.len()], Vec::new());
        for steps_left in
            (0..self.max_steps.or(runner.spec.max_episode_steps).unwrap_or(DEFAULT_CAP)).rev()
        {
            let kind = runner.restart;
            runner
                .restart(|lane, ended| ended.then_some(kind.cheapest_reset(lane_seeds[lane])))
                .map_err(failure)?;
            for (lane, action) in actions.iter_mut().enumerate() {
                let mask = runner.mask(lane);
                *action = if playing[lane] {
                    (self.choose)(runner.observation(lane), mask)?
                } else {
                    first_allowed(mask)
                };
            }
            if self.reports_steps {
                before.clear();
                (0..counted).for_each(|lane| before.extend_from_slice(runner.frame(lane)));
            }
            runner.step(&actions).map_err(failure)?;
            for (lane, playing) in playing.iter_mut().enumerate().filter(|(_, playing)| **playing) {
                let (step, next_observation) = (runner.frames.steps[lane], runner.frame(lane));
                returns[lane] += step.reward;
                *playing = !runner.has_ended(lane);
                if self.reports_steps {
                    self.pulse.monitor.transition(
                        first + lane,
                        Sample {
                            observation: &before[lane * next_observation.len()..]
                                [..next_observation.len()],
                            action: runner.spec.spaces.actions.number(actions[lane]),
                            reward: step.reward,
                            next_observation,
                            ending: if *playing && steps_left == 0 {
                                crate::Ending::Truncated
                            } else {
                                step.ending
                            },
                            next_mask: runner.frames.masked.then(|| runner.mask(lane)),
                        },
                    )?;
                }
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
        let mut chances = vec![0.0; spec.spaces.actions.n];
        let mut player = Player {
            runner,
            choose: &mut |observation, mask| {
                if trial.epsilon == 0.0 || !rng.random_bool(trial.epsilon) {
                    return bridge.choose(observation, Some(mask));
                }
                uniform(Some(mask), &mut chances);
                Ok(pick(chances.iter().copied(), rng.random()))
            },
            needs_mask: self.needs_mask(),
            max_steps: trial.max_steps,
            reports_steps: true,
            pulse: Pulse::new(monitor),
            progress: Progress { steps: self.steps(), ..Progress::default() },
        };
        player.play(trial.seeds(), trial.episodes, &mut result)?;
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
        if self.spaces().observations.frames().1 > 1 {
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
