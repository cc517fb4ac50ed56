"""Notices observations that differ in the environment, but not once they are 32-bit floats."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from qlambda._native import BadOutput

# From here on a 32-bit float is too coarse for tenths. Below, what it loses is taken for noise.
LARGE = 1e6
# The first observations are all looked at, and then ever fewer. The gap is prime, so that it
# falls into step with no episode or batch.
FIRST_SAMPLES, LONGEST_GAP = 64, 251
# Of each part, this many large entries are followed, each for this many distinct values.
MAX_ENTRIES, MAX_VALUES = 64, 256
# Early values may lie close by chance, so no verdict rests on fewer samples.
FEWEST_SAMPLES = 48


class Resolution:
    """Large amounts are fine while they stay apart. A timestamp that moves by seconds is not."""

    def __init__(self) -> None:
        self.samples, self.has_warned = 0, False
        self.skips = 0
        """Observations that the caller lets pass before the next `check`."""
        self.values: dict[str, set[float]] = defaultdict(set)

    def check(self, parts: Iterable[tuple[str, Any]]) -> None:
        """Takes the name and the environment's own numbers of each part of one observation."""
        self.samples += 1
        for name, part in parts:
            numbers = np.ravel(part)
            if numbers.dtype.kind in "iu" or numbers.dtype == np.float64:
                for at in np.flatnonzero(np.abs(numbers) > LARGE)[:MAX_ENTRIES].tolist():
                    self.follow(f"index {at} of the {name}", numbers[at].item())
        self.skips = min(max(self.samples - FIRST_SAMPLES, 0), LONGEST_GAP - 1)

    def follow(self, place: str, number: float) -> None:
        values = self.values[place]
        if len(values) < MAX_VALUES and abs(number) < float(np.finfo(np.float32).max):
            # The last digits of a 64-bit float are the rounding of the simulator's arithmetic.
            values.add(number if isinstance(number, int) else float(f"{number:.14g}"))
        kept = len(np.unique(np.array(list(values), np.float32)))
        if self.samples < FEWEST_SAMPLES or kept == len(values):
            return
        problem = (
            f"{place} is too large for a 32-bit float: {len(values)} different values near "
            f"{number:.10g} become {kept}; subtract a constant from it, such as its first value"
        )
        if kept <= 0.75 * len(values):
            raise BadOutput(problem)
        if not self.has_warned:
            self.has_warned = True
            warnings.warn(problem, RuntimeWarning, stacklevel=2)
