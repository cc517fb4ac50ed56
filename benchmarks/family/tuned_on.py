"""The tasks that `auto` was tuned on."""

import math
from functools import cache, partial

import gymnasium as gym
import numpy as np
import qlambda
from simulator import Awkward, Task

MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


class Compass(Task):
    """Each action is a direction, and earns how far it points along a random vector."""

    def __init__(self, actions=3, length=50, ends=False, clock=False, masked=False):
        self.actions, self.limit = actions, length
        self.ends, self.clock, self.masked = ends, clock, masked

    def reset(self):
        self.time = 0
        self.draw()

    def draw(self):
        self.x, self.y = self.rng.gauss(), self.rng.gauss()
        if self.masked:
            self.allowed = [self.rng.random() < 0.5 for _ in range(self.actions)]
            self.allowed[self.rng.randrange(self.actions)] = True

    def mask(self):
        return self.allowed if self.masked else None

    def observe(self):
        return [self.x, self.y, self.time] if self.clock else [self.x, self.y]

    def gain(self, action):
        angle = 2 * math.pi * action / self.actions
        return self.x * math.cos(angle) + self.y * math.sin(angle)

    def step(self, action):
        reward = self.gain(action)
        self.time += 1
        self.draw()
        return reward, self.ends and self.time == self.limit

    def best(self):
        allowed = [a for a in range(self.actions) if not self.masked or self.allowed[a]]
        return max(allowed, key=self.gain)


class Gamble(Task):
    """A bet pays 1, but loses a large sum with a chance that grows with the risk that is shown."""

    limit = 100

    def __init__(self, loss):
        self.loss = loss

    def reset(self):
        self.risk = self.rng.random()

    def observe(self):
        return [self.risk]

    def step(self, bets):
        chance = bets * 2 * self.risk / self.loss
        self.luck = self.loss * (chance - (self.rng.random() < chance))
        reward = bets - self.loss * chance
        self.reset()
        return reward, False

    def best(self):
        return int(self.risk < 0.5)


class Orchard(Task):
    """Picking at once earns 1. A crop that is left to ripen earns twice as much for each step."""

    def __init__(self, delay, is_steady=True):
        self.delay, self.is_steady, self.limit = delay, is_steady, 9 * delay // 2

    def reset(self):
        self.growth = 0

    def observe(self):
        return [self.growth / self.delay]

    def step(self, picks):
        if picks:
            reward, self.growth = 2 * self.delay if self.best() else 1, 0
            return reward, False
        self.growth += 1 if self.is_steady else self.rng.uniform(0.6, 1.6)
        return 0, False

    def best(self):
        return int(self.growth >= self.delay - 1)


class Walk(Task):
    """Steps of a tenth lead to a goal in the plane, and each costs 1."""

    actions, limit = 4, 100

    def reset(self):
        self.gap = [self.rng.uniform(-1, 1), self.rng.uniform(-1, 1)]

    def observe(self):
        return self.gap

    def step(self, action):
        self.gap = [
            min(max(a - b / 10, -1), 1) for a, b in zip(self.gap, MOVES[action], strict=True)
        ]
        return -1, max(map(abs, self.gap)) < 0.1

    def best(self):
        return max(range(4), key=lambda a: self.gap[0] * MOVES[a][0] + self.gap[1] * MOVES[a][1])


class Board(Task):
    """A map of codes for the floor, the walker and a goal, which moves and earns 1."""

    actions = 4

    def __init__(self, size, dtype=np.int64):
        self.size, self.limit, self.space = size, 3 * size, gym.spaces.Box(0, 2, (size,) * 2, dtype)

    def reset(self):
        self.at, self.goal = (divmod(c, self.size) for c in self.rng.sample(range(self.size**2), 2))

    def observe(self):
        board = np.zeros(self.space.shape, self.space.dtype)
        board[self.goal], board[self.at] = 2, 1
        return board

    def moved(self, action):
        pairs = zip(self.at, MOVES[action], strict=True)
        return tuple(min(max(a + b, 0), self.size - 1) for a, b in pairs)

    def step(self, action):
        self.at = self.moved(action)
        return float(self.at == self.goal), self.at == self.goal

    def best(self):
        return min(range(4), key=lambda action: math.dist(self.moved(action), self.goal))


