"""Writes pump-log.csv: a made-up maintenance log, for the manual's page on `fit`.

Each pump is inspected weekly. Its crew services it on no fixed rule, mostly too late.
"""

import csv
from pathlib import Path

import numpy as np

PUMPS, WEEKS = 150, 26
WEAR = {"light": 0.5, "heavy": 1.0}


def week(rng, vibration, duty, action):
    """The week's cost, and the vibration after it."""
    if action == "service":
        return 20, 1.0
    if rng.random() < 0.004 * vibration**2:
        return 150, 1.0
    return 0, round(vibration + rng.exponential(WEAR[duty]), 2)


def crew(rng, vibration, _duty):
    return "service" if rng.random() < (0.6 if vibration > 7 else 0.12) else "run"


def history(rng, choose, weeks=WEEKS):
    vibration, duty = 1.0, str(rng.choice(list(WEAR)))
    for number in range(weeks):
        action = choose(rng, vibration, duty)
        cost, after = week(rng, vibration, duty, action)
        yield number, vibration, duty, action, cost
        vibration = after


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    with open(Path(__file__).with_name("pump-log.csv"), "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["episode", "week", "vibration", "duty", "action", "cost"])
        for pump in range(PUMPS):
            writer.writerows([f"P{pump}", *row] for row in history(generator, crew))
