//! Once warm, training and acting allocate nothing.

use qlambda::Goal;

use crate::support::*;

#[test]
fn steps_allocate_nothing() {
    // An episode's own memory grows with the longest episode so far.
    for (env, name, settings) in VARIED_AGENTS.iter().filter(|(_, name, _)| *name != "monte-carlo")
    {
        let folder = tempfile::tempdir().unwrap();
        let settings = format!("eval_every = 0, checkpoint_every = 0, {settings}");
        let mut agent = builtin(env, name, &settings).in_folder(folder.path()).unwrap();
        let mut advance = |steps| agent.advance(Goal::steps(steps), &mut ()).map(drop).unwrap();
        advance(20_000);
        let count = allocation_counter::measure(|| advance(30_000)).count_total;
        // Batches of sequences vary in size, and scratch grows to the largest so far. This allowance
        // is far below one for each episode or update.
        let allowed = if settings.contains("memory") { 10 } else { 0 };
        assert!(count <= allowed, "{count} by {name} with {settings}");
    }
}

#[test]
fn an_actor_allocates_nothing() {
    for name in ["dqn", "double-q", "stream-q"] {
        let policy = builtin("CartPole-v1", name, "").policy();
        let mut actor = policy.actor();
        let mut act =
            || assert!(actor.act(&[0.1; 4], Some(&[false, true])).is_ok_and(|action| action == 1));
        act();
        assert_eq!(allocation_counter::measure(act).count_total, 0, "{name}");
    }
}

#[test]
fn a_policy_can_be_shared_between_threads() {
    let policy = builtin("CartPole-v1", "dqn", "").policy();
    let elsewhere = std::thread::scope(|scope| {
        scope.spawn(|| policy.q_values(&[0.1; 4]).unwrap()).join().unwrap()
    });
    assert_eq!(elsewhere, policy.q_values(&[0.1; 4]).unwrap());
}
