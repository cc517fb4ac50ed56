//! The cost of a step of tile-coded Sarsa(λ) as the weights grow: `cargo bench --bench weights`.
//!
//! The grid grows by reaching further, with tiles of the same size, so that the agent learns the
//! same and visits as many tiles.

use std::time::Instant;

use qlambda::{
    Agent, Builtin, Config, Env, EnvSpec, Environment, Settings, Space, Step, UserError,
};

const STEPS: u64 = 2_000_000;

struct Widened(Box<dyn Env>, f32);

impl Env for Widened {
    fn spec(&self) -> EnvSpec {
        let mut spec = self.0.spec();
        if let Space::Box { low, high, .. } = &mut spec.spaces.observations {
            high.iter_mut().zip(low).for_each(|(high, low)| *high = *low + self.1 * (*high - *low));
        }
        spec
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        self.0.reset(seed, observation)
    }

    fn step(&mut self, action: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        self.0.step(action, observation)
    }
}

fn main() -> qlambda::Result<()> {
    let car = Builtin::named("MountainCar-v0")?;
    for tiles in [8, 89, 8, 89] {
        let make = move || {
            Widened(car.make(&Default::default()).expect("no arguments"), tiles as f32 / 8.0)
        };
        let settings = Settings {
            tilings: Some(8),
            tiles: Some(tiles),
            eval_every: Some(0),
            ..Settings::default()
        };
        let mut agent =
            Agent::new(Environment::from_fn(make), &Config::new("sarsa-lambda").with(settings))?;
        let start = Instant::now();
        agent.learn(STEPS)?;
        let nanoseconds = start.elapsed().as_nanos() / u128::from(STEPS);
        println!(
            "{:7} weights: {nanoseconds} ns a step",
            agent.policy().weights().map_or(0, <[f64]>::len)
        );
    }
    Ok(())
}
