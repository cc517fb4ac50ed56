"""Ordering several products at once, with the best policy known."""

import itertools
import math

import gymnasium as gym
import numpy as np
import qlambda

DAYS = 100


def poisson(mean, most):
    """The chances of 0 to `most`, where the last stands for all the rest."""
    chances = [math.exp(-mean) * mean**count / math.factorial(count) for count in range(most)]
    return np.array([*chances, 1 - sum(chances)])


class Stock(gym.Env):
    """Orders arrive at once, what does not fit is lost, and so is demand that is not met."""

    def __init__(
        self, products=20, sizes=5, room=10, *, limit=None, fee=0.0, whole=False, ends=False
    ):
        rng = np.random.default_rng(products)
        self.room, self.sizes, self.limit, self.fee, self.ends = room, sizes, limit, fee, ends
        self.demand = rng.uniform(0.2, 0.7, products) * (sizes - 1) * (0.5 if fee else 1)
        self.price, self.cost = rng.uniform(3, 6, products), rng.uniform(1, 2, products)
        self.holding = rng.uniform(0.1, 0.5, products)
        self.action_space = gym.spaces.MultiDiscrete([sizes] * products)
        self.observation_space = (
            gym.spaces.MultiDiscrete([room + 1] * products)
            if whole
            else gym.spaces.Box(0, room, (products,))
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day = np.zeros(len(self.demand), int), 0
        return self.stock.astype(self.observation_space.dtype), {}

    def step(self, action):
        order, fee = self.accepted(action)
        stock = np.minimum(self.stock + order, self.room)
        sold = np.minimum(stock, self.np_random.poisson(self.demand))
        self.stock, self.day = stock - sold, self.day + 1
        reward = self.price @ sold - self.cost @ order - self.holding @ self.stock - fee
        obs, is_last = self.stock.astype(self.observation_space.dtype), self.day == DAYS
        return obs, reward, is_last and self.ends, is_last, {}

    def accepted(self, order):
        """The order that arrives, and its fixed cost. One over the limit is turned down."""
        if self.limit is not None and order.sum() > self.limit:
            return 0 * order, self.fee
        return order, self.fee * order.any() if self.fee else 0.0

    def day_of(self, product):
        """From each stock after delivery: the chances of each next stock, and the mean earnings."""
        levels, moves = np.arange(self.room + 1), np.zeros((self.room + 1, self.room + 1))
        for stock in levels:
            moves[stock, stock::-1] = poisson(self.demand[product], stock)
        left = moves @ levels
        return moves, self.price[product] * (levels - left) - self.holding[product] * left

    def best_rule(self):
        """Product by product where they share nothing, and otherwise for all together."""
        products = range(len(self.demand))
        groups = [list(products)] if self.limit or self.fee else [[one] for one in products]
        rules = [(group, self.solved(group)) for group in groups]
        return lambda obs: np.concatenate([rule[*obs[group].astype(int)] for group, rule in rules])

    def solved(self, group):
        moves, earnings = np.ones((1, 1)), np.zeros(1)
        for own_moves, own_earnings in map(self.day_of, group):
            moves, earnings = (
                np.kron(moves, own_moves),
                np.add.outer(earnings, own_earnings).ravel(),
            )
        shape = [self.room + 1] * len(group)
        stocks = np.array(list(np.ndindex(*shape)))
        orders = np.array(list(itertools.product(range(self.sizes), repeat=len(group))))
        arrivals = [self.accepted(order) for order in orders]
        after = [np.minimum(stocks + order, self.room).T for order, _ in arrivals]
        after = np.array([np.ravel_multi_index(stock, shape) for stock in after])
        costs = np.array([self.cost[group] @ order + fee for order, fee in arrivals])
        rewards = earnings[after] - costs[:, None]
        if len(group) == 1:
            best = qlambda.solve(qlambda.Mdp.from_arrays(moves[after], rewards.T), 0.999).policy
        else:
            # The whole table would have a row for each stock, order and next stock.
            values = np.zeros(len(stocks))
            for _ in range(300):
                q = rewards + (moves @ values)[after]
                values, best = q.max(0), q.argmax(0)
        return orders[best].reshape(*shape, -1)
