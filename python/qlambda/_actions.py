"""The engine numbers its actions. These are what the numbers stand for."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from operator import getitem
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda._native import BadOutput, action_tables
from qlambda._values import FLOAT_MAX

MAX_ENTRIES = 1024
MAX_LEVELS = 65_536


class Actions:
    """An action is a number, or where it is factored a list with each entry's level."""

    def __init__(self, spaces: Any, described: dict[str, Any]) -> None:
        self.count: int = described["actions"]["n"]
        self.first: int = described["actions"]["start"]
        self.grid = grid = described["grid"] or {}
        self.sizes = tuple(map(len, grid.get("levels", ())))
        self.is_factored: bool = grid.get("is_factored", False)
        self.candidates: dict[str, Any] | None = described.get("candidates")
        # Whether the candidates are a `Sequence`, whose length varies.
        self.is_listed = bool(self.candidates and not self.candidates["is_array"])
        # Where each entry's levels begin among the values.
        self.starts = np.cumsum([0, *self.sizes[:-1]] if self.is_factored else [0])
        if not grid:
            return
        # For an array, the table has its type.
        kind = float if "parts" in grid else grid["element_type"]
        if self.is_factored:
            self.table = np.concatenate(grid["levels"]).astype(kind)
        else:
            values, switches = action_tables(spaces)
            self.table, self.switches = np.array(values).astype(kind), np.array(switches)

    def group(self, numbers: Sequence[int], batch: tuple[int, ...]) -> Any:
        """The actions in the engine's flat list, as `decode` takes them."""
        if self.is_factored:
            return np.array(numbers, np.intp).reshape(*batch, len(self.sizes))
        return numbers if batch else numbers[0]

    def decode(self, actions: Any) -> Any:
        """What the environment takes, for one action or several."""
        if not self.grid:
            return actions
        places = self.starts + actions if self.is_factored else np.array(actions, np.intp)
        entries = self.table.take(places, 0)
        if "parts" not in self.grid:
            return entries.reshape((*entries.shape[:-1], *self.grid["shape"]))
        parts, start = [], 0
        for part in self.grid["parts"]:
            numbers = entries[..., start : (start := start + math.prod(part["shape"]))]
            shape = (*entries.shape[:-1], *part["shape"])
            array = numbers.astype(part["element_type"]).reshape(shape)
            parts.append((part["path"], array if part["is_binned"] else array[()]))
        return nested(parts)

    def entries_of(self, action: Any) -> list[float]:
        """The numbers in one action that the environment takes."""
        paths = [part["path"] for part in self.grid.get("parts", [{"path": []}])]
        parts = (np.ravel(reduce(getitem, path, action)) for path in paths)
        return [float(number) for part in parts for number in part]

    def draw(self, chances: NDArray[np.float64]) -> NDArray[np.intp]:
        """`[row, entry]`: the numbers of each entry's largest of `[row, value]`."""
        entries = np.split(chances, self.starts[1:], 1)
        return np.stack([entry.argmax(1) + self.first for entry in entries], 1)


def nested(parts: list[tuple[list[Any], Any]]) -> Any:
    """The tuples and dicts in which each path leads to its value."""
    if not parts[0][0]:
        return parts[0][1]
    groups = groupby(parts, lambda part: part[0][0])
    inner = {key: nested([(path[1:], value) for path, value in group]) for key, group in groups}
    return tuple(inner.values()) if isinstance(parts[0][0][0], int) else inner


def describe_actions(space: gym.Space[Any]) -> dict[str, Any]:
    """A range has only its bounds as levels, until the engine cuts it."""
    if isinstance(space, gym.spaces.Discrete):
        return {"actions": {"n": int(space.n), "start": int(space.start)}, "grid": None}
    parts = action_parts(space, [])
    levels = [entry for part in parts for entry in part.pop("levels")]
    whole = {"shape": [len(levels)], "element_type": "int64", "parts": parts}
    if any(part["element_type"].startswith("float") for part in parts):
        whole["element_type"] = "float64"
    grid = {
        **(whole if not parts or parts[0]["path"] else parts[0]),
        "levels": levels,
        "is_binned": any(part["is_binned"] for part in parts),
        "is_factored": True,
    }
    return {"actions": {"n": sum(map(len, levels)), "start": 0}, "grid": grid}


def action_parts(space: gym.Space[Any], path: list[Any]) -> list[dict[str, Any]]:
    if isinstance(space, gym.spaces.Tuple):
        return [part for at, inner in enumerate(space) for part in action_parts(inner, [*path, at])]
    if isinstance(space, gym.spaces.Dict):
        if not all(isinstance(key, str) for key in space):
            raise BadOutput(f"the keys of a Dict space must be text, not {list(space)}")
        return [part for key, inner in space.items() for part in action_parts(inner, [*path, key])]
    shape = list(space.shape or ())
    if math.prod(shape) > MAX_ENTRIES:
        raise BadOutput(f"an action may have at most {MAX_ENTRIES} entries, not {math.prod(shape)}")
    if isinstance(space, gym.spaces.Box):
        bounds = np.array([space.low, space.high], float).reshape(2, -1)
        if not space.is_bounded() or np.abs(bounds).max(initial=0) >= FLOAT_MAX:
            raise BadOutput(
                f"continuous actions are cut into levels, which needs finite bounds, not {space}; "
                "give the Box the range that matters, as with gymnasium.wrappers.TransformAction"
            )
        levels = bounds.T.tolist()
    elif isinstance(space, gym.spaces.MultiBinary):
        levels = [[0, 1]] * math.prod(shape)
    elif isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec).tolist()
        if sum(sizes) > MAX_LEVELS:
            raise BadOutput(f"the actions have {sum(sizes)} levels, and the limit is {MAX_LEVELS}")
        starts = np.ravel(space.start).tolist()
        levels = [list(range(start, start + n)) for start, n in zip(starts, sizes, strict=True)]
    else:
        raise BadOutput(
            "actions must be made of Discrete, MultiDiscrete, MultiBinary, Box, Dict and Tuple "
            f"spaces, not {space}"
        )
    facts = {"element_type": str(space.dtype), "is_binned": isinstance(space, gym.spaces.Box)}
    return [{"path": path, "shape": shape, "levels": levels, **facts}]
