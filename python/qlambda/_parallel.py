"""Batches whose environments step in processes of their own."""

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from qlambda._batches import Demand, Env, EnvBatch, Row
from qlambda._sharing import shared_state
from qlambda._worker import Call, Workers

# A step in another process costs about a tenth of this more.
SLOW_SECONDS = 0.001
TIMED_STEPS = 5
# Simulators that mostly wait, as for another program, gain from more processes than cores.
MAX_WAITING_PROCESSES = 16


class ParallelBatch(EnvBatch):
    """Steps `envs` in turn until it is `spread`, and from then on copies that `make` gives."""

    def __init__(self, envs: Sequence[Env], demand: Demand, make: Callable[[], Env]) -> None:
        super().__init__(envs, demand.shaping, demand.lanes)
        # The head may have followed from a mask, and the processes need not look again.
        head = {"action_head": "factored" if self.spaces.actions.is_factored else "joint"}
        self.demand, self.make = demand._replace(shaping=demand.shaping | head), make
        self.workers: Workers | None = None

    @property
    def parallel_lanes(self) -> int:
        return self.workers.count if self.workers else 1

    def spread(self, processes: int) -> Self:
        self.workers = Workers(self.make, self.demand.shaping, min(processes, self.lanes))
        return self

    def reset(self, seeds: Sequence[int | None]) -> bool:
        if self.workers:
            return self.put_rows(self.workers.exchange(("reset", seeds)))
        return super().reset(seeds)

    def step(self, actions: Sequence[Any]) -> bool:
        if self.workers:
            return self.put_rows(self.workers.exchange(("step", actions)))
        return super().step(actions)


class TimedBatch(ParallelBatch):
    """Times its first steps. If they are slow, it says how to use processes.

    If it `may_move`, it goes there itself, provided that this changes nothing: the simulator has
    left the variables of its classes and modules alone, and the processes repeat those steps.
    """

    def __init__(
        self, envs: Sequence[Env], demand: Demand, make: Callable[[], Env], *, may_move: bool
    ) -> None:
        super().__init__(envs, demand, make)
        self.variables = shared_state(envs[0]) if may_move else None
        # All calls and what they gave, for as long as it is not known where the lanes will run.
        self.trial: list[tuple[Call, list[Row]]] | None = []

    def reset(self, seeds: Sequence[int | None]) -> bool:
        super().reset(seeds)
        if self.trial is not None:
            self.trial = self.trial if None in seeds else []
            self.trial.append((("reset", seeds), self.rows()))
        return self.masked

    def step(self, actions: Sequence[Any]) -> bool:
        if (trial := self.trial) is None:
            return super().step(actions) if self.workers else EnvBatch.step(self, actions)
        start, computed = time.perf_counter(), time.thread_time()
        super().step(actions)
        seconds, computed = time.perf_counter() - start, time.thread_time() - computed
        trial.append((("step", actions), self.rows()))
        if seconds < SLOW_SECONDS * self.lanes:
            self.trial = None
        elif sum(method == "step" for (method, _), _ in trial) == TIMED_STEPS:
            self.trial, threads = None, self.demand.threads
            if computed < seconds / 4:
                threads = self.demand.thread_limit or max(threads, MAX_WAITING_PROCESSES)
            processes = min(threads, self.lanes)
            if processes > 1 and (obstacle := self.move(trial, processes)):
                warnings.warn(
                    f"the simulator is slow, and its {self.lanes} copies step in turn, since "
                    f"{obstacle}; processes={processes} steps them side by side, and processes=0 "
                    "keeps them here",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return self.masked

    def move(self, trial: list[tuple[Call, list[Row]]], processes: int) -> str | None:
        """Gives the reason if the lanes stay."""
        if self.variables is None:
            return "other processes would not see this program's variables"
        for name, value in shared_state(self.envs[0]).items():
            if value != self.variables.get(name):
                return f"they share the variable {name}"
        try:
            workers = Workers(self.make, self.demand.shaping, processes)
            for call, expected in trial:
                # A reset leaves the results of the step before.
                compared = slice(4 if call[0] == "step" else 2)
                for lane, row in workers.exchange(call).items():
                    if not all(map(np.array_equal, row[compared], expected[lane][compared])):
                        return "the same seed and actions gave something else in another process"
        except Exception as error:
            return f"other processes could not repeat them ({error})"
        self.workers = workers
        return None
