//! An environment of your own: `cargo run --release --example own_env`.
//!
//! A shop orders stock each morning, and sells to a random number of customers.

use qlambda::{Agent, Config, Env, EnvSpec, Environment, Space, Spaces, Step, UserError};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const SHELF: usize = 10;

struct Shop {
    stock: usize,
    customers: Pcg64,
    /// Which order sizes still fit on the shelf.
    fits: [bool; SHELF + 1],
}

impl Shop {
    fn new() -> Self {
        Self { stock: 0, customers: Pcg64::seed_from_u64(0), fits: [true; SHELF + 1] }
    }

    fn show(&mut self, observation: &mut [f32]) {
        observation[0] = self.stock as f32;
        self.fits = std::array::from_fn(|order| self.stock + order <= SHELF);
    }
}

impl Env for Shop {
    fn spec(&self) -> EnvSpec {
        let spaces = Spaces::new(Space::discrete(SHELF + 1), SHELF + 1);
        // The shop never closes, so the time limit truncates: values look past it.
        EnvSpec { max_episode_steps: Some(100), ..EnvSpec::new(spaces) }
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        (self.stock, self.customers) = (0, Pcg64::seed_from_u64(seed));
        self.show(observation);
        Ok(())
    }

    fn step(&mut self, order: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        self.stock += order as usize;
        let sold = self.stock.min(self.customers.random_range(0..=4));
        self.stock -= sold;
        self.show(observation);
        let delivery = if order > 0 { 4.0 + order as f64 } else { 0.0 };
        Ok(Step::new(4.0 * sold as f64 - delivery - 0.3 * self.stock as f64, false))
    }

    fn action_mask(&self) -> Option<&[bool]> {
        Some(&self.fits)
    }
}

fn main() -> qlambda::Result<()> {
    let mut agent = Agent::new(Environment::from_fn(Shop::new), &Config::new("q-learning"))?;
    agent.learn(500_000)?;

    let policy = agent.best_policy().expect("training evaluates as it goes");
    for stock in 0..=SHELF {
        let fits: Vec<bool> = (0..=SHELF).map(|order| stock + order <= SHELF).collect();
        println!("with {stock:2} in stock, order {}", policy.act(&[stock as f32], Some(&fits))?);
    }
    let profit =
        policy.evaluate(&mut Environment::from_fn(Shop::new), qlambda::Trial::of(100), &mut ())?;
    println!("profit in 100 days: {:.0}", profit.mean_return());
    Ok(())
}
