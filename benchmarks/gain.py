"""How often `fit`'s interval holds the true gain: `gain.py [ROW...] [--seeds 100-299]`.

Each seed makes a log of one kind. The true gain is that of the policy which `fit` returns, from the
world's own equations: exactly for the tables, and over 20,000 fresh cases or episodes otherwise.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import arguments
import numpy as np
import qlambda

GAMMA, FRESH = 0.9, 20_000


def draw(rng, chances):
    return (rng.random((len(chances), 1)) > chances.cumsum(1)[:, :-1]).sum(1)


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(1, keepdims=True)


def offers(rng, rows, effect, is_confounded=False):
    """One step. A mood that no feature shows may sway both the action and the reward."""

    def cases(count):
        x, mood = rng.normal(size=(count, 3)), is_confounded * rng.normal(size=(count, 1))
        chances = softmax(0.5 * x * [1, -1, 0] + mood * [-0.7, 0, 0.7])
        paid = x[:, :1] + np.sin(2 * x[:, 1:2]) + mood + effect * x[:, ::-1] * [1, -1, 0.5]
        return {f"x{at}": x[:, at] for at in range(3)}, chances, paid

    features, chances, paid = cases(rows)
    taken = np.arange(rows), draw(rng, chances)
    log = features | {"action": taken[1], "reward": paid[taken] + rng.normal(size=rows)}
    log |= {"propensity": chances[taken]} if is_confounded else {}
    policy = qlambda.fit(log, list(features), gamma=0, threads=1)
    features, chances, paid = cases(FRESH)
    return policy, (paid[np.arange(FRESH), policy.act(features)] - (chances * paid).sum(1)).mean()


def chain(rng, rows, effect, states=12, length=25):
    """A random model, whose episodes are cut short."""
    moves = rng.dirichlet(np.full(states, 0.3), (states, 3))
    moves = effect * moves + (1 - effect) * moves[:, :1]
    paid = rng.normal(size=(states, 1)) + 0.5 * effect * rng.normal(size=(states, 3))
    chances, steps = softmax(0.7 * rng.normal(size=(states, 3))), []
    state = rng.integers(states, size=rows // length)
    for _ in range(length):
        action = draw(rng, chances[state])
        reward = paid[state, action] + rng.normal(size=len(state))
        following = draw(rng, moves[state, action])
        steps.append((np.arange(len(state)), state, action, reward, following))
        state = following
    names = "episode", "s", "action", "reward", "next_s"
    log = dict(zip(names, map(np.concatenate, zip(*steps, strict=True)), strict=True))
    policy = qlambda.fit(log, gamma=GAMMA, threads=1)

    def value(chances):
        system = np.eye(states) - GAMMA * np.einsum("sa,sat->st", chances, moves)
        return np.linalg.solve(system, (chances * paid).sum(1)).mean()

    return policy, value(np.eye(3)[policy.act(np.arange(states))]) - value(chances)


def steering(rng, rows, effect):
    """Pushes a drifting point toward zero, until it ends by chance."""

    def play(episodes, choose):
        x, running, steps = rng.normal(size=(episodes, 2)), np.arange(episodes), []
        while len(running):
            action = choose(x)
            reward = -abs(x[:, 0]) + 0.3 * x[:, 1] + 0.5 * rng.normal(size=len(x))
            ends = rng.random(len(x)) < 0.1
            steps.append((running, np.full(len(x), len(steps)), *x.T, action, reward, ends))
            x = 0.8 * x + 0.5 * rng.normal(size=x.shape)
            x[:, 0] += 0.4 * effect * (action - 1)
            x, running = x[~ends], running[~ends]
        names = "episode", "time", "x0", "x1", "action", "reward", "terminated"
        return dict(zip(names, map(np.concatenate, zip(*steps, strict=True)), strict=True))

    def habit(x):
        return draw(rng, softmax(0.4 * x[:, 1:] * [1, 0, -1]))

    def value(choose):
        log = play(FRESH, choose)
        return (GAMMA ** log["time"] * log["reward"]).sum() / FRESH

    policy = qlambda.fit(play(rows // 10, habit), ["x0", "x1"], gamma=GAMMA, threads=1)
    return policy, value(policy.act) - value(habit) if effect else 0.0


def kinds(name, world, sizes):
    return {
        f"{name}-{rows}{'' if effect else '-no-effect'}": partial(world, rows=rows, effect=effect)
        for rows in sizes
        for effect in (1, 0)
    }


KINDS = (
    kinds("offers", offers, [300, 3_000])
    | kinds("confounded", partial(offers, is_confounded=True), [3_000])
    | kinds("chain", chain, [500, 5_000, 100_000])
    | kinds("steering", steering, [3_000])
)


def run(kind, seed):
    policy, truth = KINDS[kind](np.random.default_rng(seed))
    gain = policy.report["gain"]
    holds = gain["low"] <= truth <= gain["high"]
    return holds, gain["low"] > 0, not gain["has_overlap"], truth, gain["estimate"]


def main():
    args = arguments.parse(__doc__, KINDS, "100-299")
    print("| Kind | Holds the truth | Shows a gain | Too little overlap | True | Estimated |")
    print("|---|---|---|---|---|---|")
    with ProcessPoolExecutor(args.processes) as pool:
        for kind in args.rows or KINDS:
            *shares, truth, estimate = np.mean(list(pool.map(partial(run, kind), args.seeds)), 0)
            cells = kind, *(f"{share:.1%}" for share in shares), f"{truth:.3f}", f"{estimate:.3f}"
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
