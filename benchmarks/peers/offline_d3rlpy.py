"""`fit` beside d3rlpy's discrete CQL and BCQ: `offline_d3rlpy.py [ROW...] [--seeds 100-102]`.

Each log has about 20,000 steps of a rule with random actions mixed in. d3rlpy keeps its defaults,
but for scaled observations, a learning rate of 3e-4 and a target network that moves every 100 of
its `--steps` updates (10,000). Scores are means of 50 episodes, and times are one core's.
d3rlpy 2.8.1 pins another Gymnasium than the other peers, so it needs an environment of its own.
"""

import contextlib
import io
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import d3rlpy
import gymnasium as gym
import numpy as np
import qlambda
import torch

sys.path.append(str(Path(__file__).parents[1]))
import arguments
from warm_start import Shop, reorder

ROWS, EPISODES = 20_000, 50
# The task, the rule, and the share of random actions.
TASKS = {
    "cart-pole": (partial(gym.make, "CartPole-v1"), lambda obs: int(obs[3] > 0), 0.5),
    "shop": (partial(Shop, False), partial(reorder, 5, 9), 0.3),
}


def record(env, rule, epsilon, rng):
    steps = []
    while len(steps) < ROWS:
        obs, done = env.reset(seed=int(rng.integers(1 << 30)))[0], False
        while not done:
            action = rule(obs) if rng.random() > epsilon else rng.integers(env.action_space.n)
            following, reward, terminated, truncated, _ = env.step(action)
            steps.append((obs, action, reward, terminated, truncated and not terminated))
            obs, done = following, terminated or truncated
    return [np.array(column) for column in zip(*steps, strict=True)]


def score(env, choose):
    total = 0.0
    for seed in range(EPISODES):
        obs, done = env.reset(seed=seed)[0], False
        while not done:
            obs, reward, *endings, _ = env.step(choose(obs))
            total, done = total + reward, any(endings)
    return total / EPISODES


def fitted(log, seed, steps):
    names = "obs", "action", "reward", "terminated", "truncated"
    return qlambda.fit(dict(zip(names, log, strict=True)), ["obs"], seed=seed, threads=1).act


def peer(kind, log, seed, steps):
    d3rlpy.seed(seed)
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    learner = kind(
        observation_scaler=scaler, learning_rate=3e-4, target_update_interval=100
    ).create()
    with contextlib.redirect_stdout(io.StringIO()):
        quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
        learner.fit(d3rlpy.dataset.MDPDataset(*log), steps, steps, **quiet)
    return lambda obs: learner.predict(obs[None])[0]


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    args = arguments.parse(__doc__, TASKS, "100-102")
    kinds = d3rlpy.algos.DiscreteCQLConfig, d3rlpy.algos.DiscreteBCQConfig
    print("| Task | The log | `fit` | CQL | BCQ |\n|---|---|---|---|---|")
    for name in args.rows or TASKS:
        env, rule, epsilon = TASKS[name][0](), *TASKS[name][1:]
        logs = {
            seed: record(env, rule, epsilon, np.random.default_rng(seed)) for seed in args.seeds
        }
        logged = np.mean([log[2].sum() / (log[3] | log[4]).sum() for log in logs.values()])
        cells = [name, f"{logged:.0f}"]
        for learner in fitted, *(partial(peer, kind) for kind in kinds):
            scores, seconds = [], 0.0
            for seed, log in logs.items():
                start = time.process_time()
                choose = learner(log, seed, args.steps or 10_000)
                seconds += (time.process_time() - start) / len(logs)
                scores.append(f"{score(env, choose):.0f}")
            cells.append(f"{', '.join(scores)}, in {seconds:.1f} s")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
