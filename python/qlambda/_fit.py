"""Learning from a log of decisions."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qlambda import _minari, _native
from qlambda._functions import Functions
from qlambda._policy import PathLike, Policy
from qlambda._tables import Table, table
from qlambda._values import plain


def fit(
    data: Any,
    features: Sequence[str] | None = None,
    *,
    order_by: str | None = None,
    out: PathLike | None = None,
    basis: str | None = None,
    **settings: Any,
) -> Policy:
    """Learns a policy from logged steps by fitted Q-iteration. Its `report` says how it went.

    Args:
        data: A `.csv` or `.npz` path, a mapping of columns, a DataFrame, or a Minari dataset or id.
        features: The columns that describe a state. By default, those with a `next_` twin.
        order_by: A column that gives the order of each episode's rows.
        out: A folder for the run.
        basis: The setting `features` of a linear approximator, whose name is taken here.
        settings: Any of `qlambda list settings`, `seed`, and `steps`, which counts updates.
    """
    names = (
        features.split(",") if isinstance(features, str) else [] if features is None else features
    )
    keys = {key: plain(value, key) for key, value in {**settings, "features": basis}.items()}
    order = None if order_by is None else str(order_by)
    options = list(map(str, names)), order, None if out is None else Path(out)
    return Policy(_native.fit(logged(data), options, keys, Functions()))


def logged(data: Any) -> Table:
    if hasattr(data, "iterate_episodes"):
        return _minari.read(data)
    is_other_path = isinstance(data, str | os.PathLike) and not os.path.isfile(data)
    return (_minari.find(Path(data)) if is_other_path else None) or table(data)
