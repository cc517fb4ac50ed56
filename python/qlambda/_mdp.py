"""Finite Markov decision processes."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlambda import _native
from qlambda._models import model_columns, with_model
from qlambda._sources import make_by_id
from qlambda._tables import table


class Mdp:
    """Transition probabilities and rewards, stored sparsely.

    Args:
        source: A `.csv` or `.npz` path, a mapping of columns or a DataFrame, with one row for
            each outcome; or an environment or id that has a model `P`.
        terminal: States in which everything ends.
        env_args: Arguments for making an id.
    """

    def __init__(
        self,
        source: Any,
        terminal: Iterable[Any] = (),
        env_args: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(source, str) and not (_native.is_file(source) or os.path.exists(source)):
            source = make_by_id(source, dict(env_args or {}))
        elif env_args:
            raise ValueError("`env_args` is for making an environment from its id")
        if isinstance(source, gym.Env):
            if (env := with_model(source)) is None:
                raise ValueError(f"{source} has no model `P`, or a wrapper changes what it says")
            source = model_columns(env, masked=False)
        names = [terminal] if isinstance(terminal, str | int) else terminal
        self._model = _native.Mdp(table(source), [str(name) for name in names], [])

    @classmethod
    def from_arrays(cls, P: Any, R: ArrayLike) -> Self:
        """From `P[action][state, next_state]`, dense or SciPy sparse, and `R[state, action]`.

        `R` may also be by state, or `R[action, state, next_state]`. A reward of minus infinity
        means that the state does not offer the action.
        """
        matrices = [p if hasattr(p, "tocoo") else np.asarray(p, float) for p in P]
        states = matrices[0].shape[0] if matrices and matrices[0].ndim else 0
        if not states or any(matrix.shape != (states, states) for matrix in matrices):
            raise ValueError("`P` must hold one square matrix for each action, all of one size")
        rewards, actions = np.asarray(R, float), len(matrices)
        if rewards.shape not in [(states,), (states, actions), (actions, states, states)]:
            raise ValueError(f"`R` must have shape {(states, actions)}, not {rewards.shape}")
        parts = [action_rows(action, matrix, rewards) for action, matrix in enumerate(matrices)]
        return cls({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    @cached_property
    def states(self) -> list[Any]:
        """Whole numbers in ascending order, or names in order of first appearance."""
        return self._model.states()

    @cached_property
    def actions(self) -> list[Any]:
        """The actions, ordered as the states are."""
        return self._model.actions()


def action_rows(action: int, matrix: Any, rewards: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if hasattr(matrix, "tocoo"):
        listed = matrix.tocoo()
        state, after, chance = listed.row, listed.col, listed.data
    else:
        state, after = np.nonzero(matrix)
        chance = matrix[state, after]
    # A row of zeros is kept as one outcome, so that it is refused for its sum.
    empty = np.flatnonzero(np.bincount(state, minlength=matrix.shape[0]) == 0)
    state, after = np.append(state, empty), np.append(after, empty)
    chance = np.append(chance.astype(float), np.zeros(len(empty)))
    where = [(state,), (state, action), (action, state, after)][rewards.ndim - 1]
    columns = {
        "state": state.astype(np.int32),
        "action": np.full(len(state), action, np.int32),
        "next_state": after.astype(np.int32),
        "probability": chance,
        "reward": rewards[where],
    }
    offered = columns["reward"] != -np.inf
    return {name: cells[offered] for name, cells in columns.items()}
