"""What a policy carries from one step of an episode to the next: frames, and its memory."""

from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qlambda import _native

if TYPE_CHECKING:
    from qlambda._policy import Policy

Floats = NDArray[np.float32]
# `[row, frame, number]` if frames are stacked, and then `[row, number]` if there is memory.
State = tuple[Floats, ...]


class Step(NamedTuple):
    action: Any
    state: State | None
    values: NDArray[np.float64] | None
    frames: Floats


def carried(
    state: State | None, episode_start: ArrayLike | None, frames: Floats, depth: int, width: int
) -> tuple[Floats, Floats]:
    """New stacks that end with `frames`, and a copy of the memories that go with them."""
    rows = len(frames)
    stacks = np.zeros((rows, depth, frames.shape[1]), np.float32)
    memory = np.zeros((rows, width), np.float32)
    parts = [stacks] * (depth > 1) + [memory] * (width > 0)
    if state is not None and parts:
        if not isinstance(state, tuple | list):
            raise ValueError("`state` must be the whole tuple that `predict` gave")
        if [np.shape(given) for given in state] != [part.shape for part in parts]:
            raise ValueError("`state` is from a batch of another size; pass None to begin anew")
        for part, given in zip(parts, state, strict=True):
            part[:] = given
    starts = np.full(rows, state is None)
    if episode_start is not None and parts:
        if np.size(episode_start) not in (1, rows):
            raise ValueError(f"`episode_start` must have one flag for each of {rows} observations")
        starts |= np.asarray(episode_start, np.bool_).reshape(-1)
        memory[starts] = 0
    _native.push_frames(stacks.reshape(rows, depth * frames.shape[1]), frames, starts.tolist())
    return stacks, memory


class Player:
    """Follows one episode, and holds the policy's memory or its stack of frames.

    `Policy.start` makes one. Start another for each episode.
    """

    def __init__(self, policy: "Policy") -> None:
        """Use `Policy.start`."""
        self._policy, self._last = policy, Step(None, None, None, np.zeros(0, np.float32))
        self._seen: Any = None

    def act(
        self, obs: Any, reward: SupportsFloat | None = None, mask: ArrayLike | None = None
    ) -> Any:
        """The best action that `mask` allows, after all that it has seen in this episode.

        `obs` is one observation as the environment gives it. `reward` is that of the last action,
        which only a policy with `observe_reward` needs.
        """
        given: Any = reward
        if np.size(given) != 1:
            raise ValueError("`reward` must be one number; a mask is given as `mask=`")
        step = self._policy._step(obs, self._last.state, None, True, mask, given)
        if len(step.frames) != 1:
            raise ValueError("a player follows one episode; `predict` takes a batch")
        self._last, self._seen = step, obs
        return step.action

    def override(self, action: Any) -> None:
        """Says that `action` was taken, and not the one that `act` last gave."""
        if self._last.values is None:
            raise ValueError("no action has been chosen in this episode")
        policy = self._policy._for_lists(self._seen) if self._policy._spaces.lists else self._policy
        native, numbers = policy._values, policy._numbers_of(action)
        if isinstance(native, _native.Policy) and native.state_width() and self._last.state:
            native.override_action(self._last.frames[0], self._last.state[-1][0], numbers)

    @property
    def q_values(self) -> NDArray[np.float64] | None:
        """The values behind its last action, or None before the first."""
        values = self._last.values
        if values is None:
            return None
        # A list has room for more candidates than it has.
        is_list = self._policy._spaces.actions.is_listed
        return self._policy._signed(values[np.isfinite(values)] if is_list else values)
