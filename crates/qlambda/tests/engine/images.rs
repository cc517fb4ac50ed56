//! Learning from pixels, stacks of frames, and the parts of the Atari protocol.

use qlambda::{
    Agent, Ending, Env, Environment, Policy, Space, Spaces, Step,
    settings::{Preset, Value},
};

use crate::{catch::Catch, support::*};

fn on_images(shape: &[usize], agent: &str, settings: &str) -> qlambda::Result<Agent> {
    Agent::for_spaces(&Spaces::new(Space::bytes(shape, 255), 3), &config(agent, settings))
}

#[test]
fn every_agent_of_action_values_learns_to_catch() {
    let replay = "learning_starts = 200, target_update_interval = 100, train_freq = 2, gradient_steps = 1, optimizer = 'adam'";
    for preset in Preset::ALL.iter().filter(|preset| !preset.name.starts_with("td")) {
        let own = match preset.name {
            "dqn" | "double-dqn" | "c51" | "qr-dqn" => {
                format!("{replay}, exploration_steps = 3000, learning_rate = 2e-3")
            }
            "rainbow" | "der" => format!("{replay}, learning_rate = 2e-3, noise_scale = 0.5"),
            "pqn" => {
                "n_envs = 4, train_freq = 8, exploration_steps = 3000, learning_rate = 2e-3".into()
            }
            "async-q" => {
                "train_freq = 8, exploration_steps = 3000, target_update_interval = 100".into()
            }
            _ => "exploration_steps = 3000".into(),
        };
        let settings =
            format!("gamma = 0.9, conv = [[8, 3, 1]], net_arch = [32], eval_every = 1000, {own}");
        let mut agent = builtin("Catch", preset.name, &settings);
        agent.train(agent.goal(Some(60_000), Some(0.8)), &mut ()).unwrap();
        assert_eq!(agent.is_solved(), Some(true), "{}", preset.name);
    }
}

#[test]
fn the_network_follows_the_shape() {
    let nature = "[[32, 8, 4], [64, 4, 2], [64, 3, 1]]";
    for (shape, conv, order) in [
        (&[10, 10, 4][..], "[[16, 3, 1]]", Some("last")),
        (&[10, 10, 10], "[[16, 3, 1]]", Some("last")),
        (&[20, 7, 7], "[[16, 3, 1]]", Some("first")),
        (&[24, 24], "[[32, 4, 2]]", None),
        (&[4, 84, 84], nature, Some("first")),
        (&[4, 68, 52, 3], nature, Some("last")),
        (&[210, 160, 3], "[[32, 10, 5], [64, 5, 2], [64, 3, 1]]", Some("last")),
    ] {
        let agent = on_images(shape, "dqn", "buffer_size = 10, net_arch = [4]").unwrap();
        let settings = agent.settings().to_table();
        assert_eq!(settings["conv"].to_string(), conv, "{shape:?}");
        assert_eq!(settings.get("channel_order").and_then(Value::as_str), order, "{shape:?}");
    }
    assert_eq!(on_images(&[4, 128], "dqn", "").unwrap().settings().conv, None);
}

#[test]
fn a_default_replay_is_sized_by_its_frames_and_one_that_outgrows_memory_stops_early() {
    let size = |shape| on_images(shape, "dqn", "net_arch = [4]").unwrap().settings().buffer_size;
    assert_eq!(size(&[4, 84, 84]), Some(1_000_000));
    assert!(size(&[96, 96, 3]) < Some(300_000));

    // These planes pass for a stack, but every one is new in every step.
    let settings = "buffer_size = 3e6, learning_starts = 1e6, conv = [[1, 16, 16]]";
    let mut agent = on_images(&[64, 32, 32], "dqn", settings).unwrap();
    let noise = |step: u32| {
        (0..1 << 16)
            .map(|at: u32| {
                ((at * at).wrapping_add(step * 7919).wrapping_mul(2_654_435_761) >> 24) as f32
            })
            .collect::<Vec<_>>()
    };
    let outcome = (0..2048).try_for_each(|step| {
        agent.explore(&noise(2 * step), None, 0)?;
        agent.observe(Step::new(0.0, true), &noise(2 * step + 1), None, 0)
    });
    assert_error(outcome, "at the rate of its frames so far");
}

#[test]
fn both_channel_orders_learn_the_same_values() {
    // The larger picture is stored plane by plane, and the smaller as it comes.
    for side in [9, 33] {
        let sample = |step: usize, channel: usize, pixel: usize| {
            ((step * 7 + channel * 50 + pixel * pixel) % 256) as f32
        };
        let area = side * side;
        let first =
            |step| (0..3 * area).map(|at| sample(step, at / area, at % area)).collect::<Vec<_>>();
        let last = |step| (0..3 * area).map(|at| sample(step, at % 3, at / 3)).collect::<Vec<_>>();
        let learn = |shape: &[usize], image: &dyn Fn(usize) -> Vec<f32>| {
            let settings = "learning_starts = 5, batch_size = 4, frame_stack = 2";
            let mut agent = on_images(shape, "dqn", settings).unwrap();
            for step in 0..20 {
                agent.explore(&image(step), None, 0).unwrap();
                agent.observe(Step::new(1.0, step % 7 == 6), &image(step + 1), None, 0).unwrap();
            }
            let policy = Policy::from_bytes(&agent.policy().to_bytes()).unwrap();
            policy.q_values(&[image(3), image(4)].concat()).unwrap()
        };
        assert_close(&learn(&[3, side, side], &first), &learn(&[side, side, 3], &last), 1e-4);
    }
}

