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
    holds: List<Holds>,
}

/// Each entry of a factored action is held apart.
#[derive(Default)]
pub(super) struct Holds {
    first: Hold,
    later: List<Hold>,
}

#[derive(Default)]
pub(super) struct Hold {
    action: usize,
    steps_left: u64,
}

stateful!(EpsilonZGreedy; "streams": holds);
stateful!(Hold = Hold::default; "action": action, "steps_left": steps_left);

stateful!(Holds = Holds::default; "": first, "later": later);

impl Holds {
    pub fn of(&mut self, entry: Option<usize>) -> &mut Hold {
        if let Some(entry @ 1..) = entry { self.later.of(entry - 1) } else { &mut self.first }
    }

    /// Ends them all, and keeps their memory.
    pub fn clear(&mut self) {
        self.first = Hold::default();
        self.later.clear();
    }
}

impl Hold {
    pub fn is_holding(&self) -> bool {
        self.steps_left > 0
    }

    /// The held action, or else with probability `epsilon` a new one to hold, or else the best.
    /// `duration` turns a number that is n or more with probability 1/n into the steps of a hold.
    pub fn choose(
        &mut self,
        epsilon: f64,
        duration: impl FnOnce(f64) -> u64,
        at: Situation,
        sampling: &mut Sampling,
    ) -> Result<(usize, f64), UserError> {
        let epsilon = if sampling.is_warming_up { 1.0 } else { epsilon };
        let actions = sampling.probabilities.len();
        if self.steps_left == 0 || self.action >= actions || !allows(at.mask, self.action) {
            self.steps_left = 0;
            if !sampling.rng.random_bool(epsilon) {
                return sampling.draw_best(at.values, at.mask);
            }
            uniform(at.mask, sampling.probabilities);
            self.steps_left = duration(1.0 / (1.0 - sampling.rng.random::<f64>()));
            self.action = pick(sampling.probabilities.iter().copied(), sampling.rng.random());
        }
        self.steps_left -= 1;
        Ok((self.action, 1.0))
    }
}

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
        self.holds.of(stream).of(at.entry).choose(
            self.epsilon.0.at(at.step),
            |steps| self.longest.min(steps as u64),
            at,
            sampling,
        )
    }

    fn reset(&mut self, stream: usize) {
        self.holds.of(stream).clear();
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
