"""How `auto` does where rewards are hard to find: `exploration.py [ROW...] [--seeds 100-104]`.

A MiniGrid row gives the saved policy's mean return on 100 fresh episodes. Deep sea gives the
episodes after which the greedy policy first reaches the treasure, checked every 500.
"""

import math
import time
from concurrent.futures import ProcessPoolExecutor

import arguments
import gymnasium as gym
import numpy as np
import qlambda
from scores import spread

MINIGRID = {
    "DoorKey-5x5": 100_000,
    "Unlock": 100_000,
    "KeyCorridorS3R1": 200_000,
    "MultiRoom-N4-S5": 2_000_000,
}


class DeepSea(gym.Env):
    """As in bsuite (Osband et al., 2020). Each step sinks a row, and moving right costs a little.

    Only moving right in every step earns 1. Which action moves right differs from cell to cell.
    """

    action_space = gym.spaces.Discrete(2)

    def __init__(self, size, seed):
        self.size, self.observation_space = size, gym.spaces.Box(0, 1, (size, size))
        self.rightward = np.random.default_rng(seed).integers(2, size=(size, size))

    def observe(self):
        cells = np.zeros(self.observation_space.shape, np.float32)
        cells[self.row : self.row + 1, self.column] = 1
        return cells

    def reset(self, *, seed=None, options=None):
        self.row = self.column = 0
        return self.observe(), {}

    def step(self, action):
        last, goes_right = self.size - 1, action == self.rightward[self.row, self.column]
        reward = goes_right * ((self.column == last) - 0.01 / self.size)
        self.column = min(max(self.column + (1 if goes_right else -1), 0), last)
        self.row += 1
        return self.observe(), reward, self.row == self.size, False, {}


def run(row, seed, steps, settings):
    start = time.process_time()
    if row in MINIGRID:
        env = f"MiniGrid-{row}-v0"
        agent = qlambda.Agent(env, seed=seed, threads=1, **settings).learn(steps or MINIGRID[row])
        seconds = time.process_time() - start
        return agent.policy(best=True).evaluate(env, 100, seed=seed).mean_return, seconds
    agent = qlambda.Agent(lambda: DeepSea(30, seed), seed=seed, threads=1, **settings)
    checks = range(500, 10_001, 500)
    solved = (n for n in checks if agent.learn(until=30 * n).evaluate(1).mean_return > 0.9)
    return next(solved, math.inf), time.process_time() - start


def main():
    rows = [*MINIGRID, "deep-sea"]
    args = arguments.parse(__doc__, rows, "100-104")
    seeds, settings = args.seeds, args.set
    rows = args.rows or rows
    print("| Row | Median (range) | Seconds |\n|---|---|---|")
    with ProcessPoolExecutor(args.processes) as pool:
        jobs = [[pool.submit(run, row, s, args.steps, settings) for s in seeds] for row in rows]
        for row, own in zip(rows, jobs, strict=True):
            scores, seconds = zip(*(job.result() for job in own), strict=True)
            print(
                f"| {row} | {spread(scores, 3 * (row in MINIGRID))} | {spread(seconds, 0)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
