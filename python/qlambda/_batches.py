"""Steps Gymnasium's environments, and copies their output into arrays that the engine reads."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qlambda._masks import read_masks
from qlambda._models import played_model
from qlambda._native import BadOutput, Mdp
from qlambda._spaces import Shaping, Spaces
from qlambda._values import as_duration

Env = gym.Env[Any, Any]
# One lane's observation, mask, results and durations, and whether there are masks.
Row = tuple[Any, ...]


class Demand(NamedTuple):
    """What the engine wants of a new batch."""

    lanes: int
    threads: int
    thread_limit: int | None
    shaping: Shaping
    renders: bool = False
    processes: int | None = None


class Batch:
    """The arrays, one row for each environment.

    `reset`, `restart` and `step` fill them, and return whether there are masks.
    """

    restart_kind = "seeded"
    steps_between_seeds = 0
    steps_on_its_own = False
    """Whether it takes its actions through `send`."""

    def __init__(
        self,
        spaces: Spaces,
        lanes: int,
        spec: Any,
        time_limit: int | None,
        duration_key: str | None = None,
    ) -> None:
        self.spaces, self.lanes, self.max_episode_steps = spaces, lanes, time_limit
        self.reward_threshold = getattr(spec, "reward_threshold", None)
        self.shape = spaces.shape
        self.observations = np.zeros((lanes, *self.shape), np.float32)
        self.masks = np.ones((lanes, spaces.actions.count), np.bool_)
        self.results = np.zeros((lanes, 4))
        self.duration_key = duration_key
        self.durations = np.zeros((lanes, 0 if duration_key is None else 1))
        self.defaults: dict[str, Any] = {}
        self.masked = False
        self.has_begun = False

    @property
    def parallel_lanes(self) -> int:
        return 1

    def rows(self) -> list[Row]:
        arrays = (
            self.observations.copy(),
            self.masks.copy(),
            self.results.copy(),
            self.durations.copy(),
        )
        return [(*row, self.masked) for row in zip(*arrays, strict=True)]

    def put_rows(self, rows: Mapping[int, Row]) -> bool:
        for lane, row in rows.items():
            self.observations[lane], self.masks[lane], self.results[lane] = row[:3]
            self.durations[lane], masked = row[3:]
            self.masked |= masked
        return self.masked

    def put_observation(self, lane: int, obs: Any) -> None:
        resolution = self.spaces.resolution
        # Assignment alone would broadcast a wrong shape.
        if resolution.skips and (
            getattr(obs, "shape", None) == self.shape or (type(obs) is int and not self.shape)
        ):
            resolution.skips -= 1
            self.observations[lane] = obs
        else:
            self.observations[lane] = self.spaces.flatten_one(obs).reshape(self.shape)

    def put_mask(self, lane: int, mask: Any, *, ended: bool) -> None:
        if mask is not None:
            actions = self.spaces.actions
            rows = self.spaces.offered(self.observations[lane]).sum() if actions.is_listed else 0
            self.masks[lane], self.masked = read_masks(actions, mask, (), rows), True
        elif self.masked and not ended:
            raise BadOutput('info["action_mask"] is missing, but earlier steps had one')
        else:
            self.masks[lane] = True

    def put_duration(self, lane: int, duration: Any) -> None:
        if duration is None:
            raise BadOutput(
                f'the duration is missing: the step\'s info has no "{self.duration_key}"'
            )
        self.durations[lane] = as_duration(duration)

    def render(self) -> NDArray[np.uint8] | None:
        return None

    def model(self) -> Mdp | None:
        return None


class EnvBatch(Batch):
    """Single environments, stepped one after the other."""

    def __init__(self, envs: Sequence[Env], shaping: Shaping, lanes: int = 0) -> None:
        first = envs[0]
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(first, name, None), gym.Space):
                raise BadOutput(f"the environment's `{name}` must be one of `gymnasium.spaces`")
        self.envs = envs
        self.mask_owners = [layer_with(env, "action_masks") for env in envs]
        self.spaces = Spaces.of(first.observation_space, first.action_space)
        spaces = self.spaces.shaped(shaping, lambda: self.find_mask(0, *self.begin(0, 0)))
        limit = getattr(layer_with(first, "_max_episode_steps"), "_max_episode_steps", None)
        super().__init__(spaces, lanes or len(envs), first.spec, limit, shaping.get("duration"))

    def reset(self, seeds: Sequence[int | None]) -> bool:
        self.has_begun = True
        for lane, seed in enumerate(seeds):
            if seed is not None:
                self.put(lane, *self.begin(lane, seed), ended=False)
        return self.masked

    def begin(self, lane: int, seed: int) -> tuple[Any, Any]:
        try:
            output = self.envs[lane].reset(seed=seed)
        except TypeError as error:
            if not re.search(r"(reset|<lambda>)\(\) .*'(seed|options)'", str(error)):
                raise
            form = "reset(self, *, seed=None, options=None)"
            raise BadOutput(f"{error}; define it as `{form}`") from None
        is_pair = isinstance(output, tuple | list) and len(output) == 2
        if not is_pair or is_number(output[1]):
            raise BadOutput(f"`reset` must return (observation, info), not {output!r:.200}")
        return output[0], output[1]

    def restart(self, seeds: Sequence[int | None], lanes: Sequence[int]) -> bool:
        return self.reset(seeds)

    def step(self, actions: Sequence[Any]) -> bool:
        decode = self.spaces.actions.decode if self.spaces.actions.grid else None
        for lane, action in enumerate(actions):
            if action is None:
                continue
            output = self.envs[lane].step(action if decode is None else decode(action))
            try:
                obs, reward, terminated, truncated, info = output
                if ended := bool(terminated or truncated):
                    self.results[lane] = reward, as_flag(terminated), as_flag(truncated), 0
                else:
                    self.results[lane] = reward, 0, 0, 0
            except (TypeError, ValueError):
                obs, self.results[lane], info = loose_step(output)
                ended = bool(self.results[lane, 1:].any())
            self.put(lane, obs, info, ended=ended)
            if (key := self.duration_key) is not None:
                self.put_duration(lane, info.get(key) if isinstance(info, Mapping) else None)
        return self.masked

    def put(self, lane: int, obs: Any, info: Any, *, ended: bool) -> None:
        self.put_observation(lane, obs)
        mask = self.find_mask(lane, obs, info)
        if mask is not None or self.masked:
            self.put_mask(lane, mask, ended=ended)

    def find_mask(self, lane: int, obs: Any, info: Any) -> Any:
        try:
            mask = info.get("action_mask")
        except AttributeError:
            # Nothing is needed of an info that is no mapping, but a number is something misplaced.
            if is_number(info):
                raise BadOutput(f"`info` comes last, and must be a dict, not {info!r}") from None
            mask = None
        if mask is None and self.spaces.mask_fields:
            mask = self.spaces.mask_in(obs)
        if mask is None and (owner := self.mask_owners[lane]) is not None:
            mask = called(owner.action_masks)
        return mask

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


def loose_step(output: Any) -> tuple[Any, tuple[float, bool, bool, int], Any]:
    """Reads a step whose reward is wrapped in an array or a list, and names any other fault."""
    try:
        obs, reward, terminated, truncated, info = output
        return (
            obs,
            (float(np.asarray(reward).item()), as_flag(terminated), as_flag(truncated), 0),
            info,
        )
    except (TypeError, ValueError):
        raise BadOutput(
            "`step` must return (observation, reward, terminated, truncated, info), with a single "
            f"number for the reward and True or False for each flag, not {output!r:.200}"
        ) from None


def as_flag(value: Any) -> bool:
    """Text or a fraction in a flag's place is more likely something else out of order."""
    if value and value != 1:
        raise ValueError
    return bool(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.generic) and not isinstance(value, str)


def called(mask: Any) -> Any:
    """`action_masks` is meant to be a method, but an attribute or a property says the same."""
    return mask() if callable(mask) else mask


def layer_with(env: Any, name: str) -> Any:
    """The outermost wrapper, or the environment, that has an attribute. No property is run."""
    while not hasattr(type(env), name) and not hasattr(env, name):
        if not isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
            return None
        env = env.env
    return env
