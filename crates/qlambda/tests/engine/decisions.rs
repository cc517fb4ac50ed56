//! Entries, candidates and durations from Rust.

use qlambda::{
    Agent, Config, Env, EnvSpec, Environment, Goal, Policy, Space, Spaces, Step, UserError,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const MOST_ROWS: usize = 5;

/// One step, in which each entry should be minus its number of the observation.
struct Mirror {
    entries: usize,
    seen: Vec<f32>,
}

impl Env for Mirror {
    fn spec(&self) -> EnvSpec {
        let observations = Space::vector(&vec![-1.0; self.entries], &vec![1.0; self.entries]);
        EnvSpec::new(Spaces::continuous(observations, &vec![[-1.0, 1.0]; self.entries]))
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        let mut rng = Pcg64::seed_from_u64(seed);
        observation.fill_with(|| rng.random_range(-1.0..1.0));
        observation.clone_into(&mut self.seen);
        Ok(())
    }

    fn step_entries(&mut self, action: &[f64], _: &mut [f32]) -> Result<Step, UserError> {
        let misses =
            action.iter().zip(&self.seen).map(|(entry, &seen)| (entry + f64::from(seen)).powi(2));
        Ok(Step::new(-misses.sum::<f64>(), true))
    }
}

/// Every job pays 1 and takes as long as its row says, so the shortest should go first.
#[derive(Default)]
struct Jobs {
    times: Vec<f32>,
    last: f64,
}

impl Jobs {
    fn observe(&self, observation: &mut [f32]) {
        observation[0] = self.times.len() as f32;
        observation[1..][..self.times.len()].copy_from_slice(&self.times);
    }
}

impl Env for Jobs {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(Spaces::new(Space::vector(&[0.0], &[3.0]).sequence(MOST_ROWS), MOST_ROWS))
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        let mut rng = Pcg64::seed_from_u64(seed);
        self.times =
            (0..rng.random_range(1..=MOST_ROWS)).map(|_| rng.random_range(0.0..3.0)).collect();
        self.observe(observation);
        Ok(())
    }

    fn step(&mut self, action: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        self.last = self.times.remove(action as usize).into();
        self.observe(observation);
        Ok(Step::new(1.0, self.times.is_empty()))
    }

    fn duration(&self) -> Option<f64> {
        Some(self.last)
    }
}

fn mirror(entries: usize, settings: &str) -> Agent {
    let environment = Environment::from_fn(move || Mirror { entries, seen: Vec::new() });
    Agent::new(environment, &settings.parse::<Config>().unwrap()).unwrap()
}

fn jobs(settings: &str) -> Agent {
    let config: Config = format!("candidates = 'obs'\ngamma = 0.5\n{settings}").parse().unwrap();
    Agent::new(Environment::from_fn(Jobs::default), &config).unwrap()
}

#[test]
fn continuous_entries_are_learned_jointly_and_factored() {
    for (entries, is_factored) in [(1, false), (2, true)] {
        let policy = mirror(entries, "").learn(12_000).unwrap().policy();
        let seen = &[0.5, -0.3][..entries];
        assert_eq!(
            (policy.spaces().is_factored(), policy.act(seen, None).is_err()),
            (is_factored, is_factored)
        );
        let action = policy.act_entries(seen, None).unwrap();
        assert!(
            action.iter().zip(seen).all(|(entry, &seen)| (entry + f64::from(seen)).abs() < 0.15),
            "{action:?}"
        );
    }
}

#[test]
fn timed_candidates_have_the_values_of_the_closed_form() {
    let bytes = jobs("").learn(15_000).unwrap().policy().to_bytes();
    let policy = Policy::from_bytes(&bytes).unwrap().with_capacities(&[3]).unwrap();
    let values = policy.q_values(&[2.0, 2.0, 1.0, f32::NAN]).unwrap();
    assert!((values[0] - 1.25).abs() < 0.05 && (values[1] - 1.5).abs() < 0.05, "{values:?}");
    assert_eq!(values[2], f64::NEG_INFINITY);
    let longer = policy.with_capacities(&[8]).unwrap();
    assert_eq!(longer.act(&[8.0, 2.0, 3.0, 1.5, 2.5, 1.0, 2.0, 0.2, 1.2], None).unwrap(), 6);
}

#[test]
fn factored_steps_and_lists_allocate_nothing_when_acting() {
    // The counter sees its own thread alone.
    let mut agent = mirror(3, "eval_every = 0\nthreads = 1");
    agent.advance(Goal::steps(6_000), &mut ()).unwrap();
    let counted =
        allocation_counter::measure(|| _ = agent.advance(Goal::steps(8_000), &mut ()).unwrap());
    assert_eq!(counted.count_total, 0);
    for (policy, seen) in [(agent.policy(), &[0.0; 3][..]), (jobs("").policy(), &[2.0; 6])] {
        let mut actor = policy.actor();
        let mut act = || assert!(actor.act_entries(seen, None).is_ok());
        act();
        assert_eq!(allocation_counter::measure(act).count_total, 0);
    }
}
