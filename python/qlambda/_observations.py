"""Observations of any space as flat arrays of numbers."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlambda._native import BadOutput, Packer
from qlambda._text import encode_text
from qlambda._values import as_numbers

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Field:
    """A part of an observation that has no parts of its own."""

    path: tuple[str, ...]
    kind: str
    facts: dict[str, Any]
    is_text: bool = False

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if self.kind == "Sequence":
            return (1 + self.facts["capacity"] * self.row.width,)
        return tuple(self.facts.get("shape", ()))

    @cached_property
    def row(self) -> "Observations":
        """Of a `Sequence`."""
        return Observations(self.facts["of"])

    @cached_property
    def name(self) -> str:
        return f"observation's part {'.'.join(self.path)}" if self.path else "observation"

    def find(self, obs: Any) -> Any:
        try:
            for key in self.path:
                obs = obs[key] if isinstance(obs, Mapping) else obs[int(key)]
        except (LookupError, TypeError, ValueError):
            raise BadOutput(f"the observation has no part {'.'.join(self.path)}") from None
        return encode_text(obs) if self.is_text else obs

    def numbers(self, obs: Any) -> Floats:
        if self.kind != "Sequence":
            return as_numbers(self.find(obs), np.float32, self.name)
        lists, batch = self.lists(obs)
        numbers = np.zeros((len(lists), *self.shape), np.float32)
        for slot, rows in zip(numbers, lists, strict=True):
            if len(rows) > self.facts["capacity"]:
                raise BadOutput(
                    f"the {self.name} has {len(rows)} rows, but there is room for "
                    f"{self.facts['capacity']}; raise `max_rows`, or for candidates the number of "
                    "actions"
                )
            slot[0], slot[1 : 1 + rows.size] = len(rows), rows.ravel()
        return numbers.reshape(*batch, *self.shape)

    def lists(self, obs: Any) -> tuple[list[Floats], tuple[int, ...]]:
        """The rows of a `Sequence`, or of each in a batch, and the batch's shape."""
        found = self.find(obs)
        try:
            return [self.row.rows(found)], ()
        except BadOutput as error:
            with suppress(BadOutput, TypeError):
                return [self.row.rows(one) for one in found], (len(found),)
            raise BadOutput(f"the {self.name} is not a list of its rows: {error}") from None

    def example(self) -> NDArray[Any]:
        if self.kind == "Box":
            return np.asarray(np.clip(0.0, self.facts["low"], self.facts["high"]))
        if self.kind in ("Bytes", "Sequence"):
            return np.zeros(math.prod(self.shape))
        return np.array([one["start"] for one in self.facts.get("sets", [self.facts])])


class Observations:
    """Reads the JSON of one of the engine's `Space`."""

    def __init__(self, described: dict[str, Any], types: Sequence[str] = ()) -> None:
        self.fields = fields_of(described, ())
        for index, kind in enumerate(types):
            self.fields[index] = replace(self.fields[index], is_text=kind == "str")
        self.has_parts = bool(self.fields and self.fields[0].path)
        self.width = sum(math.prod(field.shape) for field in self.fields)
        # Of what the environment gives, with any parts joined.
        self.shape = (self.width,) if self.has_parts or not self.width else self.fields[0].shape
        is_plain = not any(field.is_text or field.kind == "Sequence" for field in self.fields)
        parts = [(field.path, field.shape) for field in self.fields]
        self.packer = Packer(parts) if self.has_parts and is_plain else None

    def is_list_of_dicts(self, obs: Any) -> bool:
        """Whether `obs` is a batch with a dict for each observation."""
        return bool(
            self.has_parts and isinstance(obs, list) and obs and isinstance(obs[0], Mapping)
        )

    def joined(self, obs: Any, batch: tuple[int, ...] | None = None) -> Floats:
        """One array, with the parts side by side. Axes before theirs are kept.

        Where those axes are known as `batch`, shapes are checked, and axes of length 1 may be
        missing or extra.
        """
        if not self.has_parts:
            array = self.fields[0].numbers(obs)
            return array if batch is None else shaped(array, (*batch, *self.shape), self.fields[0])
        if not batch and self.packer and (packed := self.packer.pack(obs)) is not None:
            return packed
        if batch is None and self.is_list_of_dicts(obs):
            return np.stack([self.joined(one) for one in obs])
        parts = [field.numbers(obs) for field in self.fields]
        if batch is None:
            pairs = zip(parts, self.fields, strict=True)
            # The parts cannot have more axes in common than the one with the fewest has.
            leads = (part.shape[: max(part.ndim - len(field.shape), 0)] for part, field in pairs)
            batch = min(leads, key=len)
        return self.side_by_side(parts, batch)

    def side_by_side(self, parts: list[Floats], batch: tuple[int, ...]) -> Floats:
        return np.concatenate(
            [
                shaped(part, (*batch, *field.shape), field).reshape(*batch, math.prod(field.shape))
                for part, field in zip(parts, self.fields, strict=True)
            ],
            -1,
        )

    def rows(self, rows: Any) -> Floats:
        """`[row, number]`, from a list of its observations or from those stacked."""
        if not hasattr(rows, "__len__") or isinstance(rows, str) or getattr(rows, "ndim", 1) == 0:
            raise BadOutput(f"it is {rows!r:.100}")
        is_stacked = isinstance(rows, Mapping) or (
            isinstance(rows, tuple) and rows and all(isinstance(row, np.ndarray) for row in rows)
        )
        if self.has_parts and not is_stacked:
            parts = [
                as_numbers([field.find(row) for row in rows], np.float32, field.name)
                for field in self.fields
            ]
            return (
                self.side_by_side(parts, (len(rows),))
                if len(rows)
                else np.zeros((0, self.width), np.float32)
            )
        array = self.joined(rows)
        if (
            array.shape[1:] != self.shape
            and array.shape != (0,)
            and (array.ndim, self.width) != (1, 1)
        ):
            raise BadOutput(f"a row has shape {array.shape[1:]}, but its space has {self.shape}")
        return array.reshape(-1, self.width)


def shaped(array: Floats, shape: tuple[int, ...], field: Field) -> Floats:
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise BadOutput(f"the {field.name} has shape {array.shape}, but its space has {shape}")
    return array.reshape(shape)


def fields_of(described: dict[str, Any], path: tuple[str, ...]) -> list[Field]:
    ((kind, facts),) = described.items()
    if kind != "Parts":
        return [Field(path, kind, facts)]
    return [field for name, part in facts for field in fields_of(part, (*path, name))]
