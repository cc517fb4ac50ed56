//! Steps a batch of environments, checks all that it gives, and hides how its lanes restart.

use super::{EnvSpec, Frames, Restart, Step, VecEnv};
use crate::{BadOutput, Result, UserError};

pub(crate) struct Runner {
    pub env: Box<dyn VecEnv>,
    pub spec: EnvSpec,
    pub restart: Restart,
    pub frames: Frames,
    /// Lanes whose last step only began a new episode.
    idle: Vec<bool>,
    numbers: Vec<i64>,
    seeds: Vec<Option<u64>>,
}

impl Runner {
    pub fn new(env: Box<dyn VecEnv>) -> Result<Self> {
        let (spec, lanes, restart) = (env.spec(), env.lanes(), env.restart_kind());
        spec.spaces.validate()?;
        crate::error::ensure!(lanes > 0, "the batch holds no environment");
        let frames = Frames {
            observations: vec![0.0; lanes * spec.spaces.observations.width()],
            masks: vec![true; lanes * spec.spaces.actions.n],
            masked: false,
            steps: vec![Step::default(); lanes],
        };
        let (idle, numbers, seeds) = (vec![false; lanes], vec![0; lanes], vec![None; lanes]);
        Ok(Self { env, spec, restart, frames, idle, numbers, seeds })
    }

    pub fn lanes(&self) -> usize {
        self.idle.len()
    }

    pub fn observation(&self, lane: usize) -> &[f32] {
        let width = self.spec.spaces.observations.width();
        &self.frames.observations[lane * width..][..width]
    }

    pub fn mask(&self, lane: usize) -> &[bool] {
        let actions = self.spec.spaces.actions.n;
        &self.frames.masks[lane * actions..][..actions]
    }

    /// Whether the lane is between two episodes, so that its next action is ignored.
    pub fn has_ended(&self, lane: usize) -> bool {
        self.frames.steps[lane].ending.ends_episode()
    }

    /// What the lane's last step gave, unless it only began a new episode.
    pub fn transition(&self, lane: usize) -> Option<Step> {
        (!self.idle[lane]).then_some(self.frames.steps[lane])
    }

    /// Begins an episode in every lane.
    pub fn reset(&mut self, seeds: &[u64]) -> Result<(), UserError> {
        self.env.reset(seeds, &mut self.frames)?;
        self.frames.steps.fill(Step::default());
        self.check()
    }

    /// Begins an episode in each lane for which `seed` gives one; it is told whether the lane has
    /// ended. Lanes that restart in their next step are left to do so.
    pub fn restart(
        &mut self,
        mut seed: impl FnMut(usize, bool) -> Option<u64>,
    ) -> Result<(), UserError> {
        if self.restart == Restart::NextStep {
            return Ok(());
        }
        for lane in 0..self.lanes() {
            self.seeds[lane] = seed(lane, self.has_ended(lane));
        }
        if self.seeds.iter().all(Option::is_none) {
            return Ok(());
        }
        self.env.restart(&self.seeds, &mut self.frames)?;
        for (step, _) in
            self.frames.steps.iter_mut().zip(&self.seeds).filter(|(_, seed)| seed.is_some())
        {
            *step = Step::default();
        }
        self.check()
    }

    /// Takes one action in each lane, given by its index.
    pub fn step(&mut self, actions: &[usize]) -> Result<(), UserError> {
        for (lane, &action) in actions.iter().enumerate() {
            self.idle[lane] = self.has_ended(lane);
            self.numbers[lane] = self.spec.spaces.actions.number(action);
        }
        self.env.send(&self.numbers)?;
        self.env.receive(&mut self.frames)?;
        self.check()
    }

    fn check(&self) -> Result<(), UserError> {
        for lane in 0..self.lanes() {
            self.check_lane(lane).map_err(|problem| match self.lanes() {
                1 => BadOutput(problem),
                _ => BadOutput(format!("in environment {lane}, {problem}")),
            })?;
        }
        Ok(())
    }

    fn check_lane(&self, lane: usize) -> Result<(), String> {
        self.spec.spaces.observations.check(self.observation(lane))?;
        let reward = self.frames.steps[lane].reward;
        if !reward.is_finite() {
            return Err(format!("the reward is {reward}"));
        }
        if self.frames.masked && !self.has_ended(lane) {
            self.spec.spaces.check_mask(self.mask(lane))?;
        }
        Ok(())
    }
}

/// An action for a lane whose result will be thrown away.
pub(crate) fn first_allowed(mask: &[bool]) -> usize {
    mask.iter().position(|&allowed| allowed).unwrap_or(0)
}
