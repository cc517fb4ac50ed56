"""Atari games under the standard protocol, through ale-py's vector environment."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

from qlambda._batches import Batch
from qlambda._native import BadOutput
from qlambda._spaces import Spaces

# What `env_args` can change. Sticky actions and the set of actions follow the id.
PROTOCOL: dict[str, Any] = {
    "frameskip": 4,
    "maxpool": True,
    "img_height": 84,
    "img_width": 84,
    "grayscale": True,
    "repeat_action_probability": 0.25,
    "full_action_space": False,
    "max_num_frames_per_episode": 108_000,
    "noop_max": 0,
    "use_fire_reset": False,
    "life_loss_info": False,
}
ELSEWHERE = {
    "stack_num": "the setting `frame_stack`",
    "reward_clipping": "the setting `clip_rewards`",
    "episodic_life": "`life_loss_info`, which lets the game go on",
    "num_envs": "the setting `n_envs`",
    "num_threads": "the setting `threads`",
}
MAX_SIDE = 1024
# The most idle frames before a game, in the protocol that has no sticky actions.
NOOP_MAX = 30


def is_screen_game(spec: EnvSpec | None, args: Mapping[str, Any]) -> bool:
    if spec is None or spec.entry_point != "ale_py.env:AtariEnv":
        return False
    return bool({**spec.kwargs, **args}.get("obs_type") != "ram")


def options(spec: EnvSpec, args: Mapping[str, Any]) -> dict[str, Any]:
    kept = ("repeat_action_probability", "full_action_space")
    chosen = PROTOCOL | {key: spec.kwargs[key] for key in kept if key in spec.kwargs}
    for key, value in args.items():
        if key in ELSEWHERE:
            raise BadOutput(f"{spec.id} takes no `{key}`; use {ELSEWHERE[key]}")
        if key not in (*PROTOCOL, "max_episode_steps"):
            known = ", ".join([*PROTOCOL, "max_episode_steps"])
            raise BadOutput(f"{spec.id} has no argument `{key}`; it takes {known}")
        chosen[key] = checked(key, value)
    if chosen["repeat_action_probability"] == 0 and "noop_max" not in args:
        # Nothing else is random, so every seed would give the same game.
        chosen["noop_max"] = NOOP_MAX
    if "max_episode_steps" in chosen:
        frames = chosen.pop("max_episode_steps") * chosen["frameskip"]
        chosen["max_num_frames_per_episode"] = min(frames, 2**30)
    return chosen


def checked(key: str, value: Any) -> Any:
    """The emulator crashes or hangs on some values, so none is passed on unseen."""
    usual = PROTOCOL.get(key, 1)
    if isinstance(usual, bool):
        is_good, wanted = isinstance(value, bool), "true or false"
    elif isinstance(usual, float):
        is_good, wanted = type(value) in (int, float) and 0 <= value <= 1, "from 0 to 1"
    else:
        least, most = min(usual, 1), 2**30 if key.startswith("max_") else MAX_SIDE
        is_good = type(value) is int and least <= value <= most
        wanted = f"a whole number from {least} to {most}"
    if not is_good:
        raise BadOutput(f"`{key}` must be {wanted}, not {value!r:.100}")
    return value


class AtariBatch(Batch):
    """Emulators on threads of their own. They give single frames and whole rewards."""

    steps_on_its_own = True
    # A seeded reset loads the game again, which costs as much as 250 steps.
    steps_between_seeds = 4_000

    def __init__(self, spec: EnvSpec, args: Mapping[str, Any], lanes: int, threads: int) -> None:
        from ale_py.vector_env import AtariVectorEnv

        chosen, self.threads = options(spec, args), min(lanes, threads)
        # The emulator would report a lost life as the end of a game.
        self.reports_lives = chosen.pop("life_loss_info")
        self.make: Callable[[], Any] = partial(
            AtariVectorEnv,
            spec.kwargs["game"],
            lanes,
            num_threads=self.threads,
            stack_num=1,
            reward_clipping=False,
            **chosen,
        )
        self.env: Any = self.make()
        colours = () if chosen["grayscale"] else (3,)
        frame = Box(0, 255, (chosen["img_height"], chosen["img_width"], *colours), np.uint8)
        spaces = Spaces.of(frame, self.env.single_action_space)
        limit = -(-chosen["max_num_frames_per_episode"] // chosen["frameskip"])
        super().__init__(spaces, lanes, spec, limit)
        self.defaults = {"frame_stack": 4, "clip_rewards": True, "overlap": True}
        self.lives, self.is_stepping = np.zeros(lanes, np.int32), False

    @property
    def parallel_lanes(self) -> int:
        return self.threads

    def reset(self, seeds: Sequence[int]) -> bool:
        if self.is_stepping:
            # A step was interrupted, and nothing tells whether its results are still to come.
            self.env, self.is_stepping = self.make(), False
        return self.restart(seeds, range(self.lanes))

    def restart(self, seeds: Sequence[int | None], lanes: Sequence[int]) -> bool:
        lane_seeds = np.array([-1 if seeds[lane] is None else seeds[lane] for lane in lanes])
        chosen = np.isin(np.arange(self.lanes), lanes)
        obs, info = self.env.reset(seed=lane_seeds, options={"reset_mask": chosen})
        self.observations[chosen], self.lives[chosen] = obs[chosen, 0], info["lives"][chosen]
        return False

    def send(self, actions: Sequence[int]) -> None:
        self.is_stepping = True
        self.env.send(np.array(actions))

    def step(self, actions: Sequence[int]) -> bool:
        """Waits for the actions that were sent."""
        obs, *results, info = self.env.recv()
        self.is_stepping = False
        self.observations[:] = obs[:, 0]
        self.results[:, 0], self.results[:, 1], self.results[:, 2] = results
        if self.reports_lives:
            self.results[:, 3], self.lives = info["lives"] < self.lives, info["lives"]
        return False
