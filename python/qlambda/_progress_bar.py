"""The progress bar of `learn`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qlambda._results import Progress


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
