"""From whatever the user gives as `env` to a way of making batches."""

import contextlib
import importlib
import os
import sys
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    get_env_id,
    load_env_creator,
    parse_env_id,
)
from gymnasium.vector import VectorEnv

from qlambda._atari import AtariBatch, is_screen_game
from qlambda._batches import Batch, Demand, Env, EnvBatch
from qlambda._native import BadOutput, builtin_ids, is_file
from qlambda._parallel import ParallelBatch
from qlambda._suites import register_suite, repeatable
from qlambda._values import plain
from qlambda._vector import Vector, vector_batch

EnvLike = str | os.PathLike[str] | Callable[..., Env] | Env | Vector
Maker = Callable[[Demand], Batch]


@dataclass(frozen=True)
class Source:
    """With no `make`, the id is a built-in one or a file. With no id, no file can name it."""

    make: Maker | None = None
    id: str | None = None
    args: dict[str, Any] = field(default_factory=dict)
    single_use: bool = False


def source(env: EnvLike, args: Mapping[str, Any] | None = None) -> Source:
    args = dict(args or {})
    if isinstance(env, str) and env in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy"):
        raise ValueError(f'leave out "{env}": the environment comes first, and decides the network')
    if isinstance(env, str | os.PathLike):
        return from_id(os.fspath(env), args)
    if isinstance(env, gym.Env | VectorEnv):
        if args:
            raise ValueError("`env_args` is for making an environment, and this one is made")
        if isinstance(env, VectorEnv):
            return Source(lambda demand: vector_batch(env, demand.action_bins), single_use=True)
        return Source(lambda demand: EnvBatch([env], demand.action_bins), single_use=True)
    if callable(env):
        return Source(maker(partial(env, **args)))
    raise ValueError(
        "`env` must be an id, a function that makes a gymnasium.Env, "
        f"such an environment, or a VectorEnv, not {env!r:.100}"
    )


def from_id(env_id: str, args: dict[str, Any]) -> Source:
    if env_id in builtin_ids() or is_file(env_id):
        return Source(None, env_id, plain(args, "env_args"))

    def make(demand: Demand) -> Batch:
        spec = find_spec(env_id)
        if spec is not None and is_screen_game(spec, args):
            return AtariBatch(spec, args, demand.lanes, demand.threads)
        own = args
        if demand.renders and can_draw(spec):
            own = args | {"render_mode": "rgb_array"}
            # pygame would look for a screen and a sound card, and complain where there are none.
            for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
                os.environ.setdefault(driver, "dummy")
        return maker(partial(make_by_id, env_id, own, spec))(demand)

    try:
        return Source(make, env_id, plain(args, "env_args"))
    except ValueError:
        # No file can hold these arguments, and the id alone would name another task.
        return Source(make)


def can_draw(spec: EnvSpec | None) -> bool:
    entry = spec.entry_point if spec else None
    creator = load_env_creator(entry) if isinstance(entry, str) else entry
    return "rgb_array" in getattr(creator, "metadata", {}).get("render_modes", ())


def maker(make: Callable[[], Env]) -> Maker:
    in_use: weakref.WeakValueDictionary[int, Env] = weakref.WeakValueDictionary()

    def make_new() -> Env:
        env = make()
        if not isinstance(env, gym.Env):
            raise BadOutput(f"the function must make a gymnasium.Env, not {env!r:.100}")
        if id(env.unwrapped) in in_use:
            raise BadOutput(
                "the function gave the same environment twice, but training and evaluation "
                "each need their own; make a new one in each call"
            )
        in_use[id(env.unwrapped)] = env.unwrapped
        return env

    def make_batch(demand: Demand) -> Batch:
        envs = [repeatable(make_new()) for _ in range(demand.lanes)]
        if demand.lanes > 1 and demand.thread_limit != 1:
            batch: EnvBatch = ParallelBatch(envs, demand, lambda: repeatable(make()))
        else:
            batch = EnvBatch(envs, demand.action_bins)
        for env in batch.envs:
            weakref.finalize(batch, env.close)
        return batch

    return make_batch


def find_spec(env_id: str) -> EnvSpec | None:
    """Registers what the id needs."""
    module, _, name = env_id.rpartition(":")
    if module:
        import_module(module)
    register_suite(name)
    with contextlib.suppress(gym.error.Error):
        namespace, task, version = parse_env_id(name)
        version = find_highest_version(namespace, task) if version is None else version
        return gym.registry.get(get_env_id(namespace, task, version))
    return None


def make_by_id(env_id: str, args: dict[str, Any], known: EnvSpec | None = None) -> Env:
    spec = find_spec(env_id) or known
    module, _, name = env_id.rpartition(":")
    # Another process may not have the id registered. And MinAtar's v0 is not outdated, as
    # Gymnasium would warn: it has all six actions.
    wanted = spec if spec and (name.startswith("MinAtar/") or spec.id not in gym.registry) else name
    try:
        # The engine checks every step itself, with messages that name the step.
        return gym.make(wanted, **{"disable_env_checker": True, **args})
    except gym.error.DependencyNotInstalled as error:
        extra = ' (qlambda\'s extra "box2d" installs it)' if "box2d" in str(error) else ""
        raise BadOutput(f"cannot make `{env_id}`: {error}{extra}") from None
    except gym.error.Error as error:
        hint = "" if module else " For a simulator that my_sim.py registers, write my_sim:Id-v0."
        raise BadOutput(f"cannot make `{env_id}`: {error}{hint}") from None
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        if not args:
            raise
        raise BadOutput(f"cannot make `{env_id}` with {args}: {error!r}") from None


def import_module(module: str) -> None:
    if not all(part.isidentifier() for part in module.split(".")):
        raise BadOutput(f"`{module}` is not the name of a module; write my_sim:Id-v0 for my_sim.py")
    with contextlib.suppress(OSError):
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise BadOutput(f"no module `{module}` is installed or in the working directory") from None


def members(env: EnvLike | None) -> set[int]:
    """The identities of the environments that already exist within `env`."""
    if not isinstance(env, gym.Env | VectorEnv):
        return set()
    return {id(env.unwrapped), *(id(one.unwrapped) for one in getattr(env.unwrapped, "envs", []))}


def gymnasium_ids() -> list[str]:
    return sorted(gym.registry)
