"""Peak memory of `qlambda solve` on files of growing size: `memory.py PATH_TO_QLAMBDA`."""

import os
import subprocess
import sys
import tempfile

WRITE = """
import sys, numpy as np
states, rng = int(sys.argv[1]), np.random.default_rng(0)
state, action, _ = np.indices((states, 4, 8), dtype=np.int32).reshape(3, -1)
order = rng.permutation(len(state))
np.savez(sys.argv[2], state=state[order], action=action[order], reward=rng.random(len(state)),
         next_state=rng.integers(states, size=len(state), dtype=np.int32),
         probability=np.full(len(state), 1 / 8))
"""

with tempfile.TemporaryDirectory() as folder:
    for states in (30_000, 300_000):
        path = os.path.join(folder, "model.npz")
        # Written by another process, since a child's peak starts from its parent's.
        subprocess.run([sys.executable, "-c", WRITE, str(states), path], check=True)
        words = [sys.argv[1], "solve", path, "--gamma", "0.99"]
        usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)[2]
        rows, peak = states * 32, usage.ru_maxrss * 1024
        print(f"{rows:,} shuffled rows: {peak / 1e6:.0f} MB, {peak / rows:.1f} bytes a row")
