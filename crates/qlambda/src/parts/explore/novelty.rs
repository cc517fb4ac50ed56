//! ε-greedy, except that the share ε of episodes heads for what a model of counts knows least.

use rand::RngExt;

use super::{EpsilonGreedy, Explorer, Sampling, Situation};
use crate::{
    UserError,
    base::{
        actions::greedy,
        schedule::Schedule,
        state::{List, stateful},
    },
};

/// An episode that never ends decides afresh after this many steps.
const STEPS_PER_MODE: u64 = 500;

pub(crate) struct Novelty {
    epsilon: EpsilonGreedy,
    modes: List<Mode>,
    /// One for each action.
    novelty: Vec<f64>,
}

#[derive(Default)]
struct Mode {
    seeks: bool,
    steps_left: u64,
}

stateful!(Novelty; "streams": modes);
stateful!(Mode = Mode::default; "seeks": seeks, "steps_left": steps_left);

impl Novelty {
    pub fn new(epsilon: Schedule) -> Self {
        Self { epsilon: EpsilonGreedy(epsilon), modes: List::default(), novelty: Vec::new() }
    }
}

impl Explorer for Novelty {
    fn epsilon(&self, step: u64) -> Option<f64> {
        self.epsilon.epsilon(step)
    }

    fn choose(
        &mut self,
        stream: usize,
        at: Situation,
        sampling: &mut Sampling,
    ) -> Result<(usize, f64), UserError> {
        let mode = self.modes.of(stream);
        if mode.steps_left == 0 {
            let seeks = sampling.rng.random_bool(self.epsilon.0.at(at.step));
            *mode = Mode { seeks, steps_left: STEPS_PER_MODE };
        }
        mode.steps_left -= 1;
        let Some(model) = sampling.model.filter(|_| mode.seeks) else {
            return self.epsilon.choose(stream, at, sampling);
        };
        model.novelty(at.observation, &mut self.novelty);
        sampling.draw(at.mask, |probabilities| {
            greedy(&self.novelty, at.mask, probabilities);
            Ok(())
        })
    }

    fn reset(&mut self, stream: usize) {
        *self.modes.of(stream) = Mode::default();
    }
}
