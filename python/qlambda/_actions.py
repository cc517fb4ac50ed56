"""The engine numbers its actions. These are what the numbers stand for, and their masks."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda._native import BadOutput, action_tables
from qlambda._values import as_numbers

MAX_ACTIONS = 65_536


class Actions:
    def __init__(self, spaces: Any, numbers: dict[str, int], grid: dict[str, Any] | None) -> None:
        self.count, self.first = numbers["n"], numbers["start"]
        if self.count > MAX_ACTIONS:
            raise BadOutput(f"there are {self.count} actions, and the limit is {MAX_ACTIONS}")
        self.sizes = tuple(len(levels) for levels in grid["levels"]) if grid else ()
        self.table: NDArray[Any] | None = None
        if grid:
            values, switches = action_tables(spaces)
            self.table = np.array(values).astype(grid["element_type"]).reshape(-1, *grid["shape"])
            self.switches = np.array(switches)

    def decode(self, numbers: int | Sequence[int]) -> Any:
        """What the environment takes, for one number or several."""
        return numbers if self.table is None else self.table.take(np.array(numbers, np.intp), 0)

    def masks(self, mask: Any, batch: tuple[int, ...] = ()) -> NDArray[np.bool_]:
        """One switch for each action. A single mask serves a whole batch."""
        shape = (*batch, self.count)
        array = self.combined(mask, batch) if len(self.sizes) > 1 else as_mask(mask)
        if array.shape == shape:
            return array
        if array.shape == (1, *shape):
            return np.asarray(array[0])
        if array.shape != shape[-1:]:
            entries = f", or the entries' {sum(self.sizes)} levels in turn" if self.sizes else ""
            raise BadOutput(
                f"the action mask has shape {array.shape}, but must have {shape}{entries}"
            )
        return np.broadcast_to(array, shape)

    def combined(self, mask: Any, batch: tuple[int, ...]) -> NDArray[np.bool_]:
        """From Gymnasium's tuple of masks or sb3-contrib's row of them, to one of combinations."""
        if isinstance(mask, tuple) and len(mask) == len(self.sizes) and all(map(np.ndim, mask)):
            mask = np.concatenate(mask, -1)
        array = as_mask(mask)
        if isinstance(mask, list) and array.shape == self.sizes == (2, 2):
            raise BadOutput(
                f"the action mask {mask} can be read in two ways; give a tuple with a mask for "
                "each entry, or a NumPy array with an axis for each"
            )
        if array.shape == (*batch, *self.sizes):
            return array.reshape(*batch, self.count)
        if array.shape[-1:] != (sum(self.sizes),):
            return array
        return np.asarray(array[..., self.switches].all(-2))


def describe_actions(space: gym.Space[Any], bins: Any) -> dict[str, Any]:
    if isinstance(space, gym.spaces.Discrete):
        return {"actions": {"n": int(space.n), "start": int(space.start)}, "grid": None}
    shape = list(space.shape or ())
    if isinstance(space, gym.spaces.MultiDiscrete):
        low, sizes = space.start.ravel(), space.nvec.ravel().tolist()
        high = low + space.nvec.ravel() - 1
    elif isinstance(space, gym.spaces.MultiBinary):
        sizes = [2] * math.prod(shape)
        low, high = np.zeros(len(sizes)), np.ones(len(sizes))
    elif isinstance(space, gym.spaces.Box):
        low, high = space.low.ravel(), space.high.ravel()
        sizes = [checked_bins(space, bins)] * len(low)
    else:
        raise BadOutput(
            f"the action space must be Discrete, MultiDiscrete, MultiBinary or Box, not {space}"
        )
    if math.prod(sizes[:64]) > MAX_ACTIONS or len(sizes) > 64:
        raise BadOutput(
            f"each combination of levels is one action, and {' × '.join(map(str, sizes[:20]))} "
            f"are more than the limit of {MAX_ACTIONS}"
        )
    levels = [np.linspace(float(a), float(b), n) for a, b, n in zip(low, high, sizes, strict=True)]
    if not np.issubdtype(np.dtype(space.dtype), np.floating):
        levels = [entry.round() for entry in levels]
    grid = {
        "shape": shape,
        "levels": [entry.astype(space.dtype).astype(float).tolist() for entry in levels],
        "element_type": str(space.dtype),
        "is_binned": isinstance(space, gym.spaces.Box),
    }
    return {"actions": {"n": math.prod(sizes), "start": 0}, "grid": grid}


def checked_bins(space: gym.spaces.Box, bins: Any) -> int:
    if bins is None:
        raise BadOutput(
            f"the actions are continuous ({space}), but value-based methods choose among discrete "
            "actions; set `action_bins` to cut each entry into that many levels"
        )
    if not space.is_bounded():
        raise BadOutput(f"`action_bins` needs actions with finite bounds, not {space}")
    if not isinstance(bins, int | np.integer) or bins < 2:
        raise BadOutput(f"`action_bins` must be a whole number from 2 up, not {bins!r:.100}")
    if not np.issubdtype(np.dtype(space.dtype), np.floating):
        most = int(np.min(space.high.astype(float) - space.low)) + 1
        if bins > most:
            raise BadOutput(f"`action_bins` is {bins}, but {space} has only {most} whole numbers")
    return int(bins)


def as_mask(mask: Any) -> NDArray[np.bool_]:
    if getattr(mask, "dtype", None) == np.bool_:
        return np.asarray(mask)
    numbers = as_numbers(mask, np.float64, "action mask")
    # A mask of 0 and -inf, meant for adding to values, would be read the wrong way round.
    if not {0.0, 1.0}.issuperset(numbers.ravel().tolist()):
        raise BadOutput(f"an action mask holds 1 for allowed and 0 for not, but this is {mask}")
    return numbers.astype(np.bool_)
