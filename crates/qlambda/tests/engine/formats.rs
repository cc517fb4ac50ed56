//! What each format version wrote must open in every later release. The files under
//! `tests/formats` are therefore never written again; a new version adds a folder.
//! `python/tests/test_stored_runs.py` opens the runs that `kinds.json` lists.

use std::{fs, path::Path};

use qlambda::{Agent, Environment, FORMAT_VERSION, History, Policy};
use serde_json::Value;

use crate::support::assert_close;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[test]
fn every_version_opens_whole_and_goes_on() {
    for version in 1..=FORMAT_VERSION {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/{version}"));
        let facts: Value =
            serde_json::from_slice(&fs::read(folder.join("facts.json")).unwrap()).unwrap();
        for (name, facts) in facts.as_object().unwrap() {
            let (run, mut agent) = (folder.join(name), Agent::load(folder.join(name)).unwrap());
            let observation: Vec<_> =
                numbers(&facts["observation"]).iter().map(|&x| x as f32).collect();
            let values = |policy: Policy| policy.q_values(&observation).unwrap();
            assert_close(&values(Policy::load(&run).unwrap()), &numbers(&facts["best"]), 1e-9);
            assert_close(&values(Policy::load_last(&run).unwrap()), &numbers(&facts["last"]), 1e-9);
            assert_close(&values(agent.policy()), &numbers(&facts["last"]), 1e-9);
            assert_eq!(agent.steps(), facts["steps"], "{name}");

            let copy = tempfile::tempdir().unwrap();
            agent.save(&copy).unwrap();
            let episodes = [&run, copy.path()].map(|run| History::read(run).episodes.points());
            assert_eq!(episodes[0], episodes[1], "{name}");
            if let Some(Ok(environment)) = agent.config().env.as_deref().map(Environment::builtin) {
                agent.connect(environment).unwrap();
                assert_eq!(agent.learn(200).unwrap().updates(), facts["later_updates"], "{name}");
                let later = agent.q_values(&observation).unwrap();
                assert_close(later, &numbers(&facts["later"]), 1e-9);
            }
        }
    }
}
