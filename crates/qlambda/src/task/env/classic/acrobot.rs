//! The acrobot of Sutton (1996). Both links have mass, length and moment of inertia 1, with the
//! mass at their middle; those constants are folded into the equations.

use std::f64::consts::{PI, TAU};

use serde::{Deserialize, Serialize};

use super::{Arguments, NumpyGenerator, Physics, narrow};
use crate::{Result, Space, Spaces, Step};

const GRAVITY: f64 = 9.8;
const SECONDS_PER_STEP: f64 = 0.2;
const MAX_SPINS: [f64; 2] = [4.0 * PI, 9.0 * PI];

#[derive(Serialize, Deserialize)]
pub(in crate::task::env) struct Acrobot {
    /// The angles of the shoulder and the elbow, then their rates.
    state: [f64; 4],
}

impl Physics for Acrobot {
    const TIME_LIMIT: u64 = 500;
    const THRESHOLD: f64 = -100.0;

    fn new(_: &mut Arguments) -> Result<Self> {
        Ok(Self { state: [0.0; 4] })
    }

    fn spaces() -> Spaces {
        let high = [1.0, 1.0, 1.0, 1.0, MAX_SPINS[0] as f32, MAX_SPINS[1] as f32];
        Spaces::new(Space::vector(&high.map(|x| -x), &high), 3)
    }

    fn start(&mut self, random: &mut NumpyGenerator) {
        // Gymnasium rounds this task's start to `f32`.
        self.state = std::array::from_fn(|_| f64::from(random.uniform(-0.1, 0.1) as f32));
    }

    fn advance(&mut self, action: i64) -> Step {
        let [shoulder, elbow, first, second] = runge_kutta(self.state, (action - 1) as f64);
        let limited = |spin: f64, link: usize| spin.clamp(-MAX_SPINS[link], MAX_SPINS[link]);
        self.state = [wrapped(shoulder), wrapped(elbow), limited(first, 0), limited(second, 1)];
        let height = -libm::cos(self.state[0]) - libm::cos(self.state[0] + self.state[1]);
        Step::new(if height > 1.0 { 0.0 } else { -1.0 }, height > 1.0)
    }

    fn observe(&self, observation: &mut [f32]) {
        let [shoulder, elbow, first, second] = self.state;
        let (shoulder, elbow) = (libm::sincos(shoulder), libm::sincos(elbow));
        narrow(&[shoulder.1, shoulder.0, elbow.1, elbow.0, first, second], observation);
    }
}

fn runge_kutta(state: [f64; 4], torque: f64) -> [f64; 4] {
    let ahead =
        |rates: [f64; 4], seconds: f64| std::array::from_fn(|i| state[i] + seconds * rates[i]);
    let k1 = rates(state, torque);
    let k2 = rates(ahead(k1, SECONDS_PER_STEP / 2.0), torque);
    let k3 = rates(ahead(k2, SECONDS_PER_STEP / 2.0), torque);
    let k4 = rates(ahead(k3, SECONDS_PER_STEP), torque);
    ahead(std::array::from_fn(|i| k1[i] + 2.0 * (k2[i] + k3[i]) + k4[i]), SECONDS_PER_STEP / 6.0)
}

fn rates([shoulder, elbow, first, second]: [f64; 4], torque: f64) -> [f64; 4] {
    let (sin, cos) = libm::sincos(elbow);
    let (inertia, coupling) = (3.5 + cos, 1.25 + 0.5 * cos);
    let lower_weight = 0.5 * GRAVITY * libm::sin(shoulder + elbow);
    let load =
        1.5 * GRAVITY * libm::sin(shoulder) + lower_weight - sin * second * (0.5 * second + first);
    let elbow_torque =
        torque + coupling / inertia * load - 0.5 * first * first * sin - lower_weight;
    let second_rate = elbow_torque / (1.25 - coupling * coupling / inertia);
    [first, second, -(coupling * second_rate + load) / inertia, second_rate]
}

fn wrapped(angle: f64) -> f64 {
    if angle.abs() <= PI { angle } else { libm::remainder(angle, TAU) }
}
