//! Every combination of target, traces and approximator either learns a small MDP to that
//! method's own fixed point, or is refused with a reason.

use std::sync::Arc;

use qlambda::{
    Agent, Env, EnvSpec, Environment, Error, Mdp, MdpEnv, MdpRow, Space, Spaces, Step, UserError,
};

use crate::support::*;

pub const GAMMA: f64 = 0.8;
pub const EPSILON: f64 = 0.6;
const LAMBDA: f64 = 0.7;
/// For each state and action: the reward, and the next state unless it ends.
const TASK: [[(f64, Option<usize>); 2]; 3] = [
    [(0.0, Some(1)), (0.1, Some(2))],
    [(-0.6, None), (0.3, Some(2))],
    [(1.0, None), (-0.8, Some(0))],
];

type Q = [[f64; 2]; 3];

pub fn task() -> MdpEnv {
    let rows = (0..6).map(|index| {
        let (state, action) = (index / 2, index % 2);
        let (reward, next) = TASK[state][action];
        MdpRow {
            state,
            action,
            next_state: next.unwrap_or(state),
            probability: 1.0,
            reward,
            terminated: next.is_none(),
        }
    });
    MdpEnv::new(
        Arc::new(Mdp::new(rows).unwrap().with_starts(&[(0, 1.0), (1, 1.0), (2, 1.0)]).unwrap()),
        None,
    )
    .unwrap()
}

/// The same task with its state as a vector, for tiles.
struct OnALine(MdpEnv);

impl Env for OnALine {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(Spaces::new(Space::vector(&[0.0], &[2.0]), 2))
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        self.0.reset(seed, observation)
    }

    fn step(&mut self, action: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        self.0.step(action, observation)
    }
}

/// The values at which the expected update is zero, if `lambdas[k]` follows step `k`.
/// `explores` says whether the bootstrap is of the exploring policy or of the greedy one.
pub fn fixed_point(explores: bool, lambdas: &[f64]) -> Q {
    let mut q = Q::default();
    for _ in 0..200 {
        let best = q.map(|row| usize::from(row[1] > row[0]));
        let mean = |values: &Q, state: usize| {
            (1.0 - EPSILON) * values[state][best[state]]
                + EPSILON * (values[state][0] + values[state][1]) / 2.0
        };
        let value = |state: usize| if explores { mean(&q, state) } else { q[state][best[state]] };
        let back_up = |later: Q, lambda: &f64| {
            TASK.map(|row| {
                row.map(|(reward, next)| {
                    reward
                        + GAMMA
                            * next.map_or(0.0, |next| {
                                (1.0 - lambda) * value(next) + lambda * mean(&later, next)
                            })
                })
            })
        };
        q = lambdas.iter().chain(&[0.0]).rfold(q, back_up);
    }
    q
}

/// Each way to form a return, with the λ after each step when it is not corrected.
fn returns() -> Vec<(String, Vec<f64>)> {
    let mut all = vec![
        ("n_steps = 1".into(), vec![]),
        ("use_model = true".into(), vec![]),
        ("double = 'twin'".into(), vec![]),
        ("double = true, target_update_interval = 50".into(), vec![]),
        ("gradient = 'residual'".into(), vec![]),
        ("n_steps = 3".into(), vec![1.0; 2]),
        ("compound = {1 = 0.5, 3 = 0.5}".into(), vec![0.5, 1.0]),
        ("n_steps = 'episode'".into(), vec![1.0; 60]),
    ];
    for view in [
        "source = 'episode'",
        "traces = 'accumulating'",
        "traces = 'replacing'",
        "traces = 'dutch'",
    ] {
        all.push((format!("td_lambda = {LAMBDA}, {view}"), vec![LAMBDA; 60]));
    }
    all
}

