"""Small tasks with factored actions, candidates and durations, whose answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Match(gym.Env):
    """Each entry earns 1 for naming the observed level. `masks` forbid one other level."""

    def __init__(self, entries=6, masks=None, kind=np.float32):
        self.observation_space = spaces.Box(0, 3, (entries,), kind)
        self.action_space, self.masks = spaces.MultiDiscrete([4] * entries), masks

    def frame(self):
        self.wanted = self.np_random.integers(4, size=self.action_space.shape)
        self.allowed = np.arange(4) != (self.wanted[:, None] + 1) % 4
        mask = tuple(self.allowed.astype(np.int8))
        if self.masks == "joint":
            mask = np.all(np.meshgrid(*self.allowed, indexing="ij"), 0)
        return self.wanted.astype(self.observation_space.dtype), {
            "action_mask": mask
        } if self.masks else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.frame()

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.masks or self.allowed[np.arange(len(action)), action].all()
        reward, self.steps = float((action == self.wanted).sum()), self.steps + 1
        obs, info = self.frame()
        return obs, reward, False, self.steps == 7, info


class Pick(gym.Env):
    """Takes rows off a list one by one. A row pays its first number, halved for each earlier step.

    The list is a `Sequence`, or an array whose mask is in the `info` or in the observation.
    """

    def __init__(self, form="sequence", most=6):
        self.form, self.most, row = form, most, spaces.Box(0, 1, (2,))
        rows = spaces.Sequence(row) if form == "sequence" else spaces.Box(0, 1, (most, 2))
        masks = {"action_mask": spaces.MultiBinary(most)} if form == "observed" else {}
        self.observation_space = spaces.Dict(rows=rows, factor=spaces.Box(0, 1), **masks)
        self.action_space = spaces.Discrete(most)

    def frame(self):
        obs = {"factor": np.float32([self.factor])}
        if self.form == "sequence":
            return obs | {"rows": tuple(self.rows[self.left])}, {}
        obs["rows"], mask = (
            self.rows * self.left[:, None],
            {"action_mask": self.left.astype(np.int8)},
        )
        return (obs | mask, {}) if self.form == "observed" else (obs, mask)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rows, self.factor = self.np_random.random((self.most, 2), np.float32), 1.0
        self.left = np.arange(self.most) < self.np_random.integers(2, self.most + 1)
        return self.frame()

    def step(self, action):
        row = np.flatnonzero(self.left)[action] if self.form == "sequence" else action
        assert self.left[row]
        reward, self.left[row] = self.factor * self.rows[row, 0], False
        self.factor /= 2
        obs, info = self.frame()
        return obs, reward, not self.left.any(), False, info


class Hourly(gym.Env):
    """Action 0 pays 3 and takes 4 hours, and action 1 pays 1 and takes half an hour on average."""

    action_space = spaces.Discrete(2)
    REWARDS = 3.0, 1.0

    def __init__(self, is_table=True, unit=1.0):
        self.observation_space = spaces.Discrete(1) if is_table else spaces.Box(0, 1)
        self.is_table, self.unit = is_table, unit

    @classmethod
    def values(cls, gamma):
        discounts = np.array([gamma**4, (gamma**0.25 + gamma**0.75) / 2])
        return cls.REWARDS + discounts * max(cls.REWARDS / (1 - discounts))

    def observe(self):
        return 0 if self.is_table else self.np_random.random(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        hours = 0.25 + self.np_random.integers(2) / 2 if action else 4
        self.steps += 1
        info = {"hours": hours * self.unit}
        return self.observe(), self.REWARDS[action], False, self.steps == 50, info
