"""Tasks whose generators no tuning has seen. If one is used to tune, write a new one."""

import math
from functools import partial

import gymnasium as gym
import numpy as np
from simulator import Awkward, Task


class Pricing(Task):
    """Demand falls with the price, and more slowly for a richer customer."""

    limit = 40

    def __init__(self, prices, ends=False):
        self.actions, self.ends = prices, ends

    def reset(self):
        self.time, self.wealth = 0, self.rng.uniform(0.2, 1)

    def observe(self):
        return [self.wealth]

    def gain(self, level):
        price = (level + 1) / self.actions
        return 10 * price * (1 - price / (2 * self.wealth))

    def step(self, level):
        reward = self.gain(level)
        self.time, self.wealth = self.time + 1, self.rng.uniform(0.2, 1)
        return reward, self.ends and self.time == self.limit

    def best(self):
        return max(range(self.actions), key=self.gain)


class Thermostat(Task):
    """Heating, resting or cooling keeps a drifting temperature near zero."""

    actions, limit = 3, 100

    def reset(self):
        self.temperature = self.rng.uniform(-3, 3)

    def observe(self):
        return [self.temperature]

    def step(self, action):
        moved = min(max(self.temperature + 0.4 * (action - 1), -5), 5)
        self.temperature = moved + self.rng.gauss(0, 0.2)
        return -abs(moved), False

    def best(self):
        return min(range(3), key=lambda action: abs(self.temperature + 0.4 * (action - 1)))


class Insurance(Task):
    """Cover costs 1. Without it, a storm of 60 comes with a chance that depends on the season."""

    limit = 200

    def reset(self):
        self.season = self.rng.randrange(6)

    def observe(self):
        return [self.season]

    def chance(self):
        return [0.002, 0.04, 0.005, 0.05, 0.003, 0.035][self.season]

    def step(self, covers):
        chance = 0 if covers else self.chance()
        self.luck = 60 * (chance - (self.rng.random() < chance))
        self.reset()
        return -covers - 60 * chance, False

    def best(self):
        return int(60 * self.chance() > 1)


class Study(Task):
    """Work pays 1 a step. After enough steps of unpaid study, it pays 3 for good."""

    def __init__(self, lessons):
        self.lessons, self.limit = lessons, 4 * lessons

    def reset(self):
        self.done = 0

    def observe(self):
        return [self.done]

    def step(self, studies):
        if studies:
            self.done = min(self.done + 1, self.lessons)
            return 0, False
        return 3 if self.done == self.lessons else 1, False

    def best(self):
        return int(self.done < self.lessons)


class River(Task):
    """Swimming upstream is slow and earns only at the source. The mouth pays a little."""

    def __init__(self, length):
        self.length = length

    def reset(self):
        self.place = 0

    def observe(self):
        return [self.place]

    def step(self, swims):
        reward = swims * (self.place == self.length) + 0.02 * (not swims and self.place == 0)
        drawn = self.rng.random()
        move = (drawn < 0.6) - (drawn > 0.9) if swims else -1
        self.place = min(max(self.place + move, 0), self.length)
        return reward, False

    def best(self):
        return 1


class Pouring(Task):
    """Each pour costs 1, until a tank is full. A pour that would overflow is masked."""

    amounts = (1, 2, 4, 8, 16)
    actions, limit = 5, 80

    def reset(self):
        self.room = self.rng.uniform(1, 80)

    def observe(self):
        return [self.room]

    def mask(self):
        return [amount <= max(self.room, 1) for amount in self.amounts]

    def step(self, action):
        self.room -= self.amounts[action]
        return -1, self.room < 1

    def best(self):
        return sum(self.mask()) - 1


class Shelf(Task):
    """A shelf of codes has one wanted item among others. Picking its row earns 1."""

    actions, limit = 5, 20
    space = gym.spaces.Box(0, 7, (5, 5), np.int32)

    def reset(self):
        self.shelf = np.array(self.rng.choices([0, 1, 2, 4, 5, 6, 7], k=25), np.int32).reshape(5, 5)
        self.row = self.rng.randrange(5)
        self.shelf[self.row, self.rng.randrange(5)] = 3

    def observe(self):
        return self.shelf

    def step(self, row):
        reward = float(row == self.row)
        self.reset()
        return reward, False

    def best(self):
        return self.row


class Dial(Task):
    """A dial costs 1 for each turn, until it points at a mark."""

    limit = 120

    def reset(self):
        self.angle = self.rng.uniform(-math.pi, math.pi)

    def observe(self):
        return [math.cos(self.angle), math.sin(self.angle)]

    def step(self, action):
        self.angle = math.remainder(self.angle + 0.1 * (2 * action - 1), 2 * math.pi)
        return -1, abs(self.angle) < 0.1

    def best(self):
        return int(self.angle < 0)


SET_ASIDE = {
    "pricing": Awkward(partial(Pricing, 16), noise=1, episodes=100),
    "pricing-offset": Awkward(partial(Pricing, 5, True), offset=5000, unit=0.01, episodes=100),
    "thermostat-mixed": Awkward(Thermostat, offset=500, irrelevant=30, episodes=50),
    "thermostat-outliers": Awkward(Thermostat, outliers=0.001, noise=2, episodes=50),
    "insurance": Awkward(Insurance, episodes=30),
    "study": Awkward(partial(Study, 150), episodes=2),
    "study-irrelevant": Awkward(partial(Study, 40), irrelevant=5, episodes=10),
    "river": Awkward(partial(River, 25), episodes=2),
    "pouring": Awkward(Pouring, input_unit=1e-3),
    "shelf": Awkward(Shelf, episodes=100),
    "dial": Awkward(Dial, heavy=4, unit=1e4),
}
