"""Times every path that users call, each beside a peer or a plain case: `run.py [GROUP...]`.

A row's two cases take turns on one core, and each counts with its least time.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import calls
import commands
import training

GROUPS = {
    "agents": training.agents,
    "heads": training.heads,
    "spaces": training.spaces,
    "features": training.features,
    "calls": calls.rows,
    "commands": commands.rows,
}


def seconds(case):
    """A case does some work, and gives how many units that was."""
    start = time.perf_counter()
    units = case()
    return (time.perf_counter() - start) / units


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print("| Path | µs | Beside | Its µs | Ratio |\n|---|---|---|---|---|")
    for group in args.groups or GROUPS:
        with tempfile.TemporaryDirectory() as folder:
            for name, case, other_name, other in GROUPS[group](Path(folder)):
                turns = [(seconds(case), seconds(other)) for _ in range(args.rounds)]
                own, plain = (1e6 * min(times) for times in zip(*turns, strict=True))
                cells = name, f"{own:,.1f}", other_name, f"{plain:,.1f}", f"{own / plain:.2f}"
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
