//! Dithering: random actions around the greedy one.

use rand::RngExt;

use super::{Explorer, Sampling, Situation};
use crate::{
    UserError,
    base::{
        actions::{allows, greedy, mix_uniform, softmax, uniform},
        random::pick,
        schedule::Schedule,
        state::{List, Stateful, stateful},
    },
};

/// The best action, or with probability ε any action.
pub(crate) struct EpsilonGreedy(pub Schedule);

impl Stateful for EpsilonGreedy {}

impl Explorer for EpsilonGreedy {
    fn knows_probabilities(&self) -> bool {
        true
    }

    fn epsilon(&self, step: u64) -> Option<f64> {
        Some(self.0.at(step))
    }

    fn policy(&mut self, at: Situation, probabilities: &mut [f64]) -> Result<(), UserError> {
        greedy(at.values, at.mask, probabilities);
        mix_uniform(self.0.at(at.step), at.mask, probabilities);
        Ok(())
    }
}

/// With probability ε, a random action is held for n steps or more with probability 1/n
/// (Dabney, Ostrovski and Barreto, 2021).
pub(crate) struct EpsilonZGreedy {
    epsilon: EpsilonGreedy,
    longest: u64,
    holds: List<Hold>,
}

#[derive(Default)]
struct Hold {
    action: usize,
    steps_left: u64,
}

stateful!(EpsilonZGreedy; "streams": holds);
stateful!(Hold = Hold::default; "action": action, "steps_left": steps_left);

impl EpsilonZGreedy {
    pub fn new(epsilon: Schedule, longest: u64) -> Self {
        Self { epsilon: EpsilonGreedy(epsilon), longest, holds: List::default() }
    }
}

impl Explorer for EpsilonZGreedy {
    fn epsilon(&self, step: u64) -> Option<f64> {
        self.epsilon.epsilon(step)
    }

    fn policy(&mut self, at: Situation, probabilities: &mut [f64]) -> Result<(), UserError> {
        self.epsilon.policy(at, probabilities)
    }

    fn choose(
        &mut self,
        stream: usize,
        at: Situation,
        sampling: &mut Sampling,
    ) -> Result<(usize, f64), UserError> {
        let epsilon = if sampling.is_warming_up { 1.0 } else { self.epsilon.0.at(at.step) };
        let (hold, actions) = (self.holds.of(stream), sampling.probabilities.len());
        if hold.steps_left == 0 || hold.action >= actions || !allows(at.mask, hold.action) {
            hold.steps_left = 0;
            if !sampling.rng.random_bool(epsilon) {
                return sampling.draw(at.mask, |probabilities| {
                    greedy(at.values, at.mask, probabilities);
                    Ok(())
                });
            }
            uniform(at.mask, sampling.probabilities);
            hold.steps_left = self.longest.min((1.0 / (1.0 - sampling.rng.random::<f64>())) as u64);
            hold.action = pick(sampling.probabilities.iter().copied(), sampling.rng.random());
        }
        hold.steps_left -= 1;
        Ok((hold.action, 1.0))
    }

    fn reset(&mut self, stream: usize) {
        *self.holds.of(stream) = Hold::default();
    }
}

/// Each action in proportion to `exp(value / temperature)`.
pub(crate) struct Boltzmann {
    pub temperature: f64,
}

impl Stateful for Boltzmann {}

impl Explorer for Boltzmann {
    fn knows_probabilities(&self) -> bool {
        true
    }

    fn policy(&mut self, at: Situation, probabilities: &mut [f64]) -> Result<(), UserError> {
        softmax(at.values, at.mask, self.temperature, probabilities);
        Ok(())
    }
}
