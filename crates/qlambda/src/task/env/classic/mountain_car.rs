//! The mountain car of Moore (1990).

use serde::{Deserialize, Serialize};

use super::{Arguments, NumpyGenerator, Physics, narrow};
use crate::{Result, Space, Spaces, Step};

const LEFT_WALL: f64 = -1.2;
const RIGHT_WALL: f64 = 0.6;
const GOAL: f64 = 0.5;
const MAX_SPEED: f64 = 0.07;
const ENGINE: f64 = 0.001;
const GRAVITY: f64 = 0.0025;

#[derive(Serialize, Deserialize)]
pub(in crate::task::env) struct MountainCar {
    /// Position and velocity.
    state: [f64; 2],
    goal_velocity: f64,
}

impl Physics for MountainCar {
    const TIME_LIMIT: u64 = 200;
    const THRESHOLD: f64 = -110.0;

    fn new(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self { state: [0.0; 2], goal_velocity: arguments.get("goal_velocity", 0.0)? })
    }

    fn spaces() -> Spaces {
        let (low, high) = ([LEFT_WALL, -MAX_SPEED], [RIGHT_WALL, MAX_SPEED]);
        Spaces::new(Space::vector(&low.map(|x| x as f32), &high.map(|x| x as f32)), 3)
    }

    fn start(&mut self, random: &mut NumpyGenerator) {
        self.state = [random.uniform(-0.6, -0.4), 0.0];
    }

    fn advance(&mut self, action: i64) -> Step {
        let [position, velocity] = self.state;
        let acceleration = (action - 1) as f64 * ENGINE - GRAVITY * libm::cos(3.0 * position);
        let velocity = (velocity + acceleration).clamp(-MAX_SPEED, MAX_SPEED);
        let position = (position + velocity).clamp(LEFT_WALL, RIGHT_WALL);
        let velocity = if position == LEFT_WALL { velocity.max(0.0) } else { velocity };
        self.state = [position, velocity];
        Step::new(-1.0, position >= GOAL && velocity >= self.goal_velocity)
    }

    fn observe(&self, observation: &mut [f32]) {
        narrow(&self.state, observation);
    }
}
