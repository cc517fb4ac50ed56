"""How `auto` does on awkward tasks: `run.py [TASK or GROUP...] [--seeds 100-109]`.

A score is the share of the gap from a random policy to the best that the saved policy closes, on
fresh episodes and with the luck of the rewards left out.
"""

import argparse
import statistics
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor

import qlambda
from set_aside import SET_ASIDE
from tuned_on import REPORTED, TUNED_ON

GROUPS = {"reported": REPORTED, "tuned-on": TUNED_ON, "set-aside": SET_ASIDE}
TASKS = REPORTED | TUNED_ON | SET_ASIDE


def run(name, seed, steps, settings):
    """The score, the discount that was chosen, and the seconds."""
    task, start = TASKS[name], time.process_time()
    agent = qlambda.Agent(task, seed=seed, threads=1, **settings).learn(steps or task.steps)
    seconds, policy = time.process_time() - start, agent.policy(best=True)
    return task.score(policy), policy.gamma, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join([*GROUPS, *TASKS]))
    parser.add_argument("--seeds", default="100-109", help="`auto` was tuned on seeds below 100")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--set", default="", help="further settings, as in: tau=0.5, gamma=0.9")
    parser.add_argument("--processes", type=int, default=1)
    args = parser.parse_args()
    first, last = map(int, args.seeds.split("-"))
    seeds, settings = range(first, last + 1), tomllib.loads(f"own = {{{args.set}}}")["own"]
    names = [name for given in args.tasks or GROUPS for name in GROUPS.get(given, [given])]
    print("| Task | Passed | Median (range) | Discounts | Seconds |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(args.processes) as pool:
        jobs = [[pool.submit(run, name, s, args.steps, settings) for s in seeds] for name in names]
        for name, own in zip(names, jobs, strict=True):
            scores, gammas, seconds = zip(*(job.result() for job in own), strict=True)
            cells = (
                name,
                f"{sum(score >= TASKS[name].needed for score in scores)}/{len(scores)}",
                f"{statistics.median(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})",
                ", ".join(map(str, sorted(set(gammas)))),
                f"{statistics.median(seconds):.1f}",
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
