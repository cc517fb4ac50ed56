"""Picking the next job for one machine, and the textbook's rules for that."""

import gymnasium as gym
import numpy as np

MOST_JOBS = 64


class Dispatch(gym.Env):
    """A job is its time and its weight. The return is minus the weighted completion time.

    That is charged as jobs wait, or with `at_completion` as each is done.
    """

    columns = 2

    def __init__(self, jobs=(4, 12), *, at_completion=False):
        self.counts, self.at_completion = jobs, at_completion
        row = gym.spaces.Box(-np.inf, np.inf, (self.columns,))
        parts = {"jobs": gym.spaces.Sequence(row, stack=True), "clock": gym.spaces.Box(0, np.inf)}
        self.observation_space = gym.spaces.Dict(parts)
        self.action_space = gym.spaces.Discrete(MOST_JOBS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        count = self.np_random.integers(self.counts[0], self.counts[1] + 1)
        self.jobs, self.clock = self.np_random.uniform(1, 10, (count, 2)), 0.0
        return self.observe(), {}

    def observe(self):
        return {"jobs": self.jobs.astype(np.float32), "clock": np.float32([self.clock])}

    def step(self, action):
        time, weight = self.jobs[action]
        self.clock += time
        cost = weight * self.clock if self.at_completion else time * self.jobs[:, 1].sum()
        self.jobs = np.delete(self.jobs, action, 0)
        return self.observe(), -cost, not len(self.jobs), False, {}


class DueDates(Dispatch):
    """The return is minus the weighted tardiness. Changing the family of jobs takes a set-up.

    A row is a job's time, weight, time left until it is due, and set-up if it went next, and a
    switch for each of three families.
    """

    columns, setup = 7, 6.0

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        rng = self.np_random
        count = rng.integers(self.counts[0], self.counts[1] + 1)
        jobs = rng.uniform(1, 10, (count, 2))
        due = rng.uniform(0.1, 1, count) * jobs[:, 0].sum()
        self.jobs = np.column_stack([jobs, due, rng.integers(3, size=count)])
        self.clock, self.family = 0.0, rng.integers(3)
        return self.observe(), {}

    def observe(self):
        time, weight, due, family = self.jobs.T
        setup, families = self.setup * (family != self.family), np.eye(3)[family.astype(int)]
        rows = np.column_stack([time, weight, due - self.clock, setup, families])
        return {"jobs": rows.astype(np.float32), "clock": np.float32([self.clock])}

    def step(self, action):
        time, weight, due, family = self.jobs[action]
        self.clock += time + self.setup * (family != self.family)
        self.jobs, self.family = np.delete(self.jobs, action, 0), family
        return self.observe(), -weight * max(self.clock - due, 0), not len(self.jobs), False, {}


def rule(priority):
    return lambda obs: int(np.argmax(priority(*obs["jobs"].T[:4])))


def apparent_tardiness(look_ahead, setup_scale):
    """ATCS (Lee, Bhaskaran and Pinedo, 1997), which with no set-ups is ATC."""

    def priority(time, weight, left, setup):
        slack = np.maximum(left - time, 0)
        return np.log(weight / time) - slack / (look_ahead * time.mean()) - setup / setup_scale

    return rule(priority)


# Smith's rule, which is the best there is for the weighted completion time.
WSPT = rule(lambda time, weight, *_: weight / time)
RULES = {
    "WSPT": WSPT,
    "SPT": rule(lambda time, *_: -time),
    "EDD": rule(lambda time, weight, left, setup: -left),
    "least slack": rule(lambda time, weight, left, setup: time - left),
    "shortest set-up": rule(lambda time, weight, left, setup: weight / time - 100 * setup),
    "WMDD": rule(lambda time, weight, left, setup: -np.maximum(time + setup, left) / weight),
    "ATC": apparent_tardiness(2, np.inf),
    **{f"ATCS {k}, {s}": apparent_tardiness(k, s) for k in (1, 2, 4) for s in (1.5, 3, 6)},
}
