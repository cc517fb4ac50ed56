//! The improvements to DQN, alone and together.

use std::sync::Arc;

use qlambda::{Agent, Config, Ending, Environment, Mdp, MdpEnv, MdpRow};

use crate::{
    combinations::{EPSILON, GAMMA, fixed_point, task},
    support::*,
};

const STATES: [f32; 3] = [0.0, 1.0, 2.0];
const ALL_PAIRS: [usize; 6] = [0, 1, 2, 3, 4, 5];
const STEPS: u64 = 12_000;

fn small(agent: &str, settings: &str) -> Agent {
    let settings = format!(
        "gamma = {GAMMA}, net_arch = [32], eval_every = 0, learning_starts = 500, train_freq = 2, gradient_steps = 1, batch_size = 16, \
         target_update_interval = 100, learning_rate = 0.003, learning_rate_steps = {STEPS}, {settings}"
    );
    Agent::new(Environment::from_fn(task), &config(agent, &settings)).unwrap()
}

/// Learns with and without a stop half-way, and gives the values.
fn learn_and_resume(settings: &str) -> Vec<f64> {
    let (mut whole, run) = (small("dqn", settings), tempfile::tempdir().unwrap());
    whole.learn(1001).unwrap().save(run.path()).unwrap();
    let mut resumed = Agent::resume(run.path(), &Config::default()).unwrap();
    resumed.connect(Environment::from_fn(task)).unwrap();
    assert_eq!(
        resumed.learn(500).unwrap().fingerprint(),
        whole.learn(500).unwrap().fingerprint(),
        "{settings}"
    );
    whole.learn(STEPS - 1501).unwrap().q_values(&STATES).unwrap().to_vec()
}

#[track_caller]
fn assert_learns(settings: &str, pairs: &[usize], expected: [[f64; 2]; 3]) {
    let (found, expected) = (learn_and_resume(settings), expected.as_flattened());
    let is_close = pairs.iter().all(|&pair| (found[pair] - expected[pair]).abs() < 0.1);
    assert!(is_close, "{settings}: {found:?} is not {expected:?}");
}

#[test]
fn every_combination_of_rainbows_parts_learns_and_resumes() {
    let epsilon = format!("exploration_initial_eps = {EPSILON}, exploration_final_eps = {EPSILON}");
    for switches in 0..64 {
        let [double, prioritized, dueling, three_steps, categorical, noisy] =
            std::array::from_fn(|bit| switches >> bit & 1 == 1);
        let settings = format!(
            "double = {double}, prioritized = {prioritized}, dueling = {dueling}, n_steps = {}, head = '{}', {}{}",
            if three_steps { 3 } else { 1 },
            if categorical { "categorical" } else { "scalar" },
            if noisy { "exploration = 'noisy'" } else { &epsilon },
            if prioritized { ", importance_steps = 4000" } else { "" },
        );
        // Three steps include the exploring that follows. Noise fades, so then only the best
        // actions are still taken, and their values are the optimal ones.
        match (three_steps, noisy) {
            (false, _) => assert_learns(&settings, &ALL_PAIRS, fixed_point(false, &[])),
            (true, false) => assert_learns(&settings, &ALL_PAIRS, fixed_point(false, &[1.0; 2])),
            (true, true) => assert_learns(&settings, &[1, 3, 4], fixed_point(false, &[])),
        }
    }
}

#[test]
fn so_do_pop_art_quantiles_and_each_kind_of_exploration() {
    for settings in [
        "popart = true",
        "popart = true, dueling = true, exploration = 'noisy'",
        "head = 'quantile'",
        "exploration = 'boltzmann'",
        "exploration = 'thompson', ensemble_size = 3",
        "exploration_duration = 10",
        "count_bonus = 0.05",
    ] {
        assert_learns(settings, &ALL_PAIRS, fixed_point(false, &[]));
    }
}

#[test]
fn actors_on_threads_learn_the_same_values() {
    let learn = |settings: &str| {
        let settings = format!(
            "gamma = {GAMMA}, net_arch = [32], eval_every = 0, learning_rate = 0.003, learning_rate_steps = 60000, \
             exploration_initial_eps = 0.6, exploration_final_eps = 0.6, {settings}"
        );
        let mut agent =
            Agent::new(Environment::from_fn(task), &config("async-q", &settings)).unwrap();
        agent.learn(60_000).unwrap().q_values(&STATES).unwrap().to_vec()
    };
    assert_close(&learn("n_steps = 1"), fixed_point(false, &[]).as_flattened(), 0.1);
    assert_close(
        &learn("n_steps = 1, backup = 'sarsa'"),
        fixed_point(true, &[]).as_flattened(),
        0.1,
    );
    assert_close(
        &learn("n_steps = 3, correction = 'watkins'"),
        fixed_point(false, &[]).as_flattened(),
        0.1,
    );
}

#[test]
fn pop_art_learns_rewards_of_any_size_alike() {
    for scale in [1e-3, 1.0, 1e3] {
        let mut agent = tabular(
            2,
            1,
            "dqn",
            "popart = true, gamma = 0.5, learning_starts = 50, net_arch = [16], train_freq = 1, gradient_steps = 1, batch_size = 16, target_update_interval = 50",
        );
        for _ in 0..2000 {
            feed(&mut agent, 0, scale, 1, Ending::Continuing);
            feed(&mut agent, 1, 4.0 * scale, 1, Ending::Terminated);
        }
        assert_close(
            &[q(&mut agent, 0)[0] / scale, q(&mut agent, 1)[0] / scale],
            &[3.0, 4.0],
            0.03,
        );
    }
}

#[test]
fn a_bonus_is_in_no_reported_return_and_noise_in_no_answer() {
    let pays_nothing = MdpRow {
        state: 0,
        action: 0,
        next_state: 0,
        probability: 1.0,
        reward: 0.0,
        terminated: true,
    };
    let mdp = Arc::new(Mdp::new([pays_nothing]).unwrap().with_starts(&[(0, 1.0)]).unwrap());
    let environment = Environment::from_fn(move || MdpEnv::new(mdp.clone(), None).unwrap());
    let mut agent = Agent::new(environment, &config("q-learning", "count_bonus = 1")).unwrap();
    assert_eq!(agent.learn(50).unwrap().progress().recent_return, Some(0.0));
    assert!(q(&mut agent, 0)[0] > 0.05);

    let mut noisy = small("dqn", "exploration = 'noisy'");
    let values = noisy.learn(700).unwrap().q_values(&STATES).unwrap().to_vec();
    noisy.explore(&[0.0], None, 0).ok();
    assert_eq!(noisy.q_values(&STATES).unwrap(), values);
    assert_eq!(noisy.policy().q_values(&[0.0]).unwrap(), values[..2]);
}
