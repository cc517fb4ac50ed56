"""Finite Markov decision processes."""

import copyreg
import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import deepcopy
from functools import cached_property, partial
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda import _native
from qlambda._models import model_columns, with_model
from qlambda._progress_bar import late_bar
from qlambda._sources import Source, make_by_id
from qlambda._tables import dense, paths_among, table
from qlambda._values import count, number, plain

COLUMNS = {"state", "action", "next_state", "probability", "reward", "cost", "terminated"}


class Mdp:
    """Transition probabilities and rewards, stored sparsely. It can stand for an environment.

    Args:
        source: The path of a table, a mapping of columns or a DataFrame, with one row for
            each outcome; or an environment or id that has a model `P`.
        terminal: States in which everything ends.
        env_args: Arguments for making an id.
        duration: The column that says how long each outcome takes.
    """

    _has_own_values = False
    """Whether states and actions are the user's objects, and not the labels of a table."""
    _duration: str | None = None
    _timed: Callable[..., "Mdp"] | None = None
    """Reads the table again, if it may have a column of durations."""

    def __init__(
        self,
        source: Any,
        terminal: Iterable[Any] = (),
        env_args: Mapping[str, Any] | None = None,
        duration: str | None = None,
    ) -> None:
        if callable(source):
            raise ValueError("a model is no function; build one with `Mdp.from_function`")
        if isinstance(source, str) and not (_native.is_file(source) or os.path.exists(source)):
            source = make_by_id(source, dict(env_args or {}))
        elif env_args:
            raise ValueError("`env_args` is for making an environment from its id")
        if isinstance(source, gym.Env):
            if (env := with_model(source)) is None:
                raise ValueError(f"{source} has no model `P`, or a wrapper changes what it says")
            source = model_columns(env, masked=False)
        listed: Any = [terminal] if np.isscalar(terminal) else terminal
        names, columns = [str(name) for name in listed], table(source)
        if not isinstance(duration, str | None):
            raise ValueError(f"`duration` must be the name of a column, not {duration!r:.100}")
        self._inputs, self._duration = paths_among(source), duration
        self._model = _native.Mdp(columns, names, [], duration)
        if not isinstance(columns, list) or any(name not in COLUMNS for name, _ in columns):
            kept = deepcopy(dict(columns)) if isinstance(columns, list) else self._inputs[0]
            self._timed = partial(Mdp, kept, names)

    @classmethod
    def from_function(
        cls,
        outcomes: Callable[[Any, Any], Iterable[Any]],
        start: Hashable | list[Any] | Mapping[Any, float],
        actions: Iterable[Any] | Callable[[Any], Iterable[Any]],
        *,
        costs: bool = False,
        rates: bool = False,
        max_states: int = 5_000_000,
        progress_bar: bool | None = None,
    ) -> Self:
        """Builds the states that can be reached from `start`. They may be any hashable values.

        Args:
            outcomes: Takes a state and an action, and gives `(probability, next_state, reward)`
                tuples, with a duration as an optional fourth. The next state None ends the episode.
            start: A state, a list of states, or a dict of states and their weights.
            actions: A list, or a function of the state that gives one. A state with none is
                terminal.
            costs: Whether the rewards are costs, which are minimised.
            rates: Whether time is continuous. A tuple is then `(rate, next_state, reward)`, and the
                optional fourth is the reward for each unit of time until the jump.
            max_states: A model that reaches more is refused.
            progress_bar: By default, long work shows one in a notebook or on a terminal.
        """
        if not callable(outcomes):
            raise ValueError(f"`outcomes` must be a function, not {outcomes!r:.100}")
        if isinstance(actions, Iterable) and not isinstance(actions, str):
            actions = in_order(actions)
        elif not callable(actions):
            raise ValueError(f"`actions` must be a list or a function, not {actions!r:.100}")
        given = dict.fromkeys(start, 1.0) if isinstance(start, list) else start
        weights = given.items() if isinstance(given, Mapping) else [(given, 1.0)]
        starts = [(state, number(weight, "start")) for state, weight in weights]
        if not starts or any(state is None for state, _ in starts):
            raise ValueError("`start` must be a state; None stands for the end of an episode")
        options = count(max_states, "max_states"), bool(costs), bool(rates)
        mdp = cls.__new__(cls)
        mdp._inputs, mdp._has_own_values = [], True
        with late_bar(progress_bar, "states") as display:
            built = _native.Mdp.from_function(outcomes, starts, actions, options, display)
        mdp._model, mdp.states, mdp.actions = built
        return mdp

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
        """Whole numbers in ascending order, and other states in order of first appearance."""
        return self._model.states()

    @cached_property
    def actions(self) -> list[Any]:
        """The actions, ordered as the states are."""
        return self._model.actions()

    def _with_duration(self, column: str | None) -> "Mdp":
        if column in (None, self._duration):
            return self
        if self._timed:
            return self._timed(duration=column)
        if self._has_own_values and self._model.has_durations():
            return self
        raise ValueError(f"the model has no durations, and no column `{column}` to read them from")

    def _as_source(self, args: dict[str, Any]) -> Source:
        if self._has_own_values and (start := args.get("start")) is not None:
            if not isinstance(start, dict):
                start = dict.fromkeys(start if isinstance(start, list) else [start], 1)
            indices = {state: index for index, state in enumerate(self.states) if state in start}
            for unknown in start.keys() - indices:
                raise ValueError(f"the start state `{unknown}` is not in the model")
            args["start"] = {
                self._model.state_name(indices[state]): start[state] for state in start
            }
        return Source(args=plain(args, "env_args"), model=self._model)


def in_order(actions: Iterable[Any]) -> list[Any]:
    """A set of strings has another order in each process, which would decide ties."""
    return sorted(actions, key=str) if isinstance(actions, set | frozenset) else list(actions)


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
