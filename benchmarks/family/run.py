"""How `auto` does on awkward tasks: `run.py [TASK or GROUP...] [--seeds 100-109]`.

A score is the share of the gap from a random policy to the best that the saved policy closes, on
fresh episodes and with the luck of the rewards left out.
"""

import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import qlambda
from set_aside import SET_ASIDE
from tuned_on import REPORTED, TUNED_ON

sys.path.append(str(Path(__file__).parents[1]))
import arguments

GROUPS = {"reported": REPORTED, "tuned-on": TUNED_ON, "set-aside": SET_ASIDE}
TASKS = REPORTED | TUNED_ON | SET_ASIDE


def run(name, seed, steps, settings):
    """The score, the discount that was chosen, and the seconds."""
    task, start = TASKS[name], time.process_time()
    agent = qlambda.Agent(task, seed=seed, threads=1, **settings).learn(steps or task.steps)
    seconds, policy = time.process_time() - start, agent.policy(best=True)
    return task.score(policy), policy.gamma, seconds


def main():
    args = arguments.parse(__doc__, [*GROUPS, *TASKS], "100-109")
    seeds, settings = args.seeds, args.set
    names = [name for given in args.rows or GROUPS for name in GROUPS.get(given, [given])]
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
