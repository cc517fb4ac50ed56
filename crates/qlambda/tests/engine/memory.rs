//! An `Actor` follows an episode for a policy with memory or with stacked frames.

use crate::support::*;

const FRAMES: [[f32; 4]; 3] = [[0.1, 0.0, -0.1, 0.2], [0.0, 0.3, 0.1, 0.0], [-0.2, 0.1, 0.0, 0.1]];

#[test]
fn values_depend_on_the_episode_so_far_and_on_nothing_before_it() {
    let mut agent = builtin("CartPole-v1", "auto", "memory = true, observe_reward = true");
    let policy = agent.learn(1_200).unwrap().policy();
    let mut actor = policy.actor();
    let mut play = |first: usize, taken: usize, reward: f64| {
        actor.reset();
        actor.act(&FRAMES[first], None).unwrap();
        assert_error(actor.act(&FRAMES[2], None), "needs the reward");
        actor.override_action(&FRAMES[first], &[taken]).unwrap();
        let mut copy = policy.actor();
        copy.set_state(actor.state()).unwrap();
        for actor in [&mut actor, &mut copy] {
            actor.observe_reward(reward).unwrap();
            actor.act(&FRAMES[2], None).unwrap();
        }
        assert_eq!(copy.values(), actor.values());
        actor.values().to_vec()
    };
    let values = play(0, 0, 0.0);
    assert_ne!(play(0, 1, 0.0), values);
    assert_ne!(play(0, 0, 1.0), values);
    assert_ne!(play(1, 0, 0.0), values);
    assert_eq!(play(0, 0, 0.0), values);
    assert_error(policy.act(&FRAMES[0], None), "Policy::actor");
    assert_error(policy.actor().set_state(&[1.0]), "has 129 numbers");
    assert_error(actor.override_action(&FRAMES[0], &[2]), "no action");
}

#[test]
fn single_frames_are_stacked() {
    let policy = builtin("CartPole-v1", "dqn", "frame_stack = 2").policy();
    let mut actor = policy.actor();
    for (earlier, latest) in [(0, 0), (0, 1), (1, 2)] {
        assert_error(actor.act(&[f32::NAN; 4], None), "NaN");
        actor.act(&FRAMES[latest], None).unwrap();
        assert_eq!(
            actor.values(),
            policy.q_values(&[FRAMES[earlier], FRAMES[latest]].concat()).unwrap()
        );
    }
    assert_error(policy.act(&FRAMES[0], None), "8");
}
