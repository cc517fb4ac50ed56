"""From whatever the user gives as `env` to a way of making batches."""

import contextlib
import importlib
import os
import sys
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import gymnasium as gym
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    get_env_id,
    load_env_creator,
    parse_env_id,
)
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from qlambda._atari import AtariBatch, is_screen_game
from qlambda._batches import Batch, Demand, Env, EnvBatch, layer_with
from qlambda._copies import Copies
from qlambda._native import BadOutput, Mdp, builtin_ids, is_file
from qlambda._sharing import may_share, require_own_back_ends
from qlambda._suites import register_suite
from qlambda._values import plain
from qlambda._vector import Vector, vector_batch


@runtime_checkable
class Model(Protocol):
    """A `qlambda.Mdp`, whose module needs this one."""

    def _as_source(self, args: dict[str, Any]) -> "Source": ...


EnvLike = str | os.PathLike[str] | Callable[..., Env] | Env | Vector | Model
Maker = Callable[[Demand], Batch]


@dataclass(frozen=True)
class Source:
    """With no `make`, it is a `model`, or the id is built in or a file. Only an id can be saved."""

    make: Maker | None = None
    id: str | None = None
    args: dict[str, Any] = field(default_factory=dict)
    single_use: bool = False
    model: Mdp | None = None


def source(env: EnvLike, args: Mapping[str, Any] | None = None, alone: bool = False) -> Source:
    """`alone` says that this process runs only the command, and no program of the user's."""
    args = dict(args or {})
    if isinstance(env, str) and env in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy"):
        raise ValueError(f'leave out "{env}": the environment comes first, and decides the network')
    if isinstance(env, str | os.PathLike):
        return from_id(os.fspath(env), args, alone)
    if isinstance(env, gym.Env | VectorEnv):
        if args:
            raise ValueError("`env_args` is for making an environment, and this one is made")
        return Source(partial(given_batch, env), single_use=True)
    if isinstance(env, Model):
        return env._as_source(args)
    if callable(env):
        return Source(Copies(partial(env, **args)))
    raise ValueError(
        "`env` must be an id, a function that makes a gymnasium.Env, "
        f"such an environment, a VectorEnv or an Mdp, not {env!r:.100}"
    )


def given_batch(env: Env | Vector, demand: Demand) -> Batch:
    if demand.processes:
        raise BadOutput("`processes` needs an id or a function, and this environment is made")
    if isinstance(env, VectorEnv):
        return vector_batch(env, demand.shaping)
    return EnvBatch([env], demand.shaping)


def kept_apart(training: Source, evaluation: Source) -> tuple[Source, Source]:
    """The same sources, but evaluation refuses a back end that training's copies drive too."""
    make_training, make_evaluation = training.make, evaluation.make
    if make_training is None or make_evaluation is None:
        return training, evaluation
    in_use: weakref.WeakSet[Batch] = weakref.WeakSet()

    def for_training(demand: Demand) -> Batch:
        in_use.add(batch := make_training(demand))
        return batch

    def for_evaluation(demand: Demand) -> Batch:
        batch = make_evaluation(demand)
        for other in in_use:
            if isinstance(batch, EnvBatch) and isinstance(other, EnvBatch) and not other.has_begun:
                pair = [batch.envs[0], other.envs[0]]
                is_alike = type(pair[0].unwrapped) is type(pair[1].unwrapped)
                if is_alike and may_share(pair[0]) and not demand.processes:
                    require_own_back_ends(EnvBatch(pair, demand.shaping))
        return batch

    return replace(training, make=for_training), replace(evaluation, make=for_evaluation)


def from_id(env_id: str, args: dict[str, Any], alone: bool) -> Source:
    if env_id in builtin_ids() or is_file(env_id):
        return Source(None, env_id, plain(args, "env_args"))

    copies: dict[bool, Copies] = {}

    def make(demand: Demand) -> Batch:
        spec = find_spec(env_id)
        if spec is not None and is_screen_game(spec, args):
            if demand.processes:
                raise BadOutput("`processes` has no effect on Atari games, which use `threads`")
            return AtariBatch(spec, args, demand.lanes, demand.threads)
        arguments = args
        if demand.renders and can_draw(spec):
            arguments = args | {"render_mode": "rgb_array"}
            # pygame would look for a screen and a sound card, and complain where there are none.
            for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
                os.environ.setdefault(driver, "dummy")
        if demand.renders not in copies:
            copies[demand.renders] = Copies(
                partial(make_by_id, env_id, arguments, spec), may_move=alone
            )
        return copies[demand.renders](demand)

    try:
        return Source(make, env_id, plain(args, "env_args"))
    except ValueError:
        # No file can hold these arguments, and the id alone would name another task.
        return Source(make)


def can_draw(spec: EnvSpec | None) -> bool:
    entry = spec.entry_point if spec else None
    creator = load_env_creator(entry) if isinstance(entry, str) else entry
    return "rgb_array" in getattr(creator, "metadata", {}).get("render_modes", ())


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


def use_mark(env: EnvLike | None) -> object:
    """Changes when an environment that is already made is played in, or loses a process."""
    if not isinstance(env, gym.Env | VectorEnv):
        return None
    if isinstance(base := env.unwrapped, AsyncVectorEnv):
        return None if all(process.is_alive() for process in base.processes) else object()
    marks = []
    for member in base.envs if isinstance(base, SyncVectorEnv) else [env]:
        generator = getattr(member.unwrapped._np_random, "bit_generator", None)
        steps = getattr(layer_with(member, "_elapsed_steps"), "_elapsed_steps", None)
        marks.append((repr(generator and generator.state), steps))
    return marks


def gymnasium_ids() -> list[str]:
    return sorted(gym.registry)
