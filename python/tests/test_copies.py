"""Simulators whose instances are not independent."""

import ctypes
import random
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
import qlambda

WEATHER = np.random.default_rng(0)


class Tank(gym.Env):
    """Filling four times in a row pays 1. Instances on one port fill one tank."""

    observation_space, action_space = gym.spaces.Box(-1, 5, (2,)), gym.spaces.Discrete(2)
    levels: ClassVar = {}

    def __init__(self, port=0, noise=float):
        self.port, self.noise = port, noise

    def look(self):
        return np.float32([self.levels[self.port], self.noise()])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.levels[self.port], self.time = 0, 0
        return self.look(), {}

    def step(self, action):
        self.time += 1
        level = self.levels[self.port] = min(self.levels[self.port] + 1, 4) * int(action)
        return self.look(), float(level == 4), level == 4, self.time == 12, {}


class Licensed(Tank):
    is_taken = False

    def __init__(self):
        if Licensed.is_taken:
            raise OSError("no seat is free")
        super().__init__()
        Licensed.is_taken = True


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: qlambda.Agent(Tank, eval_every=0),
        lambda: qlambda.Agent(Tank, "q-learning"),
        lambda: qlambda.Agent(lambda: Tank(noise=np.random.default_rng().random)),
        lambda: qlambda.Agent(Tank(), eval_env=Tank),
        lambda: qlambda.Agent(gym.vector.SyncVectorEnv([Tank] * 3)),
        lambda: qlambda.Agent(Tank, processes=2),
    ],
)
def test_a_shared_back_end_is_refused_with_the_remedy(attempt):
    with pytest.raises(ValueError, match=r"share one back end.*n_envs=1"):
        attempt()


@pytest.mark.parametrize(
    "remedy",
    [
        lambda: qlambda.Agent(Tank, "q-learning", eval_every=0),
        lambda: qlambda.Agent(Tank(1), "q-learning", eval_env=Tank(2), eval_every=500),
        lambda: qlambda.Agent(Tank, "q-learning", processes=1, eval_every=500),
    ],
)
def test_each_remedy_learns_the_task(remedy):
    assert remedy().learn(1500).policy().evaluate(Tank, 2).returns == [1, 1]


def test_one_instance_serves_for_the_spaces_and_for_training(monkeypatch):
    monkeypatch.setattr(Licensed, "is_taken", False)
    with pytest.raises(ValueError, match=r"no seat is free.*eval_every=0"):
        qlambda.Agent(Licensed)
    Licensed.is_taken = False
    agent = qlambda.Agent(Licensed, "sarsa", approximator="linear", features=abs, eval_every=0)
    assert agent.learn(50).steps == 50


def test_a_connection_that_ends_the_one_before_is_refused():
    class Dialled(Tank):
        def __init__(self):
            super().__init__()
            Dialled.latest = self

        def step(self, action):
            if self is not Dialled.latest:
                raise ConnectionResetError
            return super().step(action)

    with pytest.raises(ValueError, match=r"ConnectionResetError.*n_envs=1"):
        qlambda.Agent(Dialled)


def hidden_generator():
    rng = random.Random()
    return rng.seed, rng.random


@pytest.mark.parametrize(
    ("seed_all", "draw"),
    [
        (lambda seed: np.random.seed(seed % 2**32), np.random.random),
        (random.seed, random.random),
        hidden_generator(),
        (id, WEATHER.random),
        (id, lambda: ctypes.CDLL(None).rand() % 2),
    ],
)
def test_a_shared_generator_or_curriculum_is_allowed(seed_all, draw):
    class Windy(Tank):
        episodes = 0

        def reset(self, *, seed=None, options=None):
            seed_all(seed)
            Windy.episodes += 1
            self.port, self.noise = id(self), lambda: draw() * (1 + Windy.episodes // 200)
            return super().reset(seed=seed)

    assert qlambda.Agent(Windy).learn(40).steps == 40
