"""Moves slow environments into processes of their own.

Whether one is slow is learned from its first steps, so no step is taken only to time it. Each
episode follows from its seed and actions, so where it runs changes no result.
"""

import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from qlambda._batches import Env, EnvBatch
from qlambda._worker import Worker

# A step in another process costs about a tenth of this more.
SLOW_SECONDS = 0.001
TIMED_STEPS = 5


class ParallelBatch(EnvBatch):
    def __init__(
        self, envs: Sequence[Env], action_bins: int | None, make: Callable[[], Env], threads: int
    ) -> None:
        super().__init__(envs, action_bins)
        self.recipe, self.processes = (make, action_bins), min(threads, len(envs))
        self.workers: list[Worker] = []
        self.is_away = [False] * self.lanes
        # Each lane's seed and actions, for as long as it is not yet known where it will run.
        self.episodes: dict[int, tuple[int, list[int]]] | None = {}
        self.slow_steps = 0
        weakref.finalize(self, close_all, self.workers)

    @property
    def parallel_lanes(self) -> int:
        return max(len(self.workers), 1)

    def reset(self, seeds: Sequence[int | None]) -> bool:
        episodes: dict[int, tuple[int, list[int]]] = {
            lane: (seed, []) for lane, seed in enumerate(seeds) if seed is not None
        }
        if not self.workers:
            if self.episodes is not None:
                self.episodes |= episodes
            return super().reset(seeds)
        for lane, row in self.exchange("begin", episodes).items():
            self.is_away[lane] = True
            self.put_row(lane, row)
        return self.masked

    def step(self, actions: Sequence[int]) -> bool:
        if self.workers:
            return self.step_away(actions)
        if self.episodes is None:
            return super().step(actions)
        start = time.perf_counter()
        super().step(actions)
        if time.perf_counter() - start < SLOW_SECONDS * self.lanes:
            self.episodes = None
            return self.masked
        for lane, action in enumerate(actions):
            self.episodes[lane][1].append(action)
        self.slow_steps += 1
        if self.slow_steps == TIMED_STEPS:
            episodes, self.episodes = self.episodes, None
            self.move(episodes)
        return self.masked

    def move(self, episodes: dict[int, tuple[int, list[int]]]) -> None:
        """A lane that does not repeat its episode over there stays until its next one."""
        try:
            recipe = cloudpickle.dumps(self.recipe)
            self.workers.extend(Worker(recipe) for _ in range(self.processes))
            for worker in self.workers:
                worker.answer()
            for lane, (obs, *_) in self.exchange("begin", episodes).items():
                self.is_away[lane] = np.array_equal(obs, self.observations[lane])
        except BaseException as error:
            self.come_home()
            if not isinstance(error, Exception):
                raise
            warnings.warn(
                "the environments are slow, but step in turn, since another process could not "
                f"make them: {error!r}",
                RuntimeWarning,
                stacklevel=2,
            )

    def step_away(self, actions: Sequence[int]) -> bool:
        away = {lane: action for lane, action in enumerate(actions) if self.is_away[lane]}
        for lane, row in self.exchange("step", away).items():
            self.put_row(lane, row)
        return self.step_lanes((lane, a) for lane, a in enumerate(actions) if lane not in away)

    def exchange(self, method: str, arguments: dict[int, Any]) -> dict[int, Any]:
        try:
            for index, worker in enumerate(self.workers):
                own = range(index, self.lanes, len(self.workers))
                worker.ask(method, {lane: arguments[lane] for lane in own if lane in arguments})
            return {lane: row for worker in self.workers for lane, row in worker.answer().items()}
        except BaseException:
            # Answers may be left half read. The engine begins again with a reset of every lane.
            self.come_home()
            self.episodes, self.slow_steps = ({} if method == "step" else None), 0
            raise

    def come_home(self) -> None:
        close_all(self.workers)
        self.is_away = [False] * self.lanes


def close_all(workers: list[Worker]) -> None:
    while workers:
        workers.pop().close()
