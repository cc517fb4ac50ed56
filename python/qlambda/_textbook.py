"""The built-in textbook tasks as Gymnasium environments."""

from typing import Any

import gymnasium as gym
import numpy as np

from qlambda import _native
from qlambda._spaces import Spaces
from qlambda._values import plain


class TextbookEnv(gym.Env[Any, Any]):
    """Has a model `P` in the form that Gymnasium's own tabular environments use."""

    def __init__(self, task: str, render_mode: None = None, **args: Any) -> None:
        self._task = _native.BuiltinEnv(task, plain(args, "env_args"))
        spaces = Spaces(self._task.spaces())
        states = spaces.fields[0].facts["n"]
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(spaces.actions.count)
        self._max_episode_steps, self._elapsed = self._task.max_episode_steps, 0
        self.initial_state_distrib = np.zeros(states)
        for state, chance in self._task.starts():
            self.initial_state_distrib[state] = chance
        self.P: dict[int, dict[int, list[tuple[float, int, float, bool]]]] = {}
        for state, action, after, probability, reward, ended in self._task.model():
            outcomes = self.P.setdefault(state, {}).setdefault(action, [])
            outcomes.append((probability, after, reward, ended))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._elapsed = 0
        (state,) = self._task.reset(int(self.np_random.integers(2**31)) if seed is None else seed)
        return int(state), self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        (state,), reward, terminated = self._task.step(int(action))
        self._elapsed += 1
        truncated = self._elapsed == self._max_episode_steps
        return int(state), reward, terminated, truncated, self._info()

    def _info(self) -> dict[str, Any]:
        mask = self._task.action_mask()
        return {} if mask is None else {"action_mask": np.array(mask, np.int8)}


def register() -> None:
    for task in _native.builtin_ids():
        if task.startswith("qlambda/") and task not in gym.registry:
            gym.register(task, f"{__name__}:TextbookEnv", kwargs={"task": task})
