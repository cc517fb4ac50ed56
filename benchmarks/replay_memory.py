"""What a million steps of random play cost in replay: `replay_memory.py GAME... [--steps N]`.

Memory is the growth of the process over the steps played, scaled to a million. The stall is the
time of a save with 5% new steps in it. Linux only.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import qlambda


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def measure(game, steps):
    settings = {"conv": [[1, 8, 8]], "net_arch": [], "learning_starts": 2 * steps, "eval_every": 0}
    agent = qlambda.Agent(f"ALE/{game}-v5", "dqn", n_envs=4, **settings).learn(100)
    before = resident()
    agent.learn(steps)
    size = (resident() - before) / steps / 1000
    with tempfile.TemporaryDirectory() as folder:
        agent.save(folder)
        agent.learn(steps // 20)
        held, start = resident(), time.perf_counter()
        agent.save(folder)
        stall = time.perf_counter() - start
    extra = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - held
    return f"| {game} | {size:.2f} | {stall:.2f} | {extra / 1e6:.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="+")
    parser.add_argument("--steps", type=int, default=1_000_000)
    args = parser.parse_args()
    print("| Game | GB for a million steps | Stall, s | Further MB in saving |\n|---|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for game in args.games:
            print(pool.submit(measure, game, args.steps).result(), flush=True)


if __name__ == "__main__":
    main()
