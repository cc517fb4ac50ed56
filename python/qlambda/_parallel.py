"""Moves slow environments into processes of their own.

Whether one is slow is learned from its first steps, so no step is taken only to time it. The
processes then repeat those steps, which shows that they have made the same environment.
"""

import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from qlambda._batches import Demand, Env, EnvBatch, Row
from qlambda._worker import Worker

# A step in another process costs about a tenth of this more.
SLOW_SECONDS = 0.001
TIMED_STEPS = 5
# Simulators that mostly wait, as for another program, gain from more processes than cores.
MAX_WAITING_PROCESSES = 16
# A method of a batch, and a seed or an action for each lane.
Call = tuple[str, Sequence[int | None]]


class ParallelBatch(EnvBatch):
    def __init__(self, envs: Sequence[Env], demand: Demand, make: Callable[[], Env]) -> None:
        super().__init__(envs, demand.action_bins)
        self.demand, self.make = demand, make
        self.workers: list[Worker] = []
        # All calls and what they gave, for as long as it is not known where the lanes will run.
        self.trial: list[tuple[Call, list[Row]]] | None = []
        weakref.finalize(self, close_all, self.workers)

    @property
    def parallel_lanes(self) -> int:
        return max(len(self.workers), 1)

    def reset(self, seeds: Sequence[int | None]) -> bool:
        if self.workers:
            return self.work_away(("reset", seeds))
        if self.trial is not None and None not in seeds:
            self.trial.clear()
        super().reset(seeds)
        self.note(("reset", seeds))
        return self.masked

    def step(self, actions: Sequence[int]) -> bool:
        if self.workers:
            return self.work_away(("step", actions))
        if self.trial is None:
            return super().step(actions)
        start, computed = time.perf_counter(), time.thread_time()
        super().step(actions)
        seconds, computed = time.perf_counter() - start, time.thread_time() - computed
        is_slow, trial = seconds >= SLOW_SECONDS * self.lanes, self.trial
        self.note(("step", actions))
        has_passed = sum(method == "step" for (method, _), _ in trial) == TIMED_STEPS
        if has_passed or not is_slow:
            self.trial = None
        if has_passed and is_slow:
            threads, limit = self.demand.threads, self.demand.thread_limit
            if computed < seconds / 4:
                threads = limit or max(threads, MAX_WAITING_PROCESSES)
            if threads > 1:
                self.move(trial, min(threads, self.lanes))
        return self.masked

    def note(self, call: Call) -> None:
        if self.trial is not None:
            self.trial.append((call, [self.row(lane) for lane in range(self.lanes)]))

    def move(self, trial: list[tuple[Call, list[Row]]], processes: int) -> None:
        try:
            recipe = cloudpickle.dumps((self.make, self.demand.action_bins))
            self.workers.extend(Worker(recipe) for _ in range(processes))
            for worker in self.workers:
                worker.answer()
            for call, expected in trial:
                # A reset leaves the results of the step before.
                compared = slice(3 if call[0] == "step" else 2)
                for lane, row in self.exchange(call).items():
                    if not all(map(np.array_equal, row[compared], expected[lane][compared])):
                        raise ValueError("the same seed and actions gave something else there")
        except BaseException as error:
            close_all(self.workers)
            if not isinstance(error, Exception):
                raise
            warnings.warn(
                "the environments are slow, but step in turn, since other processes could not "
                f"repeat them: {error}",
                RuntimeWarning,
                stacklevel=2,
            )

    def work_away(self, call: Call) -> bool:
        try:
            for lane, row in self.exchange(call).items():
                self.put_row(lane, row)
        except BaseException:
            # Answers may be left half read. The engine begins again with a reset of every lane.
            close_all(self.workers)
            self.trial = []
            raise
        return self.masked

    def exchange(self, call: Call) -> dict[int, Any]:
        method, values = call
        for index, worker in enumerate(self.workers):
            own = range(index, self.lanes, len(self.workers))
            worker.ask(method, {lane: values[lane] for lane in own if values[lane] is not None})
        return {lane: row for worker in self.workers for lane, row in worker.answer().items()}


def close_all(workers: list[Worker]) -> None:
    while workers:
        workers.pop().close()