#[test]
fn threads_change_no_bit() {
    let learn = |threads: usize| {
        let settings = format!(
            "conv = [[64, 2, 1], [64, 2, 1]], net_arch = [512], learning_starts = 40, buffer_size = 100, n_envs = 16, overlap = true, threads = {threads}"
        );
        builtin("Catch", "rainbow", &settings).learn(400).unwrap().fingerprint()
    };
    assert_eq!(learn(1), learn(4));
}

#[test]
fn a_loop_of_your_own_sees_the_stacks_that_training_does() {
    let settings =
        "frame_stack = 3, learning_starts = 20, batch_size = 4, net_arch = [8], n_steps = 2";
    let mut inner = builtin("Catch", "dqn", settings);
    inner.learn(100).unwrap();

    // A second run tells which seeds its episodes had.
    let starts = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let seen = starts.clone();
    let spied = Environment::from_fn(move || Catch::telling(seen.clone()));
    Agent::new(spied, &config("dqn", settings)).unwrap().learn(100).unwrap();
    let (mut env, mut frame) = (Catch::default(), vec![0.0; Catch::PIXELS]);
    let mut outer = Agent::for_spaces(&env.spec().spaces, &config("dqn", settings)).unwrap();
    for &seed in &*starts.lock().unwrap() {
        env.reset(seed, &mut frame).unwrap();
        let mut step = Step::default();
        while !step.ending.ends_episode() && outer.steps() < 100 {
            let action = outer.explore(&frame, None, 0).unwrap();
            step = env.step(action, &mut frame).unwrap();
            outer.observe(step, &frame, None, 0).unwrap();
        }
    }
    assert_eq!(outer.policy().to_bytes(), inner.policy().to_bytes());
}

#[test]
fn a_stack_of_states_remembers_what_one_state_hides() {
    // State 2 pays 1 after state 0, and nothing after state 1.
    let mut agent = tabular(3, 1, "q-learning", "frame_stack = 2, learning_rate = 1");
    for cue in [0, 1] {
        feed(&mut agent, cue, 0.0, 2, Ending::Continuing);
        feed(&mut agent, 2, f64::from(cue == 0), 2, Ending::Terminated);
    }
    assert_eq!(agent.q_values(&[0.0, 2.0, 1.0, 2.0]).unwrap(), [1.0, 0.0]);
    assert_error(agent.act(&[2.0], None), "has 1 numbers, but its space has 2");
}

#[test]
fn a_lost_life_cuts_the_target_and_clipping_the_reward_but_neither_the_score() {
    let settings =
        "gamma = 0.5, learning_rate = 1, initial_value = 8, n_steps = 2, clip_rewards = true";
    let mut agent = tabular(4, 1, "q-learning", settings);
    feed(&mut agent, 0, 30.0, 1, Ending::LifeLost);
    feed(&mut agent, 1, -5.0, 2, Ending::Continuing);
    assert_eq!(agent.progress().episodes, 0);
    feed(&mut agent, 2, 0.5, 3, Ending::Truncated);
    assert_eq!([q(&mut agent, 0), q(&mut agent, 1)], [[1.0], [-1.0 + 0.25 + 2.0]]);
    assert_eq!(agent.progress().last_return, Some(25.5));
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    assert_error(
        on_images(&[4, 84, 84], "dqn", "buffer_size = 1e9"),
        "the replay buffer would take 66",
    );
    assert_error(
        on_images(&[10, 10, 4], "dqn", "conv = [[8, 5, 5], [8, 3, 1]]"),
        "layer 2 of `conv` has a kernel of 3, but its input is 2 × 2",
    );
    assert_error(on_images(&[100], "dqn", "conv = [[8, 3, 1]]"), "`conv` would have no effect");
    assert_error(
        on_images(&[1024, 1024, 3], "dqn", "frame_stack = 2"),
        "an observation must have 1 to",
    );
    let mut agent = on_images(&[8, 8], "dqn", "").unwrap();
    for wrong in [0.5, -1.0, 256.0, f32::NAN] {
        assert_error(agent.act(&[wrong; 64], None), "whole numbers from 0 to 255");
    }
}

#[test]
fn another_optimiser_does_not_inherit_a_presets_epsilon() {
    let epsilon = |settings: &str| {
        let spaces = Spaces::new(Space::bytes(&[40, 40], 255), 2);
        let settings = format!("buffer_size = 10, net_arch = [], {settings}");
        Agent::for_spaces(&spaces, &config("dqn", &settings)).unwrap().settings().optimizer_eps
    };
    assert_eq!([epsilon(""), epsilon("optimizer = 'adam'")], [Some(3.125e-3), Some(1e-8)]);
}
