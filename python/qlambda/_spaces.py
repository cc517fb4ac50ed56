"""Gymnasium's spaces in the engine's terms."""

import json
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda._actions import MAX_LEVELS, Actions, describe_actions
from qlambda._masks import names_combinations
from qlambda._native import BadOutput, shaped
from qlambda._observations import Field, Floats, Observations
from qlambda._resolution import Resolution
from qlambda._text import encode_text, is_text
from qlambda._values import FLOAT_MAX

MASK_KEY = "action_mask"
# The settings that an environment must know, by their names.
Shaping = dict[str, Any]
SHAPING_KEYS = ("action_bins", "action_head", "candidates", "max_rows", "duration")


class Spaces(Observations):
    """Reads the JSON of the engine's `Spaces`."""

    def __init__(self, text: str) -> None:
        self.json, described = text, json.loads(text)
        stack = described["observations"].get("Stack", {})
        super().__init__(stack.get("of", described["observations"]), described["element_types"])
        self.actions = Actions(self, described)
        self.frames: int = stack.get("frames", 1)
        self.mask_fields = [field for field in self.fields if field.path[:1] == (MASK_KEY,)]
        picked = described.get("candidates", {}).get("field")
        self.candidates = None if picked is None else self.fields[picked]
        self.lists = [f for f in self.fields if f.kind == "Sequence" or f is self.candidates]
        self.capacities = [field.facts.get("capacity", field.shape[0]) for field in self.lists]
        self.resolution = Resolution()

    @classmethod
    def of(cls, observations: gym.Space[Any], actions: gym.Space[Any]) -> "Spaces":
        """An environment's own, which only the engine can use until they are `shaped`."""
        types: list[str] = []
        described = {"observations": describe(observations, types), "element_types": types}
        return cls(json.dumps(described | describe_actions(actions)))

    def shaped(self, shaping: Shaping, first_mask: Callable[[], Any] = lambda: None) -> "Spaces":
        """As an agent takes them. `first_mask` is only called if its form decides anything."""
        spaces = Spaces(shaped(self, shaping, False))
        combinations = math.prod(spaces.actions.sizes)
        if (
            spaces.actions.is_factored
            and "action_head" not in shaping
            and combinations <= MAX_LEVELS
        ):
            mask = first_mask()
            if mask is not None and names_combinations(spaces.actions, mask):
                return Spaces(shaped(self, shaping, True))
        return spaces

    def capacities_for(self, obs: Any) -> list[int]:
        """The room that each of `lists` needs for one observation or a batch."""
        if self.is_list_of_dicts(obs):
            return [max(rooms) for rooms in zip(*map(self.capacities_for, obs), strict=True)]

        def needed(field: Field, room: int) -> int:
            if field.kind != "Sequence":
                return int((0, *field.numbers(obs).shape)[-len(field.shape) :][0]) or room
            if field is self.candidates and self.mask_fields:
                return int((room, *np.shape(self.mask_in(obs)))[-1])
            length = max(map(len, field.lists(obs)[0]), default=0)
            # Room to spare lets lists of about this length share one copy.
            return (
                room if length <= room else max(length, min(1 << length.bit_length(), MAX_LEVELS))
            )

        return list(map(needed, self.lists, self.capacities))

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

    def candidate_counts(self, obs: Any) -> Any:
        """The rows of a `Sequence` of candidates, or of each in a batch; otherwise 0."""
        if not self.candidates or self.candidates.kind != "Sequence":
            return 0
        if self.is_list_of_dicts(obs):
            return np.array(list(map(self.candidate_counts, obs)))
        lists, batch = self.candidates.lists(obs)
        return np.reshape(list(map(len, lists)), batch)

    def offered(self, flat: Floats) -> NDArray[np.bool_]:
        """Of flat observations, the actions that are no absent candidates."""
        listed = self.actions.candidates
        if not listed or listed["is_array"]:
            return np.ones(self.actions.count, np.bool_)
        return np.arange(self.actions.count) < flat[..., listed["start"], None]

    def filled_rows(self, flat: Floats) -> NDArray[np.bool_] | None:
        """For an array of candidates, the rows of flat observations that are not all zeros."""
        listed = self.actions.candidates
        if not listed or not listed["is_array"]:
            return None
        rows = flat.reshape(-1, self.width)[:, listed["start"] :]
        rows = rows[:, : self.actions.count * listed["width"]].reshape(-1, listed["width"])
        return np.asarray(rows.any(1))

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
            if field.kind == "Sequence":
                part = part[:, 1:].reshape(1, -1, *field.row.shape)[:, : int(part[0, 0])]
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


def describe(space: gym.Space[Any], types: list[str]) -> dict[str, Any]:
    """Also notes the type of each field."""
    if isinstance(space, gym.spaces.Tuple):
        return {"Parts": [(str(at), describe(part, types)) for at, part in enumerate(space)]}
    if isinstance(space, gym.spaces.Dict):
        if not all(isinstance(key, str) for key in space):
            raise BadOutput(f"the keys of a Dict space must be text, not {list(space)}")
        return {"Parts": [(key, describe(part, types)) for key, part in space.items()]}
    if isinstance(space, gym.spaces.Sequence):
        inner: list[str] = []
        row = describe(space.feature_space, inner)
        if "str" in inner:
            raise BadOutput("the rows of a Sequence cannot hold text")
        types.append(inner[0] if len(inner) == 1 else "float32")
        return {"Sequence": {"capacity": 0, "of": row}}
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
            "an observation must be made of Box, Discrete, MultiDiscrete, MultiBinary, Text, "
            f"Sequence, Dict and Tuple spaces, not {space}"
        )
    low, high = np.array([space.low, space.high], float).clip(-FLOAT_MAX, FLOAT_MAX).reshape(2, -1)
    is_uniform = not low.any() and len(set(high.tolist())) == 1
    if space.dtype in (np.uint8, np.bool_) and (len(shape) > 1 or is_uniform):
        return {"Bytes": {"shape": shape, "max": int(high.max(initial=1))}}
    return {"Box": {"shape": shape, "low": low.tolist(), "high": high.tolist()}}


def with_tuples(parts: Any) -> Any:
    if not isinstance(parts, dict):
        return parts
    inner = {key: with_tuples(part) for key, part in parts.items()}
    return tuple(inner.values()) if list(inner) == [*map(str, range(len(inner)))] else inner
