"""The user's functions for `features`, `policy` and `warm_start`, as functions of flat arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlambda._native import BadOutput, Policy
from qlambda._spaces import Spaces
from qlambda._tables import Table
from qlambda._values import as_numbers

UserFunction = Callable[[Any], Any]
FlatFunction = Callable[[NDArray[np.float32]], NDArray[np.float64]]


@dataclass(frozen=True)
class Functions:
    features: FlatFunction | None = None
    feature_count: int = 0
    policy: FlatFunction | None = None
    greedy: Policy | None = None
    start_policy: Policy | None = None
    start_log: Table | None = None
    start_rule: FlatFunction | None = None

    @classmethod
    def of(
        cls,
        find_spaces: Callable[[], str],
        features: UserFunction | None = None,
        policy: UserFunction | None = None,
    ) -> "Functions":
        """`find_spaces` is only called if there is a function, since it may be slow."""
        if features is None and policy is None:
            return cls()
        spaces = Spaces(find_spaces())
        flat_policy = None if policy is None else as_probabilities(policy, spaces)
        if features is None:
            return cls(policy=flat_policy)
        size = int(np.size(features(spaces.unflatten(spaces.example()))))
        return cls(as_features(features, spaces, size), size, flat_policy)


def as_rule(function: UserFunction, spaces: Spaces) -> FlatFunction:
    def entries(flat: NDArray[np.float32]) -> NDArray[np.float64]:
        action = function(spaces.unflatten(flat))
        try:
            return np.array(spaces.actions.entries_of(action))
        except (TypeError, ValueError, LookupError):
            raise BadOutput(f"`warm_start` gave {action!r:.100}, which is no action") from None

    return entries


def as_features(function: UserFunction, spaces: Spaces, size: int) -> FlatFunction:
    def features(flat: NDArray[np.float32]) -> NDArray[np.float64]:
        values = as_numbers(function(spaces.unflatten(flat)), np.float64, "result of `features`")
        if values.size != size:
            raise BadOutput(f"`features` gave {values.size} numbers, but at first it gave {size}")
        return values.flatten()

    return features


def as_probabilities(function: UserFunction, spaces: Spaces) -> FlatFunction:
    actions, first = spaces.actions.count, spaces.actions.first
    if "parts" in spaces.actions.grid:
        raise BadOutput("a function for `policy` needs actions that are one number or one array")
    choices = np.asarray(spaces.actions.decode(range(first, first + actions)))

    def probabilities(flat: NDArray[np.float32]) -> NDArray[np.float64]:
        answer = as_numbers(function(spaces.unflatten(flat)), np.float64, "result of `policy`")
        if answer.shape == (actions,):
            return answer.flatten()
        if answer.shape == choices.shape[1:]:
            chosen = (choices == answer).reshape(actions, -1).all(1)
            if chosen.any():
                return np.asarray(chosen / chosen.sum(), np.float64)
        raise BadOutput(f"`policy` must give an action or {actions} probabilities, not {answer}")

    return probabilities
