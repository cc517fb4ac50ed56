//! Terminations, truncations, masks and windows, each against a value worked out by hand.

use qlambda::{Ending, Ending::*, Step};

use crate::support::*;

/// Each way for a table to learn a transition in one step of size 1.
const SOURCES: [&str; 4] = [
    "source = 'online'",
    "source = 'episode'",
    "source = 'rollout', train_freq = 1",
    "source = 'replay', learning_starts = 0, train_freq = 1, batch_size = 1",
];

#[test]
fn a_time_limit_bootstraps_and_a_termination_does_not() {
    let cases = [((false, true), 6.0), ((true, false), 1.0), ((true, true), 1.0)];
    for (agent, source) in
        ["q-learning", "sarsa", "expected-sarsa"].into_iter().flat_map(|a| SOURCES.map(|s| (a, s)))
    {
        for ((terminated, truncated), target) in cases {
            let mut agent = tabular(
                2,
                1,
                agent,
                &format!("gamma = 0.5, learning_rate = 1, initial_value = 10, {source}"),
            );
            feed(&mut agent, 0, 1.0, 1, Ending::from_flags(terminated, truncated));
            assert_eq!(q(&mut agent, 0), [target], "{source}");
        }
    }
}

#[test]
fn a_window_cut_short_is_discounted_by_its_own_length() {
    for (agent, settings) in [
        ("sarsa", "n_steps = 3"),
        ("q-learning", "compound = {3 = 1}"),
        ("monte-carlo", "source = 'episode'"),
    ] {
        let mut agent = tabular(
            3,
            1,
            agent,
            &format!("gamma = 0.5, learning_rate = 1, initial_value = 8, {settings}"),
        );
        feed(&mut agent, 0, 1.0, 1, Continuing);
        feed(&mut agent, 1, 2.0, 2, Truncated);
        assert_eq!([q(&mut agent, 0), q(&mut agent, 1)], [[4.0], [6.0]]);
    }
}

#[test]
fn traces_last_through_the_final_update_and_no_further() {
    for traces in ["accumulating", "replacing", "dutch"] {
        let settings =
            format!("learning_rate = 0.1, gamma = 0.9, td_lambda = 0.8, traces = '{traces}'");
        let mut agent = tabular(3, 1, "sarsa-lambda", &settings);
        feed(&mut agent, 0, 0.0, 1, Continuing);
        feed(&mut agent, 1, 1.0, 1, Terminated);
        feed(&mut agent, 2, 5.0, 2, Terminated);
        assert_close(agent.q_values(&[0.0, 1.0, 2.0]).unwrap(), &[0.072, 0.1, 0.5], 1e-15);
    }
}

#[test]
fn targets_obey_the_mask() {
    for (agent, source) in ["q-learning", "sarsa", "expected-sarsa", "double-q"]
        .into_iter()
        .flat_map(|a| SOURCES.map(|s| (a, s)))
    {
        let share = if agent == "double-q" { 0.5 } else { 1.0 };
        let mut agent = tabular(
            2,
            2,
            agent,
            &format!("gamma = 0.5, learning_rate = 1, initial_weights = [0, 0, 9, 1], {source}"),
        );
        agent.explore(&[0.0], Some(&[true, false]), 0).unwrap();
        agent
            .observe(Step { reward: 0.0, ending: Truncated }, &[1.0], Some(&[false, true]), 0)
            .unwrap();
        assert_eq!(q(&mut agent, 0), [0.5 * share, 0.0]);
    }
}

#[test]
fn an_abandoned_episode_bootstraps_and_stays_out_of_the_next() {
    for settings in ["n_steps = 3", "n_steps = 'episode'", "td_lambda = 1"] {
        let mut agent = tabular(
            3,
            1,
            "sarsa",
            &format!("gamma = 0.5, learning_rate = 1, initial_value = 8, {settings}"),
        );
        feed(&mut agent, 0, 1.0, 1, Continuing);
        feed(&mut agent, 2, 100.0, 2, Terminated);
        assert_eq!(agent.q_values(&[0.0, 1.0, 2.0]).unwrap(), [5.0, 8.0, 100.0], "{settings}");
        assert_eq!(agent.progress().recent_return, Some(100.0));
    }
}

/// Every transition has a state of its own, so each learned value shows which rewards it summed.
#[test]
fn replayed_windows_stay_within_their_episode_and_stream() {
    const STEPS: usize = 300;
    let settings = "source = 'replay', n_steps = 3, gamma = 0.5, learning_rate = 1, batch_size = 1, buffer_size = 40, \
                    learning_starts = 0, train_freq = 1, gradient_steps = 400, target_update_interval = '1M'";
    let mut agent = tabular(3 * (STEPS + 1), 1, "q-learning", settings);
    let mut streams: [Vec<(f64, bool)>; 3] = Default::default();
    let mut order = Vec::new();
    for step in 0..STEPS {
        let stream = step * step / 7 % 3;
        let (reward, ends) = (1.0 + step as f64, step % 5 == 0);
        let state = (stream * (STEPS + 1) + streams[stream].len()) as f32;
        agent.explore(&[state], None, stream).unwrap();
        agent.observe(Step::new(reward, ends), &[state + 1.0], None, stream).unwrap();
        order.push((stream, streams[stream].len(), state));
        streams[stream].push((reward, ends));
        for &(stream, start, state) in order.iter().rev().take(40).step_by(13) {
            let window = &streams[stream][start..];
            let length =
                window.iter().position(|&(_, ends)| ends).map_or(3, |end| (end + 1).min(3));
            let expected =
                window.iter().take(length).rfold(0.0, |sum, (reward, _)| reward + 0.5 * sum);
            assert_eq!(agent.q_values(&[state]).unwrap(), [expected], "step {step}");
        }
    }
}
