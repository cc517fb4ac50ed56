//! The frequencies of actions.

use qlambda::{Agent, Discrete, Space, Spaces, Step};

use crate::support::*;

fn frequencies(settings: &str, mask: Option<&[bool]>) -> Vec<f64> {
    let mut agent = tabular(1, 3, "q-learning", settings);
    let mut shares = vec![0.0; 3];
    for _ in 0..20_000 {
        shares[agent.explore(&[0.0], mask, 0).unwrap() as usize] += 1.0 / 20_000.0;
    }
    shares
}

#[test]
fn ties_are_broken_at_random() {
    assert_close(
        &frequencies("exploration_initial_eps = 0, initial_weights = [1, 0, 1]", None),
        &[0.5, 0.0, 0.5],
        0.012,
    );
}

#[test]
fn random_actions_obey_the_mask() {
    let mask = Some(&[false, true, true][..]);
    let epsilon = frequencies("exploration_initial_eps = 0.4, initial_weights = [9, 1, 0]", mask);
    let warm_up = frequencies(
        "source = 'replay', exploration_initial_eps = 0, initial_weights = [9, 1, 0]",
        mask,
    );
    assert_close(&epsilon, &[0.0, 0.8, 0.2], 0.012);
    assert_close(&warm_up, &[0.0, 0.5, 0.5], 0.012);
    assert_eq!([epsilon[0], warm_up[0]], [0.0; 2]);
}

#[test]
fn boltzmann_follows_the_softmax_even_for_huge_values() {
    let settings = "exploration = 'boltzmann', temperature = 2, initial_weights = [1e6, 1000002, 1e9], initial_value = 1";
    let e = 1f64.exp();
    assert_close(
        &frequencies(settings, Some(&[true, true, false])),
        &[1.0 / (1.0 + e), e / (1.0 + e), 0.0],
        0.012,
    );
}

#[test]
fn discrete_spaces_keep_their_own_numbering() {
    let spaces = Spaces::numbered(
        Space::Discrete(Discrete { n: 2, start: -5 }),
        Discrete { n: 3, start: 10 },
    );
    for approximator in ["table", "network"] {
        let mut agent = Agent::for_spaces(
            &spaces,
            &config("q-learning", &format!("approximator = '{approximator}'")),
        )
        .unwrap();
        for step in 0..2000 {
            let state = -5 + step % 2;
            let action = agent.explore(&[state as f32], None, 0).unwrap();
            agent
                .observe(Step::new(f64::from(action == state + 16), true), &[-5.0], None, 0)
                .unwrap();
        }
        assert_eq!([-5.0, -4.0].map(|state| agent.policy().act(&[state], None).unwrap()), [11, 12]);
        assert_error(agent.act(&[0.0], None), "from -5 to -4");
    }
}

#[test]
fn what_was_trained_with_masks_refuses_to_act_without_one() {
    let mut agent = builtin("qlambda/MaximizationBias-v0", "q-learning", "");
    agent.learn(10).unwrap();
    assert_error(agent.act(&[0.0], None), "needs a mask");
    assert_error(agent.policy().act(&[0.0], None), "needs a mask");
    assert_error(agent.policy().act(&[0.0], Some(&[false; 10])), "allows no action");
    assert_eq!(agent.policy().q_values(&[0.0]).unwrap().len(), 10);
}
