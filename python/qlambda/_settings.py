"""Keyword arguments as the engine's settings."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from qlambda._acting import Acting
from qlambda._functions import Functions, as_rule
from qlambda._minari import logged
from qlambda._policy import Policy
from qlambda._spaces import SHAPING_KEYS, Spaces
from qlambda._values import plain

# A settings file may hold these, but in Python they are arguments of `learn`.
GOAL_KEYS = ("steps", "target_return")


def split_settings(
    agent: str | None,
    seed: int | None,
    settings: Mapping[str, Any],
    find_spaces: Callable[[dict[str, Any]], str],
) -> tuple[dict[str, Any], Functions]:
    """The keys that a file can hold, and the functions that it cannot."""
    keys = {"agent": agent, "seed": seed, **settings}
    for key in GOAL_KEYS:
        if key in keys:
            raise ValueError(f"`{key}` is an argument of `learn`, not a setting")
    if isinstance(keys.get("policy"), Acting) and not isinstance(keys["policy"], Policy):
        raise ValueError("`policy` takes a fixed policy, not an agent; pass `agent.policy()`")
    start = keys.pop("warm_start") if is_object(keys.get("warm_start")) else None
    saved = keys.pop("policy")._values if isinstance(keys.get("policy"), Policy) else None
    functions = {key: keys.pop(key) for key in ("features", "policy") if callable(keys.get(key))}
    plain_keys = {key: plain(value, key) for key, value in keys.items()}
    shaping = {key: plain_keys.get(key) for key in (*SHAPING_KEYS, "frame_stack")}
    # A function follows one action or weighs them all, so its actions are joint.
    made = Functions.of(lambda: find_spaces(shaping | {"action_head": "joint"}), **functions)
    return plain_keys, starting(replace(made, greedy=saved), start, lambda: find_spaces(shaping))


def is_object(start: Any) -> bool:
    return not (start is None or isinstance(start, str | os.PathLike))


def starting(functions: Functions, start: Any, find_spaces: Callable[[], str]) -> Functions:
    """With a `warm_start` that is no path."""
    if start is None:
        return functions
    if isinstance(start, Policy):
        return replace(functions, start_policy=start._values)
    if isinstance(start, Acting):
        raise ValueError("`warm_start` takes a fixed policy, not an agent; pass `agent.policy()`")
    if callable(start):
        return replace(functions, start_rule=as_rule(start, Spaces(find_spaces())))
    if isinstance(start, Mapping) and not all(isinstance(key, str) for key in start):
        raise ValueError(
            "as `warm_start`, a mapping is a log's columns; for a rule, pass its `get`"
        )
    try:
        return replace(functions, start_log=logged(start))
    except ValueError as error:
        raise ValueError(f"`warm_start` is no function, `Policy` or log: {error}") from None
