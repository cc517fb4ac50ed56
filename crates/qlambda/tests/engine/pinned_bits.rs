//! What each preset learns from one seed, to the bit. A change that is meant updates its line.

use qlambda::settings::Preset;
use xxhash_rust::xxh3::Xxh3;

use crate::{
    catch::Catch,
    support::{builtin, values_after_two_steps},
};

const REPLAY: &str = "net_arch = [16], learning_starts = 100, batch_size = 8, buffer_size = 500";
const WALK: &str = "qlambda/RandomWalk-v0";

/// The preset, its task, its settings, and the hash of its values after 800 steps.
const PINNED: &[(&str, &str, &str, u64)] = &[
    ("auto", "CartPole-v1", REPLAY, 0x52a4b8e0cba82719),
    ("auto", "qlambda/MaximizationBias-v0", "", 0x8f91a37518e6c908),
    ("auto", "Catch", REPLAY, 0x64afb809e7c86c3e),
    ("auto", "CartPole-v1", "memory = true, learning_starts = 100", 0xbcc6e344520dc8d4),
    ("q-learning", WALK, "", 0xfce476e0863eae03),
    ("double-q", WALK, "", 0x4386952108bec4bb),
    ("sarsa", "CartPole-v1", "", 0x622cfab0dc07934a),
    ("expected-sarsa", WALK, "", 0x1ef0c6e930a35860),
    ("monte-carlo", "CartPole-v1", "", 0xe7e98c9f0efc5db0),
    ("lambda-return", "CartPole-v1", "", 0x5c6fe047c600a01f),
    ("sarsa-lambda", "CartPole-v1", "", 0x979965dd9e8197ac),
    ("q-lambda", "CartPole-v1", "", 0xdf0b8182db8bc8d1),
    ("td", WALK, "", 0x44f04d58f04a420d),
    ("td-lambda", WALK, "", 0xd2e6eed025591311),
    ("dqn", "CartPole-v1", REPLAY, 0xe280d8c7b71e7565),
    ("double-dqn", "CartPole-v1", REPLAY, 0x51ff7ba02e5dcb6b),
    ("c51", "CartPole-v1", REPLAY, 0x8643c62fbea65f15),
    ("qr-dqn", "CartPole-v1", REPLAY, 0x4ab5b135378aa7be),
    ("rainbow", "CartPole-v1", REPLAY, 0x5773c2acb0acfaec),
    ("rainbow", "Catch", REPLAY, 0xf57820cc912f71d3),
    ("der", "CartPole-v1", REPLAY, 0x2092a4fe4fc2128e),
    ("async-q", "CartPole-v1", "net_arch = [16], actors = 1", 0x7ebce6fc65e73f41),
    ("dqn-lambda", "CartPole-v1", REPLAY, 0x41c9ea6e5935478e),
    ("pqn", "CartPole-v1", "net_arch = [16], n_envs = 2", 0x35796e645c162966),
    ("stream-q", "CartPole-v1", "net_arch = [32]", 0x639cef65adda35b6),
];

fn hash_of_values(preset: &str, env: &str, settings: &str) -> u64 {
    let mut agent = builtin(env, preset, &format!("eval_every = 0, {settings}"));
    agent.learn(800).unwrap();
    let mut hasher = Xxh3::new();
    for index in 0..2 {
        let number = index as f32;
        let observation = match env {
            "CartPole-v1" => vec![0.01, -0.2 * number, 0.02, 0.3 * number],
            "Catch" => (0..Catch::PIXELS).map(|at| f32::from(at % 29 == index) * 255.0).collect(),
            WALK => vec![18.0 * number],
            _ => vec![number],
        };
        let values = match preset {
            "td" | "td-lambda" => vec![agent.state_value(&observation, None).unwrap()],
            _ => values_after_two_steps(&mut agent, &observation),
        };
        assert!(values.iter().any(|&value| value != 0.0), "{preset} learned nothing on {env}");
        values.iter().for_each(|value| hasher.update(&value.to_le_bytes()));
    }
    hasher.digest()
}

#[test]
fn every_preset_learns_the_same_bits_as_before() {
    for Preset { name, .. } in Preset::ALL {
        assert!(PINNED.iter().any(|(preset, ..)| preset == name), "{name} is not pinned");
    }
    let changes = PINNED.iter().filter_map(|&(preset, env, settings, pinned)| {
        let found = hash_of_values(preset, env, settings);
        (found != pinned).then(|| format!("{preset} on {env} now gives {found:#018x}\n"))
    });
    let changes: String = changes.collect();
    assert!(changes.is_empty(), "{changes}");
}
