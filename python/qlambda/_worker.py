"""Processes that step a batch's environments, and the handles that talk to them."""

import contextlib
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import IO, Any, cast

import cloudpickle
from _qlambda_command.signals import default_sigterm_in_forks

from qlambda._batches import Env, EnvBatch, Row
from qlambda._native import BadOutput
from qlambda._spaces import Shaping

START = "import sys; sys.path[:] = sys.argv[1:]; from qlambda._worker import serve; serve()"
CLOSING_SECONDS = 2
SIGTERM_SECONDS = 10
# A method of a batch, and a seed or an action for each lane that takes part.
Call = tuple[str, Sequence[int | None]]


class WorkerTraceback(Exception):
    """Shows where in another process an exception was raised."""


class WorkerCrash(RuntimeError):
    """A simulator's process ended without an exception."""


class Workers:
    """Lane L is in process L modulo `count`. They start when first needed, and again if lost."""

    def __init__(self, make: Callable[[], Env], shaping: Shaping, count: int) -> None:
        try:
            self.recipe = cloudpickle.dumps((make, shaping))
        except Exception as error:
            raise BadOutput(f"the function cannot be sent to other `processes`: {error}") from None
        self.count = count
        self.running: list[Worker] = []
        weakref.finalize(self, close_all, self.running)

    def exchange(self, call: Call) -> dict[int, Row]:
        method, values = call
        if self.running and self.running[0].owner != os.getpid():
            self.running.clear()
        if not self.running and method == "step":
            raise WorkerCrash("the simulators' processes belong to the one that forked this")
        try:
            if not self.running:
                self.running.extend(Worker(self.recipe) for _ in range(self.count))
            for index, worker in enumerate(self.running):
                lanes = range(index, len(values), self.count)
                worker.ask(
                    method, {lane: values[lane] for lane in lanes if values[lane] is not None}
                )
            answers = [worker.answer() for worker in self.running]
        except BaseException:
            # Answers may be left half read. The engine begins again with a reset of every lane.
            close_all(self.running)
            raise
        for result, trace in answers:
            if trace is not None:
                cause = WorkerTraceback(f"in the simulator's process:\n{trace}")
                raise unpacked(result, trace) from cause
        return {lane: row for rows, _ in answers for lane, row in rows.items()}


def close_all(workers: list["Worker"]) -> None:
    owned = [worker for worker in workers if worker.owner == os.getpid()]
    workers.clear()
    deadline = time.monotonic() + CLOSING_SECONDS
    try:
        for worker in owned:
            with contextlib.suppress(WorkerCrash):
                worker.ask("close", None)
        for worker in owned:
            with contextlib.suppress(subprocess.TimeoutExpired, OSError, ValueError):
                worker.process.communicate(timeout=max(deadline - time.monotonic(), 0.01))
    finally:
        for worker in owned:
            worker.process.kill()
            worker.process.wait()


class Worker:
    """Takes requests for the methods of `Lanes`, and answers them in order."""

    def __init__(self, recipe: bytes) -> None:
        self.owner = os.getpid()
        # A session, or on Windows a group, of its own keeps Ctrl-C from it.
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.requests = cast(IO[bytes], self.process.stdin)
        self.answers = cast(IO[bytes], self.process.stdout)
        self.ask("prepare", recipe)

    def ask(self, method: str, argument: Any) -> None:
        try:
            pickle.dump((method, argument), self.requests)
            self.requests.flush()
        except OSError:
            raise self.crash() from None

    def answer(self) -> tuple[Any, str | None]:
        """The result, or else a pickled exception and its traceback."""
        try:
            return cast(tuple[Any, str | None], pickle.load(self.answers))
        except (EOFError, pickle.UnpicklingError):
            raise self.crash() from None

    def crash(self) -> WorkerCrash:
        return WorkerCrash(
            f"a simulator's process ended with status {self.process.wait()}; "
            "any traceback of the crash is on standard error"
        )


class Lanes:
    """The worker's side. Each method takes and gives something for each of some lanes."""

    def __init__(self, recipe: bytes) -> None:
        self.recipe = recipe
        self.batches: dict[int, EnvBatch] = {}

    def reset(self, seeds: dict[int, int]) -> dict[int, Row]:
        for lane, seed in seeds.items():
            if lane not in self.batches:
                make, shaping = self.maker
                self.batches[lane] = EnvBatch([make()], shaping)
            self.batches[lane].reset([seed])
        return {lane: self.batches[lane].rows()[0] for lane in seeds}

    @cached_property
    def maker(self) -> Any:
        return pickle.loads(self.recipe)

    def step(self, actions: dict[int, Any]) -> dict[int, Row]:
        for lane, action in actions.items():
            self.batches[lane].step([action])
        return {lane: self.batches[lane].rows()[0] for lane in actions}


def serve() -> None:
    faulthandler.enable()
    # SIGTERM to a whole job is for the parent, which saves and then ends this process. If it does
    # not, the alarm does.
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(SIGTERM_SECONDS))
    default_sigterm_in_forks()
    # What a simulator prints must not mix with the answers.
    answers, requests = os.fdopen(os.dup(1), "wb"), sys.stdin.buffer
    os.dup2(2, 1)
    if sys.platform != "win32":
        # A child of the simulator that held this open would hide its crash.
        os.register_at_fork(after_in_child=answers.close)
    lanes = Lanes(pickle.load(requests)[1])
    # It also ends when its input does, so that it never outlives its parent.
    while requests.peek(1):  # type: ignore[union-attr]
        method, argument = pickle.load(requests)
        if method == "close":
            break
        try:
            answer = getattr(lanes, method)(argument), None
        except Exception as error:
            answer = packed(error), traceback.format_exc()  # type: ignore[assignment]
        pickle.dump(answer, answers)
        answers.flush()
    for batch in lanes.batches.values():
        batch.envs[0].close()


def packed(error: Exception) -> bytes:
    try:
        return bytes(cloudpickle.dumps(error))
    except Exception:
        return b""


def unpacked(error: bytes, trace: str) -> Exception:
    try:
        return cast(Exception, pickle.loads(error))
    except Exception:
        return RuntimeError(trace.splitlines()[-1])
