"""The table `P` of Gymnasium's tabular environments."""

from collections import Counter
from typing import Any

import gymnasium as gym
import numpy as np

from qlambda import _native
from qlambda._tables import table

COLUMNS = ("state", "action", "probability", "next_state", "reward", "terminated")
# Where a model does not say how episodes begin, this many resets stand for it.
SAMPLED_STARTS = 1000

# Wrappers that leave every transition as the model has it.
FAITHFUL_WRAPPERS = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.TimeLimit,
)


def with_model(env: gym.Env[Any, Any]) -> Any:
    """The environment within `env` that has `P`, if that describes `env` too."""
    while isinstance(env, FAITHFUL_WRAPPERS):
        env = env.env
    has_model = hasattr(env, "P") and isinstance(env.observation_space, gym.spaces.Discrete)
    return env if has_model else None


def model_columns(env: Any, *, masked: bool) -> dict[str, Any]:
    # Taxi lists outcomes for actions that its mask forbids.
    mask_of = getattr(env, "action_mask", None) if masked else None
    rows = []
    for state, choices in entries(env.P):
        mask = mask_of(state) if callable(mask_of) else None
        for action, outcomes in entries(choices):
            if mask is None or mask[action - env.action_space.start]:
                rows += [(state, action, *outcome) for outcome in outcomes]
    return dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))


def played_model(outer: gym.Env[Any, Any]) -> _native.Mdp | None:
    """The model as an agent meets it: with its masks and its start states."""
    if (env := with_model(outer)) is None:
        return None
    if hasattr(env, "initial_state_distrib"):
        starts = list(enumerate(np.ravel(env.initial_state_distrib).tolist()))
    else:
        firsts = (int(outer.reset(seed=seed)[0]) for seed in range(SAMPLED_STARTS))
        starts = [(int(s - env.observation_space.start), n) for s, n in Counter(firsts).items()]
    return _native.Mdp(table(model_columns(env, masked=True)), [], starts)


def entries(listing: Any) -> list[tuple[int, Any]]:
    pairs = listing.items() if hasattr(listing, "items") else enumerate(listing)
    return [(int(key), value) for key, value in pairs]
