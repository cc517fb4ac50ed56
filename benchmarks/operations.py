"""Tasks from operations work, each with a model from which `solve` gives the optimum.

A task lists each action's outcomes as (probability, next state, reward). A state is a tuple of
whole numbers, and `None` ends the episode. The agent sees amounts, never the model.
"""

import bisect
import itertools
import math
import random
from dataclasses import dataclass
from functools import cached_property

import gymnasium as gym
import numpy as np
import qlambda


def poisson(mean, most):
    chances = [math.exp(-mean) * mean**k / math.factorial(k) for k in range(most)]
    return list(enumerate([*chances, 1 - sum(chances)]))


def coins(*chances):
    """Each combination of independent events, and its probability."""
    for events in itertools.product((0, 1), repeat=len(chances)):
        yield events, math.prod(p if e else 1 - p for e, p in zip(events, chances, strict=True))


def stock(state, order):
    """Orders arrive a day later, and demand that is not met is lost."""
    shelf, coming = state
    shelf = min(shelf + coming, 20)
    for demand, p in poisson(4, 10):
        left = max(shelf - demand, 0)
        yield p, (left, order), 50 * (shelf - left) - 20 * order - 60 * (order > 0) - 3 * left


def service_rate(state, speed):
    """A queue costs by its length, and a faster server costs more."""
    for (arrives, leaves), p in coins(0.5, [0.3, 0.55, 0.8][speed]):
        length = max(state[0] - leaves, 0) + arrives
        yield p, (min(length, 25),), -0.001 * (length + 4 * speed**2 + 30 * (length > 25))


def machine(state, action):
    """Run, service or replace a machine that wears faster as it ages."""
    wear, age = state
    if action == 2:
        yield 1, (0, 0), -900
    elif action == 1:
        yield 1, (max(wear - 4, 0), min(age + 1, 15)), -150
    else:
        for (wears, fails), p in coins(0.3 + 0.04 * age, 0.002 * wear**2):
            yield (p, (0, 0), -2500) if fails else (p, (min(wear + wears, 9), age), 100 - 8 * wear)


def tickets(state, level):
    """Seats are sold at a price of the seller's choice, until the day of the show."""
    seats, days = state
    for demand, p in poisson(2.5 * math.exp(-0.45 * level), 5):
        left = max(seats - demand, 0)
        yield p, (left, days - 1) if left and days > 1 else None, (seats - left) * (40 + 30 * level)


def perishables(state, order):
    """Goods last three days, and the oldest are sold first."""
    for demand, p in poisson(3, 8):
        ages, unmet = [*state, order], demand
        for age, amount in enumerate(ages):
            ages[age], unmet = max(amount - unmet, 0), max(unmet - amount, 0)
        yield p, tuple(ages[1:]), -(3 * order + 7 * ages[0] + 9 * unmet + 0.5 * sum(ages[1:]))


def routing(state, choice):
    """A job goes to a fast server or a slow one, or is turned away."""
    for (arrives, fast, slow), p in coins(0.7, 0.5, 0.25):
        queues = [max(state[0] - fast, 0), max(state[1] - slow, 0)]
        is_taken = arrives and choice < 2 and queues[choice] < 12
        if is_taken:
            queues[choice] += 1
        yield p, tuple(queues), 1000 * is_taken - 60 * sum(queues)


def two_parts(state, action):
    """Stopping the line to replace one part is a chance to replace the other."""
    replaced = divmod(action, 2)
    wear = [0 if new else old for old, new in zip(state, replaced, strict=True)]
    cost = 0.05 * any(replaced) + 0.03 * sum(replaced) + 0.2 * (max(wear) == 9)
    for steps, p in coins(0.6, 0.35):
        yield p, tuple(min(a + b, 9) for a, b in zip(wear, steps, strict=True)), -cost


def battery(state, action):
    """Power is bought and sold at a price that drifts back to its mean."""
    charge, price = state
    after = min(max(charge + action - 1, 0), 8)
    cash = (charge - after) * (20 + 10 * price) * (0.9 if after < charge else 1)
    for (up, down), p in coins(0.65 - 0.04 * price, 0.25 + 0.04 * price):
        yield p, (after, min(max(price + up - down, 0), 10)), cash


@dataclass(frozen=True)
class Task:
    outcomes: object
    start: tuple
    actions: int
    horizon: int

    @cached_property
    def model(self):
        """The states that can be reached, and for each action their outcomes by index."""
        index, states, table = {self.start: 0}, [self.start], []
        for state in states:
            listed = [list(self.outcomes(state, action)) for action in range(self.actions)]
            for _, after, _ in itertools.chain(*listed):
                if after is not None and index.setdefault(after, len(states)) == len(states):
                    states.append(after)
            table.append([[(p, index.get(s), r) for p, s, r in own] for own in listed])
        return np.array(states), table

    @cached_property
    def mdp(self):
        rows = [
            (state, action, after or 0, p, reward, after is None)
            for state, choices in enumerate(self.model[1])
            for action, outcomes in enumerate(choices)
            for p, after, reward in outcomes
        ]
        names = ("state", "action", "next_state", "probability", "reward", "terminated")
        return qlambda.Mdp(dict(zip(names, zip(*rows, strict=True), strict=True)))

    def gap_closed(self, policy):
        """From 0 for a random policy to 1 for the best in the long run, which sees no clock."""
        states = self.model[0]
        uniform = np.full((len(states), self.actions), 1 / self.actions)
        chance, own, best = (
            qlambda.solve(self.mdp, gamma=1, horizon=self.horizon, policy=choices).values[0, 0]
            for choices in (uniform, policy.act(states), qlambda.solve(self.mdp, 0.999).policy)
        )
        return (own - chance) / (best - chance)


class Simulator(gym.Env):
    """Shows a state as a `Box` of amounts, or as `MultiDiscrete`. It stops at the horizon."""

    def __init__(self, task, is_discrete=False):
        states, self.table = task.model
        self.horizon, self.action_space = task.horizon, gym.spaces.Discrete(task.actions)
        sizes = states.max(0) + 1
        self.observation_space = (
            gym.spaces.MultiDiscrete(sizes)
            if is_discrete
            else gym.spaces.Box(0, np.inf, sizes.shape)
        )
        self.shown = list(states.astype(self.observation_space.dtype))
        self.sums = [
            [list(itertools.accumulate(p for p, *_ in own))[:-1] for own in choices]
            for choices in self.table
        ]

    def reset(self, *, seed=None, options=None):
        self.rng, self.state, self.elapsed = random.Random(seed), 0, 0
        return self.shown[0], {}

    def step(self, action):
        drawn = bisect.bisect(self.sums[self.state][action], self.rng.random())
        _, after, reward = self.table[self.state][action][drawn]
        self.state, self.elapsed = after or 0, self.elapsed + 1
        return self.shown[self.state], reward, after is None, self.elapsed == self.horizon, {}


TUNED_ON = {
    "stock": Task(stock, (0, 0), 13, 200),
    "service-rate": Task(service_rate, (0,), 3, 500),
    "machine": Task(machine, (0, 0), 3, 500),
    "tickets": Task(tickets, (25, 30), 6, 30),
}
KEPT_ASIDE = {
    "perishables": Task(perishables, (0, 0), 9, 200),
    "routing": Task(routing, (0, 0), 3, 500),
    "two-parts": Task(two_parts, (0, 0), 4, 500),
    "battery": Task(battery, (0, 5), 3, 500),
}
