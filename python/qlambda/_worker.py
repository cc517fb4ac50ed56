"""A process that steps some of a batch's environments, and the handle that talks to it."""

import faulthandler
import os
import pickle
import subprocess
import sys
import traceback
from typing import IO, Any, cast

import cloudpickle

from qlambda._batches import EnvBatch, Row

START = "import sys; sys.path[:] = sys.argv[1:]; from qlambda._worker import serve; serve()"
CLOSING_SECONDS = 2


class WorkerTraceback(Exception):
    """Shows where in another process an exception was raised."""


class WorkerCrash(RuntimeError):
    """A simulator's process ended without an exception."""


class Worker:
    """Takes requests for the methods of `Lanes`, and answers them in order."""

    def __init__(self, recipe: bytes) -> None:
        # A session of its own keeps Ctrl-C from it. It ends when its input does.
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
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

    def answer(self) -> Any:
        try:
            result, failure = pickle.load(self.answers)
        except EOFError:
            raise self.crash() from None
        if failure is None:
            return result
        try:
            error = pickle.loads(result)
        except Exception:
            error = RuntimeError(failure.splitlines()[-1])
        raise error from WorkerTraceback(f"in the simulator's process:\n{failure}")

    def crash(self) -> WorkerCrash:
        return WorkerCrash(
            f"a simulator's process ended with status {self.process.wait()}; "
            "any traceback of the crash is on standard error"
        )

    def close(self) -> None:
        try:
            self.process.communicate(timeout=CLOSING_SECONDS)
        except (subprocess.TimeoutExpired, OSError, ValueError):
            self.process.kill()
            self.process.wait()


class Lanes:
    """The worker's side. Each method takes and gives something for each of some lanes."""

    def __init__(self) -> None:
        self.batches: dict[int, EnvBatch] = {}

    def prepare(self, recipe: bytes) -> None:
        self.make, self.action_bins = pickle.loads(recipe)

    def reset(self, seeds: dict[int, int]) -> dict[int, Row]:
        for lane, seed in seeds.items():
            if lane not in self.batches:
                self.batches[lane] = EnvBatch([self.make()], self.action_bins)
            self.batches[lane].reset([seed])
        return {lane: self.batches[lane].row(0) for lane in seeds}

    def step(self, actions: dict[int, int]) -> dict[int, Row]:
        for lane, action in actions.items():
            self.batches[lane].step([action])
        return {lane: self.batches[lane].row(0) for lane in actions}


def serve() -> None:
    faulthandler.enable()
    # What a simulator prints must not mix with the answers.
    answers, lanes = os.fdopen(os.dup(1), "wb"), Lanes()
    os.dup2(2, 1)
    if sys.platform != "win32":
        # A child of the simulator that held this open would hide its crash.
        os.register_at_fork(after_in_child=answers.close)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, argument = pickle.load(sys.stdin.buffer)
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
