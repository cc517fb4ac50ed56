"""Whatever holds columns, as the plain arrays that the engine reads."""

import math
import os
from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A single text says why there is no column. The engine raises it only if it needs that column.
Column = NDArray[Any] | list[str] | str
Table = Path | list[tuple[str, Column]]

MAX_PARTS = 2**14


def is_table(data: Any) -> bool:
    return hasattr(data, "columns") or hasattr(data, "keys")


def table(data: Any) -> Table:
    """Takes a path, a DataFrame, or a mapping of columns."""
    if isinstance(data, str | os.PathLike):
        return Path(data)
    if not is_table(data):
        raise ValueError(f"expected a path, a DataFrame or a mapping of columns, not {data!r:.100}")
    columns: list[tuple[str, Column]] = []
    for name in column_names(data):
        try:
            parts = split(cells_of(data, name))
        except (TypeError, ValueError) as error:
            parts = [str(error)]
        names = [str(name)] if len(parts) == 1 else [f"{name}_{at}" for at in range(len(parts))]
        columns += zip(names, parts, strict=True)
    return columns


def column_names(data: Any) -> list[Any]:
    """With the named levels of a pandas index, in which an `episode` is often kept."""
    names = list(getattr(data, "column_names", None) or getattr(data, "columns", data))
    levels = getattr(getattr(data, "index", None), "names", [])
    return names + [level for level in levels if level is not None and level not in names]


def cells_of(data: Any, name: Any) -> Any:
    if hasattr(data, "iloc") and name not in data:
        return data.index.get_level_values(name)
    return data[name]


def dense(array: Any) -> Any:
    return array.toarray() if hasattr(array, "toarray") else array


def split(cells: Any) -> list[Column]:
    """An array of vectors is a column for each of their numbers."""
    if np.ma.isMaskedArray(cells) and np.ma.is_masked(cells):
        cells = cells.tolist()
    array = np.asarray(dense(cells))
    if array.ndim == 0:
        raise ValueError("it must have one entry for each row")
    if array.dtype == object and array.ndim == 1:
        kinds = set(map(type, array))
        if any(issubclass(kind, Mapping | set) for kind in kinds):
            raise ValueError("its cells must be numbers, text or arrays")
        if any(issubclass(kind, np.ndarray | list) for kind in kinds):
            array = stacked(array)
    width = math.prod(array.shape[1:])
    if array.dtype.kind in "cV" or not 0 < width < MAX_PARTS:
        raise ValueError(f"an array of {array.dtype} with shape {array.shape} is not a column")
    return [column(part) for part in array.reshape(len(array), width).T]


def stacked(cells: NDArray[Any]) -> NDArray[Any]:
    """An empty cell among arrays is an array of empty cells."""
    shapes = {np.shape(cell) for cell in cells if np.ndim(cell) or text(cell)}
    if len(shapes) > 1:
        raise ValueError(f"its cells have different shapes, such as {sorted(shapes)[:2]}")
    shape = shapes.pop()
    empty = np.full(shape, np.nan, np.float32)
    return np.array([cell if np.shape(cell) == shape else empty for cell in cells])


def column(array: NDArray[Any]) -> Column:
    kind, limits = array.dtype.kind, np.iinfo(np.int32)
    if kind in "biu" and (not array.size or limits.min <= array.min() <= array.max() <= limits.max):
        return array.astype(np.int32, copy=False)
    if kind == "f":
        return array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    if kind == "m":
        return ["" if np.isnat(span) else str(span.astype(np.int64)) for span in array]
    return [text(cell) for cell in (array.astype(str) if kind in "MS" else array).tolist()]


def text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None or type(cell).__name__ in ("NAType", "NaTType") or cell != cell:
        return ""
    if isinstance(cell, bytes):
        return cell.decode()
    return str(float(cell) if type(cell) is Fraction else cell)


def paths_among(*sources: Any) -> list[Path]:
    return [Path(source).absolute() for source in sources if isinstance(source, str | os.PathLike)]


def require_no_input(out: Path, inputs: Iterable[Path]) -> None:
    for source in inputs:
        if out.exists() and source.exists() and out.samefile(source):
            raise ValueError(f"that would overwrite the input, {source}")
