"""The `qlambda` command, with Gymnasium's environments."""

import signal
import sys

from qlambda import _native

# -P keeps files in the working directory from standing in for installed modules.
PROGRAM = [sys.executable, "-P", "-m", "qlambda"]


def main() -> int:
    # The command saves and stops at a safe place. Python's handler would raise inside a step.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # What an environment prints must not mix with the result, which Rust writes.
    sys.stdout = sys.stderr
    return _native.main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
