"""The `qlambda` command, with Gymnasium's environments."""

import signal
import sys
import warnings

from qlambda import _native
from qlambda._signals import allow_interrupts, default_sigterm_in_forks

# -P keeps files in the working directory from standing in for installed modules.
PROGRAM = [sys.executable, "-P", "-m", "qlambda"]


def main() -> int:
    # The command saves and stops at a safe place. Python's handler would raise inside a step.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    allow_interrupts()
    default_sigterm_in_forks()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    # What an environment prints must not mix with the result, which Rust writes.
    sys.stdout = sys.stderr
    return _native.main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
