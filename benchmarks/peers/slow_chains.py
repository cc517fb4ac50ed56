"""Slow chains: a whole solve beside one SciPy sparse solve, and beside QuantEcon and mdpsolver.

Times are processor seconds on one core, without loading or compiling. A peer is stopped once it
has taken `--patience` times as long as qlambda. Neither peer solves with a discount of 1, and
QuantEcon has no average.
"""

import argparse
import math
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import qlambda
import scipy.sparse
import scipy.sparse.linalg

GAMMA, TOLERANCE = 0.99999, 1e-6
# The next states and their probabilities by state, action and outcome, and the costs.
Model = tuple[np.ndarray, np.ndarray, np.ndarray]


def walk(states: int) -> Model:
    """A fair walk that costs more to the right. A dearer step leans a little to the left."""
    at = np.arange(states)
    following = np.stack([np.maximum(at - 1, 0), np.minimum(at + 1, states - 1)], 1)
    chances = np.array([[0.5, 0.5], [0.5 + 2 / states, 0.5 - 2 / states]])
    costs = 1 + at[:, None] / states + np.array([0, min(0.3, 1e9 / states**2)])
    return following[:, None].repeat(2, 1), chances[None].repeat(states, 0), costs


def queue(states: int) -> Model:
    """The load is 0.99, or 0.8 while a helper is paid."""
    at = np.arange(states)
    following = np.stack([np.minimum(at + 1, states - 1), np.maximum(at - 1, 0), at], 1)
    chances = np.array([[0.396, 0.4, 0.204], [0.396, 0.495, 0.109]])
    costs = at[:, None] + np.array([0, 500.0])
    return following[:, None].repeat(2, 1), chances[None].repeat(states, 0), costs


def tandem(states: int) -> Model:
    """Two queues in a row share a helper, at a load of 0.94. Waiting costs more in the second."""
    side = math.isqrt(states)
    first, second = np.divmod(at := np.arange(side * side), side)
    following = np.stack(
        [
            np.where(first < side - 1, at + side, at),
            np.where((first > 0) & (second < side - 1), at - side + 1, at),
            np.where(second > 0, at - 1, at),
        ],
        1,
    )
    chances = np.array([[0.32, 0.39, 0.29], [0.32, 0.29, 0.39]])
    costs = (first + 1.5 * second)[:, None].repeat(2, 1)
    return following[:, None].repeat(2, 1), chances[None].repeat(len(at), 0), costs


MODELS = {"walk": walk, "queue": queue, "tandem": tandem}
CRITERIA: dict[str, dict[str, Any]] = {
    "discounted": {"gamma": GAMMA},
    "average": {"average": True},
    "ending": {"gamma": 1},
}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def ours(model: Model, criterion: str) -> tuple[float, qlambda.Solution]:
    """With a discount of 1, the episode ends in state 0."""
    following, chances, costs = model
    state, action, _ = np.indices(following.shape, dtype=np.int32)
    columns = {"state": state, "action": action, "next_state": following, "probability": chances}
    columns["cost"] = np.broadcast_to(costs[..., None], following.shape)
    rows = {name: cells.ravel() for name, cells in columns.items()}
    mdp = qlambda.Mdp(rows, terminal=[0] if criterion == "ending" else [])
    return quickest(lambda: qlambda.solve(mdp, **CRITERIA[criterion], progress_bar=False))


def quickest(work: Callable[[], Any]) -> tuple[float, Any]:
    """Short work is timed three times, since the first finds the caches cold."""
    first = timed(work)
    again = [timed(work) for _ in range(2 * (first[0] < 0.3))]
    return min([first, *again], key=lambda result: result[0])


def matrix(following: np.ndarray, chances: np.ndarray, states: int) -> Any:
    rows = np.arange(following.size) // following.shape[-1]
    shape = following.size // following.shape[-1], states
    return scipy.sparse.csr_matrix((chances.ravel(), (rows, following.ravel())), shape)


def one_solve(model: Model, criterion: str, solution: qlambda.Solution) -> float:
    """Evaluates the best policy. For the average it finds the costs until state 0."""
    policy = np.array([action or 0 for action in solution.policy.tolist()])
    following, chances, costs = (part[np.arange(len(policy)), policy] for part in model)
    first, gamma = (0, GAMMA) if criterion == "discounted" else (1, 1)
    moves = matrix(following, chances, len(policy))[first:, first:]
    system = (scipy.sparse.eye(len(policy) - first) - gamma * moves).tocsc()
    seconds, values = quickest(lambda: scipy.sparse.linalg.spsolve(system, costs[first:]))
    if criterion != "average":
        np.testing.assert_allclose(solution.values[first:], values, rtol=1e-4)
    return seconds


def quantecon(model: Model, method: str, _: str) -> Callable[[], Any]:
    from quantecon.markov import DiscreteDP

    following, chances, costs = model
    state, action = np.indices(costs.shape).reshape(2, -1)
    moves = matrix(following, chances, len(costs))
    peer = DiscreteDP(-costs.ravel(), moves, GAMMA, state, action)
    return lambda: peer.solve(method, epsilon=TOLERANCE, max_iter=10**9)


def mdpsolver(model: Model, method: str, criterion: str) -> Callable[[], Any]:
    from mdpsolver import model as Model

    following, chances, costs = (part.tolist() for part in (*model[:2], -model[2]))
    peer = Model()
    peer.mdp(GAMMA, costs, tranMatProbs=chances, tranMatColumns=following)
    return lambda: peer.solve(method, TOLERANCE, criterion=criterion, makeFinalCheck=False)


def within(limit: float, prepare: Callable[..., Callable[[], Any]], *arguments: Any) -> str:
    """In a process of its own, which a timer of processor time ends."""

    def work(sender: Connection) -> None:
        solve = prepare(*arguments)
        signal.setitimer(signal.ITIMER_PROF, limit)
        sender.send(timed(solve)[0])

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(sender,))
    process.start()
    process.join()
    if receiver.poll():
        return f"{receiver.recv():.3g}"
    return f">{limit:.3g}" if (process.exitcode or 0) < 0 else "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--criteria", nargs="+", choices=CRITERIA, default=list(CRITERIA))
    parser.add_argument("--states", nargs="+", type=int, default=[10**4, 10**5, 10**6])
    parser.add_argument("--patience", type=float, default=3, help="0 leaves the peers out")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    for method in ("pi", "mpi") if args.patience else ():
        quantecon(queue(10), method, "")()
    for name in args.models:
        for states in args.states:
            model = MODELS[name](states)
            for criterion in args.criteria:
                seconds, solution = ours(model, criterion)
                reference = one_solve(model, criterion, solution)
                size = np.abs(solution.values if solution.gain is None else solution.gain).max()
                print(
                    f"{name:6} {states:7} {criterion:10} {seconds:7.3f} s, "
                    f"{seconds / reference:5.2f} of SciPy's {reference:.3f} s, "
                    f"{solution.iterations:3} iterations, "
                    f"within {solution.error_bound or math.nan:.0e} of {size:.0e}",
                    end="",
                )
                peers = [(mdpsolver, "mpi"), (mdpsolver, "pi")] * (criterion != "ending")
                peers += [(quantecon, "pi"), (quantecon, "mpi")] * (criterion == "discounted")
                for peer, method in peers if args.patience else []:
                    print(end="", flush=True)
                    taken = within(args.patience * seconds, peer, model, method, criterion)
                    print(f"; {peer.__name__} {method} {taken}", end="")
                print(flush=True)


if __name__ == "__main__":
    main()
