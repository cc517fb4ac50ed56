"""Gymnasium's vector environments, in each of their ways to begin the next episode."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from qlambda._batches import Batch, EnvBatch
from qlambda._native import BadOutput
from qlambda._spaces import Spaces

Vector = VectorEnv[Any, Any, Any]


def vector_batch(env: Vector, action_bins: int | None) -> Batch:
    # Its members can be seeded episode by episode, and are quicker without it.
    if type(env) is SyncVectorEnv:
        return EnvBatch(env.envs, action_bins)
    return VectorBatch(env, action_bins)


class VectorBatch(Batch):
    def __init__(self, env: Vector, action_bins: int | None) -> None:
        base = env.unwrapped
        members = base if isinstance(base, SyncVectorEnv | AsyncVectorEnv) else None
        spec = env.spec or (members.get_attr("spec")[0] if members is not None else None)
        spaces = Spaces.of(env.single_observation_space, env.single_action_space, action_bins)
        super().__init__(spaces, env.num_envs, spec, getattr(spec, "max_episode_steps", None))
        self.env, self.takes_seed_list = env, members is not None
        self.mask_method = find_mask_method(env)
        self.first_frames: tuple[Any, dict[str, Any]] = (None, {})

        # Metadata can be shared between environments, so the attribute is the better witness.
        mode = getattr(base, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self.mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        # Wrappers may keep state that a reset of only some members would upset.
        if self.mode != AutoresetMode.DISABLED and type(env) is not AsyncVectorEnv:
            self.restart_kind = "next-step" if self.mode == AutoresetMode.NEXT_STEP else "same-step"
        if self.mask_method and self.mode == AutoresetMode.SAME_STEP:
            raise BadOutput(
                "in SameStep mode `action_masks()` cannot give an episode's last mask; "
                'put the mask in info["action_mask"], or use another autoreset mode'
            )

    def reset(self, seeds: Sequence[int]) -> bool:
        seed: Any = list(seeds) if self.takes_seed_list else seeds[0]
        return self.put(range(self.lanes), *self.env.reset(seed=seed))

    def restart(self, seeds: Sequence[int | None], lanes: Sequence[int]) -> bool:
        if self.restart_kind == "same-step":
            return self.put(lanes, *self.first_frames)
        seed: Any = list(seeds) if self.takes_seed_list else None
        options = {"reset_mask": np.array([seed is not None for seed in seeds])}
        return self.put(lanes, *self.env.reset(seed=seed, options=options))

    def step(self, actions: Sequence[int]) -> bool:
        chosen = np.array(self.spaces.actions.decode(actions))
        obs, rewards, terminated, truncated, info = self.env.step(chosen)
        self.results[:, 0], self.results[:, 1], self.results[:, 2] = rewards, terminated, truncated
        ended = np.logical_or(terminated, truncated)
        self.put(range(self.lanes), obs, info, ended)
        if self.mode == AutoresetMode.SAME_STEP and ended.any():
            if "final_obs" not in info:
                raise BadOutput('in SameStep mode an ending needs info["final_obs"]')
            self.first_frames = obs, info
            for lane in np.flatnonzero(ended).tolist():
                last, mask = info["final_obs"][lane], mask_in(info.get("final_info", {}), lane)
                self.put_observation(lane, last)
                self.put_mask(lane, self.spaces.mask_in(last) if mask is None else mask, ended=True)
        return self.masked

    def put(self, lanes: Sequence[int], obs: Any, info: dict[str, Any], ended: Any = None) -> bool:
        numbers = self.spaces.joined(obs)
        if numbers.shape != self.observations.shape:
            found, shape = numbers.shape, self.observations.shape
            raise BadOutput(f"the observations have shape {found}, but their space has {shape}")
        rows: Any = slice(None) if len(lanes) == self.lanes else lanes
        self.observations[rows] = numbers[rows]
        masks = None if "action_mask" in info else self.spaces.mask_in(obs)
        if masks is None and self.mask_method and "action_mask" not in info:
            masks = self.mask_method()
        if self.masked or masks is not None or "action_mask" in info:
            for lane in lanes:
                mask = mask_in(info, lane) if masks is None else masks[lane]
                self.put_mask(lane, mask, ended=ended is not None and bool(ended[lane]))
        return self.masked


def mask_in(info: dict[str, Any], lane: int) -> Any:
    present = "action_mask" in info and ("_action_mask" not in info or info["_action_mask"][lane])
    return info["action_mask"][lane] if present else None


def find_mask_method(env: Vector) -> Callable[[], Any] | None:
    base = env.unwrapped
    method: Callable[[], Any] | None = getattr(env, "action_masks", None)
    if method is None and isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        # Asking a worker for an attribute that it lacks would end it.
        present = all(base.call("has_wrapper_attr", "action_masks"))
        return (lambda: base.call("action_masks")) if present else None
    return method or getattr(base, "action_masks", None)
