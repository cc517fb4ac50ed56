"""The progress bars of `learn`, `solve` and `Mdp.from_function`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from qlambda._results import Progress

# Takes the steps so far, and the share that is done if that is known.
Display = Callable[[int, float | None], None]
# Work that takes fewer seconds shows no bar.
DELAY = 1.0


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@contextmanager
def progress_bar(start: int, total: int) -> Iterator[Callable[[Progress], None]]:
    # This import looks for a notebook's widgets, which takes a while.
    from tqdm.auto import tqdm

    with tqdm(initial=start, total=total, unit=" steps", unit_scale=True) as bar:

        def show(progress: Progress) -> None:
            name = "capped evaluation" if progress.best_capped else "evaluation"
            returns = {"return": progress.recent_return, name: progress.best_return}
            bar.set_postfix({key: x for key, x in returns.items() if x is not None}, refresh=False)
            bar.update(progress.steps - bar.n)

        yield show


@contextmanager
def late_bar(is_wanted: bool | None, unit: str) -> Iterator[Display | None]:
    """Appears once work has taken a while: by default, in a notebook or on a terminal."""
    if is_wanted is None:
        is_wanted = in_notebook() or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
    due, bar = time.monotonic() + DELAY, None

    def show(steps: int, done: float | None) -> None:
        nonlocal bar
        if bar is None and time.monotonic() >= due:
            from tqdm.auto import tqdm

            if done is None:
                bar = tqdm(initial=steps, unit=f" {unit}", unit_scale=True, leave=False)
            else:
                bar = tqdm(total=1, bar_format="{l_bar}{bar}| {elapsed}{postfix}", leave=False)
            stack.enter_context(bar)
        if bar is not None and done is not None:
            bar.n = done
            bar.set_postfix_str(f"{steps} {unit}")
        elif bar is not None:
            bar.update(steps - bar.n)

    with ExitStack() as stack:
        yield show if is_wanted else None
