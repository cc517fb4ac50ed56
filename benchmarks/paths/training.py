"""A step of training, with its share of the updates."""

import functools
import itertools
import json
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import qlambda
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple

WARM_UP, STEPS = 3_000, 4_000
# So many observations that `auto` gives up its table, as it does where states never recur.
DISTINCT = 2_500


@functools.cache
def draws(pickled):
    space = pickle.loads(pickled)
    space.seed(0)
    return itertools.cycle([space.sample() for _ in range(DISTINCT)])


class Idle(gym.Env):
    """Costs next to nothing: it goes through observations that were drawn in advance."""

    def __init__(self, observations, actions=None, info=None):
        self.observation_space, self.action_space = observations, actions or Discrete(4)
        self.drawn = draws(pickle.dumps(observations))
        self.info, self.steps = info or {}, 0

    def reset(self, *, seed=None, options=None):
        return next(self.drawn), self.info

    def step(self, action):
        self.steps += 1
        return next(self.drawn), self.steps % 7 / 7, self.steps % 50 == 0, False, self.info


def numbers(*shape):
    return Box(-1, 1, shape)


def stepping(env, agent="auto", steps=STEPS, **settings):
    # Its first steps would be cheaper than the later ones.
    settings |= {"fast_start": False} if agent == "auto" else {}
    learner = qlambda.Agent(env, agent, seed=0, eval_every=0, **settings).learn(WARM_UP)
    return lambda: learner.learn(steps) and steps


def idling(observations, actions=None, agent="auto", info=None, **settings):
    return stepping(lambda: Idle(observations, actions, info), agent, **settings)


def agents(_):
    listed = subprocess.check_output([sys.executable, "-m", "qlambda", "list", "agents", "--json"])
    plain = stepping("CartPole-v1", "dqn")
    for name in (agent["name"] for agent in json.loads(listed)["agents"]):
        yield f"`{name}`", stepping("CartPole-v1", name), "`dqn`", plain


def heads(_):
    for actions in (2, 18):
        plain = idling(numbers(8), Discrete(actions), "dqn")
        for head in ("quantile", "categorical", "hl-gauss"):
            case = idling(numbers(8), Discrete(actions), "dqn", head=head)
            yield f"`{head}`, {actions} actions", case, "`scalar`", plain


def spaces(_):
    for agent in ("dqn", "rainbow", "auto"):
        few, many = (idling(Discrete(n), agent=agent, net_arch=[64, 64]) for n in (200, 200_000))
        yield f"`{agent}`, `Discrete(200_000)`", many, "`Discrete(200)`", few
    for agent in ("dqn", "auto"):
        plain = idling(numbers(30), agent=agent)
        for name, space in {
            "a `Dict` of 30 numbers": Dict({f"key{at}": numbers(1) for at in range(30)}),
            "a `Tuple` of 6 `Box` of 5": Tuple([numbers(5)] * 6),
            "a `Box` of 1,000": numbers(1_000),
            "`MultiBinary(30)`": MultiBinary(30),
            "30 `MultiDiscrete` of 5": MultiDiscrete([5] * 30),
            "`Text`": Text(20),
            "a `Sequence` of rows of 5": Sequence(numbers(5), stack=True),
            "an image of 10 × 10 × 3": Box(0, 255, (10, 10, 3), np.uint8),
        }.items():
            yield f"`{agent}`, {name}", idling(space, agent=agent), "a `Box` of 30", plain


def features(_):
    plain, jobs = idling(numbers(30)), Dict(jobs=numbers(10, 3))
    for name, case in {
        "100 actions": idling(numbers(30), Discrete(100)),
        "10 factored entries of 5": idling(numbers(30), MultiDiscrete([5] * 10)),
        "3 continuous entries": idling(numbers(30), numbers(3)),
        "10 candidates": idling(jobs, Discrete(10), candidates="jobs"),
        "a mask": idling(numbers(30), info={"action_mask": np.array([1, 1, 0, 1], np.int8)}),
        "a duration": idling(numbers(30), info={"time": 0.5}, duration="time"),
        "`memory`": idling(numbers(30), memory=True),
        "`frame_stack = 4`": idling(numbers(30), frame_stack=4),
        "a warm start": idling(numbers(30), warm_start=lambda obs: int(obs[0] > 0)),
    }.items():
        yield f"`auto`, {name}", case, "4 actions", plain
