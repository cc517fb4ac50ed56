"""Gymnasium's vector environments, in each of their ways to begin the next episode."""

import inspect
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from qlambda._batches import Batch, EnvBatch, called, layer_with
from qlambda._native import BadOutput
from qlambda._sharing import may_share, require_own_back_ends
from qlambda._spaces import Shaping, Spaces

Vector = VectorEnv[Any, Any, Any]
# The members of each `AsyncVectorEnv` whose last step ended an episode.
ENDED: weakref.WeakKeyDictionary[Vector, set[int]] = weakref.WeakKeyDictionary()


def vector_batch(env: Vector, shaping: Shaping) -> Batch:
    base = env.unwrapped
    if isinstance(base, SyncVectorEnv) and base.num_envs > 1 and may_share(base.envs[0]):
        try:
            pair = EnvBatch([base.envs[0], base.envs[-1]], shaping)
        except BadOutput:
            # It may be the vector's wrappers that make spaces which can be used.
            pass
        else:
            require_own_back_ends(pair)
    # Its members can be seeded episode by episode, and are quicker without it.
    if type(env) is SyncVectorEnv:
        return EnvBatch(env.envs, shaping)
    return VectorBatch(env, shaping)


class VectorBatch(Batch):
    def __init__(self, env: Vector, shaping: Shaping) -> None:
        base = env.unwrapped
        members = base if isinstance(base, SyncVectorEnv | AsyncVectorEnv) else None
        self.workers = base if isinstance(base, AsyncVectorEnv) else None
        self.is_in_call = False
        self.revive()
        # A member's whole `spec` may hold a function, which its process could not send.
        limit = getattr(env.spec, "max_episode_steps", None)
        if members is not None and all_have(members, "_max_episode_steps"):
            limit = max(members.get_attr("_max_episode_steps"), key=lambda steps: steps or 0)
        spaces = Spaces.of(env.single_observation_space, env.single_action_space)
        if self.workers and self.workers.shared_memory and any(f.is_text for f in spaces.fields):
            raise BadOutput(
                "an AsyncVectorEnv does not pass strings on through shared memory; "
                "make it with shared_memory=False"
            )
        self.env, self.takes_seed_list = env, members is not None
        self.mask_method = find_mask_method(env)
        spaces = spaces.shaped(shaping, partial(self.first_mask, spaces))
        super().__init__(spaces, env.num_envs, env.spec, limit, shaping.get("duration"))
        self.first_frames: tuple[Any, Any] = (None, {})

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

    def first_mask(self, spaces: Spaces) -> Any:
        obs, info = self.call(self.env.reset, seed=0)
        if (mask := entry(info, 0, "action_mask")) is not None:
            return mask
        masks = spaces.mask_in(obs)
        masks = self.call(self.mask_method) if masks is None and self.mask_method else masks
        return None if masks is None else masks[0]

    def reset(self, seeds: Sequence[int]) -> bool:
        self.revive()
        seed: Any = list(seeds) if self.takes_seed_list else seeds[0]
        self.spend_autoresets(range(self.lanes))
        self.results[:] = 0
        return self.put(range(self.lanes), *self.call(self.env.reset, seed=seed))

    def restart(self, seeds: Sequence[int | None], lanes: Sequence[int]) -> bool:
        if self.restart_kind == "same-step":
            return self.put(lanes, *self.first_frames)
        seed: Any = list(seeds) if self.takes_seed_list else None
        options = {"reset_mask": np.array([seed is not None for seed in seeds])}
        self.spend_autoresets(lanes)
        return self.put(lanes, *self.call(self.env.reset, seed=seed, options=options))

    def step(self, actions: Sequence[Any]) -> bool:
        chosen = self.spaces.actions.decode(np.array(actions))
        # Such a lane spends this step on a reset, which takes no time.
        is_idle = self.results[:, 1:3].any(1) & (self.restart_kind == "next-step")
        obs, *results, info = self.call(self.env.step, chosen)
        try:
            self.results[:, :3] = np.array(results).reshape(3, self.lanes).T
        except ValueError:
            raise BadOutput(
                "`step` must return (observations, rewards, terminations, truncations, infos), "
                f"with {self.lanes} numbers in each of the middle three, not {results!r:.200}"
            ) from None
        ended = np.asarray(self.results[:, 1:3].any(1))
        if self.workers and not self.workers.shared_memory and self.mode == AutoresetMode.NEXT_STEP:
            ENDED[self.workers] = set(np.flatnonzero(ended).tolist())
        self.put(range(self.lanes), obs, info, ended)
        for lane in np.flatnonzero(~is_idle).tolist() if self.duration_key else ():
            is_final = self.mode == AutoresetMode.SAME_STEP and ended[lane]
            keys = ["final_info"] * bool(is_final) + [self.duration_key or ""]
            self.put_duration(lane, entry(info, lane, *keys))
        if self.mode == AutoresetMode.SAME_STEP and ended.any():
            self.first_frames = obs, info
            for lane in np.flatnonzero(ended).tolist():
                if (last := entry(info, lane, "final_obs")) is None:
                    raise BadOutput('in SameStep mode an ending needs info["final_obs"]')
                mask = entry(info, lane, "final_info", "action_mask")
                self.put_observation(lane, last)
                self.put_mask(lane, self.spaces.mask_in(last) if mask is None else mask, ended=True)
        return self.masked

    def put(self, lanes: Sequence[int], obs: Any, info: Any, ended: Any = None) -> bool:
        rows: Any = slice(None) if len(lanes) == self.lanes else lanes
        self.observations[rows] = self.spaces.joined(obs, (self.lanes,))[rows]
        self.spaces.check_resolution(obs, lanes[self.spaces.resolution.samples % len(lanes)])
        infos = info if isinstance(info, list | tuple) else [info or ()]
        is_in_info = any("action_mask" in info for info in infos)
        masks = None if is_in_info else self.spaces.mask_in(obs)
        if masks is None and self.mask_method and not is_in_info:
            masks = self.call(self.mask_method)
        if self.masked or masks is not None or is_in_info:
            for lane in lanes:
                mask = entry(info, lane, "action_mask") if masks is None else masks[lane]
                self.put_mask(lane, mask, ended=ended is not None and bool(ended[lane]))
        return self.masked

    def call(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Leaves a mark if the call is cut short, since answers may then be left half read."""
        self.is_in_call = True
        result = method(*args, **options)
        self.is_in_call = False
        return result

    def spend_autoresets(self, lanes: Sequence[int]) -> None:
        """Without shared memory, a worker that is reset still spends its next step on a reset."""
        if self.workers and (due := ENDED.get(self.workers)):
            for lane in due.intersection(lanes):
                self.workers.parent_pipes[lane].send(("step", None))
                _, has_worked = self.call(self.workers.parent_pipes[lane].recv)
                due.remove(lane)
                if not has_worked:
                    self.is_in_call = True
                    raise self.workers.error_queue.get()[2]

    def revive(self) -> None:
        """An exception or a signal ends a worker of an `AsyncVectorEnv`, so all are made anew."""
        if (base := self.workers) is None or base.closed:
            return
        is_whole = all(base.parent_pipes) and all(process.is_alive() for process in base.processes)
        if is_whole and not self.is_in_call:
            return
        for process in base.processes:
            process.kill()
            process.join()
        ENDED.pop(base, None)
        names = list(inspect.signature(AsyncVectorEnv).parameters)
        AsyncVectorEnv.__init__(base, **{name: getattr(base, name) for name in names})
        self.is_in_call = False
        warnings.warn(
            "the AsyncVectorEnv's workers were started again, without anything that `set_attr` "
            "or `call` had changed in them",
            RuntimeWarning,
            stacklevel=2,
        )


def entry(info: Any, lane: int, *keys: str) -> Any:
    """One lane's entry, or None, from a mapping of arrays or from a list of mappings."""
    is_list = isinstance(info, list | tuple)
    found = info[lane] if is_list else info
    for key in keys:
        if not isinstance(found, Mapping) or key not in found:
            return None
        if not is_list and f"_{key}" in found and not found[f"_{key}"][lane]:
            return None
        found = found[key]
    if isinstance(found, Mapping) and not is_list:
        return {key: entry(found, lane, key) for key in found if not key.startswith("_")}
    return found if is_list else found[lane]


def all_have(members: Any, name: str) -> bool:
    """Asking a worker for an attribute that it lacks would end it."""
    return all(members.call("has_wrapper_attr", name))


def find_mask_method(env: Vector) -> Callable[[], Any] | None:
    base = env.unwrapped
    if (owner := layer_with(env, "action_masks")) is not None:
        return lambda: called(owner.action_masks)
    if isinstance(base, SyncVectorEnv):
        owners = [layer_with(member, "action_masks") for member in base.envs]
        return None if None in owners else lambda: [called(owner.action_masks) for owner in owners]
    if isinstance(base, AsyncVectorEnv) and all_have(base, "action_masks"):
        return lambda: base.call("action_masks")
    return None
