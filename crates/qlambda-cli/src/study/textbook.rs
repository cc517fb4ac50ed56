//! Figures from Sutton and Barto, *Reinforcement Learning*, second edition, and one on target
//! networks.

use qlambda::{Agent, Result};

use super::{
    Study,
    experiment::{Curve, Measure, Plan, Run},
};
use crate::plot::Axis;

const STEP_SIZE: Axis = Axis::linear("Step size", 0.0, 1.0);
const WALK_ERROR: Axis = Axis::linear("RMS error over the first 10 episodes", 0.24, 0.56);
const TILED_STEP_SIZE: Axis = Axis::linear("Step size × 8", 0.0, 1.8);
const CAR_STEPS: &str = "Steps per episode over the first 50";

pub const STUDIES: &[Study] = &[
    Study {
        name: "maximization-bias",
        title: "Maximisation bias and Double Q-learning (figure 6.5)",
        x: Axis::linear("Episode", 0.0, 300.0),
        y: Axis::linear("Share of episodes that go left", 0.0, 1.0),
        runs: 10_000,
        curves: || {
            ["q-learning", "double-q"].map(|agent| Curve::history(agent, gamble(agent))).into()
        },
    },
    Study {
        name: "walk-n-step",
        title: "n-step TD on the 19-state random walk (figure 7.2)",
        x: STEP_SIZE,
        y: WALK_ERROR,
        runs: 100,
        curves: || {
            (0..10)
                .map(|power| {
                    walk(format!("n = {}", 1 << power), &format!("n_steps = {}", 1 << power))
                })
                .collect()
        },
    },
    Study {
        name: "walk-lambda-return",
        title: "The off-line λ-return on the random walk (figure 12.3)",
        x: STEP_SIZE,
        y: WALK_ERROR,
        runs: 100,
        curves: || walk_lambdas("source = 'episode'"),
    },
    Study {
        name: "walk-td-lambda",
        title: "TD(λ) on the random walk (figure 12.6)",
        x: STEP_SIZE,
        y: WALK_ERROR,
        runs: 100,
        curves: || walk_lambdas("traces = 'accumulating'"),
    },
    Study {
        name: "walk-true-online",
        title: "True online TD(λ) on the random walk (figure 12.8)",
        x: STEP_SIZE,
        y: WALK_ERROR,
        runs: 100,
        curves: || walk_lambdas("traces = 'dutch'"),
    },
    Study {
        name: "car-sarsa",
        title: "Sarsa with tile coding on Mountain Car (figure 10.2)",
        x: Axis::linear("Episode", 0.0, 500.0),
        y: Axis::linear("Steps per episode", 100.0, 400.0),
        runs: 100,
        curves: || {
            [0.1, 0.2, 0.5]
                .map(|rate| {
                    Curve::history(format!("α × 8 = {rate}"), car(rate, "n_steps = 1", 500))
                })
                .into()
        },
    },
    Study {
        name: "car-n-step",
        title: "n-step Sarsa on Mountain Car (figure 10.4)",
        x: TILED_STEP_SIZE,
        y: Axis::linear(CAR_STEPS, 200.0, 320.0),
        runs: 100,
        curves: || {
            [1, 2, 4, 8, 16]
                .map(|n| car_sweep(format!("n = {n}"), &format!("n_steps = {n}")))
                .into()
        },
    },
    Study {
        name: "car-sarsa-lambda",
        title: "Sarsa(λ) with replacing traces on Mountain Car (figure 12.10)",
        x: TILED_STEP_SIZE,
        y: Axis::linear(CAR_STEPS, 160.0, 320.0),
        runs: 100,
        curves: || {
            let curve = |lambda| {
                car_sweep(
                    format!("λ = {lambda}"),
                    &format!("traces = 'replacing', td_lambda = {lambda}"),
                )
            };
            [0.0, 0.68, 0.84, 0.95, 0.99].map(curve).into()
        },
    },
    Study {
        name: "baird",
        title: "Baird's counterexample, with expected sweeps (figure 11.2)",
        x: Axis::linear("Sweep", 0.0, 1000.0),
        y: Axis::linear("Weight", 0.0, 350.0),
        runs: 1,
        curves: || {
            vec![baird("w1 to w6", weight::<0>), baird("w7", weight::<6>), baird("w8", weight::<7>)]
        },
    },
    Study {
        name: "a-split",
        title: "The residual gradient on A-split (example 11.2)",
        x: Axis::linear("Episode", 0.0, 1500.0),
        y: Axis::linear("Value", 0.0, 1.05),
        runs: 100,
        curves: || {
            let states: [(_, Measure); 3] =
                [("A", value::<0>), ("B", value::<1>), ("C", value::<2>)];
            ["semi", "residual"]
                .into_iter()
                .flat_map(|gradient| states.map(|state| a_split(gradient, state)))
                .collect()
        },
    },
    Study {
        name: "two-state",
        title: "Two states, with the target network copied every N updates",
        x: Axis::linear("Update", 0.0, 100_000.0),
        y: Axis::logarithmic("Distance from the true weights", 1e-8, 1e8),
        runs: 1,
        curves: || [1, 150, 170, 210, 300, 1000, 5000].map(two_state).into(),
    },
];

