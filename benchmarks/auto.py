"""How `auto` does with no settings: `auto.py [ROW...] [--seeds 100-109]`.

A Gymnasium task trains until evaluation confirms its threshold, for at most a million steps, and
counts as solved if the saved policy reaches that on 100 fresh episodes. In a "rescaled" row, the
reward and each number of the observation have a factor of their own, drawn for each seed between
0.001 and 1,000. An operations task trains for a fixed number of steps. Its score is the exact
share of the gap from a random policy to the optimum that the saved policy closes, and 0.95 counts.
"""

import time
from concurrent.futures import ProcessPoolExecutor

import arguments
import gymnasium as gym
import numpy as np
import qlambda
from operations import KEPT_ASIDE, TUNED_ON, Simulator
from scores import spread

THRESHOLDS = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "MountainCar-v0": -110,
    "LunarLander-v3": 200,
    "FrozenLake8x8-v1": 0.85,
    "Taxi-v4": 7.5,
    "CliffWalking-v1": -13,
}
OPERATIONS = TUNED_ON | KEPT_ASIDE
OPERATIONS_STEPS = 200_000
ROWS = [
    *THRESHOLDS,
    *(f"{env}:rescaled" for env in list(THRESHOLDS)[:3]),
    *(f"{name}:{form}" for name in OPERATIONS for form in ("amounts", "discrete")),
]


class Rescaled(gym.Wrapper):
    def __init__(self, env_id, factors):
        super().__init__(gym.make(env_id, disable_env_checker=True))
        shape = self.env.observation_space.shape
        self.factor, self.factors = factors[0], factors[1 : 1 + shape[0]].astype(np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape)

    def reset(self, **arguments):
        obs, info = self.env.reset(**arguments)
        return obs * self.factors, info

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs * self.factors, reward * self.factor, *rest


def run(row, seed, budget, settings):
    """Whether it was solved, the score, the steps and the seconds."""
    name, _, form = row.partition(":")
    task, env, unit = OPERATIONS.get(name), name, 1
    if task:
        env = lambda: Simulator(task, form == "discrete")  # noqa: E731
    elif form:
        factors = 10 ** np.random.default_rng(seed).uniform(-3, 3, 10)
        env, unit = lambda: Rescaled(name, factors), factors[0]
    start = time.process_time()
    agent = qlambda.Agent(env, seed=seed, threads=1, **settings)
    target = None if task else THRESHOLDS[name] * unit
    agent.learn(budget or (OPERATIONS_STEPS if task else 1_000_000), target_return=target)
    seconds, policy = time.process_time() - start, agent.policy(best=True)
    if task:
        score, needed = task.gap_closed(policy), 0.95
    else:
        score, needed = policy.evaluate(env, 100, seed=seed).mean_return / unit, THRESHOLDS[name]
    return score >= needed, score, agent.steps / 1000, seconds


def main():
    args = arguments.parse(__doc__, ROWS, "100-109")
    seeds, settings = args.seeds, args.set
    print("| Row | Solved | Score | Thousand steps | Seconds |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(args.processes) as pool:
        for row in args.rows or ROWS:
            jobs = [pool.submit(run, row, seed, args.steps, settings) for seed in seeds]
            solved, scores, steps, seconds = zip(*(job.result() for job in jobs), strict=True)
            digits = 3 if max(map(abs, scores)) < 5 else 1
            figures = spread(scores, digits), spread(steps, 0), spread(seconds, 2)
            print(f"| {row} | {sum(solved)}/{len(seeds)} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
