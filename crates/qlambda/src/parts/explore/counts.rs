//! How often each action was taken in each state, for a bonus on what is seldom tried.
//!
//! Discrete states are counted exactly. A vector or an image is first reduced to a few random
//! projections and rounded, so that alike observations share a pseudo-count (Tang et al., 2017).

use rand::RngExt;
use rand_distr::StandardNormal;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Discrete, Space, Spaces,
    base::{random, state::stateful},
    parts::features::Unit,
};

const PROJECTIONS: usize = 6;
const HASHED_CELLS: usize = 1 << 20;

pub(crate) struct Counts {
    bonus: f64,
    actions: usize,
    cells: Cells,
    /// `[state, action]`, or `[hashed cell]`
    counts: Vec<u32>,
}

stateful!(Counts; "visits": counts);

enum Cells {
    States(Discrete),
    /// Each number's range, and what it adds to each projection, in cells.
    Projected(Vec<(Unit, [f32; PROJECTIONS])>),
}

impl Counts {
    pub fn new(spaces: &Spaces, bonus: f64) -> Self {
        let (cells, size) = match &spaces.observations {
            Space::Discrete(states) => (Cells::States(*states), states.n * spaces.actions.n),
            space => {
                let [low, high] = space.bounds();
                let (mut rng, across) =
                    (random::stream(0, "projections"), 20.0 / (low.len() as f32).sqrt());
                let mut direction = |at: usize| {
                    std::array::from_fn(|projection| {
                        across
                            * if low.len() <= PROJECTIONS {
                                f32::from(projection == at)
                            } else {
                                rng.sample(StandardNormal)
                            }
                    })
                };
                let units = Unit::for_bounds(&low, &high).into_iter().enumerate();
                (
                    Cells::Projected(units.map(|(at, unit)| (unit, direction(at))).collect()),
                    HASHED_CELLS,
                )
            }
        };
        Self { bonus, actions: spaces.actions.n, cells, counts: vec![0; size] }
    }

    fn cell(&self, observation: &[f32], action: usize) -> usize {
        match &self.cells {
            Cells::States(states) => states.observed(observation[0]) * self.actions + action,
            Cells::Projected(numbers) => {
                let mut projected = [0.0; PROJECTIONS];
                for ((unit, direction), &number) in numbers.iter().zip(observation) {
                    let position = unit.apply(number) as f32;
                    projected
                        .iter_mut()
                        .zip(direction)
                        .for_each(|(sum, weight)| *sum += position * weight);
                }
                let rounded = projected.map(|sum| (sum + 1e4) as i32);
                xxh3_64_with_seed(bytemuck::cast_slice(&rounded), action as u64) as usize
                    % HASHED_CELLS
            }
        }
    }

    pub fn visit(&mut self, observation: &[f32], action: usize) {
        let cell = self.cell(observation, action);
        self.counts[cell] = self.counts[cell].saturating_add(1);
    }

    pub fn is_untried(&self, observation: &[f32], action: usize) -> bool {
        self.counts[self.cell(observation, action)] == 0
    }

    /// The bonus of one step, by the counts as they are now.
    pub fn bonus(&self, observation: &[f32], action: usize) -> f64 {
        self.bonus / f64::from(self.counts[self.cell(observation, action)].max(1)).sqrt()
    }
}
