//! Bad settings and bad input end with a message that names the cause.

use qlambda::{Agent, Config, Ending, Environment, Mdp, MdpRow, Space, Spaces, Step};

use crate::support::*;

#[test]
fn keys_and_values_are_checked_as_they_are_read() {
    for (toml, words) in [
        ("learning_rat = 1", "did you mean `learning_rate`"),
        ("exploration_fraction = 0.1", "use `exploration_steps`"),
        ("gamma = 'high'", "`gamma` must be a number"),
        ("gamma = nan", "`gamma` must be a number"),
        ("batch_size = 1.5", "`batch_size` must be a count"),
        ("loss = 'l2'", "one of huber, mse"),
        ("gamma = 0.9\nGamma = 0.8", "given twice"),
        ("format_version = 99", "upgrade qlambda"),
        ("\ngamma = ", "line 2"),
    ] {
        assert_error(toml.parse::<Config>(), words);
    }
    let typed: Config =
        "\u{feff}Learning-Rate = 1\r\n\r\nLOSS = 'Huber'\r\nbuffer_size = '50k'".parse().unwrap();
    assert_eq!(
        typed.settings,
        config("dqn", "learning_rate = 1.0, loss = 'huber', buffer_size = 50000").settings
    );
}

#[test]
fn settings_without_meaning_or_effect_are_refused() {
    for (agent, settings, words) in [
        ("dnq", "", "unknown agent"),
        ("dqn", "gamma = 1.5", "`gamma` must be from 0 to 1"),
        ("dqn", "net_arch = [64, 0]", "`net_arch` must be from 1"),
        ("dqn", "net_arch = [60000, 60000]", "narrow `net_arch`"),
        ("dqn", "buffer_size = '1000M', n_envs = 1", "lower `buffer_size`"),
        (
            "dqn",
            "tilings = 8",
            "`tilings` would have no effect here: it needs approximator = \"tiles\"",
        ),
        ("dqn", "temperature = 2", "it needs exploration = \"boltzmann\""),
        ("dqn", "target_network = false, tau = 0.5", "it needs target_network = true"),
        ("dqn", "traces = 'accumulating'", "source = \"online\""),
        ("dqn", "gradient = 'residual', target_network = true", "no target network"),
        ("dqn", "approximator = 'table'", "discrete observations"),
        ("dqn", "use_model = true", "has none"),
        ("sarsa", "buffer_size = 10", "it needs source = \"replay\""),
        ("sarsa", "optimizer = 'adam'", "for networks"),
        ("sarsa", "tiles = 1000", "use fewer tiles"),
        ("sarsa", "compound = {2 = 0.5}", "must sum to 1"),
        ("sarsa", "double = true", "no action is picked"),
        ("sarsa-lambda", "correction = 'retrace'", "nothing to correct"),
        ("stream-q", "traces = 'dutch'", "not for a network"),
        ("q-learning", "policy = 'uniform'", "seeks the best policy"),
        ("td", "policy = 'no/such/run'", "neither \"uniform\" nor a saved policy"),
    ] {
        assert_error(
            Agent::new(Environment::builtin("CartPole-v1").unwrap(), &config(agent, settings)),
            words,
        );
    }
    assert_error(Environment::builtin("Cartpole-v0"), "did you mean `CartPole-v1`");
}

#[test]
fn bad_input_to_the_own_loop_loses_nothing() {
    let make = || {
        Agent::for_spaces(&Spaces::new(Space::vector(&[0.0], &[1.0]), 2), &Config::new("sarsa"))
            .unwrap()
    };
    let (mut agent, mut clean, step) =
        (make(), make(), Step { reward: 1.0, ending: Ending::Continuing });
    let mask = Some(&[true, true][..]);
    assert_error(agent.observe(step, &[0.5], None, 0), "begun none");
    assert_error(agent.explore(&[f32::NAN], None, 0), "NaN at index 0");
    assert_error(agent.explore(&[0.5, 0.5], None, 0), "has 2 numbers");
    agent.explore(&[0.5], mask, 0).unwrap();
    assert_error(
        agent.observe(Step { reward: f64::NAN, ..step }, &[0.5], mask, 0),
        "step 1: the reward is NaN",
    );
    assert_error(agent.observe(step, &[0.5], None, 0), "needs `next_mask`");
    agent.observe(step, &[0.5], mask, 0).unwrap();
    clean.explore(&[0.5], mask, 0).unwrap();
    clean.observe(step, &[0.5], mask, 0).unwrap();
    assert_eq!(agent.fingerprint(), clean.fingerprint());
}

#[test]
fn a_models_probabilities_must_sum_to_one() {
    let thirds = |probability| {
        (0..3).map(move |reward| MdpRow {
            state: 0,
            action: 0,
            next_state: 0,
            probability,
            reward: reward.into(),
            terminated: false,
        })
    };
    assert_error(Mdp::new(thirds(0.3)), "action `0` in state `0`");
    let outcome = Mdp::new(thirds(0.333)).unwrap().outcomes(0, 0).unwrap().next().unwrap();
    assert_close(&[outcome.probability, outcome.reward], &[1.0, 1.0], 1e-15);
}
