//! One episode of a policy, step by step, for showing to people.

use crate::{
    EnvSpec, Environment, Error, Policy, Result, Screen, Trial,
    policy::{Bridge, Memory, Turn},
    task::env::Runner,
};

/// A place in an episode.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Moment {
    /// Steps before it.
    pub step: u64,
    /// The sum of their rewards.
    pub earned: f64,
    /// The latest frame of the observation.
    pub observation: Vec<f32>,
    /// The environment's own picture, if it draws one.
    pub screen: Option<Screen>,
    /// The value of each action that is allowed here.
    pub values: Vec<Option<f64>>,
    /// The index of the action that is taken, unless the episode has ended.
    pub action: Option<usize>,
    /// The index among `values` for each entry of that action.
    pub taken: Vec<usize>,
}

/// Plays the first episode of an evaluation, and gives each [`Moment`] of it.
pub struct Showing<'a> {
    policy: &'a Policy,
    runner: Runner,
    steps: u64,
    earned: f64,
    /// What leads to the next moment, if anything does.
    action: Vec<usize>,
    memory: Memory,
    is_over: bool,
}

impl Policy {
    /// Begins an episode in a new copy of `environment`.
    pub fn show(&self, environment: &mut Environment, seed: u64) -> Result<Showing<'_>> {
        environment.adapt_to_policy(self);
        let mut runner =
            Runner::new(environment.make_for_watching()?)?.stacked_like(self.spaces())?;
        Bridge::new(self, &runner.spec)?;
        let seeds = vec![Trial { seed, ..Trial::of(1) }.seeds().get(0); runner.lanes()];
        runner.reset(&seeds).map_err(Error::user("beginning the episode"))?;
        crate::policy::check_choice(
            &runner.spec.spaces,
            self.needs_mask(),
            runner.frame(0),
            runner.frames.masked.then(|| runner.mask(0)),
        )?;
        Ok(Showing {
            policy: self,
            runner,
            steps: 0,
            earned: 0.0,
            action: Vec::new(),
            memory: Memory::default(),
            is_over: false,
        })
    }
}

impl Showing<'_> {
    /// The facts about the environment.
    pub fn spec(&self) -> &EnvSpec {
        &self.runner.spec
    }

    fn advance(&mut self) -> Result<Moment> {
        let runner = &mut self.runner;
        if !self.action.is_empty() {
            self.steps += 1;
            let actions = std::mem::take(&mut self.action).repeat(runner.lanes());
            runner.step(&actions).map_err(Error::user(format_args!("step {}", self.steps)))?;
            self.earned += runner.frames.steps[0].reward;
        }
        let mut values = vec![None; runner.spec.spaces.actions.n];
        if !runner.has_ended(0) {
            let mut bridge = Bridge::new(self.policy, &runner.spec)?;
            self.action.resize(runner.spec.spaces.entries(), 0);
            let (observation, mask, reward) =
                (runner.observation(0), runner.mask(0), runner.frames.steps[0].reward);
            bridge.choose(
                Turn { observation, mask, reward, memory: &mut self.memory },
                &mut self.action,
            )?;
            let offered = bridge.values().into_iter().zip(runner.mask(0));
            values = offered.map(|(value, &is_allowed)| value.filter(|_| is_allowed)).collect();
        }
        Ok(Moment {
            step: self.steps,
            earned: self.earned,
            observation: runner.frame(0).to_vec(),
            screen: runner.env.render().map_err(Error::user("drawing the environment"))?,
            values,
            action: self.action.first().copied(),
            taken: runner
                .spec
                .spaces
                .entry_spans()
                .zip(&self.action)
                .map(|(span, index)| span.start + index)
                .collect(),
        })
    }
}

impl Iterator for Showing<'_> {
    type Item = Result<Moment>;

    fn next(&mut self) -> Option<Self::Item> {
        let moment = (!self.is_over).then(|| self.advance());
        self.is_over = !matches!(moment, Some(Ok(Moment { action: Some(_), .. })));
        moment
    }
}
