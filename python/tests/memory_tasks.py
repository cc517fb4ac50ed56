"""Small tasks that need memory, whose answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Echo(gym.Env):
    """Pays 1 for naming the bit that was shown `lag` steps ago. It ends after `length`, if ever."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, lag=2, length=10):
        self.lag, self.length = lag, length

    def observe(self):
        self.bits.append(int(self.np_random.integers(2)))
        return self.bits[-1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits = []
        return self.observe(), {}

    def step(self, action):
        steps = len(self.bits)
        reward = float(steps > self.lag and action == self.bits[-1 - self.lag])
        return self.observe(), reward, steps == self.length, False, {}


class Wage(gym.Env):
    """Each step pays the wage of 1 or 2 that only the first observation shows.

    It is cut short at random and never terminates, so every value is the wage over 1 − γ.
    """

    observation_space = spaces.Box(0, 2)
    action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wage = float(self.np_random.integers(1, 3))
        return np.float32([self.wage]), {}

    def step(self, action):
        return np.float32([0]), self.wage, False, bool(self.np_random.random() < 0.3), {}


class Arms(gym.Env):
    """One of three arms pays 1 in each of six steps, and which one changes between episodes.

    Trying them in turn earns 5 on average, and no policy that ignores its rewards more than 2.
    """

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.best, self.steps = self.np_random.integers(3), 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, float(action == self.best), self.steps == 6, False, {}


class Flash(gym.Wrapper):
    """Shows only the first observation of an episode, and pays for naming that in each step."""

    def reset(self, **arguments):
        obs, info = self.env.reset(**arguments)
        self.first = self.env.wanted
        return obs, info

    def step(self, action):
        obs, _, *rest = self.env.step(action)
        return np.zeros_like(obs), float((action == self.first).sum()), *rest


def log_of(env, episodes):
    """Columns of random play."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        obs, time, ended = env.reset(seed=episode)[0], 0, False
        while not ended:
            action = int(rng.integers(env.action_space.n))
            next_obs, reward, ended, _, _ = env.step(action)
            rows.append((episode, time, obs, action, reward, ended))
            obs, time = next_obs, time + 1
    names = "episode", "time", "bit", "action", "reward", "terminated"
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
