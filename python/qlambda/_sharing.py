"""Finds out whether copies of a simulator share something: a back end, or variables."""

import contextlib
import gc
import random
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda._batches import Env, EnvBatch
from qlambda._native import BadOutput

ONE_COPY_REMEDY = (
    "Give each copy a back end of its own. If there is one for each process, set `processes` to "
    "`n_envs`. Otherwise set n_envs=1 and eval_every=0, and evaluate the saved policy later"
)
# The environments and base classes of these packages share nothing between instances.
INDEPENDENT = {"gymnasium", "qlambda", "ale_py", "minatar", "minigrid", "builtins", "typing", "abc"}
GENERATORS = np.random.Generator, np.random.RandomState, random.Random
PROBE_STEPS = 8
# Whether the second lane also steps, for each round.
# The order has no period that a cycle of scenarios could match.
ROUNDS = [turn == "1" for turn in "0110100110010110100101100"]
MAX_FAILURES = 3


def is_independent(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in INDEPENDENT


def may_share(env: Env) -> bool:
    return not is_independent(type(env.unwrapped))


def shared_variables(env: Any) -> Iterator[tuple[Any, str, Any]]:
    """The owner, name and value of each variable in the classes and modules of a simulator."""
    classes = list(type(env).__mro__)
    while isinstance(env, gym.Wrapper):
        env = env.env
        classes += type(env).__mro__
    suspects = [kind for kind in classes if not is_independent(kind)]
    modules = filter(None, (sys.modules.get(kind.__module__) for kind in suspects))
    for owner in dict.fromkeys([*suspects, *modules]):
        for name, value in list(vars(owner).items()):
            if not (name.startswith("__") or callable(value) or isinstance(value, ModuleType)):
                yield owner, name, value


def shared_state(env: Env) -> dict[str, bytes]:
    """A copy of those variables, for seeing later whether the simulator has changed any."""
    state = {}
    for owner, name, value in shared_variables(env):
        with contextlib.suppress(Exception):
            state[f"{owner.__name__}.{name}"] = cloudpickle.dumps(value)
    return state


@contextlib.contextmanager
def generators_restored(env: Env, others: Sequence[Any]) -> Iterator[None]:
    """Undoes what is drawn from, or seeded in, the generators that copies may harmlessly share."""
    shared = [found for found in shared_variables(env) if isinstance(found[2], GENERATORS)]
    access: list[tuple[Any, Any]] = [
        (np.random.get_state, np.random.set_state),
        (random.getstate, random.setstate),
        *(state_access(generator) for _, _, generator in shared),
        *map(state_access, others),
    ]
    if torch := sys.modules.get("torch"):
        access.append((torch.get_rng_state, torch.set_rng_state))
    states = [(put, get()) for get, put in access]
    try:
        yield
    finally:
        for put, state in states:
            put(state)
        for owner, name, generator in shared:
            setattr(owner, name, generator)


def state_access(generator: Any) -> tuple[Any, Any]:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return lambda: bits.state, lambda state: setattr(bits, "state", state)
    if isinstance(generator, random.SystemRandom):
        return lambda: None, lambda _: None
    if isinstance(generator, random.Random):
        return generator.getstate, generator.setstate
    return generator.get_state, generator.set_state


def require_own_back_ends(pair: EnvBatch) -> None:
    """Plays the first of two lanes from one seed, now alone and now with the second in between.

    They share a back end if some number is the same in every round alone, and another in every
    round with company. Noise and curricula soon rule out every number, and where copies are
    independent that takes two rounds.
    """
    alone: NDArray[Any] | None = None
    suspect, failures = np.True_, 0
    generators: list[Any] = []
    for turn, has_company in enumerate(ROUNDS):
        if turn == 2:
            # A generator that each reset seeds may be anywhere, but looking everywhere takes time.
            generators = [
                found for found in gc.get_objects() if issubclass(type(found), GENERATORS)
            ]
        try:
            with generators_restored(pair.envs[0], generators):
                trace = play(pair, 1 + failures if has_company else None, generators)
        except Exception as error:
            failures += 1
            # Training names the place of a fault that needs no second copy.
            if isinstance(error, BadOutput) or not (has_company or is_displaced(pair)):
                return
            if failures == MAX_FAILURES or not has_company:
                raise BadOutput(
                    f"one instance of the simulator works, but two fail ({error!r}), so they "
                    f"seem to share something. {ONE_COPY_REMEDY}"
                ) from error
            continue
        if alone is None:
            alone = trace
        suspect = suspect & ((trace != alone) if has_company else (trace == alone))
        if not suspect.any():
            return
    raise BadOutput(
        "copies of the simulator share one back end: stepping one changes what another gives. "
        + ONE_COPY_REMEDY
    )


def is_displaced(pair: EnvBatch) -> bool:
    """Whether only the second lane can step, as when each new connection ends the one before."""

    def works(lane: int, seed: int) -> bool:
        with contextlib.suppress(Exception):
            player = moves(pair, lane, seed)
            next(player), next(player)
            return True
        return False

    return not any(works(0, seed) for seed in range(MAX_FAILURES)) and works(1, 0)


def play(pair: EnvBatch, company_seed: int | None, generators: Sequence[Any]) -> NDArray[Any]:
    """The first lane's observations and results. The second moves before each of its steps."""
    players, trace = [moves(pair, 0, 0)], []
    if company_seed is not None:
        players.append(moves(pair, 1, company_seed))
    for _ in range(1 + PROBE_STEPS):
        next(players[0])
        trace += [pair.observations[0].flatten(), pair.results[0].copy()]
        for player in players[1:]:
            with generators_restored(pair.envs[0], generators):
                next(player)
    return np.concatenate(trace)


def moves(pair: EnvBatch, lane: int, seed: int) -> Iterator[None]:
    """Random play of one lane, which pauses after each reset and each step."""
    rng = np.random.default_rng(seed)

    def only(value: Any) -> list[Any]:
        return [value if index == lane else None for index in range(2)]

    while True:
        pair.reset(only(int(rng.integers(2**31))))
        pair.results[lane] = 0
        yield
        while not pair.results[lane, 1:].any():
            actions, allowed = pair.spaces.actions, pair.spaces.offered(pair.observations[lane])
            chances = rng.random((1, actions.count)) + (pair.masks[lane] & allowed)
            pair.step(only(actions.group(actions.draw(chances)[0].tolist(), ())))
            yield
