"""Checks on the plain values that users pass."""

import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlambda._native import BadOutput

FLOAT_MAX = float(np.finfo(np.float32).max)


def plain(value: Any, key: str) -> Any:
    """The same value in types that a TOML file can hold."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist(), key)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(name): plain(entry, key) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry, key) for entry in value]
    raise ValueError(f"`{key}` must be a number, a switch, text or a list, not {value!r:.100}")


def count(value: Any, name: str) -> int:
    """A whole number that is not negative, which may be written as 1e6."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number: Any = value
        if 0 <= number < 2**63 and number == int(number):
            return int(number)
    raise ValueError(f"`{name}` must be a whole number from 0 up, not {value!r:.100}")


def optional_count(value: Any, name: str) -> int | None:
    return None if value is None else count(value, name)


def trial(episodes: Any, seed: Any, max_steps: Any) -> tuple[int, int, int | None]:
    return count(episodes, "episodes"), count(seed, "seed"), optional_count(max_steps, "max_steps")


def number(value: Any, name: str) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value)
    raise ValueError(f"`{name}` must be a number, not {value!r:.100}")


def as_numbers(value: Any, dtype: type[np.generic], what: str) -> NDArray[Any]:
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError):
        raise BadOutput(f"the {what} is not an array of numbers: {value!r:.200}") from None


def as_duration(value: Any) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise BadOutput(f"the duration must be a single number, not {value!r:.100}") from None
