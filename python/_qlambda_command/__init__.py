"""The `qlambda` command. It stands beside the package, whose import of NumPy and Gymnasium would
take longer than many a command."""

import signal
import sys
import warnings
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

from _qlambda_command.signals import allow_interrupts, default_sigterm_in_forks

# -P keeps files in the working directory from standing in for installed modules.
PROGRAM = [sys.executable, "-P", "-m", __name__]
NATIVE = "qlambda._native"


def native() -> ModuleType:
    """Imports the engine alone. It imports the package when a task needs Python."""
    if NATIVE not in sys.modules:
        package = find_spec("qlambda")
        spec = package and PathFinder.find_spec(NATIVE, package.submodule_search_locations)
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError(f"{NATIVE} is not installed")
        sys.modules[NATIVE] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[NATIVE])
    return sys.modules[NATIVE]


def main() -> int:
    # The command saves and stops at a safe place. Python's handler would raise inside a step.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    allow_interrupts()
    default_sigterm_in_forks()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    # What an environment prints must not mix with the result, which Rust writes.
    sys.stdout = sys.stderr
    return int(native().main(sys.argv))
