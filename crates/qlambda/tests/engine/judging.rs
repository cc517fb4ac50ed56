//! Evaluation is bounded, and luck does not end training.

use qlambda::{Agent, Env, EnvSpec, Environment, Goal, Space, Spaces, Step, Stop, UserError};
use rand::{RngExt, SeedableRng};

use crate::support::*;

/// Pays 1 with a fixed chance. It ends at once, or never.
struct Coin {
    chance: f64,
    ends: bool,
    seed: u64,
}

impl Env for Coin {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(Spaces::new(Space::discrete(1), 1))
    }

    fn reset(&mut self, seed: u64, _: &mut [f32]) -> Result<(), UserError> {
        self.seed = seed;
        Ok(())
    }

    fn step(&mut self, _: i64, _: &mut [f32]) -> Result<Step, UserError> {
        Ok(Step::new(
            rand_pcg::Pcg64::seed_from_u64(self.seed).random_bool(self.chance).into(),
            self.ends,
        ))
    }
}

fn coin(chance: f64, ends: bool, seed: u64) -> Agent {
    let config = config("q-learning", "eval_every = 10").seed(seed);
    Agent::new(Environment::from_fn(move || Coin { chance, ends, seed: 0 }), &config).unwrap()
}

#[test]
fn a_target_is_confirmed_only_where_it_is_really_reached() {
    let solved = |chance: f64, target: f64| {
        let goal = Goal { target_return: Some(target), ..Goal::steps(2000) };
        (0..40)
            .filter(|&seed| coin(chance, true, seed).train(goal, &mut ()).unwrap() == Stop::Solved)
            .count()
    };
    // Each run has 200 evaluations. One plain check of 100 episodes passes 13% of the time.
    assert!(solved(0.80, 0.85) <= 1);
    assert_eq!(solved(0.91, 0.85), 40);
    assert_eq!(solved(0.744, 0.70), 40);
}

#[test]
fn an_endless_episode_is_stopped_and_reported() {
    let evaluation = coin(1.0, false, 0).evaluate(3).unwrap();
    assert_eq!((evaluation.capped, evaluation.mean_return()), (3, 10_000.0));
    assert_eq!(builtin("MountainCar-v0", "sarsa", "").evaluate(3).unwrap().capped, 0);
}
