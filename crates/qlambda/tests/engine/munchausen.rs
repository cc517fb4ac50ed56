//! Munchausen learning against its closed form. In a bandit, Q(a) = r(a) + ατ ln π(a), so the gap
//! between two actions is that of their rewards over 1 − α.

use qlambda::{Agent, Dataset, Ending, Sample, Space, Spaces, Step};

use crate::support::*;

const REWARDS: [f64; 2] = [1.0, 0.8];
const SETTINGS: &str = "munchausen = 0.5, munchausen_temperature = 0.3, gamma = 0.5";

/// With `discount`, the bandit's one state follows itself.
fn fixed_point(discount: f64) -> [f64; 2] {
    let (scale, temperature) = (0.5, 0.3);
    let gap = (REWARDS[0] - REWARDS[1]) / (1.0 - scale);
    let log_policy = -temperature * (1.0 + f64::exp(-gap / temperature)).ln();
    let best = (REWARDS[0] + (scale - discount) * log_policy) / (1.0 - discount);
    [best, best - gap]
}

#[test]
fn every_source_reaches_the_closed_form() {
    let network = "approximator = 'network', net_arch = [8], learning_rate = 0.01, learning_rate_steps = 8000";
    for (settings, tolerance) in [
        ("source = 'online'".to_owned(), 1e-6),
        ("source = 'online', double = 'twin'".into(), 1e-6),
        ("source = 'episode'".into(), 1e-6),
        ("source = 'rollout'".into(), 1e-6),
        ("source = 'replay', target_update_interval = 50, double = true".into(), 1e-6),
        (format!("source = 'replay', target_update_interval = 50, {network}"), 0.01),
        (
            format!(
                "source = 'replay', target_update_interval = 50, {network}, head = 'quantile', atoms = 4"
            ),
            0.02,
        ),
        (
            format!("source = 'replay', target_update_interval = 50, {network}, head = 'hl-gauss'"),
            0.02,
        ),
        (
            format!(
                "source = 'replay', target_update_interval = 50, {network}, head = 'categorical'"
            ),
            0.02,
        ),
    ] {
        for (ending, discount) in [(Ending::Terminated, 0.0), (Ending::Truncated, 0.5)] {
            let mut agent = tabular(1, 2, "q-learning", &format!("{SETTINGS}, {settings}"));
            for _ in 0..8000 {
                let reward = REWARDS[agent.explore(&[0.0], None, 0).unwrap() as usize];
                agent.observe(Step { reward, ending }, &[0.0], None, 0).unwrap();
            }
            assert_close(&q(&mut agent, 0), &fixed_point(discount), tolerance);
        }
    }
}

#[test]
fn so_does_a_dataset() {
    let mut dataset = Dataset::new(Spaces::new(Space::discrete(1), 2)).unwrap();
    for (action, reward) in (0..).zip(REWARDS) {
        let (observation, ending) = (&[0.0][..], Ending::Truncated);
        dataset
            .push(Sample {
                observation,
                action,
                reward,
                next_observation: observation,
                ending,
                next_mask: None,
            })
            .unwrap();
    }
    let settings = format!("{SETTINGS}, target_update_interval = 20");
    let mut agent = Agent::for_dataset(&dataset, &config("q-learning", &settings)).unwrap();
    assert_close(&q(agent.learn(3000).unwrap(), 0), &fixed_point(0.5), 1e-6);
}

#[test]
fn a_masked_action_has_no_share_in_the_policy() {
    let settings = format!("{SETTINGS}, initial_weights = [0, 0, 9]");
    let (mut agent, mask) =
        (tabular(1, 3, "q-learning", &settings), Some(&[true, true, false][..]));
    for _ in 0..8000 {
        let reward = REWARDS[agent.explore(&[0.0], mask, 0).unwrap() as usize];
        agent.observe(Step::new(reward, false), &[0.0], mask, 0).unwrap();
    }
    assert_close(&q(&mut agent, 0)[..2], &fixed_point(0.5), 1e-6);
}

#[test]
fn it_is_refused_where_it_has_no_meaning() {
    for (agent, words) in [("sarsa", "backup = \"max\""), ("q-lambda", "no traces")] {
        assert_error(
            Agent::new(environment("CartPole-v1"), &config(agent, "munchausen = true")),
            words,
        );
    }
}

#[test]
fn a_support_grows_to_hold_the_bonus() {
    let settings = "munchausen = true, head = 'hl-gauss', approximator = 'network', net_arch = [8], learning_rate = 0.01";
    let mut agent = tabular(1, 2, "q-learning", settings);
    for _ in 0..4000 {
        let action = agent.explore(&[0.0], None, 0).unwrap();
        agent.observe(Step::new(action as f64, true), &[0.0], None, 0).unwrap();
    }
    assert_close(&q(&mut agent, 0), &[-0.9, 1.0], 0.03);
}
