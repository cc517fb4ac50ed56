"""Exact planning."""

import copyreg
import math
import os
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlambda import _native
from qlambda._agent import Agent
from qlambda._explanation import Explanation
from qlambda._mdp import Mdp
from qlambda._policy import PathLike, Policy
from qlambda._progress_bar import late_bar
from qlambda._tables import dense, paths_among, require_no_input, table
from qlambda._values import count, number


class Solution:
    """Values and a policy, as arrays by state; with a horizon, by period first.

    For a model of costs, `values`, `q` and `gain` are costs.
    """

    error_bound: float | None
    """No value is further than this from the true one, or for the average no gain. None if no
    bound could be proved."""
    iterations: int
    """How many times the values were improved."""
    values: NDArray[np.float64]
    """Each state's value; for the average, its relative value."""
    gain: NDArray[np.float64] | None = None
    """For the average, each state's reward for a unit of time in the long run."""

    def __init__(
        self, found: _native.Solution, mdp: Mdp, inputs: list[Path], horizon: int | None
    ) -> None:
        """Use `solve`."""
        self._found, self._inputs = found, inputs
        self.error_bound, self.iterations, states = found.outcome()
        self.values = found.values().reshape((states,) if horizon is None else (horizon, states))
        self.gain = found.gain()
        if mdp._has_own_values:
            self.states, self.actions = mdp.states, mdp.actions

    @cached_property
    def states(self) -> list[Any]:
        """Each state, as the user gave it."""
        return self._found.states()

    @cached_property
    def actions(self) -> list[Any]:
        """Each action, as the user gave it."""
        return self._found.actions()

    @cached_property
    def q(self) -> NDArray[np.float64]:
        """Each action's value in each state. One that is not offered is infinitely bad."""
        return self._found.q().reshape(*self.values.shape, -1)

    @cached_property
    def policy(self) -> NDArray[Any]:
        """The label of each state's action; None in a terminal state."""
        chosen = self._found.policy().reshape(self.values.shape)
        is_plain = chosen.min() >= 0 and set(map(type, self.actions)) in ({int}, {float})
        return (np.array(self.actions) if is_plain else objects([*self.actions, None]))[chosen]

    @cached_property
    def margin(self) -> NDArray[np.float64]:
        """By how much each state's action is better than the best other one.

        It is infinite if there is no other, and negative where a given policy can be improved.
        """
        return self._found.margins().reshape(self.values.shape)

    @cached_property
    def share(self) -> NDArray[np.float64]:
        """The share of time that the policy spends in each state in the long run.

        Episodes begin at the model's start, or else in its first state, and again when one ends.
        """
        return self._found.shares()

    def explain(self, *, rules: int | None = None) -> Explanation:
        """At most 8 `rules`, or this many, that choose as the policy does."""
        return Explanation(self._found.explain(None if rules is None else count(rules, "rules")))

    def to_frame(self) -> Any:
        """A pandas DataFrame of `state`, `value`, `action`, `gain`, `margin` and `share`.

        Each field of states that are named tuples has a column too. With a horizon, `period` comes
        first and there is no `share`. Only the average has a `gain`.
        """
        import pandas  # type: ignore[import-untyped, unused-ignore]

        periods = len(self.values) if self.values.ndim == 2 else None
        states = self.states * (periods or 1)
        before = {"period": np.arange(periods).repeat(len(self.states))} if periods else {}
        after = {"value": self.values, "action": self.policy, "gain": self.gain}
        after |= {"margin": self.margin, "share": None if periods else self.share}
        fields = getattr(states[0], "_fields", ()) if len(set(map(type, states))) == 1 else ()
        parts = {
            f"state_{name}" if name in (*before, "state", *after) else name: list(part)
            for name, part in zip(fields, zip(*states, strict=True) if fields else (), strict=True)
        }
        results = {name: cells.ravel() for name, cells in after.items() if cells is not None}
        columns = {**before, "state": objects(states), **parts, **results}
        return pandas.DataFrame(columns).infer_objects()

    def write(self, path: PathLike, details: bool = False) -> None:
        """Writes `state`, `value` and `action` in the format that `path` ends in.

        With a horizon `period` comes first, and the average has `gain`. `details` adds `margin`
        and `share`.
        """
        require_no_input(Path(path), self._inputs)
        self._found.write(Path(path), bool(details))


def objects(values: list[Any]) -> NDArray[Any]:
    """Tuples among them stay whole."""
    return np.fromiter(values, object, len(values))


def _from_bytes(contents: bytes) -> _native.Solution:
    return _native.Solution.from_bytes(contents)


copyreg.pickle(_native.Solution, lambda found: (_from_bytes, (found.to_bytes(),)))


