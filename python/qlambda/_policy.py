"""Learned values on their own."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from qlambda import _native
from qlambda._acting import Acting
from qlambda._episodes import Player
from qlambda._explanation import Explanation
from qlambda._functions import Functions, UserFunction
from qlambda._minari import logged
from qlambda._results import Evaluation
from qlambda._sources import EnvLike, source
from qlambda._spaces import Spaces
from qlambda._tables import paths_among, require_no_input
from qlambda._values import count, trial

PathLike = str | os.PathLike[str]


class Policy(Acting):
    """A greedy policy. It needs no environment, never changes, and is safe between threads."""

    _values: _native.Policy
    report: dict[str, Any] | None
    """What `fit` found. None for any other policy, and for one that was trained further since."""

    def __init__(self, values: _native.Policy, features: UserFunction | None = None) -> None:
        """Use `Policy.load` or `Agent.policy`."""
        self._spaces, self._features = Spaces(values.spaces()), features
        self._names, self.report = values.names(), json.loads(values.report() or "null")
        self._inputs: list[Path] = []
        self._resized: dict[tuple[int, ...], Policy] = {}
        self._values = values.with_functions(Functions.of(values.spaces, features))

    @classmethod
    def load(cls, run: PathLike, last: bool = False, features: UserFunction | None = None) -> Self:
        """Reads a run's best evaluated policy, or with `last` its final one.

        `run` may also be a policy file. If it was trained on `features` from a function, pass
        that function again.
        """
        policy = cls(_native.Policy.load(Path(run), last), features)
        policy._inputs = paths_among(run)
        return policy

    @property
    def steps(self) -> int:
        """The steps of training that its weights had."""
        return self._values.steps()

    @property
    def gamma(self) -> float | None:
        """The discount that its values are in. None for a policy that an earlier release saved."""
        return self._values.gamma()

    @property
    def features(self) -> list[str] | None:
        """The columns that make an observation, if it came from a table."""
        return self._names.features if self._names else None

    @property
    def actions(self) -> list[Any]:
        """The label of each action, in the order of `q_values`.

        Where actions are factored, each is the index of an entry and one of its levels.
        """
        actions = self._spaces.actions
        numbers = range(actions.first, actions.first + actions.count)
        if actions.is_factored:
            entries = np.repeat(np.arange(len(actions.sizes)), actions.sizes)
            return list(zip(entries.tolist(), actions.table.tolist(), strict=True))
        if "parts" in actions.grid:
            return list(map(actions.decode, numbers))
        return self._names.actions() if self._names else list(actions.decode(numbers))

    @property
    def weights(self) -> NDArray[np.float64] | None:
        """The weights of a table, tiles or linear features, in the order of `initial_weights`."""
        weights = self._values.weights()
        return None if weights is None else np.array(weights)

    def start(self) -> Player:
        """Begins an episode. The player holds the `memory`, or the frames of `frame_stack`."""
        return Player(self)

    def evaluate(
        self,
        env: EnvLike,
        episodes: int = 100,
        *,
        seed: int = 0,
        max_steps: int | None = None,
        env_args: Mapping[str, Any] | None = None,
    ) -> Evaluation:
        """Plays episodes that follow from `seed`.

        Each stops after `max_steps`: by default the environment's time limit, or else a million.
        """
        checked = trial(episodes, seed, max_steps)
        return Evaluation(*self._values.evaluate(source(env, env_args), *checked))

    def assess(self, data: Any, *, order_by: str | None = None) -> dict[str, Any]:
        """Estimates its `gain` over the decisions in a log that it was not fitted on.

        `data` and `order_by` are as for `fit`, and `gain` and `estimate` as in its report.
        """
        assessment: dict[str, Any] = json.loads(self._values.assess(logged(data), order_by))
        return assessment

    def explain(
        self,
        data: Any = None,
        *,
        env: EnvLike | None = None,
        env_args: Mapping[str, Any] | None = None,
        rules: int | None = None,
    ) -> Explanation:
        """At most 8 `rules`, or this many, that choose as it does, and which features matter.

        By default it is explained on the states that it was made from. `data` is a table of other
        states, as for `fit`, and in `env` it plays episodes.
        """
        if data is not None and env is not None:
            raise ValueError("give either `data` or `env`")
        states = None if data is None else logged(data)
        played = None if env is None else source(env, env_args)
        most = None if rules is None else count(rules, "rules")
        return Explanation(self._values.explain(states, played, most))

    def export_onnx(self, path: PathLike) -> None:
        """Writes an ONNX model that takes a batch of observations as the environment gives them.

        It also takes a `mask` if it was trained with one, and gives `q_values` and `action`.
        With `memory` it takes `state` and gives `next_state`.
        """
        require_no_input(Path(path), self._inputs)
        self._values.export_onnx(Path(path))

    def _for_capacities(self, capacities: list[int]) -> Acting:
        if (resized := self._resized.get(tuple(capacities))) is None:
            resized = Policy(self._values.with_capacities(capacities))
            self._resized = {tuple(capacities): resized}
        return resized

    def _flatten(self, obs: Any) -> tuple[NDArray[np.float32], tuple[int, ...]]:
        flat, batch = super()._flatten(obs)
        if self._names and self._values.count_unseen(flat):
            message = (
                "a state that the log never showed takes the values of the nearest that it did"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return flat, batch

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._values.to_bytes(), self._features)


def _from_bytes(contents: bytes, features: UserFunction | None) -> Policy:
    return Policy(_native.Policy.from_bytes(contents), features)
