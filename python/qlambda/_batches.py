"""Steps Gymnasium's environments, and copies their output into arrays that the engine reads."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda._models import played_model
from qlambda._native import BadOutput, Mdp
from qlambda._spaces import Spaces

Env = gym.Env[Any, Any]
# One lane's observation, mask and results, and whether there are masks.
Row = tuple[Any, ...]


class Demand(NamedTuple):
    """What the engine wants of a new batch."""

    lanes: int
    threads: int
    thread_limit: int | None
    action_bins: int | None
    renders: bool = False


class Batch:
    """The arrays, one row for each environment.

    `reset`, `restart` and `step` fill them, and return whether there are masks.
    """

    restart_kind = "seeded"
    steps_between_seeds = 0
    steps_on_its_own = False
    """Whether it takes its actions through `send`."""

    def __init__(self, spaces: Spaces, lanes: int, spec: Any, time_limit: int | None) -> None:
        self.spaces, self.lanes, self.max_episode_steps = spaces, lanes, time_limit
        self.reward_threshold = getattr(spec, "reward_threshold", None)
        self.shape = spaces.shape
        self.observations = np.zeros((lanes, *self.shape), np.float32)
        self.masks = np.ones((lanes, spaces.actions.count), np.bool_)
        self.results = np.zeros((lanes, 4))
        self.defaults: dict[str, Any] = {}
        self.masked = False

    @property
    def parallel_lanes(self) -> int:
        return 1

    def row(self, lane: int) -> Row:
        arrays = self.observations, self.masks, self.results
        return *(array[lane].copy() for array in arrays), self.masked

    def put_row(self, lane: int, row: Row) -> None:
        self.observations[lane], self.masks[lane], self.results[lane], masked = row
        self.masked |= masked

    def put_observation(self, lane: int, obs: Any) -> None:
        # Assignment alone would broadcast a wrong shape.
        if getattr(obs, "shape", None) != self.shape and not (type(obs) is int and not self.shape):
            obs = self.spaces.flatten_one(obs).reshape(self.shape)
        self.observations[lane] = obs

    def put_mask(self, lane: int, mask: Any, *, ended: bool) -> None:
        if mask is not None:
            self.masks[lane], self.masked = self.spaces.actions.masks(mask), True
        elif self.masked and not ended:
            raise BadOutput('info["action_mask"] is missing, but earlier steps had one')
        else:
            self.masks[lane] = True

    def render(self) -> NDArray[np.uint8] | None:
        return None

    def model(self) -> Mdp | None:
        return None


class EnvBatch(Batch):
    """Single environments, stepped one after the other."""

    def __init__(self, envs: Sequence[Env], action_bins: int | None) -> None:
        first = envs[0]
        spaces = Spaces.of(first.observation_space, first.action_space, action_bins)
        limit = wrapper_attribute(first, "_max_episode_steps")
        super().__init__(spaces, len(envs), first.spec, limit)
        self.envs = envs
        self.mask_methods: list[Callable[[], Any] | None] = [
            wrapper_attribute(env, "action_masks") for env in envs
        ]

    def reset(self, seeds: Sequence[int | None]) -> bool:
        for lane, seed in enumerate(seeds):
            if seed is not None:
                output = self.envs[lane].reset(seed=seed)
                if not (isinstance(output, tuple) and len(output) == 2):
                    raise BadOutput("`reset` must return (observation, info)")
                self.put(lane, *output, ended=False)
        return self.masked

    def restart(self, seeds: Sequence[int | None], lanes: Sequence[int]) -> bool:
        return self.reset(seeds)

    def step(self, actions: Sequence[int]) -> bool:
        table = self.spaces.actions.table
        for lane, action in enumerate(actions):
            output = self.envs[lane].step(action if table is None else table[action].copy())
            try:
                obs, reward, terminated, truncated, info = output
                self.results[lane] = reward, bool(terminated), bool(truncated), 0
            except (TypeError, ValueError):
                raise BadOutput(
                    "`step` must return (observation, reward, terminated, truncated, info) "
                    f"with a single number for the reward and each flag, not {output!r:.200}"
                ) from None
            self.put(lane, obs, info, ended=terminated or truncated)
        return self.masked

    def put(self, lane: int, obs: Any, info: dict[str, Any], *, ended: bool) -> None:
        self.put_observation(lane, obs)
        mask, method = info.get("action_mask") if info else None, self.mask_methods[lane]
        if mask is None and self.spaces.mask_fields:
            mask = self.spaces.mask_in(obs)
        if mask is None and method is not None:
            mask = method()
        if mask is not None or self.masked:
            self.put_mask(lane, mask, ended=ended)

    def render(self) -> NDArray[np.uint8] | None:
        if self.envs[0].render_mode != "rgb_array":
            return None
        try:
            picture = np.asarray(self.envs[0].render())
        except gym.error.DependencyNotInstalled as error:
            raise BadOutput(f"cannot draw the environment: {error}") from None
        if picture.ndim != 3 or picture.shape[2] not in (3, 4) or picture.size == 0:
            raise BadOutput(f"`render` must give rows of RGB pixels, not the shape {picture.shape}")
        scale = 255 if picture.dtype.kind == "f" and picture.max() <= 1 else 1
        return np.ascontiguousarray(np.clip(picture[..., :3] * scale, 0, 255), np.uint8)

    def model(self) -> Mdp | None:
        return played_model(self.envs[0])


def wrapper_attribute(env: Env, name: str) -> Any:
    try:
        return env.get_wrapper_attr(name)
    except AttributeError:
        return None
