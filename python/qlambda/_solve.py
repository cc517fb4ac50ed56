"""Exact planning."""

import copyreg
import math
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlambda import _native
from qlambda._mdp import Mdp
from qlambda._policy import PathLike, Policy
from qlambda._tables import dense, paths_among, require_no_input, table
from qlambda._values import count, number


class Solution:
    """Values and a policy, as arrays by state; with a horizon, by period first.

    For a model of costs, `values` and `q` are expected costs.
    """

    error_bound: float | None
    """No value is further than this from the true one. None if no bound could be proved."""
    iterations: int
    """How many times the policy was improved."""
    values: NDArray[np.float64]
    """Each state's value."""

    def __init__(self, found: _native.Solution, inputs: list[Path], horizon: int | None) -> None:
        """Use `solve`."""
        self._found, self._inputs = found, inputs
        self.error_bound, self.iterations, states = found.outcome()
        self.values = found.values().reshape((states,) if horizon is None else (horizon, states))

    @cached_property
    def states(self) -> list[Any]:
        """The label of each state."""
        return self._found.states()

    @cached_property
    def actions(self) -> list[Any]:
        """The label of each action."""
        return self._found.actions()

    @cached_property
    def q(self) -> NDArray[np.float64]:
        """Each action's value in each state. One that is not offered is infinitely bad."""
        return self._found.q().reshape(*self.values.shape, -1)

    @cached_property
    def policy(self) -> NDArray[Any]:
        """The label of each state's action; None in a terminal state."""
        chosen = self._found.policy().reshape(self.values.shape)
        is_plain = chosen.min() >= 0 and not isinstance(self.actions[0], str)
        labels = np.array(self.actions) if is_plain else np.array([*self.actions, None], object)
        return labels[chosen]

    def write(self, path: PathLike) -> None:
        """Writes `state`, `value` and `action` in the format that `path` ends in.

        With a horizon, `period` comes first.
        """
        require_no_input(Path(path), self._inputs)
        self._found.write(Path(path))


def _from_bytes(contents: bytes) -> _native.Solution:
    return _native.Solution.from_bytes(contents)


copyreg.pickle(_native.Solution, lambda found: (_from_bytes, (found.to_bytes(),)))


def solve(
    mdp: Any,
    gamma: float = 0.99,
    tolerance: float | None = None,
    horizon: int | None = None,
    policy: Any = None,
    *,
    method: str = "auto",
    max_iterations: int = 10_000_000,
    threads: int | None = None,
) -> Solution:
    """Finds the best values and policy of a model, or the values of `policy`.

    Args:
        mdp: An `Mdp`, or whatever `Mdp(...)` takes.
        gamma: The discount, from 0 to 1.
        tolerance: How far from the true values the result may be. By default 1e-6, or less
            where values are small. If it is not met, a `RuntimeWarning` says so.
        horizon: The number of periods, if they are not endless.
        policy: "uniform", an action for each state (a sequence or a mapping), an array of
            probabilities by state and action, a `Policy`, or a table of `state` and `action`.
        method: "auto", or "value-iteration" for the plain algorithm.
        max_iterations: Where to stop if the tolerance has still not been reached.
        threads: An upper limit on threads. It never changes the result.
    """
    model = mdp if isinstance(mdp, Mdp) else Mdp(mdp)
    periods = None if horizon is None else count(horizon, "horizon")
    options = {
        "gamma": number(gamma, "gamma"),
        "tolerance": math.inf if tolerance is None else number(tolerance, "tolerance"),
        "horizon": periods,
        "policy": None if policy is None else given_policy(policy, model),
        "method": str(method),
        "max_iterations": count(max_iterations, "max_iterations"),
        "threads": None if threads is None else count(threads, "threads"),
    }
    return Solution(model._model.solve(options), model._inputs + paths_among(policy), periods)


def given_policy(policy: Any, mdp: Mdp) -> Any:
    if isinstance(policy, Policy):
        return policy._values
    policy = dense(policy)
    is_columns = hasattr(policy, "columns") or (isinstance(policy, Mapping) and "action" in policy)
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
