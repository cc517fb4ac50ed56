"""The table `P` of Gymnasium's tabular environments."""

from typing import Any

import gymnasium as gym

# State, action, next state, probability, reward, terminated.
Row = tuple[int, int, int, float, float, bool]

# Wrappers that leave every transition as the model has it.
FAITHFUL_WRAPPERS = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.TimeLimit,
)


def model_rows(env: gym.Env[Any, Any]) -> list[Row] | None:
    """The rows with states and actions counted from 0, or None if `env` has no model."""
    while isinstance(env, FAITHFUL_WRAPPERS):
        env = env.env
    table, states, actions = getattr(env, "P", None), env.observation_space, env.action_space
    if table is None or not isinstance(states, gym.spaces.Discrete):
        return None
    first_state, first_action = int(states.start), int(getattr(actions, "start", 0))
    # Taxi lists outcomes for actions that its mask forbids.
    mask_of = getattr(env, "action_mask", None)
    rows: list[Row] = []
    for state, choices in entries(table):
        mask = mask_of(state) if callable(mask_of) else None
        for action, outcomes in entries(choices):
            if mask is None or mask[action - first_action]:
                origin = (state - first_state, action - first_action)
                rows += [
                    (*origin, int(after) - first_state, float(p), float(reward), bool(ended))
                    for p, after, reward, ended in outcomes
                ]
    return rows


def entries(table: Any) -> list[tuple[int, Any]]:
    pairs = table.items() if hasattr(table, "items") else enumerate(table)
    return [(int(key), value) for key, value in pairs]
