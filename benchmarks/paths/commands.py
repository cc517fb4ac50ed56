"""The installed command, from its start to its end."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
# Later ones read what earlier ones wrote. Each {n} is a new number.
LINES = [
    "--version",
    "list agents",
    "train CartPole-v1 --seed 0 --out pole{n}",
    "train gymnasium:CartPole-v1 --seed 0 --out gym{n}",
    "resume pole1 --steps 2{n}k",
    "eval pole0",
    "explain pole0",
    "export pole0 --out pole{n}.onnx",
    "watch pole0 --out pole{n}.gif",
    "report pole0 pole1 --out pole{n}.html",
    "solve machine.csv --gamma 0.95",
    "fit pump-log.csv --features vibration,duty --out pump{n}",
    "predict pump0 pump-log.csv --out pump{n}.csv",
    "sweep CartPole-v1 --seeds 2 --steps 2k --out sweep{n}",
    "study maximization-bias --out study{n}",
]


def running(program, line, folder):
    turns = itertools.count()

    def run():
        words = [program, *line.format(n=next(turns)).split()]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return 1

    return run


def rows(folder):
    for name in ("machine.csv", "pump-log.csv"):
        shutil.copy(EXAMPLES / name, folder)
    program = Path(sys.executable).with_name("qlambda")
    empty = running(sys.executable, "-c pass", folder)
    for line in LINES:
        name = " ".join(line.split()[:2])
        yield f"`qlambda {name}`", running(program, line, folder), "an empty Python program", empty
