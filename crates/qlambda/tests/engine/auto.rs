//! The default agent and the parts that it adds.

use qlambda::{
    Agent, Builtin, Config, Ending, Environment, Problem, Space, Spaces, Step,
    settings::{Source, Table},
    solve,
};

use crate::support::*;

#[test]
fn a_learned_model_has_the_values_of_its_counts() {
    // From state 0, a quarter of the steps pay 3 and end, and the rest pay nothing and stay.
    let mut agent = tabular(1, 1, "auto", "gamma = 0.5");
    for step in 0..60 {
        let ends = step % 20 < 5;
        feed(&mut agent, 0, 3.0 * f64::from(ends), 0, Ending::from_flags(ends, false));
    }
    assert_close(&q(&mut agent, 0), &[0.75 / (1.0 - 0.5 * 0.75)], 1e-9);
}

#[test]
fn a_plan_obeys_the_mask_of_each_visit() {
    // In state 1, action 0 pays 8 and is allowed on every other visit; action 1 pays 2.
    let mut agent = tabular(2, 2, "auto", "gamma = 0.5");
    for visit in 0..200 {
        let mask = [visit % 2 == 0, true];
        agent.explore(&[0.0], Some(&[true, false]), 0).unwrap();
        agent.observe(Step::new(0.0, false), &[1.0], Some(&mask), 0).unwrap();
        let reward = [8.0, 2.0][agent.explore(&[1.0], Some(&mask), 0).unwrap() as usize];
        agent.observe(Step::new(reward, true), &[1.0], None, 0).unwrap();
    }
    assert_close(&q(&mut agent, 0)[..1], &[0.5 * (8.0 + 2.0) / 2.0], 1e-9);
}

#[test]
fn it_crosses_a_long_chain_and_finds_the_exact_values() {
    let args: Table = "length = 60".parse().unwrap();
    let chain = || Builtin::named("qlambda/Chain-v0").unwrap().environment(&args).unwrap();
    let model = chain().model().unwrap().unwrap();
    for seed in 0..3 {
        let mut agent = Agent::new(chain(), &Config::default().seed(seed)).unwrap();
        assert_eq!(agent.learn(20_000).unwrap().evaluate(1).unwrap().mean_return(), 1.0);
        let exact = solve(&model, &Problem::new(agent.gamma()), &mut ()).unwrap();
        assert_close(&[agent.state_value(&[0.0], None).unwrap()], &exact.values[..1], 1e-5);
    }
}

#[test]
fn the_units_of_observations_and_rewards_change_nothing_but_rounding() {
    let learn = |size: f32, worth: f64| {
        let spaces = Spaces::new(Space::vector(&[f32::MIN], &[f32::MAX]), 2);
        let mut agent =
            Agent::for_spaces(&spaces, &config("auto", "learning_starts = 100")).unwrap();
        let seen = |step: usize| [size * (step % 5) as f32];
        for step in 0..400 {
            let reward =
                f64::from(agent.explore(&seen(step), None, 0).unwrap() as usize == step % 5 % 2);
            agent
                .observe(Step::new(worth * reward, step % 5 == 4), &seen(step + 1), None, 0)
                .unwrap();
        }
        agent.q_values(&seen(2)).unwrap().iter().map(|value| value / worth).collect::<Vec<_>>()
    };
    assert_close(&learn(1.0 / 1024.0, 1024.0), &learn(1024.0, 1.0 / 1024.0), 1e-3);
}

#[test]
fn averaged_weights_follow_their_formula_and_leave_learning_alone() {
    let settings = "approximator = 'network', net_arch = [], scale_rewards = false, optimizer = 'sgd', learning_rate = 0.2";
    let [mut plain, mut averaged] = [0, 4].map(|memory| {
        tabular(1, 1, "q-learning", &format!("{settings}, average_updates = {memory}"))
    });
    let mut expected = 0.0;
    for update in 1..=100u32 {
        for agent in [&mut plain, &mut averaged] {
            feed(agent, 0, f64::from(update % 7), 0, Ending::Terminated);
        }
        expected += (q(&mut plain, 0)[0] - expected) / f64::from((update / 10).clamp(1, 4));
    }
    assert_close(&q(&mut averaged, 0), &[expected], 1e-5);
    assert_eq!(averaged.policy().q_values(&[0.0]).unwrap(), q(&mut averaged, 0));
}

