"""The built-in environments against Gymnasium's."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from qlambda import _native

CLASSIC = [
    ("CartPole-v1", {}),
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("MountainCar-v0", {}),
    ("MountainCar-v0", {"goal_velocity": 0.03}),
    ("Acrobot-v1", {}),
]


@pytest.mark.parametrize(("name", "args"), CLASSIC)
def test_the_same_seed_gives_the_same_start(name, args):
    ours, theirs = _native.BuiltinEnv(name, args), gym.make(name, **args)
    for seed in [*range(50), 2**31 - 1, 2**32, 2**63 + 5]:
        np.testing.assert_allclose(ours.reset(seed), theirs.reset(seed=seed)[0], atol=1e-7, rtol=0)
        assert json.loads(ours.snapshot())["state"] == list(theirs.unwrapped.state)


@pytest.mark.parametrize(("name", "args"), CLASSIC)
def test_each_step_from_the_same_state_agrees(name, args):
    ours, theirs = _native.BuiltinEnv(name, args), gym.make(name, **args).unwrapped
    rng, endings, ended = np.random.default_rng(0), 0, True
    for step in range(5000):
        if ended:
            obs, _ = ours.reset(step), theirs.reset(seed=step)
        theirs.state = np.array(json.loads(ours.snapshot())["state"])
        # Pushing along the motion reaches the walls, the speed limits and the goal.
        action = int(rng.integers(theirs.action_space.n))
        if name != "CartPole-v1" and rng.random() < 0.8:
            action = 2 * (obs[-1] > 0)
        obs, reward, ended = ours.step(action)
        expected = theirs.step(action)
        np.testing.assert_allclose(json.loads(ours.snapshot())["state"], theirs.state, atol=1e-11)
        np.testing.assert_allclose(obs, expected[0], atol=1e-6)
        assert (reward, ended) == expected[1:3]
        endings += ended
    assert endings > 5


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"])
def test_spaces_limits_and_thresholds_agree(name):
    ours, theirs = _native.BuiltinEnv(name, {}), gym.make(name)
    largest = np.finfo(np.float32).max
    for bound in ("low", "high"):
        expected = getattr(theirs.observation_space, bound).clip(-largest, largest)
        assert json.loads(ours.spaces())["observations"]["Box"][bound] == expected.tolist()
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    assert ours.reward_threshold == theirs.spec.reward_threshold


@pytest.mark.parametrize("name", [n for n in _native.builtin_ids() if n.startswith("qlambda/")])
def test_textbook_tasks_are_sound_gymnasium_environments(name):
    env = gym.make(name).unwrapped
    if "action_mask" not in env.reset(seed=0)[1]:
        check_env(env)
    for choices in env.P.values():
        for outcomes in choices.values():
            assert sum(outcome[0] for outcome in outcomes) == pytest.approx(1)


def test_repeating_one_action_does_not_cross_the_chain():
    env = gym.make("qlambda/Chain-v0", length=20)
    onward = [max(choices, key=lambda a: choices[a][0][1]) for choices in env.unwrapped.P.values()]
    for actions, reward in [(onward, 1), ([0] * 20, 0), ([1] * 20, 0)]:
        env.reset()
        steps = [env.step(action) for action in actions]
        assert (sum(step[1] for step in steps), steps[-1][3]) == (reward, True)
