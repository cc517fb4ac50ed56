"""The table `P` of Gymnasium's tabular environments, where it truly describes them."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from qlambda import _native
from qlambda._tables import table

COLUMNS = ("state", "action", "probability", "next_state", "reward", "terminated")
# Where a model does not say how episodes begin, this many resets stand for it.
SAMPLED_STARTS = 1000
# Steps that are played to check a model.
CHECKED_STEPS = 10_000
# A count contradicts the model if chance would give it with a probability below exp(-SURPRISE).
SURPRISE = 25

# Wrappers that leave every transition as the model has it.
FAITHFUL_WRAPPERS = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.TimeLimit,
)
Pair = tuple[int, int]
# The probability, next state and reward of an outcome, and whether it terminates.
Outcome = tuple[float, int, float, bool]
# How often each action gave each next state, reward and ending.
Seen = dict[Pair, Counter[tuple[int, float, bool]]]


class Contradiction(ValueError):
    """The episodes are not those that `P` describes."""

    def __str__(self) -> str:
        return f"the episodes contradict the model `P`: {self.args[0]}"


class Model:
    """`P`, with what playing showed of the rest of the task."""

    def __init__(self, outer: gym.Env[Any, Any], env: Any, outcomes: dict[Pair, list[Outcome]]):
        self.outer, self.env, self.outcomes = outer, env, outcomes
        self.forbidden: set[Pair] = set()
        self.starts: Counter[int] = Counter()
        self.cuts_episodes = False

    def explore(self) -> Seen:
        """Counts what each action gives, and heads for those that were tried least.

        Taking an action raises its cost above that of the cheapest one after it, which covers
        even a long chain quickly (Koenig and Simmons, 1993).
        """
        space, env = self.env.action_space, self.outer
        actions = range(space.start, space.start + space.n)
        costs: dict[Pair, int] = defaultdict(int)
        seen: Seen = defaultdict(Counter)
        pair, has_ended, length = None, True, 0
        for step in range(CHECKED_STEPS):
            if has_ended:
                (obs, info), length = env.reset(seed=step), 0
                self.starts[whole(obs)] += 1
            state, mask = whole(obs), self.mask(info)
            options = [(state, action) for action in actions if (state, action) in self.outcomes]
            if mask is not None:
                self.forbidden.update(
                    option for option in options if not mask[option[1] - space.start]
                )
            options = [option for option in options if option not in self.forbidden]
            if not options:
                raise Contradiction(f"it lists no action for state {state}")
            best = min(options, key=costs.__getitem__)
            if pair is not None:
                costs[pair] = max(costs[pair], costs[best]) + 1
            pair, length = best, length + 1
            try:
                obs, reward, terminated, truncated, info = env.step(pair[1])
            except Exception:
                # A step that fails says nothing about the model.
                has_ended = True
                continue
            seen[pair][whole(obs), float(np.asarray(reward).item()), bool(terminated)] += 1
            has_ended = terminated or truncated
            if truncated and not terminated:
                self.cuts_episodes |= length != self.attribute("_max_episode_steps")
        return seen

    def attribute(self, name: str) -> Any:
        return self.outer.get_wrapper_attr(name) if self.outer.has_wrapper_attr(name) else None

    def mask(self, info: Any) -> Any:
        mask = info.get("action_mask") if isinstance(info, dict) else None
        mask = getattr(self.env, "action_masks", None) if mask is None else mask
        return mask() if callable(mask) else mask

    def start_weights(self) -> list[tuple[int, float]]:
        """By the index of the state. None are given where they could not yield a true return."""
        first = int(self.env.observation_space.start)
        if self.cuts_episodes:
            return []
        if (stated := getattr(self.env, "initial_state_distrib", None)) is not None:
            weights, total = np.ravel(stated) / np.sum(stated), self.starts.total()
            counts = (self.starts[first + index] for index in range(len(weights)))
            if not any(map(is_surprising, counts, [total] * len(weights), weights)):
                return list(enumerate(weights.tolist()))
        firsts = Counter(whole(self.outer.reset(seed=seed)[0]) for seed in range(SAMPLED_STARTS))
        return [(state - first, count) for state, count in firsts.items()]


def with_model(outer: gym.Env[Any, Any]) -> Model | None:
    """None if there is no `P` of the right form. Raises a `Contradiction` if it is wrong."""
    env: Any = outer
    while isinstance(env, FAITHFUL_WRAPPERS):
        env = env.env
    if (outcomes := listed_outcomes(env)) is None:
        return None
    model = Model(outer, env, outcomes)
    if not steps_by_its_model(env) and can_be_played(env):
        seen = model.explore()
        compare_results(outcomes, seen)
        compare_rewards(outcomes, seen)
    return model


def model_columns(model: Model, *, masked: bool) -> dict[str, Any]:
    # Taxi lists outcomes for actions that its mask forbids.
    mask_of = cache(model.env.action_mask) if masked and is_taxi(model.env) else None
    rows = [
        (*pair, *outcome)
        for pair, outcomes in model.outcomes.items()
        if not (masked and pair in model.forbidden)
        if mask_of is None or mask_of(pair[0])[pair[1]]
        for outcome in outcomes
    ]
    return dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))


def played_model(env: gym.Env[Any, Any]) -> _native.Mdp | None:
    """The model as an agent meets it: with its masks and its start states."""
    try:
        model = with_model(env)
    except Contradiction as error:
        warnings.warn(f"{error}; it is not used", RuntimeWarning, stacklevel=2)
        return None
    if model is None:
        return None
    return _native.Mdp(table(model_columns(model, masked=True)), [], model.start_weights())


def listed_outcomes(env: Any) -> dict[Pair, list[Outcome]] | None:
    """`P[state][action]`, if each is a list of (probability, next state, reward, terminated)."""
    states, actions = env.observation_space, env.action_space
    if not (isinstance(states, gym.spaces.Discrete) and isinstance(actions, gym.spaces.Discrete)):
        return None
    try:
        found = {
            (state, action): [
                (float(chance), whole(after), float(reward), bool(ends))
                for chance, after, reward, ends in outcomes
            ]
            for state, choices in entries(env.P)
            for action, outcomes in entries(choices)
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    found = {pair: outcomes for pair, outcomes in found.items() if outcomes}
    # Sums that are a little off are the business of the model's reader, which names them.
    totals = [sum(outcome[0] for outcome in outcomes) for outcomes in found.values()]
    return found if totals and abs(np.median(totals) - 1) < 0.1 else None


def entries(listing: Any) -> Iterator[tuple[int, Any]]:
    pairs = listing.items() if hasattr(listing, "items") else enumerate(listing)
    return ((whole(key), value) for key, value in pairs)


def whole(value: Any) -> int:
    number = value if type(value) is int else np.asarray(value).item()
    if number != int(number):
        raise ValueError(f"{value!r:.100} is not the number of a state or an action")
    return int(number)


def is_taxi(env: Any) -> bool:
    return any(kind.__module__ == "gymnasium.envs.toy_text.taxi" for kind in type(env).__mro__)


def steps_by_its_model(env: Any) -> bool:
    """These draw each step from `P` itself, but for Taxi's passenger who changes destination."""
    is_known = type(env).__module__.startswith(("gymnasium.envs.toy_text.", "qlambda."))
    return is_known and not getattr(env, "fickle_passenger", False)


