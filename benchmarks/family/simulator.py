"""Turns a task into an environment with some awkwardness added, and scores policies on it."""

import random
from dataclasses import dataclass

import gymnasium as gym
import numpy as np


class Task:
    """Its `best` action is known. `step` gives the mean reward, and whether the episode ends."""

    actions = 2
    limit = None
    """The steps after which an episode is truncated, if it ever is."""
    space = None
    """By default, a vector with no bounds."""
    luck = 0
    """What chance added to the last mean reward. The agent gets it, and scores leave it out."""

    def mask(self):
        return None


@dataclass(frozen=True)
class Awkward:
    """A task, and changes to it that leave its best policy the same."""

    make: object
    offset: float = 0
    unit: float = 1
    noise: float = 0
    irrelevant: int = 0
    """Inputs that are normal noise."""
    heavy: int = 0
    """Inputs that are Cauchy noise."""
    outliers: float = 0
    """The share of steps in which one reading is a million."""
    input_unit: float = 1
    steps: int = 200_000
    needed: float = 0.95
    episodes: int = 300
    """How many are played for a score."""

    def __call__(self):
        return Simulator(self)

    def play(self, choose, episodes):
        """The mean return, with no luck or offset. `choose` acts in all episodes at once."""
        envs = [Simulator(self) for _ in range(episodes)]
        seen = [env.reset(seed=10**9 + index) for index, env in enumerate(envs)]
        running, total = list(zip(envs, seen, strict=True)), 0
        for _ in range(envs[0].task.limit or 20_000):
            later = []
            for (env, _), action in zip(running, choose(running), strict=True):
                obs, _, terminated, _, info = env.step(action)
                total += env.mean_reward
                later += [] if terminated else [(env, (obs, info))]
            if not (running := later):
                break
        return total / episodes

    def returns(self, policy):
        """Those of a random policy, of `policy` and of the best one."""
        rng = random.Random(0)

        def learned(running):
            observations, infos = zip(*(seen for _, seen in running), strict=True)
            masks = [info["action_mask"] for info in infos if info]
            return policy.act(np.array(observations), np.array(masks) if masks else None)

        def any_allowed(task):
            mask = task.mask() or [True] * task.actions
            return rng.choice([action for action, is_allowed in enumerate(mask) if is_allowed])

        choosers = (
            lambda running: [any_allowed(env.task) for env, _ in running],
            learned,
            lambda running: [env.task.best() for env, _ in running],
        )
        return [self.play(choose, self.episodes) for choose in choosers]

    def score(self, policy):
        """From 0 for a random policy to 1 for the best."""
        chance, own, best = self.returns(policy)
        return (own - chance) / (best - chance)


class Simulator(gym.Env):
    def __init__(self, awkward):
        self.awkward, self.task = awkward, awkward.make()
        self.action_space = gym.spaces.Discrete(self.task.actions)
        self.observation_space = self.task.space
        obs, _ = self.reset(seed=0)
        self.observation_space = self.task.space or gym.spaces.Box(-np.inf, np.inf, obs.shape)

    def observe(self):
        awkward, obs, mask = self.awkward, self.task.observe(), self.task.mask()
        info = {"action_mask": np.array(mask)} if mask else {}
        if self.task.space:
            return obs, info
        obs = np.array(obs, np.float32)
        if awkward.irrelevant or awkward.heavy:
            normal = self.np_random.standard_normal(awkward.irrelevant, np.float32)
            cauchy = self.np_random.standard_cauchy(awkward.heavy).astype(np.float32)
            obs = np.concatenate([normal, obs, cauchy])
        if awkward.outliers and self.rng.random() < awkward.outliers:
            obs[self.rng.randrange(len(obs))] = 1e6
        return obs if awkward.input_unit == 1 else obs * np.float32(awkward.input_unit), info

    def reset(self, *, seed=None, options=None):
        if self.awkward.irrelevant or self.awkward.heavy:
            super().reset(seed=seed)
        self.rng, self.elapsed = random.Random(seed), 0
        self.task.rng = random.Random(self.rng.random())
        self.task.reset()
        return self.observe()

    def step(self, action):
        awkward, task = self.awkward, self.task
        self.mean_reward, terminated = task.step(int(action))
        noise = awkward.noise and self.rng.gauss(0, awkward.noise)
        reward = awkward.unit * (self.mean_reward + task.luck + noise + awkward.offset)
        self.elapsed += 1
        obs, info = self.observe()
        return obs, reward, terminated, self.elapsed == task.limit, info
