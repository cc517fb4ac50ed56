//! Gymnasium's classic control tasks: the same physics, and the same start for the same seed.

mod acrobot;
mod cart_pole;
mod mountain_car;
mod seeding;

pub(super) use acrobot::Acrobot;
pub(super) use cart_pole::CartPole;
pub(super) use mountain_car::MountainCar;
use seeding::NumpyGenerator;
use serde::{Serialize, de::DeserializeOwned};

use super::{Env, EnvSpec, Step, builtin::Arguments};
use crate::{Result, Spaces, UserError};

/// What sets one task apart from the others.
pub(super) trait Physics: Serialize + DeserializeOwned + Send + 'static {
    const TIME_LIMIT: u64;
    const THRESHOLD: f64;

    fn new(arguments: &mut Arguments) -> Result<Self>;
    fn spaces() -> Spaces;
    fn start(&mut self, random: &mut NumpyGenerator);
    fn advance(&mut self, action: i64) -> Step;
    fn observe(&self, observation: &mut [f32]);

    /// The threshold, unless an argument changed the rewards.
    fn threshold(&self) -> Option<f64> {
        Some(Self::THRESHOLD)
    }
}

pub(super) struct Classic<P> {
    physics: P,
    max_episode_steps: Option<u64>,
}

impl<P: Physics> Classic<P> {
    pub fn make(arguments: &mut Arguments) -> Result<Box<dyn Env>> {
        let max_episode_steps = arguments.time_limit(Some(P::TIME_LIMIT))?;
        Ok(Box::new(Self { physics: P::new(arguments)?, max_episode_steps }))
    }
}

impl<P: Physics> Env for Classic<P> {
    fn spec(&self) -> EnvSpec {
        let (max_episode_steps, reward_threshold) =
            (self.max_episode_steps, self.physics.threshold());
        EnvSpec { max_episode_steps, reward_threshold, ..EnvSpec::new(P::spaces()) }
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        self.physics.start(&mut NumpyGenerator::new(seed));
        self.physics.observe(observation);
        Ok(())
    }

    fn step(&mut self, action: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        let step = self.physics.advance(action);
        self.physics.observe(observation);
        Ok(step)
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        serde_json::to_vec(&self.physics).ok()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), UserError> {
        self.physics = serde_json::from_slice(snapshot)?;
        Ok(())
    }
}

fn narrow(state: &[f64], observation: &mut [f32]) {
    observation.iter_mut().zip(state).for_each(|(number, &exact)| *number = exact as f32);
}
