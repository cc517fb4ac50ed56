//! The cart and pole of Barto, Sutton and Anderson (1983).

use serde::{Deserialize, Serialize};

use super::{Arguments, NumpyGenerator, Physics, narrow};
use crate::{Result, Space, Spaces, Step};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.0 + POLE_MASS;
const HALF_LENGTH: f64 = 0.5;
const PUSH: f64 = 10.0;
const SECONDS_PER_STEP: f64 = 0.02;
const MAX_POSITION: f64 = 2.4;
const MAX_ANGLE: f64 = 12.0 * std::f64::consts::TAU / 360.0;

#[derive(Serialize, Deserialize)]
pub(in crate::task::env) struct CartPole {
    /// Position, velocity, angle and angular velocity.
    state: [f64; 4],
    /// Pays -1 for a fall and nothing else, instead of 1 for each step.
    sutton_barto_reward: bool,
}

impl Physics for CartPole {
    const TIME_LIMIT: u64 = 500;
    const THRESHOLD: f64 = 475.0;

    fn new(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self {
            state: [0.0; 4],
            sutton_barto_reward: arguments.get("sutton_barto_reward", false)?,
        })
    }

    fn spaces() -> Spaces {
        let high =
            [2.0 * MAX_POSITION, f64::INFINITY, 2.0 * MAX_ANGLE, f64::INFINITY].map(|x| x as f32);
        Spaces::new(Space::vector(&high.map(|x| -x), &high), 2)
    }

    fn start(&mut self, random: &mut NumpyGenerator) {
        self.state = std::array::from_fn(|_| random.uniform(-0.05, 0.05));
    }

    fn advance(&mut self, action: i64) -> Step {
        let [_, velocity, angle, spin] = self.state;
        let (sin, cos) = libm::sincos(angle);
        let (force, lever) = (if action == 1 { PUSH } else { -PUSH }, POLE_MASS * HALF_LENGTH);
        let drive = (force + lever * (spin * spin) * sin) / TOTAL_MASS;
        let inertia = HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * (cos * cos) / TOTAL_MASS);
        let spin_rate = (GRAVITY * sin - cos * drive) / inertia;
        let acceleration = drive - lever * spin_rate * cos / TOTAL_MASS;
        for (number, rate) in self.state.iter_mut().zip([velocity, acceleration, spin, spin_rate]) {
            *number += SECONDS_PER_STEP * rate;
        }
        let fell = self.state[0].abs() > MAX_POSITION || self.state[2].abs() > MAX_ANGLE;
        Step::new(if self.sutton_barto_reward { 0.0 - f64::from(fell) } else { 1.0 }, fell)
    }

    fn observe(&self, observation: &mut [f32]) {
        narrow(&self.state, observation);
    }

    fn threshold(&self) -> Option<f64> {
        (!self.sutton_barto_reward).then_some(Self::THRESHOLD)
    }
}
