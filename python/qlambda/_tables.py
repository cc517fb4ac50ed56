"""Whatever holds columns, as the plain arrays that the engine reads."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any] | list[str]
Table = Path | list[tuple[str, Column]]


def is_table(data: Any) -> bool:
    return hasattr(data, "columns") or hasattr(data, "keys")


def table(data: Any) -> Table:
    """Takes a path, a DataFrame, or a mapping of columns."""
    if isinstance(data, str | os.PathLike):
        return Path(data)
    if not is_table(data):
        raise ValueError(f"expected a path, a DataFrame or a mapping of columns, not {data!r:.100}")
    columns: list[tuple[str, Column]] = []
    for name in getattr(data, "column_names", None) or getattr(data, "columns", data):
        array = np.asarray(data[name])
        if array.ndim == 0:
            raise ValueError(f"the column `{name}` must have one entry for each row")
        # An array of vectors is a column for each of their numbers.
        parts = array.reshape(len(array), int(np.prod(array.shape[1:]))).T
        names = [str(name)] if len(parts) == 1 else [f"{name}_{at}" for at in range(len(parts))]
        columns += zip(names, map(column, parts), strict=True)
    return columns


def column(array: NDArray[Any]) -> Column:
    kind, limits = array.dtype.kind, np.iinfo(np.int32)
    if kind in "biu" and (not array.size or limits.min <= array.min() <= array.max() <= limits.max):
        return array.astype(np.int32, copy=False)
    if kind == "f":
        return array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    return [text(cell) for cell in (array.astype(str) if kind in "MS" else array).tolist()]


def text(cell: Any) -> str:
    is_missing = cell is None or type(cell).__name__ in ("NAType", "NaTType") or cell != cell
    return "" if is_missing else str(cell)
