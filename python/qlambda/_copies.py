"""The copies of a simulator that a function makes, and the batches that they form."""

import os
import weakref
from collections.abc import Callable

import gymnasium as gym

from qlambda._batches import Batch, Demand, Env, EnvBatch
from qlambda._native import BadOutput
from qlambda._parallel import ParallelBatch, TimedBatch
from qlambda._sharing import ONE_COPY_REMEDY, may_share, require_own_back_ends
from qlambda._suites import repeatable


class Copies:
    """Makes no more than are in use at once: a batch that ends leaves its copies to the next.

    So reading the spaces or the model takes no second instance. All are closed together.
    """

    def __init__(self, make: Callable[[], Env], *, may_move: bool = False) -> None:
        """`may_move` says that no program of the user's can reach the simulator's variables."""
        self.make: Callable[[], Env] = lambda: checked(make())
        self.may_move = may_move
        self.made: list[Env] = []
        self.idle: list[Env] = []
        self.batches: weakref.WeakSet[Batch] = weakref.WeakSet()
        self.is_probed = False
        weakref.finalize(self, close_all, self.made, os.getpid())

    def __call__(self, demand: Demand) -> Batch:
        envs = self.take(1 if demand.processes else demand.lanes)
        try:
            if may_share(envs[0]) and not self.is_probed and (self.batches or demand.lanes > 1):
                self.probe(envs, demand)
                self.is_probed = True
            batch = self.batch(envs, demand)
        except BaseException:
            self.give_back(envs)
            raise
        if demand.processes:
            # This copy is only read, for its spaces and its model.
            self.give_back(envs)
        weakref.finalize(batch, self.give_back, [] if demand.processes else envs)
        self.batches.add(batch)
        return batch

    def batch(self, envs: list[Env], demand: Demand) -> EnvBatch:
        if demand.processes:
            return ParallelBatch(envs, demand, self.make).spread(demand.processes)
        if demand.lanes > 1 and demand.thread_limit != 1 and demand.processes is None:
            return TimedBatch(envs, demand, self.make, may_move=self.may_move)
        return EnvBatch(envs, demand.shaping)

    def take(self, count: int) -> list[Env]:
        while len(self.idle) < count:
            try:
                env = self.make()
            except Exception as error:
                if not self.made or isinstance(error, BadOutput):
                    raise
                raise BadOutput(
                    f"instance {len(self.made) + 1} of the simulator cannot be made ({error!r}), "
                    f"but training and evaluation each need their own. {ONE_COPY_REMEDY}"
                ) from error
            if any(env.unwrapped is other.unwrapped for other in self.made):
                raise BadOutput(
                    "the function gave the same environment twice, but training and evaluation "
                    "each need their own; make a new one in each call"
                )
            self.made.append(env)
            self.idle.append(env)
        taken, self.idle[:count] = self.idle[:count], []
        return taken

    def give_back(self, envs: list[Env]) -> None:
        self.idle[:0] = envs

    def probe(self, envs: list[Env], demand: Demand) -> None:
        if (demand.processes or 0) >= demand.lanes:
            pair = ParallelBatch(envs, demand._replace(lanes=2), self.make).spread(2)
            return require_own_back_ends(pair)
        # A spare stands in for a copy that is in use, whose episodes must not be touched.
        try:
            spare = self.take(2 - len(envs[:2]))
        except BadOutput:
            return None
        try:
            return require_own_back_ends(EnvBatch([envs[0], [*envs, *spare][-1]], demand.shaping))
        finally:
            self.idle += spare


def checked(env: Env) -> Env:
    if not isinstance(env, gym.Env):
        raise BadOutput(f"the function must make a gymnasium.Env, not {env!r:.100}")
    return repeatable(env)


def close_all(envs: list[Env], owner: int) -> None:
    # A forked child that closed them would end its parent's connections.
    if os.getpid() == owner:
        for env in envs:
            env.close()
