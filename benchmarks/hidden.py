"""Tasks whose observation hides what matters."""

import gymnasium as gym
import numpy as np


class Cue(gym.Env):
    """A cue of -1 or 1 is shown at step `shown_at`, and must be named `delay` steps later.

    An observation is the cue or 0, whether the answer is due, and two numbers of noise.
    """

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, delay=400, shown_at=0):
        self.shown_at, self.due_at = shown_at, shown_at + delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(2), 0
        self.observations = np.zeros((self.due_at + 2, 4), np.float32)
        self.observations[:, 2:] = self.np_random.normal(size=(self.due_at + 2, 2))
        self.observations[self.shown_at, 0] = 2 * self.cue - 1
        self.observations[self.due_at, 1] = 1
        return self.observations[0], {}

    def step(self, action):
        self.time += 1
        ends = self.time > self.due_at
        return (
            self.observations[self.time],
            ends * (2.0 * (action == self.cue) - 1),
            ends,
            False,
            {},
        )


class Bandit(gym.Env):
    """One of five arms pays with chance 0.9 and the others with 0.1, anew in each episode.

    Random pulls earn 13 in its 50 steps, and knowing the arm would earn 45.
    """

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.best, self.time = self.np_random.integers(5), 0
        return 0, {}

    def step(self, action):
        self.time += 1
        pays = self.np_random.random() < (0.9 if action == self.best else 0.1)
        return 0, float(pays), self.time == 50, False, {}


class Regimes(gym.Env):
    """Demand has a mean of 1 or 4, which switches about once in 50 steps. It never ends.

    The observation is the last demand. The action stocks for the low regime or for the high one,
    and earns 1 if that is the regime.
    """

    observation_space = gym.spaces.Box(0, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)

    def observe(self):
        return np.float32([self.np_random.poisson(4 if self.is_high else 1)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_high = self.np_random.random() < 0.5
        return self.observe(), {}

    def step(self, action):
        reward = float(action == self.is_high)
        self.is_high ^= self.np_random.random() < 0.02
        return self.observe(), reward, False, False, {}
