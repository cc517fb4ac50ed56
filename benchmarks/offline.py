"""`fit` with defaults on CartPole logs of 100,000 steps: `offline.py [FIRST_SEED]`."""

import json
import subprocess
import sys
import tempfile


def command(line):
    words = [sys.executable, "-m", "qlambda", *line.split(), "--json"]
    return json.loads(subprocess.run(words, cwd=folder, capture_output=True, check=True).stdout)


first = int(sys.argv[1]) if sys.argv[1:] else 100
with tempfile.TemporaryDirectory() as folder:
    command(f"train CartPole-v1 --seed {first} --out teacher")
    for epsilon, episodes in [(1, 4500), (0.05, 200)]:
        for seed in range(first, first + 5):
            options = f"--epsilon {epsilon} --episodes {episodes} --seed {seed}"
            logged = command(f"eval teacher {options} --log log.csv")["mean_return"]
            run = command(f"fit log.csv --seed {seed}")["run"]
            fitted = command(f"eval {run} --env CartPole-v1")["mean_return"]
            print(f"ε = {epsilon}, seed {seed}: log {logged:.1f}, fitted {fitted:.1f}", flush=True)
