//! Mangled files give an error or a result, and never a panic. `PROPTEST_CASES` asks for more.

use std::{fs, io::Write, path::Path, sync::Arc};

use proptest::{
    prelude::*,
    sample::Index,
    strategy::ValueTree,
    test_runner::{RngSeed, TestRunner},
};
use qlambda::{
    Agent, Config, DataTable, FORMAT_VERSION, FitOptions, History, LOG_COLUMNS, Mdp, Policy,
    Problem, Settings, TableWriter,
    settings::{Preset, parse_value},
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64;

use crate::support::environment;

const MODEL: &str = "state,action,next_state,probability,cost,terminated\n\
                     new,run,new,0.5,0,0\nnew,run,worn,0.5,1,0\nworn,run,worn,1,4,0\nworn,mend,new,1,2.5,1\n";
const LOG: &str = "episode,size,kind,action,reward,terminated\n\
                   1,0,a,0,1,0\n1,1,b,1,0,0\n1,2,a,0,2,1\n2,0,b,1,0.5,0\n2,2,a,1,-1,1\n";
const WORDS: &[&str] = &[
    "",
    "0",
    "1",
    "-1",
    "2",
    "3",
    "0.5",
    "1e-300",
    "1e308",
    "nan",
    "inf",
    "-0",
    "99999999999999999999",
    "true",
    "false",
    "None",
    "[]",
    "[0]",
    "[3, 3]",
    "[[1, 1, 1]]",
    "{}",
    "{2 = 1}",
    "episode",
    "all",
    "network",
    "table",
    "tiles",
    "linear",
    "replay",
    "rollout",
    "online",
    "model",
    "dataset",
    "twin",
    "categorical",
    "quantile",
    "hl-gauss",
    "noisy",
    "thompson",
    "dutch",
    "retrace",
    "sarsa",
    "obgd",
    "uniform",
    ",",
    ";",
    "\t",
    "\n",
    "\r",
    "\"",
    "'",
    "=",
    "%",
    "é",
    "\u{feff}",
    "\0",
    "(",
    ")",
    "<f8",
    "|O",
    "<U9",
];

#[derive(Clone, Debug)]
enum Edit {
    Flip(Index, u8),
    Replace(Index, usize, &'static str),
    Repeat(Index, usize),
    Cut(Index),
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let edit = prop_oneof![
        3 => (any::<Index>(), 0..8u8).prop_map(|(at, bit)| Edit::Flip(at, bit)),
        6 => (any::<Index>(), 0..4usize, prop::sample::select(WORDS)).prop_map(|(at, n, word)| Edit::Replace(at, n, word)),
        2 => (any::<Index>(), 1..40usize).prop_map(|(at, n)| Edit::Repeat(at, n)),
        1 => any::<Index>().prop_map(Edit::Cut),
    ];
    prop::collection::vec(edit, 1..4)
}

fn mangled(bytes: impl Into<Vec<u8>>, edits: &[Edit]) -> Vec<u8> {
    let mut bytes = bytes.into();
    for edit in edits {
        let length = bytes.len();
        let span =
            |at: &Index, count: usize| at.index(length)..length.min(at.index(length) + count);
        match edit {
            _ if length == 0 => {}
            Edit::Flip(at, bit) => bytes[at.index(length)] ^= 1 << bit,
            Edit::Replace(at, count, word) => drop(bytes.splice(span(at, *count), word.bytes())),
            Edit::Repeat(at, count) => {
                let copy = bytes[span(at, *count)].to_vec();
                bytes.splice(span(at, 0), copy);
            }
            Edit::Cut(at) => bytes.truncate(at.index(length)),
        }
    }
    bytes
}

fn solve(path: &Path) {
    if let Ok(mdp) = Mdp::read(path, &[]) {
        let problem = Problem { max_iterations: 200, ..Problem::new(0.9) };
        qlambda::solve(&Arc::new(mdp), &problem, &mut ()).ok();
    }
}

fn array(values: [f64; 2]) -> Vec<u8> {
    let header = format!("{:117}\n", "{'descr': '<f8', 'fortran_order': False, 'shape': (2,), }");
    [&b"\x93NUMPY\x01\x00\x76\x00"[..], header.as_bytes(), bytemuck::cast_slice(&values)].concat()
}

fn stored(version: u64, name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/formats/{version}/network/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

/// A checkpoint whose state was mangled before it was framed, so that its checksum is right.
fn checkpoint_with(version: u64, edits: &[Edit]) -> Vec<u8> {
    #[derive(Serialize, Deserialize)]
    enum Piece {
        Inline(ByteBuf),
    }
    #[derive(Serialize, Deserialize)]
    struct Pieces {
        pieces: [Piece; 1],
    }
    let whole = stored(version, "checkpoint/state.bin");
    let (header, index) = whole[..whole.len() - 8].split_at(16);
    let index = if version == 1 {
        let Pieces { pieces: [Piece::Inline(state)] } = rmp_serde::from_slice(index).unwrap();
        let pieces = [Piece::Inline(mangled(state.into_vec(), edits).into())];
        rmp_serde::to_vec_named(&Pieces { pieces }).unwrap()
    } else {
        mangled(index, edits)
    };
    let framed = [header, &index].concat();
    [&framed[..], &xxh3_64(&framed).to_le_bytes()].concat()
}

#[test]
fn a_mangled_state_gets_past_the_checksum_and_is_refused_or_goes_on() {
    let run = tempfile::tempdir().unwrap();
    fs::create_dir(run.path().join("checkpoint")).unwrap();
    for version in 1..=FORMAT_VERSION {
        let (mut runner, mut refused) = (TestRunner::deterministic(), 0);
        let cases = runner.config().cases;
        for _ in 0..cases {
            let edits = edits().new_tree(&mut runner).unwrap().current();
            fs::write(run.path().join("checkpoint/state.bin"), checkpoint_with(version, &edits))
                .unwrap();
            match Agent::load(&run) {
                Ok(mut agent) => drop(
                    agent
                        .connect(environment("CartPole-v1"))
                        .and_then(|()| agent.learn(10).map(drop)),
                ),
                Err(error) => {
                    assert!(!error.to_string().contains("checksum does not match"), "{edits:?}");
                    refused += 1;
                }
            }
        }
        // A flipped bit in a weight leaves a state, and a cut never does.
        assert!(0 < refused && refused < cases, "{refused} of {cases}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_file_of_settings(edits in edits()) {
        if let Ok(config) = String::from_utf8_lossy(&mangled(stored(1, "config.toml"), &edits)).parse::<Config>() {
            config.preview(&mut environment("CartPole-v1")).ok();
        }
    }

    #[test]
    fn any_settings_are_refused_or_train(
        agent in any::<Index>(),
        env in prop::sample::select(&["CartPole-v1", "qlambda/Chain-v0", "Catch"][..]),
        changes in prop::collection::vec((any::<Index>(), any::<Index>()), 1..6),
    ) {
        let mut config = Config::new(agent.get(Preset::ALL).name);
        config.inherited = crate::support::config("dqn", "learning_starts = 8, net_arch = [4], batch_size = 4, buffer_size = 500").settings;
        let keys: Vec<_> = Settings::keys().collect();
        for (key, first) in changes {
            // The first word from a random one on that the key takes.
            let mut words = WORDS.iter().cycle().skip(first.index(WORDS.len())).take(WORDS.len());
            words.find(|word| {
                let mut tried = config.inherited.clone();
                let fits = tried.set(key.get(&keys).name, &parse_value(word)).and(tried.check_ranges()).is_ok();
                config.inherited = if fits { tried } else { config.inherited.clone() };
                fits
            });
        }
        if let Ok(mut agent) = Agent::new(environment(env), &config) {
            agent.learn(40).ok();
        }
    }

    #[test]
    fn a_model_as_text(edits in edits()) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("model.csv"), mangled(MODEL, &edits)).unwrap();
        solve(&folder.path().join("model.csv"));
    }

    #[test]
    fn a_model_as_arrays(edits in edits(), victim in 0..6usize) {
        let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for (index, name) in ["state", "action", "next_state", "reward", "probability"].into_iter().enumerate() {
            archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
            let whole = array([f64::from(index == 4), 1.0]);
            archive.write_all(&mangled(whole, if index == victim { &edits } else { &[] })).unwrap();
        }
        let (folder, bytes) = (tempfile::tempdir().unwrap(), archive.finish().unwrap().into_inner());
        fs::write(folder.path().join("model.npz"), mangled(bytes, if victim == 5 { &edits } else { &[] })).unwrap();
        solve(&folder.path().join("model.npz"));
    }

    #[test]
    fn a_log_of_decisions(edits in edits()) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.csv");
        fs::write(&path, mangled(LOG, &edits)).unwrap();
        let options = FitOptions { features: vec!["size".into(), "kind".into()], ..FitOptions::default() };
        let config = Config { steps: Some(2), ..Config::default() };
        let read = || DataTable::read(&path, LOG_COLUMNS);
        if let Ok(fit) = read().and_then(|log| qlambda::fit(log, &options, &config, &mut ())) {
            fit.agent.policy().predict(&read().unwrap(), &mut TableWriter::to_stream(std::io::sink(), "")).ok();
        }
    }

    #[test]
    fn a_runs_own_files(edits in edits(), version in 1..=FORMAT_VERSION) {
        let stored = |name| stored(version, name);
        let whole = stored("policy.safetensors");
        if let Ok(policy) = Policy::from_bytes(&mangled(whole.clone(), &edits)) {
            prop_assert_eq!(policy.to_bytes(), Policy::from_bytes(&whole).unwrap().to_bytes());
        }
        let run = tempfile::tempdir().unwrap();
        fs::create_dir(run.path().join("checkpoint")).unwrap();
        for name in ["checkpoint/state.bin", "episodes.csv", "events.out.tfevents.0.qlambda"] {
            fs::write(run.path().join(name), mangled(stored(name), &edits)).unwrap();
        }
        let is_whole = mangled(stored("checkpoint/state.bin"), &edits) == stored("checkpoint/state.bin");
        prop_assert_eq!(Agent::load(&run).is_ok(), is_whole);
        prop_assert!(History::read(run.path()).episodes.points().iter().all(|point| point.1.is_finite()));
    }
}
