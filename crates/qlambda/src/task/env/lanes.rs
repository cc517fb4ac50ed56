//! Single environments side by side, as a batch.

use std::sync::Arc;

use serde_bytes::ByteBuf;

use super::{Env, EnvSpec, Frames, Reset, VecEnv};
use crate::{BadOutput, Ending, Mdp, Shaping, UserError};

pub(super) struct Lanes {
    spec: EnvSpec,
    lanes: Vec<Lane>,
    needs_durations: bool,
    /// `[lane, entry]`
    actions: Vec<i64>,
    /// One action's indices, and what they stand for.
    indices: Vec<usize>,
    entries: Vec<f64>,
    /// For joint actions with entries, [`action_switches`](crate::Spaces::action_switches).
    switches: Vec<Vec<usize>>,
}

struct Lane {
    env: Box<dyn Env>,
    elapsed: u64,
}

impl Lanes {
    /// `envs` must not be empty.
    pub fn new(envs: Vec<Box<dyn Env>>, shaping: &Shaping) -> crate::Result<Self> {
        let mut spec = envs[0].spec();
        spec.spaces = spec.spaces.shaped(shaping, false)?;
        let (actions, indices, entries) = Default::default();
        Ok(Self {
            lanes: envs.into_iter().map(|env| Lane { env, elapsed: 0 }).collect(),
            needs_durations: shaping.duration.is_some(),
            actions,
            indices,
            entries,
            switches: if spec.spaces.is_factored() {
                Vec::new()
            } else {
                spec.spaces.action_switches()
            },
            spec,
        })
    }

    fn observation<'a>(&self, lane: usize, frames: &'a mut Frames) -> &'a mut [f32] {
        let width = self.spec.spaces.observations.width();
        &mut frames.observations[lane * width..][..width]
    }

    fn copy_mask(&self, lane: usize, frames: &mut Frames) -> Result<(), UserError> {
        let actions = self.spec.spaces.actions.n;
        if let Some(mask) = self.lanes[lane].env.action_mask() {
            let allowed = &mut frames.masks[lane * actions..][..actions];
            if self.switches.last().is_some_and(|last| last[actions - 1] + 1 == mask.len()) {
                let allows = |action: usize| self.switches.iter().all(|entry| mask[entry[action]]);
                allowed
                    .iter_mut()
                    .enumerate()
                    .for_each(|(action, is_allowed)| *is_allowed = allows(action));
            } else {
                self.spec.spaces.check_mask_length(mask).map_err(BadOutput)?;
                allowed.copy_from_slice(mask);
            }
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
        actions.clone_into(&mut self.actions);
        Ok(())
    }

    fn receive(&mut self, frames: &mut Frames) -> Result<(), UserError> {
        for index in 0..self.lanes.len() {
            let observation = self.observation(index, frames);
            let lane = &mut self.lanes[index];
            let mut step = if self.spec.spaces.grid.is_none() {
                lane.env.step(self.actions[index], observation)?
            } else {
                let count = self.spec.spaces.entries();
                self.indices.clear();
                self.indices.extend(
                    self.actions[index * count..][..count].iter().map(|&index| index as usize),
                );
                self.spec.spaces.decode(&self.indices, &mut self.entries);
                lane.env.step_entries(&self.entries, observation)?
            };
            let duration = lane.env.duration();
            if duration.is_some() || self.needs_durations || !frames.durations.is_empty() {
                frames.durations.resize(frames.steps.len(), f64::NAN);
                frames.durations[index] = duration.unwrap_or(f64::NAN);
            }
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
