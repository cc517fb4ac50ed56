//! An MDP as an environment that samples from its table.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::{Env, EnvSpec, Step};
use crate::{
    Mdp, Result, UserError,
    error::ensure,
    random::{Rng, pick},
};

/// Samples episodes from an [`Mdp`]. Observations are the indices of its states.
#[derive(Clone, Debug)]
pub struct MdpEnv {
    mdp: Arc<Mdp>,
    /// The states that episodes begin in, with the running sum of their probabilities.
    starts: Arc<[(usize, f64)]>,
    max_episode_steps: Option<u64>,
    reward_threshold: Option<f64>,
    /// A state whose rewards have standard normal noise, which no finite table can hold.
    noisy_state: Option<usize>,
    state: usize,
    rng: Rng,
    mask: Vec<bool>,
}

impl MdpEnv {
    /// Episodes begin in the states of `starts`, each in proportion to its weight.
    pub fn new(
        mdp: Arc<Mdp>,
        starts: &[(usize, f64)],
        max_episode_steps: Option<u64>,
    ) -> Result<Self> {
        let total: f64 = starts.iter().map(|(_, weight)| weight).sum();
        let weights_fit =
            starts.iter().all(|&(_, weight)| weight >= 0.0) && total > 0.0 && total.is_finite();
        ensure!(weights_fit, "the weights of the start states must not be negative or all zero");
        let mut reached = 0.0;
        let mut cumulative = Vec::new();
        for &(state, weight) in starts.iter().filter(|(_, weight)| *weight > 0.0) {
            let is_live = state < mdp.states() && mdp.choices(state).len() > 0;
            ensure!(is_live, "no action is offered in the start state {state}");
            reached += weight / total;
            cumulative.push((state, reached));
        }
        Ok(Self {
            starts: cumulative.into(),
            max_episode_steps,
            reward_threshold: None,
            noisy_state: None,
            state: 0,
            rng: Rng::seed_from_u64(0),
            mask: vec![true; mdp.actions()],
            mdp,
        })
    }

    pub(super) fn with_noise_in(self, state: usize) -> Self {
        Self { noisy_state: Some(state), ..self }
    }

    pub(super) fn with_threshold(self, threshold: f64) -> Self {
        Self { reward_threshold: Some(threshold), ..self }
    }

    fn enter(&mut self, state: usize, observation: &mut [f32]) {
        self.state = state;
        observation[0] = state as f32;
        if self.mdp.restricts_actions() {
            self.mdp.write_mask(state, &mut self.mask);
        }
    }
}

impl Env for MdpEnv {
    fn spec(&self) -> EnvSpec {
        let (max_episode_steps, reward_threshold) = (self.max_episode_steps, self.reward_threshold);
        EnvSpec { spaces: self.mdp.spaces(), max_episode_steps, reward_threshold }
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        self.rng = Rng::seed_from_u64(seed);
        let uniform: f64 = self.rng.random();
        let index = self.starts.partition_point(|&(_, reached)| reached <= uniform);
        self.enter(self.starts[index.min(self.starts.len() - 1)].0, observation);
        Ok(())
    }

    fn step(&mut self, action: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        let outcomes =
            usize::try_from(action).ok().and_then(|action| self.mdp.outcomes(self.state, action));
        let outcomes = outcomes
            .ok_or_else(|| format!("state {} does not offer action {action}", self.state))?;
        let outcome = outcomes[pick(outcomes.iter().map(|o| o.probability), self.rng.random())];
        let noisy = self.noisy_state == Some(self.state);
        let noise = if noisy { self.rng.sample(StandardNormal) } else { 0.0 };
        self.enter(outcome.next_state as usize, observation);
        Ok(Step::new(outcome.reward + noise, outcome.terminated))
    }

    fn action_mask(&self) -> Option<&[bool]> {
        self.mdp.restricts_actions().then_some(&self.mask)
    }

    fn model(&self) -> Option<Arc<Mdp>> {
        Some(self.mdp.clone())
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        rmp_serde::to_vec(&(self.state, &self.rng)).ok()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), UserError> {
        let state;
        (state, self.rng) = rmp_serde::from_slice(snapshot)?;
        if state >= self.mdp.states() {
            return Err("the snapshot is of another model".into());
        }
        self.enter(state, &mut [0.0]);
        Ok(())
    }
}
