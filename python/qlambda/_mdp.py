"""Finite Markov decision processes."""

import copyreg
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda import _native
from qlambda._models import model_columns, with_model
from qlambda._sources import make_by_id
from qlambda._tables import dense, paths_among, table


class Mdp:
    """Transition probabilities and rewards, stored sparsely.

    Args:
        source: The path of a table, a mapping of columns or a DataFrame, with one row for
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
        names: Any = [terminal] if np.isscalar(terminal) else terminal
        self._inputs = paths_among(source)
        self._model = _native.Mdp(table(source), [str(name) for name in names], [])

    @classmethod
    def from_arrays(cls, P: Any, R: Any) -> Self:
        """From `P[action][state, next_state]` and `R[state, action]`, each dense or SciPy sparse.

        `R` may also be by state, or `R[action][state, next_state]`. A reward of minus infinity
        means that the state does not offer the action. States and actions keep their indices.
        """
        moves = matrices(P)
        states, actions = moves[0].shape[0] if moves and moves[0].ndim else 0, len(moves)
        if not states or any(matrix.shape != (states, states) for matrix in moves):
            raise ValueError("`P` must hold one square matrix for each action, all of one size")
        rewards = rewards_by_action(R, states, actions)
        parts = [
            action_rows(action, *pair)
            for action, pair in enumerate(zip(moves, rewards, strict=True))
        ]
        rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if not (offers := np.bincount(rows["state"], minlength=states)).all():
            raise ValueError(f"state {offers.argmin()} offers no action: all its rewards are -inf")
        mdp = cls(rows)
        if not all(len(part["state"]) for part in parts):
            mdp._model = mdp._model.with_actions(actions)
        return mdp

    @cached_property
    def states(self) -> list[Any]:
        """Whole numbers in ascending order, or names in order of first appearance."""
        return self._model.states()

    @cached_property
    def actions(self) -> list[Any]:
        """The actions, ordered as the states are."""
        return self._model.actions()


def _from_bytes(contents: bytes) -> _native.Mdp:
    return _native.Mdp.from_bytes(contents)


copyreg.pickle(_native.Mdp, lambda model: (_from_bytes, (model.to_bytes(),)))


def matrices(stack: Any) -> list[Any]:
    """One for each action. Sparse ones stay sparse."""
    if hasattr(stack, "tocoo") and stack.ndim == 3:
        stack = [stack[action] for action in range(stack.shape[0])]
    elif isinstance(stack, Mapping):
        stack = [stack[action] for action in range(len(stack))]
    return [matrix if hasattr(matrix, "tocoo") else np.asarray(matrix, float) for matrix in stack]


def rewards_by_action(R: Any, states: int, actions: int) -> list[Any]:
    """For each action, a vector by state, or a matrix by state and next state."""
    is_listed = isinstance(R, list | tuple) or getattr(R, "dtype", None) == np.dtype(object)
    if np.ndim(next(iter(R), 0)) == 2 if is_listed else np.ndim(R) == 3:
        each = matrices(R)
        shapes = {(len(each), *matrix.shape) for matrix in each}
    else:
        array = np.asarray(dense(R), float)
        each, shapes = list(array.T) if array.ndim == 2 else [array] * actions, {array.shape}
    for shape in shapes - {(states,), (states, actions), (actions, states, states)}:
        raise ValueError(f"`R` must have shape {(states, actions)}, not {shape}")
    return each


def action_rows(action: int, matrix: Any, rewards: Any) -> dict[str, NDArray[Any]]:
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
    rewards = rewards.tocsr() if hasattr(rewards, "tocsr") else rewards
    paid = rewards[state] if rewards.ndim == 1 else rewards[state, after]
    columns = {
        "state": state.astype(np.int32),
        "action": np.full(len(state), action, np.int32),
        "next_state": after.astype(np.int32),
        "probability": chance,
        "reward": np.asarray(dense(paid), float).ravel(),
    }
    offered = columns["reward"] != -np.inf
    return {name: cells[offered] for name, cells in columns.items()}
