"""Gymnasium's spaces in the engine's terms, and observations as its flat arrays."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda._actions import Actions, describe_actions
from qlambda._native import BadOutput
from qlambda._resolution import Resolution
from qlambda._text import encode_text, is_text
from qlambda._values import as_numbers

MASK_KEY = "action_mask"
FLOAT_MAX = float(np.finfo(np.float32).max)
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
        return tuple(self.facts.get("shape", ()))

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

    def example(self) -> NDArray[Any]:
        if self.kind == "Box":
            return np.asarray(np.clip(0.0, self.facts["low"], self.facts["high"]))
        if self.kind == "Bytes":
            return np.zeros(math.prod(self.shape))
        return np.array([one["start"] for one in self.facts.get("sets", [self.facts])])


class Spaces:
    """Reads the JSON of the engine's `Spaces`."""

    def __init__(self, text: str) -> None:
        self.json, described = text, json.loads(text)
        self.actions = Actions(self, described["actions"], described["grid"])
        stack = described["observations"].get("Stack", {})
        self.frames: int = stack.get("frames", 1)
        self.fields = fields_of(stack.get("of", described["observations"]), ())
        for index, kind in enumerate(described["element_types"]):
            self.fields[index] = replace(self.fields[index], is_text=kind == "str")
        self.has_parts = bool(self.fields and self.fields[0].path)
        self.width = sum(math.prod(field.shape) for field in self.fields)
        # Of what the environment gives, with any parts joined.
        self.shape = (self.width,) if self.has_parts or not self.width else self.fields[0].shape
        self.mask_fields = [field for field in self.fields if field.path[:1] == (MASK_KEY,)]
        self.resolution = Resolution()

    @classmethod
    def of(
        cls, observations: gym.Space[Any], actions: gym.Space[Any], action_bins: Any = None
    ) -> "Spaces":
        types: list[str] = []
        described = {"observations": describe(observations, types), "element_types": types}
        return cls(json.dumps(described | describe_actions(actions, action_bins)))

    def flatten(self, obs: Any) -> tuple[Floats, tuple[int, ...]]:
        """The numbers of one observation or a batch, and the batch's shape."""
        stack = (self.frames,) if self.frames > 1 else ()
        array, shape = self.joined(obs), (*stack, *self.shape)
        if array.size == math.prod(shape) == 1 and array.ndim < len(shape):
            array = array.reshape(shape)
        batch = array.shape[: array.ndim - len(shape)]
        if array.shape != (*batch, *shape) or len(batch) > 1:
            why = f": the last {self.frames} together (`frame_stack`)" if stack else ""
            raise ValueError(
                f"the observation has shape {array.shape}, but its space has {shape}{why}"
            )
        return np.ascontiguousarray(array).reshape(-1), batch

    def flatten_one(self, obs: Any) -> Floats:
        """The numbers of what the environment gave."""
        flat = np.ascontiguousarray(self.joined(obs, ())).reshape(-1)
        self.check_resolution(obs)
        return flat

    def check_resolution(self, obs: Any, lane: int | None = None) -> None:
        """Of one observation, or of one in a batch."""
        if self.resolution.skips:
            self.resolution.skips -= 1
        else:
            parts = ((field.name, field.find(obs)) for field in self.fields if field.kind == "Box")
            self.resolution.check(
                (name, part if lane is None else part[lane]) for name, part in parts
            )

    def joined(self, obs: Any, batch: tuple[int, ...] | None = None) -> Floats:
        """One array, with the parts side by side. Axes before theirs are kept.

        Where those axes are known as `batch`, shapes are checked, and axes of length 1 may be
        missing or extra.
        """
        if not self.has_parts:
            array = as_numbers(self.fields[0].find(obs), np.float32, "observation")
            return array if batch is None else shaped(array, (*batch, *self.shape), self.fields[0])
        if isinstance(obs, list) and obs and isinstance(obs[0], Mapping) and batch is None:
            return np.stack([self.joined(one) for one in obs])
        parts = [as_numbers(field.find(obs), np.float32, field.name) for field in self.fields]
        pairs = list(zip(parts, self.fields, strict=True))
        if batch is None:
            # The parts cannot have more axes in common than the one with the fewest has.
            leads = (part.shape[: max(part.ndim - len(field.shape), 0)] for part, field in pairs)
            batch = min(leads, key=len)
        return np.concatenate(
            [
                shaped(part, (*batch, *field.shape), field).reshape(*batch, math.prod(field.shape))
                for part, field in pairs
            ],
            -1,
        )

    def mask_in(self, obs: Any, *, is_stack: bool = False) -> Any:
        """The `action_mask` entry of a `Dict` observation, or of each in a batch."""
        if not self.mask_fields:
            return None
        if isinstance(obs, list):
            return np.array([self.mask_in(one, is_stack=is_stack) for one in obs])
        parts = [np.asarray(field.find(obs)) for field in self.mask_fields]
        mask = parts[0] if len(parts) == 1 else np.concatenate(parts, -1)
        rank = len(self.mask_fields[0].shape)
        return mask.take(-1, -1 - rank) if is_stack and self.frames > 1 else mask

    def unflatten(self, flat: Floats) -> Any:
        """One observation, as the user's functions take it."""
        frames, start = flat.reshape(self.frames, -1), 0
        parts: dict[str, Any] = {}
        for field in self.fields:
            part = frames[:, start : (start := start + math.prod(field.shape))]
            part = part.reshape(-1, *field.shape)
            whole = part.astype(np.int64) if "Discrete" in field.kind else part
            one = whole[0].item() if field.kind == "Discrete" else whole[0]
            *outer, last = ("", *field.path)
            place = parts
            for key in outer:
                place = place.setdefault(key, {})
            place[last] = whole if self.frames > 1 else one
        return with_tuples(parts[""])

    def example(self) -> Floats:
        frame = np.concatenate([field.example() for field in self.fields])
        return np.tile(frame, self.frames).astype(np.float32)


