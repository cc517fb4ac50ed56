"""The agent."""

import json
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, SupportsFloat

import cloudpickle
import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from qlambda import _native
from qlambda._acting import Acting
from qlambda._episodes import Player, Step
from qlambda._functions import Functions, UserFunction
from qlambda._masks import as_mask, names_combinations
from qlambda._policy import PathLike, Policy
from qlambda._progress_bar import in_notebook
from qlambda._progress_bar import progress_bar as show_progress
from qlambda._results import Evaluation, Finding, Progress
from qlambda._settings import split_settings, starting
from qlambda._signals import sigterm_as_exit
from qlambda._sources import EnvLike, Source, kept_apart, members, source, use_mark
from qlambda._spaces import Spaces
from qlambda._values import as_duration, count, trial

FUNCTION_KEYS = ("features", "policy", "warm_start")


class Agent(Acting):
    """Learns a policy from an environment, or in a loop of your own.

    Args:
        env: An id, a function that makes a `gymnasium.Env`, such an environment, or a
            `VectorEnv`.
        agent: One of `qlambda list agents`; by default "auto".
        seed: The seed of every random choice; by default 0.
        out: A folder to log and save to. An existing run is never overwritten.
        resume: Go on with the run in `out` if there is one.
        eval_env: Where to evaluate. Evaluation never touches a training environment, so it is
            off for an `env` that is already made unless this is given.
        env_args: Arguments for making `env`.
        settings: Any of `qlambda list settings`. `warm_start` may also be a `Policy`, a log as for
            `fit`, or a function from an observation to an action.
    """

    _values: _native.Agent
    _training_envs: set[int]
    _mark: object = None
    """The `use_mark` of the environment as training left it."""
    _process: int = os.getpid()
    _given: dict[str, Any]
    """The arguments of `load` that make it again."""

    def __init__(
        self,
        env: EnvLike,
        agent: str | None = None,
        seed: int | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        eval_env: EnvLike | None = None,
        env_args: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        training = source(env, env_args)
        find_spaces = partial(_native.spaces_of, training)
        keys, functions = split_settings(agent, seed, settings, find_spaces)
        if resumes(out, resume):
            keys |= {"env": training.id} | ({"env_args": training.args} if training.args else {})
            self._adopt(_native.Agent.resume(Path(out or ""), keys, functions), settings)
            # A copy that was made to read the spaces may be the only one that can exist.
            del training, find_spaces
            self._connect(env, env_args, eval_env)
        else:
            sources, folder = with_evaluation(env, training, eval_env), optional_path(out)
            self._adopt(_native.Agent.new(*sources, keys, functions, folder), settings)
            self._remember(env, env_args, eval_env)

    @classmethod
    def for_spaces(
        cls,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        agent: str | None = None,
        seed: int | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        **settings: Any,
    ) -> Self:
        """An agent for your own loop of `explore` and `observe`."""
        spaces = Spaces.of(observation_space, action_space)
        keys, functions = split_settings(
            agent,
            seed,
            settings,
            lambda keys: _native.stacked(
                spaces.shaped(keys), count(keys["frame_stack"] or 1, "frame_stack")
            ),
        )
        if resumes(out, resume):
            native = _native.Agent.resume(Path(out or ""), keys, functions)
            native.require_spaces(spaces)
        else:
            native = _native.Agent.for_spaces(spaces, keys, functions, optional_path(out))
        made = cls.__new__(cls)._adopt(native, settings)
        # No call marks the end of the user's loop, so its last steps are saved when the agent goes.
        weakref.finalize(made, save_at_end, native, os.getpid())
        return made

    @classmethod
    def load(
        cls,
        path: PathLike,
        env: EnvLike | None = None,
        *,
        eval_env: EnvLike | None = None,
        env_args: Mapping[str, Any] | None = None,
        features: UserFunction | None = None,
        policy: UserFunction | None = None,
        warm_start: UserFunction | None = None,
        device: str | None = None,
    ) -> Self:
        """Reads a run, and leaves its folder alone until you `save` to it.

        With no `env`, the run's own is made when it is first needed, unless that would import a
        module. Functions that were given as `features` or `policy` must be passed again. Without a
        `warm_start` function, the agent's imitation of it goes on. `device` takes the place of the
        saved setting.
        """
        run = Path(path)
        if not (warm_start is None or callable(warm_start)):
            raise ValueError("a run keeps its own `warm_start`; only a function is passed again")

        def find_spaces() -> str:
            return _native.Policy.load(run, True).spaces()

        functions = starting(Functions.of(find_spaces, features, policy), warm_start, find_spaces)
        native = _native.Agent.load(run, {"device": device} if device else {}, functions)
        given = {"features": features, "policy": policy, "warm_start": warm_start}
        agent = cls.__new__(cls)._adopt(native, given)
        if env is not None or eval_env is not None or env_args is not None:
            agent._connect(env, env_args, eval_env)
        return agent

    def _adopt(self, native: _native.Agent, settings: Mapping[str, Any]) -> Self:
        self._values, self._spaces = native, Spaces(native.spaces())
        self._features = settings["features"] if callable(settings.get("features")) else None
        self._given = {key: settings[key] for key in FUNCTION_KEYS if callable(settings.get(key))}
        self._names, self._training_envs = native.names(), set()
        self._is_connected = native.settings()["source"] == "dataset"
        self._has_memory = bool(native.settings().get("memory"))
        self._follower: Policy | None = None
        if self.gpu and native.settings()["device"] == "auto":
            print(f'qlambda: learning on {self.gpu}; device="cpu" keeps off it', file=sys.stderr)
        return self

    def _connect(
        self,
        env: EnvLike | None = None,
        env_args: Mapping[str, Any] | None = None,
        eval_env: EnvLike | None = None,
    ) -> None:
        config = self._values.config()
        if env is None and env_args is None and eval_env is None:
            env, env_args, eval_env = map(self._given.get, ("env", "env_args", "eval_env"))
        if env is None:
            if "env" not in config:
                raise ValueError("this agent has no environment on record; pass `env`")
            env = str(config["env"])
            _native.require_no_import(env)
        if isinstance(env, str) and env == config.get("env"):
            env_args = {**config.get("env_args", {}), **(env_args or {})}
        self._values.connect(*with_evaluation(env, source(env, env_args), eval_env))
        self._remember(env, env_args, eval_env)

    def _remember(
        self, env: EnvLike, env_args: Mapping[str, Any] | None, eval_env: EnvLike | None
    ) -> None:
        self._training_envs, self._is_connected = members(env), True
        self._given |= {"env": env, "env_args": env_args, "eval_env": eval_env}

    @property
    def steps(self) -> int:
        """Transitions so far, over all environments."""
        return self._values.counts()[0]

    @property
    def updates(self) -> int:
        """Optimiser steps so far."""
        return self._values.counts()[1]

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting in effect."""
        return self._values.settings()

    @property
    def gamma(self) -> float:
        """The discount that its values are in. Under `gamma="auto"` it may change in training."""
        return self._values.gamma()

    @property
    def is_led(self) -> bool:
        """Whether its policy is still that of its `warm_start`, which its own has yet to beat."""
        return self._values.is_led()

    @property
    def gpu(self) -> str | None:
        """The name of the GPU that it learns on, or None on the CPU."""
        return self._values.gpu()

    @property
    def progress(self) -> Progress:
        """Where training stands."""
        metrics = json.loads(self._values.progress())
        diagnostics = metrics.pop("diagnostics") or {}
        return Progress(**metrics, **diagnostics)

    @property
    def solved(self) -> bool | None:
        """Whether evaluation confirmed the last `target_return`; None if there was none."""
        return self._values.solved()

    def learn(
        self,
        steps: int | None = None,
        callback: Callable[[Progress], object] | None = None,
        *,
        until: int | None = None,
        target_return: float | None = None,
        progress_bar: bool | None = None,
    ) -> Self:
        """Trains for `steps` more steps, or `until` a total, and then saves to `out` if given.

        `learn(a)` then `learn(b)` equals `learn(a + b)`. Training ends sooner if evaluation
        confirms `target_return`, or if `callback` returns False. The callback runs every
        `callback_every` steps, and may use the agent. After Ctrl-C the agent can go on.
        By default there is a `progress_bar` in notebooks only. The diagnosis follows it,
        if this call did at least half of all training.
        """
        if (steps is None) == (until is None):
            raise ValueError("give either `steps` (that many more) or `until` (a total)")
        if callback is not None and not callable(callback):
            raise ValueError(f"`callback` must be a function, not {callback!r:.100}")
        more = None if steps is None else count(steps, "steps")
        total = count(until, "until") if more is None else self._values.total_after(more)
        if not self._is_connected:
            self._connect()
        start, has_bar = self.steps, in_notebook() if progress_bar is None else progress_bar
        bar = show_progress(self.steps, total) if has_bar else nullcontext(None)
        try:
            with sigterm_as_exit(self._values.has_folder()), bar as show:
                goes_on, pauses = True, has_bar or callback is not None
                while goes_on:
                    goes_on = self._advance(total, target_return, pauses)
                    if show is not None:
                        show(self.progress)
                    if goes_on and callback is not None:
                        goes_on = self._call_back(callback)
                self._conclude()
        except (KeyboardInterrupt, SystemExit):
            self._values.checkpoint()
            raise
        self._values.checkpoint()
        # Its cost follows all training so far, so short calls in a loop go without a diagnosis.
        for finding in self.diagnose() if has_bar and self.steps >= 2 * start else []:
            print(f"qlambda: {finding}", file=sys.stderr)
        return self

    def _advance(self, total: int, target_return: float | None, pauses: bool) -> bool:
        env, process = self._given.get("env"), os.getpid()
        # The program may have played in the instance that it gave, or left its workers in a fork.
        if use_mark(env) != self._mark or (
            process != self._process and self.settings.get("processes")
        ):
            self._values.mark_disturbed()
        try:
            return self._values.advance(total, target_return, pauses)
        finally:
            self._mark, self._process = use_mark(env), process

    def _conclude(self) -> None:
        try:
            self._values.conclude()
        except Exception:
            self._values.checkpoint()
            raise

    def _call_back(self, callback: Callable[[Progress], object]) -> bool:
        try:
            answer = callback(self.progress)
        except Exception:
            # The agent is sound, so what it has learned is kept.
            self._values.checkpoint()
            raise
        # A comparison of NumPy numbers gives NumPy's own False.
        return answer is not False and answer is not np.False_

    def explore(self, obs: Any, mask: ArrayLike | None = None, stream: int = 0) -> Any:
        """Begins a step: chooses an action, exploring as the settings say.

        Trajectories that are interleaved use different streams. An observation other than the
        one that the stream's last step led to begins a new episode. With `frame_stack`, this and
        `observe` take single frames.
        """
        flat, actions = self._spaces.flatten_one(obs), self._spaces.actions
        mask = self._spaces.mask_in(obs) if mask is None else mask
        if mask is not None and actions.is_factored and names_combinations(actions, mask):
            self._values.follow_first_mask(as_mask(mask).ravel())
            self._spaces = Spaces(self._values.spaces())
            actions = self._spaces.actions
        flat_mask = self._masks(obs, mask, is_stack=False)
        numbers = self._values.explore(flat, flat_mask, count(stream, "stream"))
        return actions.decode(actions.group(numbers, ()))

    def observe(
        self,
        reward: SupportsFloat,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        next_mask: ArrayLike | None = None,
        stream: int = 0,
        *,
        duration: SupportsFloat | None = None,
        action: Any = None,
    ) -> None:
        """Completes the step that `explore` began, and learns what falls due.

        After an ending, `next_obs` is the episode's true last observation. `duration` is how long
        the step took; once a step has had one, each needs one. `action` is the one that was
        really taken, if that is not the one that `explore` gave.
        """
        flat = self._spaces.flatten_one(next_obs)
        flat_mask = self._masks(next_obs, next_mask, is_stack=False)
        time = None if duration is None else as_duration(duration)
        taken = None if action is None else self._entries_of(action)
        result = float(reward), bool(terminated), bool(truncated), time, taken
        if warning := self._values.observe(result, flat, flat_mask, count(stream, "stream")):
            warnings.warn(warning, RuntimeWarning, stacklevel=2)

    def _entries_of(self, action: Any) -> list[float]:
        try:
            return self._spaces.actions.entries_of(action)
        except (TypeError, ValueError, LookupError):
            raise ValueError(f"there is no action {action!r:.100}") from None

    def evaluate(
        self,
        episodes: int = 100,
        env: EnvLike | None = None,
        *,
        seed: int = 0,
        max_steps: int | None = None,
    ) -> Evaluation:
        """Plays the current weights greedily, in episodes that follow from `seed`.

        It changes nothing that is learned or logged. Each episode stops after `max_steps`: by
        default the environment's time limit, or else a million.
        """
        if env is not None:
            require_apart(self._training_envs, env)
            return self.policy().evaluate(env, episodes, seed=seed, max_steps=max_steps)
        if not self._is_connected:
            self._connect()
        return Evaluation(*self._values.evaluate(*trial(episodes, seed, max_steps)))

    def diagnose(self) -> list[Finding]:
        """What the evidence shows to be wrong with the saved policy, each with what to try next.

        Where it can evaluate, it plays a sixteenth as many steps as training took. It changes
        nothing that is learned or logged.
        """
        if not self._is_connected and ("env" in self._values.config() or self._given.get("env")):
            self._connect()
        return [Finding(**finding) for finding in json.loads(self._values.diagnose())]

    def policy(self, best: bool = False) -> Policy:
        """A copy of the current weights, or with `best` of those that a save would ship.

        Those are the current ones, unless an earlier policy was better beyond noise.
        """
        return Policy(self._values.policy(best), self._features)

    def start(self) -> Player:
        """As `Policy.start`, with a copy of the current weights."""
        return self.policy().start()

    def _step(self, *arguments: Any) -> Step:
        # Only a policy follows episodes, so its copy is kept until training goes on.
        if not self._has_memory:
            return super()._step(*arguments)
        if self._follower is None or self._follower.steps != self.steps:
            self._follower = self.policy()
        return self._follower._step(*arguments)

    def _for_capacities(self, capacities: list[int]) -> Acting:
        return self.policy()._for_capacities(capacities)

    def save(self, path: PathLike) -> None:
        """Writes a run folder. It may replace only an earlier save of this same agent."""
        self._values.save(Path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled agent is a saved run, with the functions that make its environments."""
        with TemporaryDirectory() as folder:
            self.save(folder)
            paths = (path for path in Path(folder).rglob("*") if path.is_file())
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        # An environment that is already made stays with this agent: its copy may be a fresh one.
        given = {
            key: value
            for key, value in self._given.items()
            if not isinstance(value, gym.Env | gym.vector.VectorEnv)
        }
        return _unpickle, (type(self), files, cloudpickle.dumps(given))

    def fingerprint(self) -> int:
        """A hash of all that the learner holds, for checking that two runs are the same."""
        return self._values.fingerprint()


def _unpickle(kind: type[Agent], files: dict[str, bytes], pickled: bytes) -> Agent:
    given = cloudpickle.loads(pickled)
    with TemporaryDirectory() as folder:
        for name, contents in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(contents)
        agent = kind.load(folder, **{key: given.get(key) for key in FUNCTION_KEYS})
    agent._given = given
    return agent


def resumes(out: PathLike | None, resume: bool) -> bool:
    if resume and out is None:
        raise ValueError("`resume` needs `out`, the run's folder")
    return resume and _native.Agent.is_run(Path(out or ""))


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def with_evaluation(
    env: EnvLike, training: Source, eval_env: EnvLike | None
) -> tuple[Source, Source | None]:
    if eval_env is None:
        return training, None
    require_apart(members(env), eval_env)
    return kept_apart(training, source(eval_env))


def save_at_end(agent: _native.Agent, owner: int) -> None:
    # A forked child would put its stale copy in the place of its parent's save.
    if os.getpid() == owner:
        agent.checkpoint_if_unsaved()


def require_apart(training_envs: set[int], eval_env: EnvLike) -> None:
    if training_envs & members(eval_env):
        raise ValueError("evaluation would disturb the training environment; give it another")
