"""How often default settings solve a task: `scores.py [ROW...] [--seeds 100-109]`.

A run trains until evaluation confirms the threshold, for at most a million steps. It counts as
solved if its best policy then reaches the threshold on 100 fresh episodes.
"""

import argparse
import statistics
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import qlambda

THRESHOLDS = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "MountainCar-v0": -110,
    "CliffWalking-v1": -13,
    "LunarLander-v3": 200,
    "qlambda/Chain-v0": 1,
}
LUNAR_LANDER = tomllib.loads((Path(__file__).parents[1] / "examples/lunar-lander.toml").read_text())
DEEP_SARSA = {"agent": "sarsa", "approximator": "network", "n_steps": 8}
TRUE_ONLINE = {"agent": "sarsa-lambda", "traces": "dutch"}
CHAIN = {"agent": "dqn", "env_args": {"length": 30}}
ROWS = {
    "dqn-cartpole": ("CartPole-v1", {"agent": "dqn"}),
    "dqn-acrobot": ("Acrobot-v1", {"agent": "dqn"}),
    "dqn-lunar-lander": ("LunarLander-v3", LUNAR_LANDER),
    "sarsa-lambda-car": ("MountainCar-v0", {"agent": "sarsa-lambda"}),
    "q-learning-cliff": ("CliffWalking-v1", {"agent": "q-learning"}),
    "true-online-car": ("MountainCar-v0", TRUE_ONLINE),
    "true-online-acrobot": ("Acrobot-v1", TRUE_ONLINE),
    "pqn-cartpole": ("CartPole-v1", {"agent": "pqn"}),
    "pqn-acrobot": ("Acrobot-v1", {"agent": "pqn"}),
    "dqn-lambda-cartpole": ("CartPole-v1", {"agent": "dqn-lambda"}),
    "dqn-lambda-acrobot": ("Acrobot-v1", {"agent": "dqn-lambda"}),
    "deep-sarsa-cartpole": ("CartPole-v1", DEEP_SARSA),
    "rainbow-cartpole": ("CartPole-v1", {"agent": "rainbow"}),
    "rainbow-acrobot": ("Acrobot-v1", {"agent": "rainbow"}),
    "rainbow-car": ("MountainCar-v0", {"agent": "rainbow"}),
    "async-q-cartpole": ("CartPole-v1", {"agent": "async-q"}),
    "count-bonus-chain": ("qlambda/Chain-v0", CHAIN | {"count_bonus": 0.1}),
    "thompson-chain": ("qlambda/Chain-v0", CHAIN | {"exploration": "thompson"}),
    "stream-q-cartpole": ("CartPole-v1", {"agent": "stream-q"}),
}


def run(env, settings, seed, budget):
    agent = qlambda.Agent(env, seed=seed, **settings)
    agent.learn(budget, target_return=THRESHOLDS[env])
    score = (
        agent.policy(best=True)
        .evaluate(env, 100, seed=seed, env_args=settings.get("env_args"))
        .mean_return
    )
    return score, agent.steps, agent.progress.seconds


def spread(values, digits):
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seeds", default="100-109", help="defaults were tuned on seeds below 100")
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--set", default="", help="further settings, as in: tau=0.5, gamma=0.9")
    parser.add_argument("--processes", type=int, default=1)
    args = parser.parse_args()
    first, last = map(int, args.seeds.split("-"))
    extra = tomllib.loads(f"extra = {{{args.set}}}")["extra"]
    print("| Row | Solved | Return | Thousand steps | Seconds |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(args.processes) as pool:
        for name in args.rows or ROWS:
            env, settings = ROWS[name]
            seeds = range(first, last + 1)
            jobs = [pool.submit(run, env, settings | extra, seed, args.steps) for seed in seeds]
            scores, steps, seconds = zip(*(job.result() for job in jobs), strict=True)
            solved = sum(score >= THRESHOLDS[env] for score in scores)
            figures = spread(scores, 1), spread([n / 1000 for n in steps], 0), spread(seconds, 1)
            print(f"| {name} | {solved}/{len(seeds)} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
