"""From a Parquet log of 30 features to a report: `large_log.py [ROWS [STEPS [LEVELS]]]`.

Each episode has STEPS steps, and the largest feature LEVELS categories.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

FEATURES = [f"x{at}" for at in range(25)] + [f"kind{at}" for at in range(4)] + ["day"]


def write(path, rows, steps, most_levels):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.standard_normal((rows, 25), np.float32), columns=FEATURES[:25])
    for at, levels in enumerate((3, 10, 50, most_levels)):
        names = [f"level {level}" for level in range(levels)]
        log[f"kind{at}"] = pd.Categorical.from_codes(rng.integers(levels, size=rows), names)
    log["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D")
    log["action"], log["episode"] = rng.integers(4, size=rows), np.arange(rows) // steps
    best = 2 * (log.x0 + log.x1 > 0) + log.kind1.cat.codes % 2
    log["reward"] = log.x2 * log.x3 + (log.action == best) + rng.normal(size=rows)
    log["terminated"] = np.arange(rows) % steps == steps - 1
    log.loc[rng.random(rows) < 0.1, "x4"] = np.nan
    log.to_parquet(path)


if __name__ == "__main__":
    rows, *shape = (*map(int, sys.argv[1:]), *(1_000_000, 1, 20)[len(sys.argv) - 1 :])
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
        # The writer's memory is not counted until it ends.
        writer.submit(write, f"{folder}/log.parquet", rows, *shape).result()
        words = [sys.executable, "-m", "qlambda", "fit", "log.parquet", "--json"]
        start = time.perf_counter()
        printed = subprocess.check_output([*words, "--features", ",".join(FEATURES)], cwd=folder)
        seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{seconds:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of processor time")
    print(f"{used.ru_maxrss * 1024 / rows:.0f} bytes a row; gain {json.loads(printed)['gain']}")
