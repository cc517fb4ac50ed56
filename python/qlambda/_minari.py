"""Minari's datasets as logged data."""

import importlib
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from qlambda._native import BadOutput
from qlambda._spaces import Spaces
from qlambda._tables import Table, table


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
    spaces = Spaces.of(dataset.observation_space, dataset.action_space)
    if spaces.has_parts or spaces.actions.sizes:
        raise BadOutput("`fit` takes Minari datasets with Discrete actions and no Dict or Tuple")
    name = "state" if isinstance(dataset.observation_space, gym.spaces.Discrete) else "obs"
    episodes = [
        {
            "episode": np.full(len(episode.actions), index),
            # An episode of T steps has T + 1 observations.
            name: episode.observations[:-1],
            f"next_{name}": episode.observations[1:],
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
