//! The same agents on a GPU. Any adapter will do, even one in software.

use qlambda::{Agent, Ending, Env, Space, Spaces, Step};

use crate::{catch::Catch, support::*};

const SMALL: &str = "conv = [[8, 3, 1]], net_arch = [32]";
const REPLAY: &str = "learning_starts = 16, train_freq = 1, gradient_steps = 1, batch_size = 8, \
                      buffer_size = 500, target_update_interval = 7";

fn has_adapter() -> bool {
    qlambda_gpu::Gpu::open().inspect_err(|why| qlambda_gpu::skip(why)).is_ok()
}

/// Values after 20 updates, and before them. Masks leave one action, so both devices see the same data.
fn learn_on(device: &str, agent: &str, settings: &str) -> [Vec<f64>; 2] {
    let spaces = Spaces::new(Space::bytes(&[5, 6, 2], 255), 3);
    let settings = format!("device = '{device}', {SMALL}, {settings}");
    let mut agent = Agent::for_spaces(&spaces, &config(agent, &settings)).unwrap();
    assert_eq!(agent.gpu().is_some(), device == "gpu");
    let (mut game, mut picture) = (Catch::default(), [0.0; Catch::PIXELS]);
    game.reset(0, &mut picture).unwrap();
    let (first, before) = (picture, values_after_two_steps(&mut agent, &picture));
    for step in 0.. {
        let only =
            |step: u64| std::array::from_fn::<_, 3, _>(|action| action as u64 == step / 2 % 3);
        let action = agent.explore(&picture, Some(&only(step)), 0).unwrap();
        let Step { reward, ending } = game.step(action, &mut picture).unwrap();
        agent
            .observe(Step { reward: reward + 0.5, ending }, &picture, Some(&only(step + 1)), 0)
            .unwrap();
        if ending != Ending::Continuing {
            game.reset(step, &mut picture).unwrap();
        }
        if agent.updates() >= 20 {
            break;
        }
    }
    let (after, policy) = (values_after_two_steps(&mut agent, &first), agent.policy());
    if !policy.has_memory() {
        assert_close(&policy.q_values(&first).unwrap(), &after, 1e-3);
    }
    [after, before]
}

#[test]
fn twenty_updates_agree_with_the_cpu_for_every_layer_and_head() {
    if !has_adapter() {
        return;
    }
    let with_replay = |more: &str| format!("{REPLAY}, {more}");
    for (agent, settings) in [
        ("dqn", with_replay("")),
        (
            "dqn",
            with_replay(
                "optimizer = 'rmsprop', optimizer_eps = 0.01, normalize_obs = true, tau = 0.3",
            ),
        ),
        ("dqn", with_replay("exploration = 'thompson', ensemble_size = 2, popart = true")),
        (
            "dqn",
            with_replay("double = 'twin', dueling = true, optimizer = 'sgd', learning_rate = 0.01"),
        ),
        ("double-dqn", with_replay("popart = true, average_updates = 5, layer_norm = true")),
        (
            "dqn",
            with_replay(
                "gamma = 'auto', center_rewards = true, exploration = 'novelty', dueling = true",
            ),
        ),
        (
            "double-dqn",
            with_replay("memory = 32, observe_reward = true, block_size = 3, popart = true"),
        ),
        ("c51", with_replay("")),
        ("qr-dqn", with_replay("")),
        ("rainbow", with_replay("prioritized = false")),
        ("der", with_replay("n_steps = 2")),
        ("pqn", "train_freq = 16, batch_size = 8, optimizer_eps = 1e-4".into()),
        ("stream-q", String::new()),
    ] {
        let ([wanted, before], [found, _]) =
            (learn_on("cpu", agent, &settings), learn_on("gpu", agent, &settings));
        let moved = wanted
            .iter()
            .zip(before)
            .map(|(after, before)| (after - before).abs())
            .fold(0.0, f64::max);
        let apart =
            wanted.iter().zip(found).map(|(cpu, gpu)| (cpu - gpu).abs()).fold(0.0, f64::max);
        assert!(
            apart < 0.01 * moved,
            "{agent} with {settings}: {apart} apart after moving {moved}"
        );
    }
}

#[test]
fn it_learns_to_catch() {
    if !has_adapter() {
        return;
    }
    let settings = format!(
        "device = 'gpu', {SMALL}, gamma = 0.9, n_envs = 16, train_freq = 8, batch_size = 64, \
         exploration_steps = 3000, learning_rate = 4e-3, eval_every = 2048"
    );
    let mut agent = builtin("Catch", "pqn", &settings);
    agent.train(agent.goal(Some(40_000), Some(0.8)), &mut ()).unwrap();
    assert_eq!(agent.is_solved(), Some(true));
}

#[test]
fn a_run_repeats_across_a_resume_and_moves_between_devices() {
    if !has_adapter() {
        return;
    }
    let (folder, settings) =
        (tempfile::tempdir().unwrap(), format!("{SMALL}, {REPLAY}, device = 'gpu'"));
    let unbroken = builtin("Catch", "rainbow", &settings).learn(50).unwrap().fingerprint();
    builtin("Catch", "rainbow", &settings).learn(30).unwrap().save(&folder).unwrap();
    let resume = |device: &str| {
        let mut agent =
            Agent::resume(&folder, &config("rainbow", &format!("device = '{device}'"))).unwrap();
        assert_eq!(agent.gpu().is_some(), device == "gpu");
        agent.connect(environment("Catch")).unwrap();
        agent
    };
    assert_eq!(resume("gpu").learn(20).unwrap().fingerprint(), unbroken);
    assert_eq!(resume("cpu").fingerprint(), unbroken);
    let on_cpu = resume("cpu").learn(10).unwrap().fingerprint();
    assert_eq!(resume("gpu").fingerprint(), on_cpu);
    let updates =
        builtin("Catch", "rainbow", &format!("{SMALL}, {REPLAY}")).learn(70).unwrap().updates();
    assert_eq!(resume("gpu").learn(10).unwrap().updates(), updates);
}

#[test]
fn a_batch_that_the_gpu_cannot_hold_is_refused_at_the_start() {
    if has_adapter() {
        let config = config("dqn", "device = 'gpu', net_arch = [16384], batch_size = 66000");
        // A machine with little memory refuses it before the GPU is asked.
        assert_error(Agent::new(environment("CartPole-v1"), &config), "lower `batch_size`");
    }
}

#[test]
fn a_gpu_is_for_one_network_and_only_on_request() {
    assert_eq!(builtin("Catch", "dqn", "").gpu(), None);
    for (agent, settings) in [("sarsa", ""), ("async-q", "actors = 2")] {
        let config = config(agent, &format!("device = 'gpu', {settings}"));
        assert_error(Agent::new(environment("CartPole-v1"), &config), "needs a network");
    }
}
