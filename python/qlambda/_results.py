"""What training and evaluation report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class Evaluation:
    """The result of playing a policy greedily."""

    returns: list[float] = field(repr=False)
    """Each episode's sum of rewards, undiscounted."""
    capped: int
    """Episodes that were stopped at the cap on steps. They count with what they had earned."""
    reward_rate: float | None = None
    """The reward for each unit of time, where steps have durations."""
    mean_return: float = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean_return", fmean(self.returns))


@dataclass(frozen=True)
class Finding:
    """Something that the evidence shows about a policy, from `Agent.diagnose`."""

    kind: str
    """One of "no-reward", "no-better-than-random", "no-better-than-one-action", "values-disagree"
    and "still-improving"."""
    evidence: str
    advice: str
    """The next thing to try."""

    def __str__(self) -> str:
        return f"{self.evidence} {self.advice}"


@dataclass(frozen=True)
class Progress(Mapping[str, Any]):
    """Where training stands, as `progress.steps` or `progress["steps"]`.

    A metric is None until there is something to measure.
    """

    steps: int
    """Transitions so far, over all environments."""
    updates: int
    """Optimiser steps so far."""
    target_updates: int
    """Updates of the target network so far."""
    episodes: int
    """Training episodes that have ended."""
    seconds: float
    """Time spent in training, with that before any resume."""
    last_return: float | None
    """The return of the last training episode."""
    recent_return: float | None
    """The mean return of the last 100 training episodes."""
    eval_return: float | None
    """The mean return of the last evaluation."""
    best_return: float | None
    """The mean return of the policy that the latest evaluation chose."""
    epsilon: float | None
    """The probability of a random action."""
    loss: float | None = None
    """This and the following are means over a recent 1,000 steps."""
    td_error: float | None = None
    """The size of the difference between target and prediction."""
    value: float | None = None
    """The predicted value of what was learned."""
    gradient_norm: float | None = None
    """The norm of the gradient, before clipping."""
    predicted_return: float | None = None
    """The value that was predicted for each episode's first step."""
    earned_return: float | None = None
    """The discounted return that those episodes then earned."""
    eval_capped: bool = False
    """Whether `eval_return` counts episodes that were stopped before their end."""
    best_capped: bool = False
    """The same for `best_return`."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return (metric.name for metric in fields(self))

    def __len__(self) -> int:
        return len(fields(self))
