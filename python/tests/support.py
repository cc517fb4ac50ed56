"""The command as a user runs it, and small environments that show what the agent was given."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "qlambda"]


def command(line, status=0, **variables):
    words = line.split() if isinstance(line, str) else line
    done = subprocess.run(
        [*COMMAND, *words], capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == status, done.stderr
    assert "panicked" not in done.stderr
    return done


def result(line, **variables):
    return json.loads(command(f"{line} --json", **variables).stdout)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def rows(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def outputs(run):
    """The files that must repeat to the bit."""
    names = ["episodes.csv", "evaluations.csv", "policy.safetensors", "checkpoint/last.safetensors"]
    return {name: (Path(run) / name).read_bytes() for name in names}


class Corridor(gym.Env):
    """Walks from state 0 and is truncated after 2 or 3 steps, each of which pays 1."""

    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, length=3):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state += 1
        return self.state, 1.0, False, self.state == self.length, {}


class Guarded(gym.Env):
    """Fails if a masked action is taken. Each allowed one costs 1, so unlearned ones look best."""

    observation_space = gym.spaces.Discrete(3)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, in_info=True):
        self.in_info = in_info
        if not in_info:
            self.action_masks = self.mask

    def mask(self):
        return (np.arange(3) == self.state).astype(np.int8)

    def frame(self):
        self.state = int(self.np_random.integers(3))
        return self.state, {"action_mask": self.mask()} if self.in_info else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.frame()

    def step(self, action):
        assert action == self.state
        state, info = self.frame()
        return state, -1.0, False, bool(self.np_random.random() < 0.3), info


class Faulty(gym.Wrapper):
    """CartPole, with `fault` applied to the output of one step."""

    def __init__(self, fault, at=50):
        super().__init__(gym.make("CartPole-v1"))
        self.fault, self.countdown = fault, at

    def step(self, action):
        self.countdown -= 1
        output = self.env.step(action)
        return self.fault(*output) if self.countdown == 0 else output


def learn_from_noise(agent, space, is_masked=False):
    """Gives an agent of three actions some values to compare."""
    space.seed(0)
    rng, obs, mask = np.random.default_rng(0), space.sample(), [1, 1, 1] if is_masked else None
    for step in range(130):
        agent.explore(obs, mask)
        obs = space.sample()
        agent.observe(rng.normal(), obs, step % 9 == 8, False, mask)
    return agent
