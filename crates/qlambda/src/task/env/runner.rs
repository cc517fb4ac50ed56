//! Steps a batch of environments, checks all that it gives, and hides how its lanes restart.

use super::{EnvSpec, Frames, Reset, Restart, Step, VecEnv, stack::Stacked};
use crate::{BadOutput, Result, Spaces, UserError, base::duration::check_duration};

pub(crate) struct Runner {
    pub env: Box<dyn VecEnv>,
    pub spec: EnvSpec,
    pub restart: Restart,
    pub frames: Frames,
    /// Lanes whose last step only began a new episode.
    idle: Vec<bool>,
    numbers: Vec<i64>,
    resets: Vec<Option<Reset>>,
    /// Whether the lanes have actions whose results are still to be received.
    pub is_stepping: bool,
}

impl Runner {
    pub fn new(env: Box<dyn VecEnv>) -> Result<Self> {
        let (spec, lanes, restart) = (env.spec(), env.lanes(), env.restart_kind());
        spec.spaces.validate()?;
        crate::base::error::ensure!(lanes > 0, "the batch holds no environment");
        let frames = Frames {
            observations: vec![0.0; lanes * spec.spaces.observations.width()],
            masks: vec![true; lanes * spec.spaces.actions.n],
            masked: false,
            durations: Vec::new(),
            steps: vec![Step::default(); lanes],
        };
        let (idle, numbers, resets) =
            (vec![false; lanes], vec![0; lanes * spec.spaces.entries()], vec![None; lanes]);
        Ok(Self { env, spec, restart, frames, idle, numbers, resets, is_stepping: false })
    }

    /// Stacks frames as `spaces` do, unless the environment already gives such stacks.
    pub fn stacked_like(self, spaces: &Spaces) -> Result<Self> {
        let (frame, depth) = spaces.observations.frames();
        if depth == 1 || self.spec.spaces.observations.shape() != frame.shape() {
            return Ok(self);
        }
        Self::new(Box::new(Stacked { inner: self.env, depth, latest: self.frames }))
    }

    pub fn lanes(&self) -> usize {
        self.idle.len()
    }

    pub fn observation(&self, lane: usize) -> &[f32] {
        let width = self.spec.spaces.observations.width();
        &self.frames.observations[lane * width..][..width]
    }

    /// What the environment itself last gave, which ends the observation.
    pub fn frame(&self, lane: usize) -> &[f32] {
        let (observation, frame) =
            (self.observation(lane), self.spec.spaces.observations.frames().0);
        &observation[observation.len() - frame.width()..]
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

    /// How long the lane's last step took, if steps have durations.
    pub fn duration(&self, lane: usize) -> Option<f64> {
        self.frames.durations.get(lane).copied()
    }

    /// Begins an episode in every lane.
    pub fn reset(&mut self, seeds: &[u64]) -> Result<(), UserError> {
        self.env.reset(seeds, &mut self.frames)?;
        self.frames.steps.fill(Step::default());
        self.check(false)
    }

    /// Begins an episode in each lane for which `reset` says how; it is told whether the lane has
    /// ended. Lanes that restart in their next step are left to do so.
    pub fn restart(
        &mut self,
        mut reset: impl FnMut(usize, bool) -> Option<Reset>,
    ) -> Result<(), UserError> {
        if self.restart == Restart::NextStep {
            return Ok(());
        }
        for lane in 0..self.lanes() {
            self.resets[lane] = reset(lane, self.has_ended(lane));
        }
        if self.resets.iter().all(Option::is_none) {
            return Ok(());
        }
        self.env.restart(&self.resets, &mut self.frames)?;
        for (step, _) in
            self.frames.steps.iter_mut().zip(&self.resets).filter(|(_, reset)| reset.is_some())
        {
            *step = Step::default();
        }
        self.check(false)
    }

    /// Takes one action in each lane, given by its indices: `[lane, entry]`.
    pub fn step(&mut self, actions: &[usize]) -> Result<(), UserError> {
        self.send(actions)?;
        self.receive()
    }

    /// The first half of a step, after which slow lanes work on their own.
    pub fn send(&mut self, actions: &[usize]) -> Result<(), UserError> {
        for lane in 0..self.lanes() {
            self.idle[lane] = self.has_ended(lane);
        }
        for (number, &index) in self.numbers.iter_mut().zip(actions) {
            *number = self.spec.spaces.actions.number(index);
        }
        self.env.send(&self.numbers)?;
        self.is_stepping = true;
        Ok(())
    }

    pub fn receive(&mut self) -> Result<(), UserError> {
        self.is_stepping = false;
        self.env.receive(&mut self.frames)?;
        self.check(true)
    }

    fn check(&self, has_stepped: bool) -> Result<(), UserError> {
        for lane in 0..self.lanes() {
            let duration = self.duration(lane).filter(|_| has_stepped && !self.idle[lane]);
            self.check_lane(lane).and(duration.map_or(Ok(()), check_duration)).map_err(
                |problem| match self.lanes() {
                    1 => BadOutput(problem),
                    _ => BadOutput(format!("in environment {lane}, {problem}")),
                },
            )?;
        }
        Ok(())
    }

    fn check_lane(&self, lane: usize) -> Result<(), String> {
        self.spec.spaces.observations.frames().0.check(self.frame(lane))?;
        let reward = self.frames.steps[lane].reward;
        if !reward.is_finite() {
            return Err(format!("the reward is {reward}"));
        }
        if !self.has_ended(lane) {
            self.spec
                .spaces
                .check_choice(self.frame(lane), self.frames.masked.then(|| self.mask(lane)))?;
        }
        Ok(())
    }
}
