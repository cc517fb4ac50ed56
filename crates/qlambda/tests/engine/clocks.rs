//! Steps, updates and target copies each keep their own count.

use crate::support::*;

fn counts(settings: &str, steps: u64) -> [u64; 3] {
    let progress =
        builtin("CartPole-v1", "dqn", &format!("net_arch = [4], batch_size = 2, {settings}"))
            .learn(steps)
            .unwrap()
            .progress();
    [progress.steps, progress.updates, progress.target_updates]
}

#[test]
fn the_target_copy_does_not_wait_for_training() {
    assert_eq!(
        counts("train_freq = 10, target_update_interval = 501, learning_starts = 0", 5010),
        [5010, 501, 10]
    );
}

#[test]
fn train_freq_counts_each_environment_and_the_target_interval_all() {
    let settings = "n_envs = 4, train_freq = 5, learning_starts = 100, target_update_interval = 50";
    assert_eq!(counts(&format!("{settings}, gradient_steps = 3"), 1000), [1000, 45 * 3, 20]);
    assert_eq!(counts(&format!("{settings}, gradient_steps = -1"), 1000), [1000, 900, 20]);
    assert_eq!(
        counts(&format!("{settings}, gradient_steps = -1, target_clock = 'updates'"), 1000),
        [1000, 900, 18]
    );
}

#[test]
fn steps_are_rounded_up_to_a_batch_only_once() {
    let mut agent = builtin("CartPole-v1", "sarsa", "n_envs = 4");
    let totals: Vec<u64> = (0..5).map(|_| agent.learn(3).unwrap().steps()).collect();
    assert_eq!(totals, [4, 8, 12, 12, 16]);
}

#[test]
fn schedules_count_steps() {
    let mut agent = builtin(
        "CartPole-v1",
        "sarsa",
        "exploration_initial_eps = 1, exploration_final_eps = 0.2, exploration_steps = 400",
    );
    assert_close(
        &[100, 300, 1000].map(|steps| agent.learn(steps).unwrap().progress().epsilon.unwrap()),
        &[0.8, 0.2, 0.2],
        1e-12,
    );
}

#[test]
fn a_step_of_the_batch_moves_the_target_at_most_once() {
    assert_eq!(counts("n_envs = 5, tau = 0.1, target_update_interval = 2", 1000)[2], 200);
}
