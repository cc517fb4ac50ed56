//! The head that learns a mean as a histogram.

use qlambda::{Ending, Policy};

use crate::support::*;

#[test]
fn every_source_learns_the_values_of_a_corridor() {
    // Three steps that pay 1, -2 and 4, discounted by half.
    let common = "head = 'hl-gauss', gamma = 0.5, approximator = 'network', net_arch = [16], learning_rate = 0.01, learning_rate_steps = 6000";
    for source in [
        "source = 'online'",
        "source = 'online', n_steps = 2",
        "source = 'episode', n_steps = 'episode', batch_size = 3",
        "source = 'rollout', td_lambda = 0.5, train_freq = 6",
        "source = 'replay', learning_starts = 30, batch_size = 8, target_update_interval = 50, prioritized = true, dueling = true",
        "source = 'replay', learning_starts = 30, batch_size = 8, td_lambda = 0.5, train_freq = 16",
    ] {
        let mut agent = tabular(3, 1, "q-learning", &format!("{common}, {source}"));
        for state in (0..6000).map(|step| step % 3) {
            feed(
                &mut agent,
                state,
                [1.0, -2.0, 4.0][state],
                (state + 1) % 3,
                Ending::from_flags(state == 2, false),
            );
        }
        let policy = Policy::from_bytes(&agent.policy().to_bytes()).unwrap();
        assert_close(&policy.q_values(&[0.0, 1.0, 2.0]).unwrap(), &[1.0, 0.0, 4.0], 0.05);
    }
}

#[test]
fn it_is_refused_with_traces_or_too_few_bins() {
    assert_error(
        qlambda::Agent::new(
            environment("CartPole-v1"),
            &config("dqn", "head = 'hl-gauss', atoms = 7"),
        ),
        "at least 8",
    );
    assert_error(
        qlambda::Agent::new(environment("CartPole-v1"), &config("stream-q", "head = 'hl-gauss'")),
        "no traces",
    );
}
