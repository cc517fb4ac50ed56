"""Gymnasium's spaces in the engine's terms, and observations as its flat arrays."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlambda._native import BadOutput


@dataclass(frozen=True)
class Spaces:
    """A discrete set is its size and its first number."""

    actions: tuple[int, int]
    states: tuple[int, int] | None = None
    shape: list[int] = field(default_factory=list)
    """That of what the environment gives."""
    low: list[float] = field(default_factory=list)
    high: list[float] = field(default_factory=list)
    largest_byte: int | None = None
    """For an array of bytes, in place of the bounds."""
    frames: int = 1
    """How many of those make an observation."""

    @classmethod
    def of(cls, observations: gym.Space[Any], actions: gym.Space[Any]) -> "Spaces":
        if isinstance(actions, gym.spaces.Box):
            raise BadOutput(
                f"the actions are continuous ({actions}), but value-based methods choose among "
                "discrete actions; wrap the environment so that its action space is Discrete"
            )
        if not isinstance(actions, gym.spaces.Discrete):
            raise BadOutput(f"the action space must be Discrete, not {actions}")
        choices = (int(actions.n), int(actions.start))
        if isinstance(observations, gym.spaces.Discrete):
            return cls(choices, (int(observations.n), int(observations.start)))
        if isinstance(observations, gym.spaces.Box):
            low, high = (b.astype(float).ravel() for b in (observations.low, observations.high))
            shape, is_uniform = list(observations.shape), not low.any() and np.ptp(high) == 0
            if observations.dtype in (np.uint8, np.bool_) and (len(shape) > 1 or is_uniform):
                return cls(choices, None, shape, largest_byte=int(high.max()))
            return cls(choices, None, shape, low.tolist(), high.tolist())
        raise BadOutput(
            f"the observation space must be Box or Discrete, not {observations}; "
            "gymnasium.wrappers.FlattenObservation makes it a Box"
        )

    @property
    def stacked_shape(self) -> tuple[int, ...]:
        return (self.frames, *self.shape) if self.frames > 1 else tuple(self.shape)

    def flatten(self, obs: ArrayLike) -> tuple[NDArray[np.float32], tuple[int, ...]]:
        """The numbers of one observation or a batch, and the batch's shape."""
        array, shape = as_numbers(obs, np.float32, "observation"), self.stacked_shape
        batch = array.shape[: array.ndim - len(shape)]
        if array.shape != (*batch, *shape) or len(batch) > 1:
            why = f": the last {self.frames} together (`frame_stack`)" if self.frames > 1 else ""
            raise ValueError(
                f"the observation has shape {array.shape}, but its space has {shape}{why}"
            )
        return np.ascontiguousarray(array).reshape(-1), batch

    def flatten_one(self, obs: ArrayLike) -> NDArray[np.float32]:
        """The numbers of what the environment gave."""
        array, shape = as_numbers(obs, np.float32, "observation"), tuple(self.shape)
        if array.shape != shape:
            raise ValueError(f"the observation has shape {array.shape}, but its space has {shape}")
        return np.ascontiguousarray(array).reshape(-1)

    def flatten_mask(
        self, mask: ArrayLike | None, batch: tuple[int, ...] = ()
    ) -> NDArray[np.bool_] | None:
        if mask is None:
            return None
        array, shape = as_mask(mask), (*batch, self.actions[0])
        if array.shape not in (shape, shape[-1:]):
            raise ValueError(f"the action mask has shape {array.shape}, but must have {shape}")
        return np.broadcast_to(array, shape).flatten()

    def unflatten(self, flat: NDArray[np.float32]) -> Any:
        """One observation, as the user's functions take it."""
        if self.states:
            return int(flat[0]) if self.frames == 1 else flat.astype(np.int64)
        return flat.reshape(self.stacked_shape)

    def example(self) -> NDArray[np.float32]:
        frame = np.zeros(self.shape).ravel() + (self.states[1] if self.states else 0)
        frame = np.clip(frame, self.low, self.high) if self.low else frame
        return np.tile(frame, self.frames).astype(np.float32)


def as_numbers(value: Any, dtype: type[np.generic], what: str) -> NDArray[Any]:
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError):
        raise BadOutput(f"the {what} is not an array of numbers: {value!r:.200}") from None


def as_mask(mask: Any) -> NDArray[Any]:
    if getattr(mask, "dtype", None) == np.bool_:
        return np.asarray(mask)
    numbers = as_numbers(mask, np.float64, "action mask")
    # A mask of 0 and -inf, meant for adding to values, would be read the wrong way round.
    if not {0.0, 1.0}.issuperset(numbers.ravel().tolist()):
        raise BadOutput(f"an action mask holds 1 for allowed and 0 for not, but this is {mask}")
    return numbers.astype(np.bool_)
