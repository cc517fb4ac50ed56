"""Learning from a log of decisions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qlambda import _native
from qlambda._functions import Functions
from qlambda._minari import logged
from qlambda._policy import PathLike, Policy
from qlambda._tables import cells_of, column_names, is_table
from qlambda._values import plain


def fit(
    data: Any,
    features: Sequence[str] | None = None,
    *,
    categorical: Sequence[str] = (),
    order_by: str | None = None,
    out: PathLike | None = None,
    basis: str | None = None,
    **settings: Any,
) -> Policy:
    """Learns a policy from logged steps by fitted Q-iteration. Its `report` says how it went.

    Args:
        data: The path of a CSV, Parquet, Excel or `.npz` file, a mapping of columns, a DataFrame,
            or a Minari dataset or id.
        features: The columns that describe a state. By default, those with a `next_` twin.
        categorical: Those whose numbers are codes, besides a DataFrame's unordered categories.
        order_by: A column that gives the order of each episode's rows.
        out: A folder for the run.
        basis: The setting `features` of a linear approximator, whose name is taken here.
        settings: Any of `qlambda list settings`, `seed`, and `steps`, which counts updates.
    """
    if settings.get("warm_start") is not None:
        raise ValueError("`warm_start` would have no effect here: it needs an agent that acts")
    keys = {key: plain(value, key) for key, value in {**settings, "features": basis}.items()}
    require_plain_durations(data, keys.get("duration"))
    order = None if order_by is None else str(order_by)
    codes = listed(categorical) + category_columns(data)
    options = listed(features), codes, order, None if out is None else Path(out)
    return Policy(_native.fit(logged(data), options, keys, Functions()))


def listed(names: Sequence[str] | None) -> list[str]:
    return (
        names.split(",") if isinstance(names, str) else [] if names is None else [*map(str, names)]
    )


def category_columns(data: Any) -> list[str]:
    """Of pandas. An ordered one keeps its order by staying a number."""
    kinds = data.dtypes.items() if hasattr(data, "iloc") else ()
    return [str(name) for name, kind in kinds if not getattr(kind, "ordered", True)]


def require_plain_durations(data: Any, key: Any) -> None:
    """A time span has no unit of its own that `gamma` could be for."""
    for name in column_names(data) if key and is_table(data) else ():
        is_named = str(name).lower() == str(key).lower()
        if is_named and np.asarray(cells_of(data, name)).dtype.kind == "m":
            raise ValueError(
                f"`{name}` holds time spans; give numbers in the unit that `gamma` is for, as with "
                f'data["{name}"] / pandas.Timedelta(hours=1)'
            )
