//! Evaluation is whole and cheap, and luck neither chooses the saved policy nor ends training.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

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
    let evaluation = coin(1.0, false, 0).evaluate(100).unwrap();
    assert_eq!((evaluation.capped, evaluation.returns), (5, vec![1e6; 5]));
    let mut agent = coin(1.0, false, 0);
    assert!(agent.learn(10).unwrap().progress().best_capped);
    assert_eq!(builtin("MountainCar-v0", "sarsa", "").evaluate(3).unwrap().capped, 0);
}

/// One state and two actions. `pay` gives a step's reward and whether it ends the episode, from
/// the action, the episode's steps so far and a uniform number.
struct Lever<F> {
    pay: F,
    time: u64,
    rng: rand_pcg::Pcg64,
}

impl<F: FnMut(i64, u64, f64) -> (f64, bool) + Send> Env for Lever<F> {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(Spaces::new(Space::discrete(1), 2))
    }

    fn reset(&mut self, seed: u64, _: &mut [f32]) -> Result<(), UserError> {
        (self.time, self.rng) = (0, rand_pcg::Pcg64::seed_from_u64(seed));
        Ok(())
    }

    fn step(&mut self, action: i64, _: &mut [f32]) -> Result<Step, UserError> {
        self.time += 1;
        let (reward, ends) = (self.pay)(action, self.time, self.rng.random());
        Ok(Step::new(reward, ends))
    }
}

fn lever(pay: impl FnMut(i64, u64, f64) -> (f64, bool) + Clone + Send + 'static) -> Environment {
    let rng = rand_pcg::Pcg64::seed_from_u64(0);
    Environment::from_fn(move || Lever { pay: pay.clone(), time: 0, rng: rng.clone() })
}

/// Training teaches action 0 for 12,000 steps and then action 1, each in episodes of one step.
/// Gives the action of the saved policy, when evaluation is in `judged_by`.
fn saved_after_a_turn(judged_by: Environment, seed: u64) -> i64 {
    let turned = Arc::new(AtomicBool::new(false));
    let taught = turned.clone();
    let teacher = lever(move |action, _, luck| {
        let reward = f64::from(action == i64::from(taught.load(Relaxed)));
        // It shows that an episode can lose this much, and costs both actions alike.
        (reward - if luck < 0.001 { 100.0 } else { 0.0 }, true)
    });
    let config = config("q-learning", "learning_rate = 0.005, exploration_final_eps = 0.5");
    let mut agent = Agent::new(teacher.evaluated_on(judged_by), &config.seed(seed)).unwrap();
    agent.advance(Goal::steps(12_000), &mut ()).unwrap();
    turned.store(true, Relaxed);
    agent.train(Goal::steps(33_000), &mut ()).unwrap();
    assert_eq!(agent.policy().act(&[0.0], None).unwrap(), 1);
    agent.saved_policy().act(&[0.0], None).unwrap()
}

#[test]
fn an_earlier_policy_is_saved_only_if_it_is_better_beyond_noise() {
    for seed in 0..10 {
        let worse = lever(|action, _, luck| (luck * 4.0 - 3.0 * action as f64, true));
        assert_eq!(saved_after_a_turn(worse, seed), 0);
        // The same mean, with luck that favours one action or the other.
        let noisy = lever(|action, _, luck| ((luck - 0.5) * (action as f64 - 0.5) * 50.0, true));
        assert_eq!(saved_after_a_turn(noisy, seed), 1);
        // Action 0 wins 99 episodes in 100, and is worse.
        let risky = lever(|action, _, luck| {
            (
                if action == 1 {
                    0.0
                } else if luck < 0.01 {
                    -100.0
                } else {
                    0.5
                },
                true,
            )
        });
        assert_eq!(saved_after_a_turn(risky, seed), 1);
        let circles = lever(|action, _, _| (f64::from(action == 0), action == 0));
        assert_eq!(saved_after_a_turn(circles, seed), 0);
    }
}

#[test]
fn scores_from_another_environment_neither_win_nor_confirm() {
    let (run, goal) = (tempfile::tempdir().unwrap(), Goal::steps(20_000));
    let goal = Goal { target_return: Some(9.5), ..goal };
    let rich = lever(|action, _, _| (10.0 - action as f64, true));
    let mut agent = Agent::new(rich, &config("q-learning", "")).unwrap();
    assert_eq!(agent.train(goal, &mut ()).unwrap(), Stop::Solved);
    agent.save(&run).unwrap();

    let mut agent = Agent::load(&run).unwrap();
    agent.connect(lever(|action, _, _| (action as f64, true))).unwrap();
    assert_eq!(agent.train(goal, &mut ()).unwrap(), Stop::Budget);
    assert_eq!(agent.saved_policy().act(&[0.0], None).unwrap(), 1);
    assert_eq!(agent.progress().best_return, Some(1.0));
}

#[test]
fn by_default_evaluation_takes_at_most_a_quarter_and_scores_episodes_whole() {
    for (length, stops) in [(1, 1), (40, 500), (700, 1), (700, 40), (12_000, 1), (u64::MAX, 3)] {
        let calls = Arc::new(AtomicU64::new(0));
        let counted = calls.clone();
        let environment = lever(move |_, time, luck| {
            counted.fetch_add(1, Relaxed);
            (1.0 + luck / 1e3, time == length)
        });
        let mut agent = Agent::new(environment, &config("q-learning", "")).unwrap();
        for _ in 0..stops {
            agent.learn(150_000 / stops).unwrap();
            assert!(calls.load(Relaxed) <= agent.steps() * 5 / 4, "{length}");
        }
        let score = agent.progress().best_return.map(|score| score / length as f64);
        assert_eq!(score.is_some_and(|score| (1.0..1.001).contains(&score)), length < u64::MAX);
    }
}

#[test]
fn what_the_user_sets_is_played_whole() {
    let environment = lever(|_, time, _| (1.0, time == 105_120));
    let config = config("q-learning", "eval_every = 100, eval_episodes = 2");
    let progress = Agent::new(environment, &config).unwrap().learn(100).unwrap().progress();
    assert_eq!((progress.best_return, progress.best_capped), (Some(105_120.0), false));
}

#[test]
fn a_table_is_planned_on_all_its_counts_without_changing_what_it_learns_later() {
    // One step of reward at the end of a corridor that is longer than a plan's usual sweeps.
    let walk = |agent: &mut Agent| {
        for state in 0..600 {
            agent.explore(&[state as f32], None, 0).unwrap();
            let step = Step::new(f64::from(state == 599), state == 599);
            agent.observe(step, &[(state + 1) as f32], None, 0).unwrap();
        }
    };
    let spaces = Spaces::new(Space::discrete(601), 1);
    let [mut asked, mut left] =
        [(); 2].map(|()| Agent::for_spaces(&spaces, &config("auto", "gamma = 0.999")).unwrap());
    walk(&mut asked);
    assert_close(asked.q_values(&[0.0]).unwrap(), &[0.999f64.powi(599)], 1e-9);
    assert_close(&asked.saved_policy().q_values(&[0.0]).unwrap(), &[0.999f64.powi(599)], 1e-9);
    walk(&mut asked);
    (0..2).for_each(|_| walk(&mut left));
    assert_eq!(asked.fingerprint(), left.fingerprint());
}
