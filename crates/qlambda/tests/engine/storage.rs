//! Run folders are never overwritten, and damage is noticed.

use std::{collections::HashSet, fs, path::Path};

use qlambda::{Agent, Config, Environment, Error, Goal, Policy, settings::Preset};

use crate::support::*;

fn small_dqn() -> Agent {
    builtin("CartPole-v1", "dqn", "net_arch = [4], train_freq = 100, eval_every = 0")
}

#[test]
fn only_an_agents_own_past_is_replaced() {
    let run = tempfile::tempdir().unwrap();
    let mut agent = small_dqn();
    agent.save(run.path()).unwrap();
    agent.learn(10).unwrap().save(run.path()).unwrap();
    assert_error(small_dqn().save(run.path()), "never overwritten");
    assert_error(small_dqn().in_folder(run.path()), "never overwritten");

    let mut loaded = Agent::load(run.path()).unwrap();
    agent.learn(10).unwrap().save(run.path()).unwrap();
    assert_error(loaded.save(run.path()), "never overwritten");
    assert_eq!(Policy::load(run.path()).unwrap().steps(), 20);
}

#[test]
fn two_agents_never_write_one_run() {
    let run = tempfile::tempdir().unwrap();
    let mut first = small_dqn().in_folder(run.path()).unwrap();
    first.advance(Goal::steps(10), &mut ()).unwrap();
    assert_error(Agent::resume(run.path(), &Config::default()), "another process");
    first.checkpoint().unwrap();
    let mut second = Agent::resume(run.path(), &Config::default()).unwrap();
    second.connect(Environment::builtin("CartPole-v1").unwrap()).unwrap();
    second.learn(10).unwrap();
    assert_error(first.learn(10), "was changed");
}

#[test]
fn a_run_goes_on_only_with_its_own_settings() {
    let run = tempfile::tempdir().unwrap();
    let agent = builtin("CartPole-v1", "dqn", "n_envs = 4, target_update_interval = 1000")
        .in_folder(run.path())
        .unwrap();
    assert_eq!(Agent::resume(run.path(), agent.config()).unwrap().settings(), agent.settings());
    assert_error(
        Agent::resume(run.path(), &config("dqn", "gamma = 0.5")),
        "gamma = 0.5: it was started with 0.99",
    );
    assert_error(Agent::resume(run.path(), &Config::new("pqn")), "agent");
}

#[test]
fn every_agents_config_repeats_its_run() {
    for (preset, env) in Preset::ALL
        .iter()
        .flat_map(|preset| ["CartPole-v1", "qlambda/Chain-v0"].map(|env| (preset, env)))
    {
        let mut agent = builtin(env, preset.name, "seed = 3");
        let is_asynchronous = agent.settings().actors > Some(1);
        let config: Config = agent.config().to_string().parse().unwrap();
        let mut again =
            Agent::new(Environment::builtin(config.env.as_deref().unwrap()).unwrap(), &config)
                .unwrap();
        assert_eq!(again.settings(), agent.settings());
        let bits = [&mut again, &mut agent].map(|agent| agent.learn(1100).unwrap().fingerprint());
        assert!(bits[0] == bits[1] || is_asynchronous, "{}", preset.name);
    }
}

fn chunks(run: &Path) -> HashSet<std::path::PathBuf> {
    fs::read_dir(run.join("checkpoint/chunks"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

#[test]
fn full_pages_of_replay_are_written_once() {
    let run = tempfile::tempdir().unwrap();
    let settings = "net_arch = [], train_freq = '100k', eval_every = 0, buffer_size = '1M'";
    let mut agent = builtin("CartPole-v1", "dqn", settings).in_folder(run.path()).unwrap();
    agent.learn(300_000).unwrap();
    let before = chunks(run.path());
    agent.learn(10).unwrap();
    let after = chunks(run.path());
    // One page each of observations and next observations is full.
    assert_eq!(after.difference(&before).count(), before.len() - 2);
    agent.learn(10).unwrap();
    assert_eq!(chunks(run.path()).len(), after.len(), "only two saves are kept");
    assert_eq!(Agent::load(run.path()).unwrap().fingerprint(), agent.fingerprint());
}

#[test]
fn damage_to_any_file_of_a_checkpoint_is_named() {
    let run = tempfile::tempdir().unwrap();
    let (mut agent, index) = (small_dqn(), run.path().join("checkpoint/state.bin"));
    agent.learn(20_000).unwrap().save(run.path()).unwrap();
    assert!(chunks(run.path()).len() > 1);
    for path in chunks(run.path()).iter().chain([&index]) {
        let whole = fs::read(path).unwrap();
        let (mut flipped, named) = (whole.clone(), format!("{} is damaged", path.display()));
        flipped[whole.len() / 2] ^= 1;
        for damaged in [&flipped, &whole[..whole.len() / 2], &[]] {
            fs::write(path, damaged).unwrap();
            assert_error(Agent::load(run.path()), &named);
        }
        fs::write(path, whole).unwrap();
    }
    assert_eq!(Agent::load(run.path()).unwrap().fingerprint(), agent.fingerprint());
}

#[test]
fn a_folder_that_holds_a_file_of_a_runs_name_is_refused() {
    for name in ["episodes.csv", "checkpoint/last.safetensors", "checkpoint/partial"] {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("checkpoint")).unwrap();
        fs::write(folder.path().join(name), "weights of mine").unwrap();
        assert_error(small_dqn().save(&folder), name);
        assert_error(small_dqn().in_folder(&folder), name);
        assert_eq!(fs::read(folder.path().join(name)).unwrap(), b"weights of mine");
    }
}

#[test]
fn a_policy_file_gives_the_same_values_and_shows_any_flipped_bit() {
    for (env, name, settings) in VARIED_AGENTS {
        let policy = builtin(env, name, settings).learn(500).unwrap().policy();
        let (bytes, observation) =
            (policy.to_bytes(), vec![0.0; policy.spaces().observations.width()]);
        let read = Policy::from_bytes(&bytes).unwrap();
        let values = |policy: &Policy| match policy.has_memory() {
            true => values_when_shown_twice(policy, &observation),
            false => vec![policy.state_value(&observation, None).unwrap()],
        };
        assert_eq!(values(&read), values(&policy));
        for at in (0..bytes.len()).step_by(bytes.len() / 50) {
            let mut flipped = bytes.clone();
            flipped[at] ^= 4;
            assert!(
                Policy::from_bytes(&flipped).map_or(true, |read| read.to_bytes() == bytes),
                "byte {at}"
            );
        }
    }
}

#[test]
fn divergence_names_its_step_and_leaves_the_last_save() {
    for (name, settings) in [
        ("sarsa-lambda", "learning_rate = 5, traces = 'accumulating'"),
        ("dqn", "optimizer = 'sgd', max_grad_norm = inf, learning_rate = 50"),
    ] {
        let run = tempfile::tempdir().unwrap();
        let mut agent = builtin("CartPole-v1", name, &format!("checkpoint_every = 5, {settings}"))
            .in_folder(run.path())
            .unwrap();
        let Err(Error::Diverged { step, .. }) = agent.learn(100_000) else {
            panic!("{name} should diverge")
        };
        assert_error(agent.save(run.path()), "diverged");
        let mut saved = Agent::load(run.path()).unwrap();
        assert!((step.saturating_sub(5)..=step).contains(&saved.steps()));
        assert!(saved.q_values(&[0.0; 4]).unwrap().iter().all(|value| value.is_finite()));
    }
}
