//! Explains a policy on the states that it meets in play.

use std::ops::ControlFlow;

use crate::{
    Environment, Explanation, Monitor, Played, Policy, Progress, Result, Trial,
    explain::{Column, MAX_STATES},
    task::env::Runner,
};

/// Episodes are played in rounds of this many, until they have this many steps.
const EPISODES: usize = 20;
const MAX_ROUNDS: u64 = 50;
const ENOUGH_STEPS: usize = 2_000;

struct Choices<'a> {
    monitor: &'a mut dyn Monitor,
    /// `[step, number]`
    observations: Vec<f32>,
    /// `[step, entry]`
    indices: Vec<usize>,
}

impl Monitor for Choices<'_> {
    fn poll(&mut self, progress: &Progress) -> ControlFlow<()> {
        self.monitor.poll(progress)
    }

    fn played(&mut self, _: usize, played: Played) -> Result<()> {
        self.observations.extend(played.sample.observation);
        self.indices.extend(played.indices);
        Ok(())
    }
}

impl Policy {
    /// As [`explain`](Self::explain), on the states of episodes that it plays in `environment`.
    pub fn explain_in(
        &self,
        environment: &mut Environment,
        max_rules: usize,
        monitor: &mut dyn Monitor,
    ) -> Result<Explanation> {
        self.require_explainable()?;
        environment.adapt_to_policy(self);
        let mut runner = Runner::new(environment.make(1)?)?.stacked_like(self.spaces())?;
        let mut choices = Choices { monitor, observations: Vec::new(), indices: Vec::new() };
        for seed in 0..MAX_ROUNDS {
            if choices.indices.len() < ENOUGH_STEPS * runner.spec.spaces.entries() {
                let max_steps = Some((MAX_STATES / EPISODES) as u64);
                self.evaluate_in(
                    &mut runner,
                    Trial { seed, max_steps, ..Trial::of(EPISODES) },
                    &mut choices,
                )?;
            }
        }
        let (spaces, schema) = (&runner.spec.spaces, runner.spec.schema.as_deref());
        let features = Column::of_observations(spaces, schema, &choices.observations);
        Explanation::new(
            &features,
            &Column::of_actions(spaces, schema, &choices.indices),
            None,
            max_rules,
        )
    }
}
