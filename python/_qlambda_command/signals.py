"""The signals of a process that runs simulators for the command."""

import os
import signal
import sys
import threading
from types import FrameType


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
    batch = getattr(sys.modules.get("qlambda._batches"), "Batch", ())
    while frame:
        is_making = frame.f_globals.get("__name__") == "qlambda._sources"
        if is_making or isinstance(frame.f_locals.get("self"), batch):
            raise KeyboardInterrupt
        frame = frame.f_back
