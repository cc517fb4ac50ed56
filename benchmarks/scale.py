"""Time and peak memory of the command at a usual size and at larger ones: `scale.py [JOB...]`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SWEEP = "sweep CartPole-v1 --agent dqn --steps 20k --out"


def measure(line, cores=None):
    def pin():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        [sys.executable, "-m", "qlambda", *line.split()], preexec_fn=pin, **quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, line
    seconds, computed = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} | {computed:.1f} | {usage.ru_maxrss / 1024:.0f}"


def steps():
    rare = "--agent dqn --set train_freq=2048 --set gradient_steps=8"
    for name, options in [("sarsa-lambda", "--agent sarsa-lambda"), ("dqn, updating rarely", rare)]:
        for count in ("1M", "10M", "100M"):
            line = f"train MountainCar-v0 {options} --set eval_every=100k --steps {count} --out run"
            yield f"`train`, {name}", f"{count} steps", measure(line)
            shutil.rmtree("run")


def rows():
    header, *lines = (ROOT / "examples/pump-log.csv").read_text().splitlines(keepends=True)
    for copies in (25, 250):
        with open("log.csv", "w") as log:
            log.write(header)
            for copy in range(copies):
                log.writelines(f"{copy}-{line}" for line in lines)
        size = f"{copies * len(lines):,} rows"
        yield "`fit`", size, measure(f"fit log.csv --features vibration,duty --out fit-{copies}")
        yield "`predict`", size, measure(f"predict fit-{copies} log.csv --out actions.csv")


def runs():
    measure(f"{SWEEP} model --vary n_steps=1,2,3,4,5 --seeds 2")
    for copies in (100, 1000):
        for copy in range(copies):
            for index, run in enumerate(Path("model").glob("*/*/seed-*")):
                ignore = shutil.ignore_patterns("chunks")
                shutil.copytree(
                    run, f"{copies}/{copy}-{index}", ignore=ignore, copy_function=os.link
                )
        figures = measure(f"report {copies}")
        size = f"{10 * copies:,} runs, a page of {Path('report.html').stat().st_size / 1e6:.1f} MB"
        yield "`report`", size, figures


def cores():
    for count in (1, 2):
        line = f"sweep CartPole-v1 --agent dqn --steps 200k --seeds 8 --out cores-{count}"
        yield "`sweep`", f"8 runs on {count} of the cores", measure(line, count)


if __name__ == "__main__":
    print("| Job | Size | Seconds | Seconds of CPU | Peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        jobs = {job.__name__: job for job in (steps, rows, runs, cores)}
        for name in sys.argv[1:] or jobs:
            for cells in jobs[name]():
                print(f"| {' | '.join(cells)} |", flush=True)
