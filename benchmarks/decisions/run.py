"""Factored actions, continuous ones and candidates: `run.py [TASK...] [--seeds 100-104]`.

Each task has no setting but the name of its candidates. Policies are scored on fresh episodes.
"""

import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import qlambda
from dispatch import RULES, WSPT, Dispatch, DueDates
from stock import Stock

sys.path.append(str(Path(__file__).parents[1]))
import arguments

FIRST_SEED = 10**6


def mean_return(env, act, episodes):
    total = 0.0
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        obs, ended = env.reset(seed=seed)[0], False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(act(obs))
            total, ended = total + reward, terminated or truncated
    return total / episodes


def share_of_best(make, policy):
    return [mean_return(make(), policy.act, 50) / mean_return(make(), make().best_rule(), 50)]


def gap_closed(make, policy):
    env = make()
    env.action_space.seed(0)
    rules = policy.act, env.best_rule(), lambda _: env.action_space.sample()
    own, best, random = (mean_return(env, rule, 100) for rule in rules)
    return [(own - random) / (best - random)]


def cost_over_least(make, policy):
    """On lists like those of training, and on lists of 25 to 30."""
    envs = make(), make(jobs=(25, 30))
    return [mean_return(env, policy.act, 300) / mean_return(env, WSPT, 300) for env in envs]


def cost_over_best_rule(make, policy):
    best = max(mean_return(make(), rule, 500) for rule in RULES.values())
    return [mean_return(make(), policy.act, 500) / best]


def plain_return(env_id, policy):
    return [policy.evaluate(env_id, 30, seed=FIRST_SEED).mean_return]


JOBS = {"candidates": "jobs"}
# The environment, its settings, the steps, and what scores a policy.
TASKS = {
    "twenty-products": (Stock, {}, 500_000, share_of_best),
    "twenty-products-whole": (partial(Stock, whole=True), {}, 500_000, share_of_best),
    "twenty-products-ending": (partial(Stock, ends=True), {}, 500_000, share_of_best),
    "shared-limit": (partial(Stock, 4, 4, 5, limit=4), {}, 200_000, gap_closed),
    "fixed-cost": (partial(Stock, 4, 4, 5, fee=8.0), {}, 200_000, gap_closed),
    "dispatch": (Dispatch, JOBS, 200_000, cost_over_least),
    "dispatch-at-completion": (
        partial(Dispatch, at_completion=True),
        JOBS,
        200_000,
        cost_over_least,
    ),
    "due-dates": (DueDates, JOBS, 300_000, cost_over_best_rule),
    "Pendulum-v1": ("Pendulum-v1", {}, 100_000, plain_return),
    "MountainCarContinuous-v0": ("MountainCarContinuous-v0", {}, 200_000, plain_return),
    "LunarLanderContinuous-v3": ("LunarLanderContinuous-v3", {}, 300_000, plain_return),
    **{
        id: (id, {}, 1_000_000, plain_return)
        for id in ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
    },
}


def run(name, seed, steps, settings):
    """The scores, the discount that was chosen, and the seconds."""
    (make, names, budget, score), start = TASKS[name], time.process_time()
    agent = qlambda.Agent(make, seed=seed, threads=1, **names, **settings).learn(steps or budget)
    seconds, policy = time.process_time() - start, agent.policy(best=True)
    return score(make, policy), policy.gamma, seconds


def main():
    args = arguments.parse(__doc__, TASKS, "100-104")
    seeds, settings = args.seeds, args.set
    names = args.rows or TASKS
    print("| Task | Median (range) | Discounts | Seconds |\n|---|---|---|---|")
    with ProcessPoolExecutor(args.processes) as pool:
        jobs = [[pool.submit(run, name, s, args.steps, settings) for s in seeds] for name in names]
        for name, own in zip(names, jobs, strict=True):
            scores, gammas, seconds = zip(*(job.result() for job in own), strict=True)
            spreads = (
                f"{np.median(s):.4g} ({min(s):.4g} to {max(s):.4g})" for s in np.transpose(scores)
            )
            discounts = ", ".join(map(str, sorted(set(gammas))))
            cells = name, "; ".join(spreads), discounts, f"{statistics.median(seconds):.0f}"
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
