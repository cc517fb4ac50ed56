"""How `auto` does with `memory = true`: `recurrent.py [ROW...] [--seeds 100-104]`.

Each row gives the saved policy's mean return on 200 fresh episodes.
It needs `popgym` and `minigrid`.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import arguments
import gymnasium as gym
import qlambda
from hidden import Bandit, Cue, Regimes
from scores import spread


def popgym(name):
    return gym.make(f"popgym:popgym-{name}-v0", disable_env_checker=True)


POPGYM = {
    "RepeatFirstEasy": 100_000,
    "RepeatPreviousEasy": 100_000,
    "RepeatPreviousMedium": 200_000,
    "PositionOnlyCartPoleEasy": 100_000,
    "NoisyPositionOnlyCartPoleEasy": 400_000,
    "CountRecallEasy": 700_000,
}
# The environment, the steps, and any further setting.
ROWS = {name: (partial(popgym, name), steps, {}) for name, steps in POPGYM.items()} | {
    "cue": (Cue, 400_000, {}),
    "bandit": (Bandit, 200_000, {"observe_reward": True}),
    "regimes": (Regimes, 50_000, {}),
    "MemoryS7": ("MiniGrid-MemoryS7-v0", 300_000, {}),
}


def run(row, seed, steps, settings):
    (env, budget, own), start = ROWS[row], time.process_time()
    agent = qlambda.Agent(env, seed=seed, threads=1, **{"memory": True} | own | settings)
    policy = agent.learn(steps or budget).policy(best=True)
    seconds = time.process_time() - start
    return policy.evaluate(env, 200, seed=10**6, max_steps=1000).mean_return, seconds


def main():
    args = arguments.parse(__doc__, ROWS, "100-104")
    rows = args.rows or ROWS
    print("| Task | Steps | Median (range) | Seconds |\n|---|---|---|---|")
    with ProcessPoolExecutor(args.processes) as pool:
        start = partial(pool.submit, run, steps=args.steps, settings=args.set)
        jobs = [[start(row, seed) for seed in args.seeds] for row in rows]
        for row, own in zip(rows, jobs, strict=True):
            scores, seconds = zip(*(job.result() for job in own), strict=True)
            cells = row, f"{args.steps or ROWS[row][1]:,}", spread(scores, 3), spread(seconds, 0)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
