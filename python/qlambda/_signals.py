"""Lets training save when the process is asked to end."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from qlambda._batches import Batch


def exit_with_status(number: int, _: FrameType | None) -> None:
    sys.exit(128 + number)


@contextmanager
def sigterm_as_exit(wanted: bool) -> Iterator[None]:
    """Turns SIGTERM into `SystemExit`, unless the program has a handler of its own."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (wanted and is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL):
        yield
        return
    signal.signal(signal.SIGTERM, exit_with_status)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def default_sigterm_in_forks() -> None:
    """For a process that outlasts SIGTERM. A simulator's pool ends its workers with that signal."""
    if sys.platform != "win32":
        # Until the child has its handler, the signal must wait rather than be swallowed.
        os.register_at_fork(
            before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]),
            after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM]),
            after_in_child=accept_sigterm,
        )


def accept_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def allow_interrupts() -> None:
    """Prepares the main thread for `interrupt_simulator`."""
    if sys.platform != "win32":
        signal.signal(signal.SIGURG, raise_in_simulator)


def interrupt_simulator() -> None:
    """Wakes the main thread from any wait, and raises there if it is inside a simulator."""
    if sys.platform != "win32":
        # Unlike SIGINT and SIGTERM, this signal is Python's to handle, and ends no process.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)


def raise_in_simulator(_: int, frame: FrameType | None) -> None:
    for caller, _line in traceback.walk_stack(frame):
        is_making = caller.f_globals.get("__name__") == "qlambda._sources"
        if is_making or isinstance(caller.f_locals.get("self"), Batch):
            raise KeyboardInterrupt