fn check(approximator: &str, rate: f64, steps: u64, sources: &[&str]) -> usize {
    let mut learned = 0;
    let backups = ["max", "sarsa", "expected"];
    let corrections = ["none", "watkins", "tree", "retrace"];
    for (backup, correction) in
        backups.into_iter().flat_map(|backup| corrections.map(|correction| (backup, correction)))
    {
        for ((form, lambdas), source) in returns()
            .into_iter()
            .flat_map(|form| sources.iter().map(move |source| (form.clone(), source)))
        {
            let form = if source.is_empty() {
                form
            } else {
                format!("{}, {source}", form.replace(", source = 'episode'", ""))
            };
            // A network averages over 32 samples, of which these short episodes fill few.
            let by_episode = form.contains("'episode'") && approximator.contains("network");
            let rate = if by_episode { 16.0 * rate } else { rate };
            let settings = format!(
                "{approximator}, backup = '{backup}', correction = '{correction}', gamma = {GAMMA}, eval_every = 0, learning_rate = {rate}, \
                 learning_rate_steps = {steps}, exploration_initial_eps = {EPSILON}, exploration_final_eps = {EPSILON}, {form}"
            );
            let environment = if approximator.contains("tiles") {
                Environment::from_fn(|| OnALine(task()))
            } else {
                Environment::from_fn(task)
            };
            let mut agent = match Agent::new(environment, &config("q-learning", &settings)) {
                Err(Error::Invalid(reason))
                    if reason.contains("need")
                        || reason.contains(", so ")
                        || reason.contains("; use")
                        || reason.contains("no effect") =>
                {
                    continue;
                }
                made => made.unwrap(),
            };
            let found = agent.learn(steps).unwrap().q_values(&[0.0, 1.0, 2.0]).unwrap().to_vec();
            let expected = match form.contains("residual") && backup == "sarsa" {
                true => residual_sarsa_fixed_point(),
                false => {
                    fixed_point(backup != "max", if correction == "none" { &lambdas } else { &[] })
                }
            };
            let error = found
                .iter()
                .zip(expected.as_flattened())
                .map(|(a, b)| (a - b).abs())
                .fold(0.0, f64::max);
            assert!(error < 0.05, "{settings}: {found:?} is not {expected:?}");
            learned += 1;
        }
    }
    learned
}

/// The random next action biases the residual gradient: it minimises the mean squared error of
/// samples, weighted by how often each pair is visited.
fn residual_sarsa_fixed_point() -> Q {
    let mut q = fixed_point(true, &[]);
    for _ in 0..5000 {
        let policy = q.map(|row| {
            [row[0] > row[1], row[1] >= row[0]]
                .map(|best| EPSILON / 2.0 + (1.0 - EPSILON) * f64::from(best))
        });
        let pairs = || (0..6).map(|index| (index / 2, index % 2));
        let visits = (0..100).fold([1.0; 3], |visits: [f64; 3], _| {
            std::array::from_fn(|to| {
                1.0 + pairs()
                    .filter(|&(s, a)| TASK[s][a].1 == Some(to))
                    .map(|(s, a)| visits[s] * policy[s][a])
                    .sum::<f64>()
            })
        });
        for ((state, action), next_action) in pairs().flat_map(|pair| [(pair, 0), (pair, 1)]) {
            let (reward, next) = TASK[state][action];
            let chance = visits[state]
                * policy[state][action]
                * next.map_or(0.5, |next| policy[next][next_action]);
            let step = 0.005
                * chance
                * (reward + GAMMA * next.map_or(0.0, |next| q[next][next_action])
                    - q[state][action]);
            q[state][action] += step;
            next.into_iter().for_each(|next| q[next][next_action] -= GAMMA * step);
        }
    }
    q
}

#[test]
fn the_methods_have_fixed_points_that_the_tolerance_tells_apart() {
    let points = [
        fixed_point(false, &[]),
        fixed_point(true, &[]),
        fixed_point(false, &[LAMBDA; 60]),
        residual_sarsa_fixed_point(),
    ];
    for (a, b) in [(0, 1), (0, 2), (1, 3)] {
        assert!(
            points[a]
                .as_flattened()
                .iter()
                .zip(points[b].as_flattened())
                .any(|(a, b)| (a - b).abs() > 0.1)
        );
    }
}

#[test]
fn a_table_learns_each_combination() {
    assert_eq!(check("approximator = 'table'", 0.01, 100_000, &[""]), 70);
}

#[test]
fn tiles_learn_each_combination() {
    assert_eq!(check("approximator = 'tiles', tiles = 2, tilings = 4", 0.01, 100_000, &[""]), 67);
}

#[test]
fn linear_features_learn_each_combination() {
    assert_eq!(
        check("features = [[1, 0, 0.3], [0.3, 1, 0], [0, -0.3, 1]]", 0.01, 100_000, &[""]),
        62
    );
}

#[test]
fn a_network_learns_each_combination() {
    assert_eq!(
        check(
            "approximator = 'network', net_arch = [16], layer_norm = false, scale_rewards = false, optimizer = 'sgd'",
            0.01,
            100_000,
            &[""]
        ),
        54
    );
}

#[test]
fn each_combination_is_learned_from_replay() {
    assert_eq!(
        check(
            "approximator = 'table'",
            0.05,
            60_000,
            &["source = 'replay', batch_size = 4, buffer_size = '20k'"]
        ),
        46
    );
}