fn online(env: &'static str, settings: String, count: u64, measure: Measure) -> Run {
    Run {
        env,
        env_args: String::new(),
        settings,
        plan: Plan::Episodes { count, most_steps: 1_000_000 },
        measure,
    }
}

fn gamble(agent: &str) -> Run {
    let settings = format!(
        "agent = '{agent}', gamma = 1, learning_rate = 0.1, exploration_initial_eps = 0.1, exploration_final_eps = 0.1"
    );
    online("qlambda/MaximizationBias-v0", settings, 300, |_, steps| Ok(f64::from(steps == 2)))
}

fn walk(label: String, method: &str) -> Curve {
    let rates = [0.0, 0.01, 0.025]
        .into_iter()
        .chain((1..=20).map(|twentieths| f64::from(twentieths) / 20.0));
    Curve::sweep(label, rates, |rate| {
        let settings = format!("agent = 'td', gamma = 1, learning_rate = {rate}, {method}");
        online("qlambda/RandomWalk-v0", settings, 10, |agent, _| {
            let error = |state: u8| {
                Ok((agent.state_value(&[state.into()], None)? - (f64::from(state) - 9.0) / 10.0)
                    .powi(2))
            };
            Ok(((0..19).map(error).sum::<Result<f64>>()? / 19.0).sqrt())
        })
    })
}

fn walk_lambdas(view: &str) -> Vec<Curve> {
    let curve = |lambda| walk(format!("λ = {lambda}"), &format!("td_lambda = {lambda}, {view}"));
    [0.0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1.0].map(curve).into()
}

/// The book's task has no time limit, and explores only because its zero values are optimistic.
fn car(rate: f64, method: &str, count: u64) -> Run {
    Run {
        env: "MountainCar-v0",
        env_args: "max_episode_steps = -1".into(),
        settings: format!(
            "agent = 'sarsa', tilings = 8, tiles = 8, gamma = 1, exploration_initial_eps = 0, learning_rate = {rate}, {method}"
        ),
        plan: Plan::Episodes { count, most_steps: 800 * count },
        measure: |_, steps| Ok(steps as f64),
    }
}

fn car_sweep(label: String, method: &str) -> Curve {
    Curve::sweep(label, [0.25, 0.5, 0.75, 1.0, 1.25, 1.5], |rate| car(rate, method, 50))
}

fn weight<const INDEX: usize>(agent: &mut Agent, _: u64) -> Result<f64> {
    Ok(agent.policy().weights().map_or(f64::NAN, |weights| weights[INDEX]))
}

fn value<const STATE: u8>(agent: &mut Agent, _: u64) -> Result<f64> {
    agent.state_value(&[STATE.into()], None)
}

fn baird(label: &str, measure: Measure) -> Curve {
    let mut features = [[0; 8]; 7];
    for (state, row) in features.iter_mut().enumerate() {
        (row[state], row[7]) = if state < 6 { (2, 1) } else { (1, 2) };
    }
    let settings = format!(
        "agent = 'td', gamma = 0.99, learning_rate = 0.01, batch_size = 'all', target_network = false, \
         features = {features:?}, initial_weights = [1, 1, 1, 1, 1, 1, 10, 1]"
    );
    let plan = Plan::Dataset { action: 1, count: 100, updates_between: 10 };
    Curve::history(
        label,
        Run { env: "qlambda/Baird-v0", env_args: String::new(), settings, plan, measure },
    )
}

fn a_split(gradient: &str, (state, measure): (&str, Measure)) -> Curve {
    let settings =
        format!("agent = 'td', gamma = 1, learning_rate = 0.01, gradient = '{gradient}'");
    Curve::history(
        format!("{state}, {gradient}"),
        online("qlambda/ASplit-v0", settings, 1500, measure),
    )
}

fn two_state(interval: u64) -> Curve {
    let settings = format!(
        "agent = 'td', gamma = 0.99, learning_rate = 0.01, batch_size = 1, max_value = inf, \
         features = [[1, 0], [2, 1]], initial_weights = [1, 0], initial_target_weights = [0, 0], \
         target_clock = 'updates', target_update_interval = {interval}"
    );
    let plan = Plan::Dataset { action: 0, count: 500, updates_between: 200 };
    let measure: Measure =
        |agent, _| Ok((weight::<0>(agent, 0)? - 1.0).hypot(weight::<1>(agent, 0)? + 2.0));
    Curve::history(
        format!("N = {interval}"),
        Run { env: "qlambda/TwoState-v0", env_args: String::new(), settings, plan, measure },
    )
}
