"""The options that the benchmarks of `auto` share."""

import argparse
import tomllib


def seed_range(text):
    first, last = map(int, text.split("-"))
    return range(first, last + 1)


def settings(text):
    return tomllib.loads(f"own = {{{text}}}")["own"]


def parse(description, rows, seeds):
    """Gives `rows`, `seeds`, `steps`, `set` and `processes`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    add = parser.add_argument
    add("--seeds", type=seed_range, default=seeds, help="`auto` was tuned on seeds below 100")
    add("--steps", type=int)
    add("--set", type=settings, default="", help="further settings, as in: tau=0.5, gamma=0.9")
    add("--processes", type=int, default=1)
    return parser.parse_args()
