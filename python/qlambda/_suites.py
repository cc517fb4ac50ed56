"""Registers the Atari, MinAtar and MiniGrid tasks with Gymnasium when one is asked for."""

import importlib
import re
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from qlambda._batches import Env
from qlambda._native import BadOutput

ATARI_ID = re.compile(r"ALE/.*|\w+NoFrameskip-v[04]")
OLD_ATARI_ID = re.compile(r"\w+-v[04]")


def register_suite(name: str) -> None:
    is_old_atari = OLD_ATARI_ID.fullmatch(name) and name not in gym.registry and find_spec("ale_py")
    if ATARI_ID.fullmatch(name) or is_old_atari:
        load("ale_py", name, "atari")
    elif name.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        load("minatar.gym", name, "minatar").register_envs()
    elif name.startswith(("MiniGrid-", "BabyAI-")):
        load("minigrid", name, "minigrid")


def load(module: str, name: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise BadOutput(
            f'cannot make `{name}`: {error} (qlambda\'s extra "{extra}" installs it)'
        ) from None


class FreshStart(gym.Wrapper[Any, Any, Any, Any]):
    """MinAtar's sticky action outlives a reset, so an episode would not follow from its seed."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.env.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)


def repeatable(env: Env) -> Env:
    return FreshStart(env) if type(env.unwrapped).__module__ == "minatar.gym" else env
