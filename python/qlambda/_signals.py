"""Lets training save when the process is asked to end."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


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
