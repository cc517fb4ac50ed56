"""Steps to 95% of the best, cold and from a rule: `warm_start.py [ROW...] [--seeds 100-104]`.

A score is the share of the best return over 50 episodes, or where that is negative of its lead
over uniform actions. The best is that of the best rule or the task's usual threshold, and 275 for
the lander. Each policy is scored every 1,000 steps, and later when the steps have grown by a tenth.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import arguments
import gymnasium as gym
import numpy as np
import qlambda

EPISODES, MOST_STEPS = 50, 300_000


class Shop(gym.Env):
    """Orders arrive at once, for a fixed fee. Demand that finds no stock is lost."""

    ROOM, DAYS = 40, 50
    action_space = gym.spaces.Discrete(21)

    def __init__(self, is_plain=True):
        self.is_plain = is_plain
        vector = gym.spaces.Box(0, self.ROOM, (3,))
        self.observation_space = gym.spaces.Discrete(self.ROOM + 1) if is_plain else vector

    def observe(self):
        if self.is_plain:
            return self.stock
        return np.array([self.stock, *self.np_random.uniform(0, self.ROOM, 2)], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day = 5, 0
        return self.observe(), {}

    def step(self, order):
        held = min(self.stock + order, self.ROOM)
        sold = min(held, self.np_random.poisson(4))
        self.stock, self.day = held - sold, self.day + 1
        reward = 4 * sold - order - 12 * (order > 0) - 0.4 * self.stock
        return self.observe(), reward, False, self.day == self.DAYS, {}


class Lock(gym.Env):
    """A wrong digit of 20 starts the code again. The last choice is between two prizes."""

    CODE = np.random.default_rng(0).integers(4, size=20)
    observation_space, action_space = gym.spaces.Box(0, 21, (3,)), gym.spaces.Discrete(4)

    def observe(self):
        return np.array([self.place, *self.np_random.uniform(0, 21, 2)], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return self.observe(), {}

    def step(self, action):
        is_open, self.steps = self.place == len(self.CODE), self.steps + 1
        self.place = self.place + 1 if is_open or action == self.CODE[self.place] else 0
        return self.observe(), is_open * [6, 0, 0, 10][action], is_open, self.steps == 60, {}


def reorder(least, most, obs):
    stock = int(np.ravel(obs)[0])
    return most - stock if stock <= least else 0


def land(obs):
    """Keeps level, and brakes its fall."""
    x, y, across, up, angle, spin, *_ = obs
    turn = (np.clip(0.5 * x + across, -0.4, 0.4) - angle) * 0.5 - spin
    lift = -0.3 * y - 0.5 * up - 0.05
    return 2 if lift > max(abs(turn), 0.05) else 3 if turn < -0.05 else 1 if turn > 0.05 else 0


# The task, the rule, and the best return or a rule that earns it.
TASKS = {
    "shop": (Shop, partial(reorder, 5, 9), partial(reorder, 2, 16)),
    "noisy-shop": (partial(Shop, False), partial(reorder, 5, 9), partial(reorder, 2, 16)),
    "lock": (Lock, lambda obs: [*Lock.CODE, 0][int(obs[0])], 10),
    "lake": ("FrozenLake8x8-v1", lambda state: 2, 0.91),
    "cart-pole": ("CartPole-v1", lambda obs: int(obs[3] > 0), 475),
    "mountain-car": ("MountainCar-v0", lambda obs: 2 * int(obs[1] > 0), -110),
    "acrobot": ("Acrobot-v1", lambda obs: 2 * int(obs[5] > 1.5), -85),
    "lander": ("LunarLander-v3", land, 275),
}


def play(task, choose):
    env, total = gym.make(task) if isinstance(task, str) else task(), 0.0
    env.action_space.seed(0)
    for seed in range(3 * EPISODES):
        obs, done = env.reset(seed=seed)[0], False
        while not done:
            obs, reward, *endings, _ = env.step(
                choose(obs) if choose else env.action_space.sample()
            )
            total, done = total + reward, any(endings)
    return total / (3 * EPISODES)


@cache
def marks(name):
    task, rule, best = TASKS[name]
    best = play(task, best) if callable(best) else best
    return 0 if best > 0 else play(task, None), play(task, rule), best


def run(name, is_warm, settings, seed):
    """The score after 5,000 steps, and the steps to 0.95."""
    (task, rule, _), (worst, _, best) = TASKS[name], marks(name)
    agent = qlambda.Agent(task, seed=seed, warm_start=rule if is_warm else None, **settings)
    scores = {}
    while agent.steps < 5_000 or (max(scores.values()) < 0.95 and agent.steps < MOST_STEPS):
        agent.learn(max(1_000, agent.steps // 10))
        scores[agent.steps] = (agent.evaluate(EPISODES).mean_return - worst) / (best - worst)
    return scores[5_000], min((at for at in scores if scores[at] >= 0.95), default=np.inf)


def main():
    args = arguments.parse(__doc__, TASKS, "100-104")
    print("| Task | Rule | After 5,000 steps | Steps, warm | Steps, cold |\n|---|---|---|---|---|")
    for name in args.rows or TASKS:
        worst, rule, best = marks(name)
        with ProcessPoolExecutor(args.processes) as pool:
            (first, warm), (_, cold) = (
                np.transpose(list(pool.map(partial(run, name, is_warm, args.set), args.seeds)))
                for is_warm in (True, False)
            )
        cells = [name, f"{(rule - worst) / (best - worst):.2f}"]
        for found, form in (first, ".2f"), (warm, ",.0f"), (cold, ",.0f"):
            cells.append(f"{np.median(found):{form}} ({min(found):{form}} to {max(found):{form}})")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
