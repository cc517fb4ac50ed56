"""Strings as observations."""

from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda import _native
from qlambda._native import BadOutput


def is_text(space: gym.Space[Any]) -> bool:
    return space.dtype is not None and space.dtype.kind == "U"


@lru_cache(4096)
def switches_of(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(_native.encode_text(text), np.uint8)


def encode_text(text: Any) -> NDArray[np.uint8]:
    """The 128 switches that an exported model takes for a string, or for each in a list."""
    if isinstance(text, str):
        return switches_of(text)
    if isinstance(text, np.ndarray) and text.dtype.kind in "UO":
        return encode_text(text.tolist())
    if isinstance(text, list | tuple):
        return np.array([encode_text(one) for one in text], np.uint8)
    raise BadOutput(f"the observation's space has strings, not {text!r:.100}")