#[test]
fn it_solves_cart_pole_with_no_settings() {
    let mut agent =
        Agent::new(Environment::builtin("CartPole-v1").unwrap(), &Config::default()).unwrap();
    agent.train(agent.goal(Some(100_000), Some(475.0)), &mut ()).unwrap();
    assert_eq!(agent.is_solved(), Some(true));
}

#[test]
fn a_state_where_the_time_limit_always_falls_is_worth_nothing() {
    let mut agent = tabular(2, 1, "auto", "");
    (0..100).for_each(|_| _ = feed(&mut agent, 0, 1.0, 1, Ending::Truncated));
    assert_close(&q(&mut agent, 0), &[1.0], 1e-9);
}

#[test]
fn a_setting_that_planning_cannot_honour_brings_learning_from_samples() {
    for settings in ["n_steps = 3", "count_bonus = 0.1", "exploration = 'thompson'"] {
        assert_eq!(tabular(2, 2, "auto", settings).settings().source, Some(Source::Online));
    }
}

#[test]
fn cut_returns_give_the_best_values_whatever_explores() {
    // Whichever action is taken in state 0, state 1 follows, where only action 0 pays.
    let learn = |cut: &str| {
        let settings = format!(
            "source = 'replay', n_steps = 2, gamma = 1, learning_starts = 0, buffer_size = 500, learning_rate = 0.05, exploration_final_eps = 1, {cut}"
        );
        let mut agent = tabular(2, 2, "q-learning", &settings);
        for _ in 0..3000 {
            feed(&mut agent, 0, 0.0, 1, Ending::Continuing);
            let reward = f64::from(agent.explore(&[1.0], None, 0).unwrap() == 0);
            agent.observe(Step::new(reward, true), &[1.0], None, 0).unwrap();
        }
        q(&mut agent, 0)
    };
    assert_close(&learn(""), &[0.5; 2], 0.15);
    assert_close(&learn("cut_returns_from = 100"), &[1.0; 2], 1e-3);
}

#[test]
fn a_table_follows_a_task_that_changes_and_keeps_a_rare_loss_in_mind() {
    // Action 0 pays 1 and later 0.9. Action 1 pays 0.95. Action 2 pays 2, but -5000 once in 2000.
    let (mut agent, mut risky_tries) = (tabular(1, 3, "auto", "gamma = 0"), 0);
    for step in 0..60_000 {
        let reward = match agent.explore(&[0.0], None, 0).unwrap() {
            0 => {
                if step < 50_000 {
                    1.0
                } else {
                    0.9
                }
            }
            1 => 0.95,
            _ => {
                risky_tries += 1;
                if risky_tries % 2000 == 1000 { -5000.0 } else { 2.0 }
            }
        };
        agent.observe(qlambda::Step::new(reward, true), &[0.0], None, 0).unwrap();
    }
    let values = agent.policy().q_values(&[0.0]).unwrap();
    assert_close(&values[..2], &[0.9, 0.95], 0.03);
    assert_close(
        &values[2..],
        &[2.0 - 5002.0 * f64::from((risky_tries + 1000) / 2000) / f64::from(risky_tries)],
        1e-6,
    );
}

#[test]
fn a_table_follows_a_change_under_noise() {
    let mut agent = tabular(1, 2, "auto", "gamma = 0");
    for step in 0..100_000u64 {
        let action = agent.explore(&[0.0], None, 0).unwrap() as usize;
        let noise = if xxhash_rust::xxh3::xxh3_64(&step.to_le_bytes()).is_multiple_of(2) {
            5.0
        } else {
            -5.0
        };
        let means = if step < 60_000 { [1.0, 0.0] } else { [-0.5, 0.0] };
        agent.observe(qlambda::Step::new(means[action] + noise, true), &[0.0], None, 0).unwrap();
    }
    assert_close(&agent.policy().q_values(&[0.0]).unwrap(), &[-0.5, 0.0], 0.25);
}
