//! Single environments side by side, as a batch.

use std::sync::Arc;

use serde_bytes::ByteBuf;

use super::{Env, EnvSpec, Frames, Reset, VecEnv};
use crate::{BadOutput, Ending, Mdp, UserError};

pub(super) struct Lanes {
    spec: EnvSpec,
    lanes: Vec<Lane>,
}

struct Lane {
    env: Box<dyn Env>,
    elapsed: u64,
    action: i64,
}

impl Lanes {
    /// `envs` must not be empty.
    pub fn new(envs: Vec<Box<dyn Env>>) -> Self {
        let spec = envs[0].spec();
        Self {
            spec,
            lanes: envs.into_iter().map(|env| Lane { env, elapsed: 0, action: 0 }).collect(),
        }
    }

    fn observation<'a>(&self, lane: usize, frames: &'a mut Frames) -> &'a mut [f32] {
        let width = self.spec.spaces.observations.width();
        &mut frames.observations[lane * width..][..width]
    }

    fn copy_mask(&self, lane: usize, frames: &mut Frames) -> Result<(), UserError> {
        let actions = self.spec.spaces.actions.n;
        if let Some(mask) = self.lanes[lane].env.action_mask() {
            self.spec.spaces.check_mask_length(mask).map_err(BadOutput)?;
            frames.masks[lane * actions..][..actions].copy_from_slice(mask);
            frames.masked = true;
        } else if frames.masked {
            frames.masks[lane * actions..][..actions].fill(true);
        }
        Ok(())
    }

    fn begin(&mut self, lane: usize, seed: u64, frames: &mut Frames) -> Result<(), UserError> {
        let observation = self.observation(lane, frames);
        self.lanes[lane].elapsed = 0;
        self.lanes[lane].env.reset(seed, observation)?;
        self.copy_mask(lane, frames)
    }
}

impl VecEnv for Lanes {
    fn spec(&self) -> EnvSpec {
        self.spec.clone()
    }

    fn lanes(&self) -> usize {
        self.lanes.len()
    }

    fn reset(&mut self, seeds: &[u64], frames: &mut Frames) -> Result<(), UserError> {
        seeds.iter().enumerate().try_for_each(|(lane, &seed)| self.begin(lane, seed, frames))
    }

    fn restart(&mut self, resets: &[Option<Reset>], frames: &mut Frames) -> Result<(), UserError> {
        let mut seeded =
            resets.iter().enumerate().filter_map(|(lane, reset)| Some((lane, (*reset)?.seed()?)));
        seeded.try_for_each(|(lane, seed)| self.begin(lane, seed, frames))
    }

    fn send(&mut self, actions: &[i64]) -> Result<(), UserError> {
        self.lanes.iter_mut().zip(actions).for_each(|(lane, &action)| lane.action = action);
        Ok(())
    }

    fn receive(&mut self, frames: &mut Frames) -> Result<(), UserError> {
        for index in 0..self.lanes.len() {
            let observation = self.observation(index, frames);
            let lane = &mut self.lanes[index];
            let mut step = lane.env.step(lane.action, observation)?;
            lane.elapsed += 1;
            if Some(lane.elapsed) == self.spec.max_episode_steps && !step.ending.ends_episode() {
                step.ending = Ending::Truncated;
            }
            frames.steps[index] = step;
            self.copy_mask(index, frames)?;
        }
        Ok(())
    }

    fn model(&mut self) -> Result<Option<Arc<Mdp>>, UserError> {
        Ok(self.lanes[0].env.model())
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        let state = |lane: &Lane| Some((lane.elapsed, ByteBuf::from(lane.env.snapshot()?)));
        rmp_serde::to_vec(&self.lanes.iter().map(state).collect::<Option<Vec<_>>>()?).ok()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), UserError> {
        let states: Vec<(u64, ByteBuf)> = rmp_serde::from_slice(snapshot)?;
        for (lane, (elapsed, state)) in self.lanes.iter_mut().zip(states) {
            lane.elapsed = elapsed;
            lane.env.restore(&state)?;
        }
        Ok(())
    }
}