def can_be_played(env: Any) -> bool:
    """A class that only holds a model, for solving, has no episodes to contradict it."""
    return type(env).step is not gym.Env.step and type(env).reset is not gym.Env.reset


def compare_results(outcomes: dict[Pair, list[Outcome]], seen: Seen) -> None:
    """Raises a `Contradiction` unless next states and endings come as often as listed."""
    # In a large model each action has few tries, so outcomes of one probability are also pooled.
    pooled_counts: Counter[float] = Counter()
    pooled_tries: Counter[float] = Counter()
    for pair, results in seen.items():
        # What follows an ending is of no account, so all endings are the one result None.
        chances: dict[int | None, float] = defaultdict(float)
        counts: Counter[int | None] = Counter()
        for chance, after, _, ends in outcomes[pair]:
            chances[None if ends else after] += chance
        for (after, _, ends), count in results.items():
            counts[None if ends else after] += count
        tries, total = results.total(), sum(chances.values())
        for result in dict.fromkeys([*counts, *chances]):
            chance = round(chances[result] / (total or 1), 12)
            pooled_counts[chance] += counts[result]
            pooled_tries[chance] += tries
            if is_surprising(counts[result], tries, chance):
                what = "ended the episode" if result is None else f"led to state {result}"
                raise Contradiction(
                    f"in state {pair[0]}, action {pair[1]} {what} {counts[result]} times in "
                    f"{tries}, but has a probability of {chance:.3g} for that"
                )
    for chance, tries in pooled_tries.items():
        if is_surprising(pooled_counts[chance], tries, chance):
            raise Contradiction(
                f"outcomes with a probability of {chance:.3g} came {pooled_counts[chance]} times "
                f"in {tries}"
            )


def compare_rewards(outcomes: dict[Pair, list[Outcome]], seen: Seen) -> None:
    """The same for mean rewards, by Hoeffding's bound. A noisy reward may be listed by its mean."""
    paid: dict[Any, list[float]] = defaultdict(list)
    for pair, results in seen.items():
        for after, reward, ends in results:
            paid[pair, after, ends].append(reward)
    noise = max((max(rewards) - min(rewards) for rewards in paid.values()), default=0)
    pooled_excess, pooled_squares = 0.0, 0.0
    for pair, results in seen.items():
        chances, _, rewards, _ = zip(*outcomes[pair], strict=True)
        expected, tries = float(np.dot(chances, rewards)) / sum(chances), results.total()
        excess = sum(reward * count for (_, reward, _), count in results.items()) / tries - expected
        if math.isclose(expected + excess, expected, rel_tol=1e-6):
            continue
        squares = tries * max(max(rewards) - min(rewards), noise, abs(excess)) ** 2
        if (tries * excess) ** 2 > squares * SURPRISE / 2:
            raise Contradiction(
                f"in state {pair[0]}, action {pair[1]} paid {expected + excess:.6g} on average in "
                f"{tries} tries, but is listed with {expected:.6g}"
            )
        pooled_excess, pooled_squares = pooled_excess + tries * excess, pooled_squares + squares
    if pooled_excess**2 > pooled_squares * SURPRISE / 2:
        raise Contradiction(f"rewards are {'higher' if pooled_excess > 0 else 'lower'} than listed")


def is_surprising(count: int, tries: int, chance: float) -> bool:
    """By Chernoff's bound on a binomial count."""
    cases = (count, tries * chance), (tries - count, tries * (1 - chance))
    terms = (n * math.log(n / mean) if mean > 0 else math.inf for n, mean in cases if n)
    return sum(terms) > SURPRISE
