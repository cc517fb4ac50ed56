"""Keyword arguments as the engine's settings."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from qlambda._acting import Acting
from qlambda._functions import Functions
from qlambda._policy import Policy
from qlambda._spaces import SHAPING_KEYS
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
    saved = keys.pop("policy")._values if isinstance(keys.get("policy"), Policy) else None
    functions = {key: keys.pop(key) for key in ("features", "policy") if callable(keys.get(key))}
    plain_keys = {key: plain(value, key) for key, value in keys.items()}
    shaping = {key: plain_keys.get(key) for key in (*SHAPING_KEYS, "frame_stack")}
    # A function follows one action or weighs them all, so its actions are joint.
    made = Functions.of(lambda: find_spaces(shaping | {"action_head": "joint"}), **functions)
    return plain_keys, replace(made, greedy=saved)
