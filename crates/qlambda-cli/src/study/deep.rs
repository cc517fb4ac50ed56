//! What goes wrong in DQN, and what each improvement does about it.

use super::{
    Study,
    experiment::{Curve, Measure, Plan, Run},
};
use crate::plot::Axis;

const MOST_EPISODES: u64 = 20_000;

/// Each setting of `rainbow` that turns one of its parts off.
const ABLATIONS: [(&str, &str); 7] = [
    ("rainbow", "double = true"),
    ("no Double", "double = false"),
    ("no priorities", "prioritized = false"),
    ("no dueling", "dueling = false"),
    ("one step", "n_steps = 1"),
    ("scalar head", "head = 'scalar'"),
    ("no noise", "exploration = 'epsilon'"),
];

pub const STUDIES: &[Study] = &[
    Study {
        name: "chain",
        title: "Crossing a chain of length H, with a table",
        x: Axis::linear("Length", 2.0, 24.0),
        y: Axis::logarithmic("Episodes until the first reward", 1.0, 1e5),
        runs: 30,
        curves: || {
            vec![
                chain("ε-greedy", "exploration = 'epsilon'", 0.0),
                chain("Boltzmann", "exploration = 'boltzmann'", 0.0),
                chain("held actions", "exploration_duration = 100", 0.0),
                chain("count bonus", "count_bonus = 1, exploration_initial_eps = 0", 0.0),
                chain("Thompson", "exploration = 'thompson'", 0.0),
                chain("shaped reward", "exploration_initial_eps = 0.1", 0.01),
            ]
        },
    },
    Study {
        name: "overestimation",
        title: "Overestimation, on the gamble of 50 noisy actions",
        x: Axis::linear("Step", 0.0, 10_000.0),
        y: Axis::linear("Predicted value of the gamble; it is -0.1", -0.3, 0.7),
        runs: 20,
        curves: || {
            [("DQN", "false"), ("double = true", "true"), ("double = twin", "'twin'")]
                .map(overestimation)
                .into()
        },
    },
    Study {
        name: "target-width",
        title: "DQN on CartPole, with and without a target network",
        x: Axis::linear("Width of both hidden layers", 0.0, 128.0),
        y: Axis::linear("Greedy return, mean over 60,000 steps", 0.0, 500.0),
        runs: 6,
        curves: || [("target network", true), ("none", false)].map(target_width).into(),
    },
    ablation(
        "rainbow-cartpole",
        "Rainbow less one part, on CartPole",
        [0.0, 510.0],
        30_000.0,
        || ablations("CartPole-v1", 2_000),
    ),
    ablation(
        "rainbow-acrobot",
        "Rainbow less one part, on Acrobot",
        [-510.0, -50.0],
        30_000.0,
        || ablations("Acrobot-v1", 2_000),
    ),
    ablation(
        "rainbow-car",
        "Rainbow less one part, on Mountain Car",
        [-205.0, -90.0],
        60_000.0,
        || ablations("MountainCar-v0", 4_000),
    ),
];

const GREEDY_RETURN: Measure = |agent, _| Ok(agent.evaluate(10)?.mean_return());

const fn ablation(
    name: &'static str,
    title: &'static str,
    [low, high]: [f64; 2],
    steps: f64,
    curves: fn() -> Vec<Curve>,
) -> Study {
    Study {
        name,
        title,
        x: Axis::linear("Step", 0.0, steps),
        y: Axis::linear("Greedy return", low, high),
        runs: 3,
        curves,
    }
}

fn ablations(env: &'static str, between: u64) -> Vec<Curve> {
    let (plan, measure) = (Plan::Steps { count: 15, between }, GREEDY_RETURN);
    let run = |change| Run {
        env,
        env_args: String::new(),
        settings: format!("agent = 'rainbow', {change}"),
        plan,
        measure,
    };
    ABLATIONS.map(|(label, change)| Curve::history(label, run(change))).into()
}

fn chain(label: &str, exploration: &str, shaping: f64) -> Curve {
    Curve::sweep(label, [2, 4, 6, 8, 10, 12, 14, 16, 20, 24].map(f64::from), |length| Run {
        env: "qlambda/Chain-v0",
        env_args: format!("length = {length}, shaping = {shaping}"),
        settings: format!("agent = 'q-learning', learning_rate = 1, gamma = 0.9, {exploration}"),
        plan: Plan::EpisodesUntil { most: MOST_EPISODES },
        measure: |agent, _| Ok(agent.progress().last_return.unwrap_or(0.0)),
    })
}

fn overestimation((label, double): (&str, &str)) -> Curve {
    Curve::history(
        label,
        Run {
            env: "qlambda/MaximizationBias-v0",
            env_args: "actions = 50".into(),
            settings: format!(
                "agent = 'dqn', double = {double}, learning_starts = 100, target_update_interval = 100"
            ),
            plan: Plan::Steps { count: 50, between: 200 },
            measure: |agent, _| Ok(agent.q_values(&[0.0])?[0]),
        },
    )
}

fn target_width((label, target_network): (&str, bool)) -> Curve {
    Curve::sweep(label, [8.0, 16.0, 32.0, 64.0, 128.0], |width| Run {
        env: "CartPole-v1",
        env_args: String::new(),
        settings: format!(
            "agent = 'dqn', net_arch = [{width}, {width}], target_network = {target_network}"
        ),
        plan: Plan::Steps { count: 20, between: 3_000 },
        measure: GREEDY_RETURN,
    })
}
