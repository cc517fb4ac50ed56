"""What `Mdp.from_function` adds to the processor time of the user's function."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import qlambda


def queue(length: int, speed: int) -> Any:
    serves = 0.4 + 0.1 * speed
    cost = length + 5.0 * speed
    return [
        (0.39, min(length + 1, 300_000), -cost),
        (serves, max(length - 1, 0), -cost),
        (0.61 - serves, length, -cost),
    ]


def tandem(state: tuple[int, int], helped: int) -> Any:
    first, second = state
    moves = first > 0 and second < 500
    cost = first + 1.5 * second
    return [
        (0.32, (min(first + 1, 500), second), -cost),
        (0.39 - 0.1 * helped, (first - moves, second + moves), -cost),
        (0.29 + 0.1 * helped, (first, max(second - 1, 0)), -cost),
    ]


class Shelf(NamedTuple):
    stock: int
    ordered: int


def shop(shelf: Shelf, order: int) -> Any:
    for demand in range(20):
        sold = min(demand, shelf.stock)
        left = min(shelf.stock - sold + shelf.ordered, 200)
        yield 0.05, Shelf(left, order), 4 * sold - order - 0.1 * left


def machine(state: tuple[str, int], action: str) -> Any:
    mode, age = state
    if action == "replace":
        return [(1.0, ("good", 0), -50.0)]
    risk, later = min(1.0, 1e-6 * age), min(age + 1, 200_000)
    return [(1 - risk, (mode, later), 1.0 if mode == "good" else 0.5), (risk, ("worn", later), 0.0)]


MODELS = [
    (queue, 0, [0, 1]),
    (tandem, (0, 0), [0, 1]),
    (shop, Shelf(0, 0), list(range(20))),
    (machine, ("good", 0), ["run", "replace"]),
]


def least_seconds(work: Callable[..., Any], *arguments: Any) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        result = work(*arguments)
        times.append(time.process_time() - start)
        del result
    return min(times)


def call_all(outcomes: Callable[[Any, Any], Any], states: list[Any], actions: list[Any]) -> None:
    for state in states:
        for action in actions:
            for _ in outcomes(state, action):
                pass


def main() -> None:
    for outcomes, start, actions in MODELS:
        states = qlambda.Mdp.from_function(outcomes, start, actions).states
        alone = least_seconds(call_all, outcomes, states, actions)
        whole = least_seconds(qlambda.Mdp.from_function, outcomes, start, actions)
        each = 1e6 * alone / len(states) / len(actions)
        print(
            f"{outcomes.__name__:8} {len(states):7} states, {each:5.2f} µs a call, "
            f"{whole:.2f} s in all, {whole / alone - 1:.0%} added"
        )


if __name__ == "__main__":
    main()
