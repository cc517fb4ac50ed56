//! The same seed gives the same bits, however the work is cut up.

use std::{fs, ops::ControlFlow, path::Path};

use qlambda::{
    Agent, Config, Env, EnvSpec, Environment, Goal, Monitor, Progress, Space, Spaces, Step,
    UserError,
};

use crate::support::*;

const STEPS: u64 = 3000;

fn results(run: &Path) -> Vec<Vec<u8>> {
    let names = [
        "config.toml",
        "episodes.csv",
        "evaluations.csv",
        "policy.safetensors",
        "checkpoint/last.safetensors",
    ];
    names.iter().map(|name| fs::read(run.join(name)).unwrap()).collect()
}

fn evaluating(name: &str, settings: &str) -> String {
    format!(
        "eval_episodes = 2, eval_every = {}, {settings}",
        if name == "td-lambda" { 0 } else { 700 }
    )
}

#[test]
fn evaluating_and_splitting_change_nothing() {
    for (env, name, settings) in VARIED_AGENTS {
        let whole = builtin(env, name, &format!("eval_every = 0, {settings}"))
            .learn(STEPS)
            .unwrap()
            .fingerprint();
        let mut agent = builtin(env, name, &evaluating(name, settings));
        for steps in [1, 498, 1001, 1500] {
            agent.learn(steps).unwrap().evaluate(1).ok();
        }
        assert_eq!(agent.fingerprint(), whole, "{name} with {settings}");
        let other_seed =
            builtin(env, name, &format!("seed = 1, {settings}")).learn(STEPS).unwrap().policy();
        assert_ne!(other_seed.to_bytes(), agent.policy().to_bytes());
    }
}

#[test]
fn a_resumed_run_has_the_files_of_an_unbroken_one() {
    for (env, name, settings) in VARIED_AGENTS {
        let (folder, settings) = (tempfile::tempdir().unwrap(), evaluating(name, settings));
        let [whole, broken] = ["whole", "broken"].map(|run| folder.path().join(run));
        let expected = builtin(env, name, &settings)
            .in_folder(&whole)
            .unwrap()
            .learn(STEPS)
            .unwrap()
            .fingerprint();
        let mut agent = builtin(env, name, &settings).in_folder(&broken).unwrap();
        for steps in [333, 1400, 1401, STEPS] {
            agent.train(Goal::steps(steps), &mut ()).unwrap();
            drop(agent);
            // What a killed process logged after its last save.
            let episodes = broken.join("episodes.csv");
            fs::write(&episodes, [fs::read(&episodes).unwrap(), b"9999,1".to_vec()].concat())
                .unwrap();
            agent = Agent::resume(&broken, &Config::default()).unwrap();
            agent.connect(environment(env)).unwrap();
        }
        assert_eq!(agent.fingerprint(), expected, "{name} with {settings}");
        assert!(results(&broken) == results(&whole), "{name} with {settings}");
    }
}

#[derive(Default)]
struct Watcher {
    stops: bool,
    warnings: Vec<String>,
}

impl Monitor for Watcher {
    fn poll(&mut self, _: &Progress) -> ControlFlow<()> {
        if self.stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn warn(&mut self, message: &str) {
        self.warnings.push(message.into());
    }
}

#[test]
fn a_long_round_of_updates_can_be_stopped_and_saved_in_the_middle() {
    let make = || builtin("CartPole-v1", "pqn", "gradient_steps = 15000, net_arch = [32, 32]");
    let (folder, goal) = (tempfile::tempdir().unwrap(), Goal::steps(512));
    let mut agent = make().in_folder(folder.path()).unwrap();
    agent.train(goal, &mut Watcher { stops: true, ..Watcher::default() }).unwrap();
    let mut agent = Agent::load(folder.path()).unwrap();
    agent.connect(Environment::builtin("CartPole-v1").unwrap()).unwrap();
    agent.train(goal, &mut ()).unwrap();
    assert_eq!(agent.fingerprint(), make().learn(512).unwrap().fingerprint());
}

/// Has no snapshots. A `drift` other than 0 stands for state that the seed does not decide.
struct Walk {
    position: u64,
    drift: u64,
    ends: bool,
}

impl Env for Walk {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(Spaces::new(Space::discrete(97), 2))
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        self.position = seed;
        observation[0] = 0.0;
        Ok(())
    }

    fn step(&mut self, action: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        self.position = (self.position * 48271 + action as u64 + self.drift) % 2_147_483_647;
        observation[0] = (self.position % 97) as f32;
        Ok(Step::new(1.0, self.ends && self.position.is_multiple_of(29)))
    }
}

/// Trains, reloads into an environment with `drift`, trains on, and gives the warnings and
/// whether the result is that of an unbroken run.
fn reload(steps: u64, ends: bool, drift: u64) -> (Vec<String>, bool) {
    let walks = |drift| Environment::from_fn(move || Walk { position: 0, drift, ends });
    let make = || {
        Agent::new(walks(0), &config("sarsa-lambda", "n_envs = 3, eval_every = 0, td_lambda = 0.1"))
            .unwrap()
    };
    let (folder, mut watcher) = (tempfile::tempdir().unwrap(), Watcher::default());
    make().learn(steps).unwrap().save(folder.path()).unwrap();
    let mut agent = Agent::load(folder.path()).unwrap();
    agent.connect(walks(drift)).unwrap();
    agent.train(agent.goal_after(300), &mut watcher).unwrap();
    (watcher.warnings, agent.fingerprint() == make().learn(steps + 300).unwrap().fingerprint())
}

#[test]
fn episodes_are_rebuilt_from_their_seeds_and_actions() {
    for steps in (0..400).step_by(37) {
        assert_eq!(reload(steps, true, 0), (vec![], true), "after {steps} steps");
    }
}

#[test]
fn an_episode_that_cannot_be_rebuilt_is_reported_and_replaced() {
    assert!(reload(300, true, 1).0[0].contains("did not repeat itself"));
    assert!(reload(300_003, false, 0).0[0].contains("over 100000 steps"));
}