class Lock(Task):
    """A dozen right choices in a row earn 10. A wrong one earns a little, and ends the episode."""

    def __init__(self, actions=3, is_one_hot=True):
        self.actions, self.is_one_hot = actions, is_one_hot
        self.code = np.random.default_rng(1).integers(actions, size=12).tolist()

    def reset(self):
        self.place = 0

    def observe(self):
        return np.eye(13)[self.place] if self.is_one_hot else [self.place / 12]

    def step(self, action):
        if action != self.best():
            return 0.1, True
        self.place += 1
        return 10 * (self.place == 12), self.place == 12

    def best(self):
        return self.code[self.place]


class Corridor(Task):
    """Each step costs 1 until the far end."""

    def __init__(self, length, is_discrete):
        self.length, self.limit = length, 3 * length
        self.space = gym.spaces.Discrete(length) if is_discrete else None

    def reset(self):
        self.place = 0

    def observe(self):
        return self.place if self.space else [self.place]

    def step(self, action):
        self.place = max(self.place + 2 * action - 1, 0)
        return -1, self.place == self.length - 1

    def best(self):
        return 1


class Queue(Task):
    """A queue that is never reset costs by its length, and a faster server costs more."""

    actions, longest, arrival, speeds, prices = 3, 200, 0.5, (0.3, 0.55, 0.7), (0, 4, 20)

    def reset(self):
        self.length = 0

    def observe(self):
        return [self.length]

    @classmethod
    def after(cls, length, arrives, leaves):
        return min(max(length - leaves, 0) + arrives, cls.longest)

    def step(self, speed):
        cost, chance = self.length + self.prices[speed], self.rng.random
        self.length = self.after(
            self.length, chance() < self.arrival, chance() < self.speeds[speed]
        )
        return -cost, False

    @classmethod
    @cache
    def solution(cls):
        rows = [
            (length, speed, cls.after(length, arrives, leaves), p * q, -length - cls.prices[speed])
            for length in range(cls.longest + 1)
            for speed, rate in enumerate(cls.speeds)
            for arrives, p in enumerate((1 - cls.arrival, cls.arrival))
            for leaves, q in enumerate((1 - rate, rate))
        ]
        names = ("state", "action", "next_state", "probability", "reward")
        mdp = qlambda.Mdp(dict(zip(names, zip(*rows, strict=True), strict=True)))
        return qlambda.solve(mdp, 0.9999).policy.tolist()

    def best(self):
        return self.solution()[self.length]


class CostRatio(Awkward):
    """Scores the least cost over the policy's, since a random policy's is far larger."""

    def score(self, policy):
        _, own, best = self.returns(policy)
        return best / own


# The failures of the first release's `auto`.
REPORTED = {
    "offset": Awkward(partial(Compass, ends=True), offset=1000, episodes=100),
    "irrelevant": Awkward(Compass, irrelevant=40, noise=1, episodes=100),
    "ripening": Awkward(partial(Orchard, 300), episodes=2),
    "codes": Awkward(partial(Board, 7), steps=300_000, needed=0.9),
    "lock": Awkward(Lock),
    "outliers": Awkward(Compass, outliers=0.002, episodes=100),
    "corridor": Awkward(partial(Corridor, 1000, True), steps=300_000, episodes=2),
    "queue": CostRatio(Queue, steps=600_000, needed=1 / 1.05, episodes=5),
}
TUNED_ON = {
    "offset-clock": Awkward(partial(Compass, ends=True, clock=True), offset=-1000, episodes=100),
    "offset-truncated": Awkward(partial(Orchard, 30, False), offset=1000, episodes=50),
    "tiny-units": Awkward(Walk, unit=1e-6, input_unit=1e4),
    "noisy": Awkward(Compass, noise=5, episodes=100),
    "rare-loss": Awkward(partial(Gamble, 100), episodes=100),
    "heavy-tails": Awkward(Walk, heavy=6),
    "many-actions": Awkward(partial(Compass, 24), noise=0.5, episodes=50),
    "masks": Awkward(partial(Compass, 8, masked=True), noise=0.5, episodes=50),
    "ripening-unsteady": Awkward(partial(Orchard, 200, False), episodes=20),
    "codes-bytes": Awkward(partial(Board, 10, np.uint8)),
    "corridor-amounts": Awkward(partial(Corridor, 300, False), episodes=2),
    "lock-irrelevant": Awkward(partial(Lock, 2), irrelevant=4),
    "walk-mixed": Awkward(Walk, irrelevant=20, outliers=0.001, noise=0.5, unit=1000),
    "queue-irrelevant": Awkward(Queue, irrelevant=3, episodes=3),
}
