//! Short ways to make agents and to feed them.

use qlambda::{Agent, Config, Ending, Environment, Space, Spaces, Step};

/// `settings` is the inside of a TOML inline table, as in `gamma = 0.5, n_steps = 3`.
pub fn config(agent: &str, settings: &str) -> Config {
    let table =
        qlambda::settings::parse_value(&format!("{{{}}}", settings.trim_end_matches([',', ' '])));
    let mut config = Config::new(agent);
    for (key, value) in table.as_table().expect("the settings are TOML") {
        config.set(key, value).unwrap();
    }
    config
}

/// A built-in task, or the tests' own "Catch".
pub fn environment(id: &str) -> Environment {
    match id {
        "Catch" => Environment::from_fn(crate::catch::Catch::default),
        id => Environment::builtin(id).unwrap(),
    }
}

pub fn builtin(env: &str, agent: &str, settings: &str) -> Agent {
    Agent::new(environment(env), &config(agent, settings)).unwrap()
}

/// An agent for the test's own loop over numbered states.
pub fn tabular(states: usize, actions: usize, agent: &str, settings: &str) -> Agent {
    Agent::for_spaces(&Spaces::new(Space::discrete(states), actions), &config(agent, settings))
        .unwrap()
}

/// Feeds one transition to stream 0, and gives the action that the agent chose for it.
pub fn feed(agent: &mut Agent, state: usize, reward: f64, next: usize, ending: Ending) -> usize {
    let action = agent.explore(&[state as f32], None, 0).unwrap();
    agent.observe(Step { reward, ending }, &[next as f32], None, 0).unwrap();
    action as usize
}

/// The values of an observation. A policy with memory is shown it twice.
pub fn values_after_two_steps(agent: &mut Agent, observation: &[f32]) -> Vec<f64> {
    let policy = agent.policy();
    match policy.has_memory() {
        true => values_when_shown_twice(&policy, observation),
        false => agent.q_values(observation).unwrap().to_vec(),
    }
}

pub fn values_when_shown_twice(policy: &qlambda::Policy, observation: &[f32]) -> Vec<f64> {
    let mut actor = policy.actor();
    for _ in 0..2 {
        actor.act(observation, Some(&vec![true; policy.spaces().actions.n])).unwrap();
        actor.observe_reward(1.0).unwrap();
    }
    actor.values().to_vec()
}

pub fn q(agent: &mut Agent, state: usize) -> Vec<f64> {
    agent.q_values(&[state as f32]).unwrap().to_vec()
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(
        close && found.len() == expected.len(),
        "{found:?} is not within {tolerance} of {expected:?}"
    );
}

#[track_caller]
pub fn assert_error<T>(result: qlambda::Result<T>, words: &str) {
    let message =
        result.err().unwrap_or_else(|| panic!("no error, but expected `{words}`")).to_string();
    assert!(message.contains(words), "`{message}` lacks `{words}`");
}

/// One of each source, kind of trace and approximator, small enough to run often.
pub const VARIED_AGENTS: &[(&str, &str, &str)] = &[
    ("qlambda/MaximizationBias-v0", "double-q", ""),
    ("qlambda/RandomWalk-v0", "expected-sarsa", "use_model = true, exploration = 'boltzmann'"),
    ("qlambda/RandomWalk-v0", "td-lambda", "traces = 'dutch'"),
    ("MountainCar-v0", "sarsa-lambda", "n_envs = 3"),
    ("CartPole-v1", "sarsa", "n_steps = 4, features = 'fourier', fourier_order = 2"),
    ("CartPole-v1", "monte-carlo", "tiles = 3, tilings = 4"),
    (
        "CartPole-v1",
        "dqn",
        "net_arch = [16], learning_starts = 100, buffer_size = 700, batch_size = 8",
    ),
    (
        "Acrobot-v1",
        "dqn",
        "net_arch = [16], learning_starts = 100, n_envs = 2, n_steps = 3, double = true, tau = 0.1, optimizer = 'rmsprop', batch_size = 8",
    ),
    ("CartPole-v1", "pqn", "net_arch = [16], n_envs = 4"),
    ("CartPole-v1", "dqn-lambda", "net_arch = [16], learning_starts = 100, batch_size = 8"),
    ("CartPole-v1", "stream-q", "net_arch = [16]"),
    (
        "CartPole-v1",
        "rainbow",
        "net_arch = [16], learning_starts = 100, buffer_size = 700, batch_size = 8",
    ),
    (
        "CartPole-v1",
        "qr-dqn",
        "net_arch = [16], learning_starts = 100, batch_size = 8, popart = true, exploration_duration = 20",
    ),
    (
        "Acrobot-v1",
        "dqn",
        "net_arch = [16], learning_starts = 100, batch_size = 8, exploration = 'thompson', ensemble_size = 3",
    ),
    (
        "MountainCar-v0",
        "dqn",
        "net_arch = [16], learning_starts = 100, batch_size = 8, count_bonus = 0.1",
    ),
    (
        "CartPole-v1",
        "auto",
        "memory = 32, observe_reward = true, net_arch = [16], learning_starts = 100, batch_size = 32, block_size = 8, buffer_size = 700, gradient_steps = 2",
    ),
    (
        "MountainCar-v0",
        "pqn",
        "memory = 32, net_arch = [16], n_envs = 3, train_freq = 16, gradient_steps = 2",
    ),
    ("qlambda/MaximizationBias-v0", "auto", ""),
    ("Acrobot-v1", "auto", "net_arch = [16], learning_starts = 100, batch_size = 8"),
    ("MountainCar-v0", "q-learning", "frame_stack = 2, n_envs = 2, overlap = true"),
    ("Catch", "pqn", "conv = [[4, 3, 2]], net_arch = [8], n_envs = 3, normalize_obs = true"),
    (
        "Catch",
        "der",
        "conv = [[4, 3, 2]], net_arch = [8], learning_starts = 100, buffer_size = 700, batch_size = 4, atoms = 5, frame_stack = 2, overlap = true",
    ),
];