def solve(
    mdp: Any,
    gamma: float | None = None,
    tolerance: float | None = None,
    horizon: int | None = None,
    policy: Any = None,
    *,
    average: bool = False,
    duration: str | None = None,
    method: str = "auto",
    max_iterations: int = 10_000_000,
    threads: int | None = None,
    progress_bar: bool | None = None,
) -> Solution:
    """Finds the best values and policy of a model, or the values of `policy`.

    Args:
        mdp: An `Mdp`, or whatever `Mdp(...)` takes.
        gamma: The discount for a unit of time, from 0 to 1. By default 0.99.
        tolerance: How far from the true values the result may be. By default 1e-6, or less
            where values are small. If it is not met, a `RuntimeWarning` says so.
        horizon: The number of periods, if they are not endless.
        policy: "uniform", an action for each state (a sequence or a mapping), an array of
            probabilities by state and action, a `Policy` or `Agent`, a table of `state` and
            `action`, or a function from a state to an action or to a dict of their probabilities.
        average: Whether to seek the largest reward for a unit of time in the long run.
        duration: The column that says how long each outcome takes.
        method: "auto", "value-iteration" or "policy-iteration".
        max_iterations: Where to stop if the tolerance has still not been reached.
        threads: An upper limit on threads. It never changes the result.
        progress_bar: By default, a long solve shows one in a notebook or on a terminal.
    """
    model = mdp._with_duration(duration) if isinstance(mdp, Mdp) else Mdp(mdp, duration=duration)
    periods = None if horizon is None else count(horizon, "horizon")
    options = {
        "gamma": (1.0 if average else 0.99) if gamma is None else number(gamma, "gamma"),
        "average": bool(average),
        "tolerance": math.inf if tolerance is None else number(tolerance, "tolerance"),
        "horizon": periods,
        "policy": None if policy is None else given_policy(policy, model),
        "method": str(method),
        "max_iterations": count(max_iterations, "max_iterations"),
        "threads": None if threads is None else count(threads, "threads"),
    }
    with late_bar(progress_bar, "iterations") as display:
        found = model._model.solve(options, display)
    return Solution(found, model, model._inputs + paths_among(policy), periods)


def given_policy(policy: Any, mdp: Mdp) -> Any:
    policy = policy.policy() if isinstance(policy, Agent) else policy
    if isinstance(policy, Policy):
        return policy._values
    if callable(policy):
        return followed(policy, mdp)
    policy = dense(policy)
    is_columns = hasattr(policy, "columns") or (isinstance(policy, Mapping) and "action" in policy)
    if mdp._has_own_values and (rule := as_rule(policy, mdp, is_columns)):
        return followed(rule, mdp)
    if is_columns or isinstance(policy, str | os.PathLike):
        return table(policy)
    if hasattr(policy, "items"):
        states, actions = zip(*policy.items(), strict=True)
        return table({"state": states, "action": np.array(actions, object)})
    array, shape = np.asarray(policy, object), (len(mdp.states), len(mdp.actions))
    if array.shape == shape:
        return array.astype(np.float64).flatten()
    if array.shape != shape[:1]:
        raise ValueError(f"`policy` must have shape {shape[:1]} or {shape}, not {array.shape}")
    return table({"state": mdp.states, "action": array})


def as_rule(policy: Any, mdp: Mdp, is_columns: bool) -> Callable[[Any], Any] | None:
    """The user's own states and actions are matched as objects, and not by their text."""
    if is_columns:
        is_plain = "state" in policy and "action" in policy and "probability" not in policy
        if is_plain and set(policy["state"]) <= set(mdp.states) and "period" not in policy:
            return dict(zip(policy["state"], policy["action"], strict=True)).get
    elif hasattr(policy, "items"):
        return dict(policy.items()).get
    elif isinstance(policy, list | tuple | np.ndarray):
        is_one_each = all(isinstance(action, Hashable) for action in policy)
        if is_one_each and len(policy) == len(mdp.states):
            return dict(zip(mdp.states, policy, strict=True)).get
    return None


def followed(rule: Callable[[Any], Any], mdp: Mdp) -> NDArray[Any]:
    """The index of each state's action, or if some are random, all their probabilities."""
    indices = {action: index for index, action in enumerate(mdp.actions)}
    chosen, random = np.full(len(mdp.states), -1, np.int64), {}
    for at, (state, is_terminal) in enumerate(zip(mdp.states, mdp._model.terminal(), strict=True)):
        try:
            given = None if is_terminal else rule(state)
        except Exception as error:
            error.add_note(f"qlambda: the policy in state `{state}`")
            raise
        try:
            if isinstance(given, dict):
                random[at] = {indices[action]: float(chance) for action, chance in given.items()}
            elif not is_terminal:
                chosen[at] = indices[given]
        except (KeyError, TypeError, ValueError):
            raise ValueError(
                f"the policy in state `{state}`: {given!r:.100} is not one of the model's actions, "
                "nor a dict of their probabilities"
            ) from None
    if not random:
        return chosen
    chances: NDArray[np.float64] = (chosen[:, None] == np.arange(len(indices))).astype(np.float64)
    for at, row in random.items():
        chances[at, list(row)] = list(row.values())
    return chances.ravel()