def shaped(array: Floats, shape: tuple[int, ...], field: Field) -> Floats:
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise BadOutput(f"the {field.name} has shape {array.shape}, but its space has {shape}")
    return array.reshape(shape)


def describe(space: gym.Space[Any], types: list[str]) -> dict[str, Any]:
    """Also notes the type of each field."""
    if isinstance(space, gym.spaces.Tuple):
        return {"Parts": [(str(at), describe(part, types)) for at, part in enumerate(space)]}
    if isinstance(space, gym.spaces.Dict):
        if not all(isinstance(key, str) for key in space):
            raise BadOutput(f"the keys of a Dict space must be text, not {list(space)}")
        return {"Parts": [(key, describe(part, types)) for key, part in space.items()]}
    if is_text(space):
        types.append("str")
        return {"Bytes": {"shape": list(encode_text("").shape), "max": 1}}
    types.append(str(space.dtype))
    shape = list(space.shape or ())
    if isinstance(space, gym.spaces.Discrete):
        return {"Discrete": {"n": int(space.n), "start": int(space.start)}}
    if isinstance(space, gym.spaces.MultiDiscrete):
        pairs = zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True)
        sets = [{"n": n, "start": start} for n, start in pairs]
        return {"MultiDiscrete": {"shape": shape, "sets": sets}}
    if isinstance(space, gym.spaces.MultiBinary):
        return {"Bytes": {"shape": shape, "max": 1}}
    if not isinstance(space, gym.spaces.Box):
        raise BadOutput(
            "an observation must be made of Box, Discrete, MultiDiscrete, MultiBinary, Text, Dict "
            f"and Tuple spaces, not {space}"
        )
    low, high = np.array([space.low, space.high], float).clip(-FLOAT_MAX, FLOAT_MAX).reshape(2, -1)
    is_uniform = not low.any() and len(set(high.tolist())) == 1
    if space.dtype in (np.uint8, np.bool_) and (len(shape) > 1 or is_uniform):
        return {"Bytes": {"shape": shape, "max": int(high.max(initial=1))}}
    return {"Box": {"shape": shape, "low": low.tolist(), "high": high.tolist()}}


def fields_of(described: dict[str, Any], path: tuple[str, ...]) -> list[Field]:
    ((kind, facts),) = described.items()
    if kind != "Parts":
        return [Field(path, kind, facts)]
    return [field for name, part in facts for field in fields_of(part, (*path, name))]


def with_tuples(parts: Any) -> Any:
    if not isinstance(parts, dict):
        return parts
    inner = {key: with_tuples(part) for key, part in parts.items()}
    return tuple(inner.values()) if list(inner) == [*map(str, range(len(inner)))] else inner
