"""Minari's datasets as logged data."""

import importlib
import os
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from qlambda._native import BadOutput
from qlambda._tables import Table, table

OUTCOMES = ("episode", "action", "reward", "cost", "terminated", "truncated")


def find(name: str | Path) -> Table | None:
    """The dataset in a folder, or with an id that is on this machine; None if `name` is neither."""
    path = Path(name)
    if not path.is_dir() and (path.suffix or "-v" not in path.name):
        return None
    try:
        minari = importlib.import_module("minari")
    except ImportError:
        raise BadOutput(f'{name} is not a file; Minari datasets need the extra "minari"') from None
    try:
        if path.is_dir():
            return read(minari.MinariDataset(path / "data" if (path / "data").is_dir() else path))
        return read(minari.load_dataset(path.as_posix()))
    except (OSError, ValueError) as error:
        raise BadOutput(f"cannot read {name} as a Minari dataset: {error}") from None


def read(dataset: Any) -> Table:
    if not isinstance(dataset.action_space, gym.spaces.Discrete):
        raise BadOutput("`fit` takes Minari datasets with Discrete actions")
    name = "state" if isinstance(dataset.observation_space, gym.spaces.Discrete) else "obs"
    episodes = [
        {
            "episode": np.full(len(episode.actions), index),
            # An episode of T steps has T + 1 observations.
            **{key: part[:-1] for key, part in parts(episode.observations, name).items()},
            **{f"next_{key}": part[1:] for key, part in parts(episode.observations, name).items()},
            "action": episode.actions,
            "reward": episode.rewards,
            "terminated": episode.terminations,
            "truncated": episode.truncations,
        }
        for index, episode in enumerate(dataset.iterate_episodes())
    ]
    if not episodes:
        raise BadOutput("the dataset has no episodes")
    return table({key: np.concatenate([part[key] for part in episodes]) for key in episodes[0]})


def parts(observations: Any, name: str, depth: int = 0) -> dict[str, Any]:
    """A Dict's or Tuple's arrays, each under its keys. An `action_mask` is no feature."""
    if not isinstance(observations, dict | tuple):
        # A part must not take the place of one of the log's own columns.
        return {f"obs_{name}" if name in OUTCOMES else name: observations}
    is_dict = isinstance(observations, dict)
    prefix = "" if is_dict and depth == 0 else f"{name}_"
    entries = observations.items() if isinstance(observations, dict) else enumerate(observations)
    found = [
        parts(inner, f"{prefix}{key}", depth + 1) for key, inner in entries if key != "action_mask"
    ]
    return {key: part for named in found for key, part in named.items()}


def logged(data: Any) -> Table:
    if hasattr(data, "iterate_episodes"):
        return read(data)
    is_other_path = isinstance(data, str | os.PathLike) and not os.path.isfile(data)
    return (find(Path(data)) if is_other_path else None) or table(data)
