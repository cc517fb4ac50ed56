"""The long-run average, durations and slow chains, against linear programs and closed forms."""

import pickle
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import qlambda
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from support import COMMAND, ROOT, command, result, rows

pytestmark = pytest.mark.filterwarnings("error")
MACHINE = ROOT / "examples/machine.csv"


def as_table(moves, rewards, **more):
    """`moves[state, action, next_state]`, and the others by state and action or as `moves`."""
    at = np.nonzero(moves)
    columns = dict(zip(("state", "action", "next_state"), at, strict=True), probability=moves[at])
    return columns | {name: x[at[: x.ndim]] for name, x in {"reward": rewards, **more}.items()}


def random_model(rng):
    """Sparse ones have many closed classes, and layers in a ring give every policy a period."""
    states, period = 6 * rng.integers(1, 5), rng.choice([1, 1, 2, 3])
    at = np.arange(states)
    allowed = np.broadcast_to(((at[:, None] + 1 - at) % period == 0)[:, None], (states, 2, states))
    if rng.random() < 0.5:
        allowed = allowed & (at[:, None] // 6 <= at // 6)[:, None]
        allowed &= (at[:, None] // 6 == at // 6)[:, None] | (rng.random(allowed.shape) < 0.1)
    weights = rng.random(allowed.shape) * allowed
    moves = weights * (weights >= np.sort(weights)[..., [-rng.integers(1, 4)]])
    rewards = rng.normal(size=(states, 2))
    return moves / moves.sum(2, keepdims=True), rewards.round() if rng.random() < 0.3 else rewards


def best_gains(moves, rewards, times):
    """The least g with g >= Pg and gt + h >= r + Ph."""
    states = len(moves)
    own = np.eye(states)[:, None].repeat(moves.shape[1], 1)
    drop, due = (x.reshape(-1, states) for x in (moves - own, own * times[..., None]))
    found = scipy.optimize.linprog(
        np.repeat([1, 0], states),
        np.block([[drop, 0 * drop], [-due, drop]]),
        np.concatenate([np.zeros(rewards.size), -rewards.ravel()]),
        bounds=(None, None),
    )
    return found.x[:states]


@pytest.mark.parametrize("seed", [*range(120), 1058, 1654])
def test_gains_agree_with_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    moves, rewards = random_model(rng)
    times = rng.choice([0.1, 1, 7], rewards.shape) if seed % 2 else np.ones(rewards.shape)
    if seed % 4 == 3:
        # These are instant and cost something, so no policy circles through them.
        instant = (rng.random(len(moves)) < 0.5) & (rewards[:, 1] < 0)
        times[instant, 1] = 0
    model = as_table(moves, rewards, hours=times)
    solution = qlambda.solve(model, average=True, duration="hours" if seed % 2 else None)
    exact, chosen = best_gains(moves, rewards, times), (np.arange(len(moves)), solution.policy)
    assert np.abs(solution.gain - exact).max() <= solution.error_bound + 1e-9 <= 1e-6
    own = best_gains(*(x[chosen][:, None] for x in (moves, rewards, times)))
    np.testing.assert_allclose(own, exact, atol=1e-7)
    backup = rewards - exact[:, None] * times + moves @ solution.values
    np.testing.assert_allclose(backup[chosen], solution.values, atol=1e-6)
    np.testing.assert_allclose(solution.q[chosen], solution.values, atol=1e-6)
    assert solution.margin.min() > -1e-6
    if seed % 4 != 3:
        assert solution.share @ (rewards / times)[chosen] == pytest.approx(exact[0], abs=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_discounted_durations_agree_with_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    (moves, rewards), gamma = random_model(rng), rng.choice([0, 0.5, 0.99, 0.9999])
    times = rng.choice([0.3, 1, 4], moves.shape)
    times[:, 0] *= seed % 3 > 0
    rewards[:, 0] = -0.1 - np.abs(rewards[:, 0])
    lost = (moves * gamma**times - np.eye(len(moves))[:, None]).reshape(-1, len(moves))
    exact = scipy.optimize.linprog(np.ones(len(moves)), lost, -rewards.ravel(), bounds=(None, None))
    mdp = qlambda.Mdp(as_table(moves, rewards, hours=times))
    solution = qlambda.solve(mdp, gamma, duration="hours")
    np.testing.assert_allclose(solution.values, exact.x, rtol=1e-8, atol=solution.error_bound)
    np.testing.assert_allclose(solution.q.max(1), exact.x, rtol=1e-8, atol=2e-6)


def test_admission_to_a_queue_has_naors_threshold():
    arrival, service, prize = 0.9, 1.0, 20

    def events(queue, admits):
        yield arrival, queue + admits, prize * admits, -queue
        yield service, max(queue - 1, 0), 0, -queue

    def shares(limit):
        weights = (arrival / service) ** np.arange(limit + 1)
        return weights / weights.sum()

    gains = [arrival * prize * (1 - shares(n)[-1]) - shares(n) @ range(n + 1) for n in range(30)]
    mdp = qlambda.Mdp.from_function(events, 0, lambda n: [0, 1][: 1 + (n < 500)], rates=True)
    solution, limit = qlambda.solve(mdp, average=True), np.argmax(gains)
    assert solution.policy[: limit + 1].tolist() == [1] * limit + [0]
    assert np.abs(solution.gain - max(gains)).max() <= solution.error_bound + 1e-13
    np.testing.assert_allclose(solution.share[: limit + 1], shares(limit), rtol=1e-10)
    assert not solution.share[limit + 1 :].any()


def test_replacement_by_age_has_the_cost_of_its_renewal_cycle():
    failing = np.minimum(1, 1e-6 * np.arange(1.0, 1001) ** 2)
    alive = np.concatenate([[1], np.cumprod(1 - failing)])
    costs = (10 * alive[1:] + 80 * (1 - alive[1:])) / (
        np.cumsum(alive[:-1]) + 2 * alive[1:] + 5 * (1 - alive[1:])
    )

    def outcomes(age, action):
        if action == "replace" or age == 1000:
            return [(1, 0, 10, 2)]
        return [(failing[age], 0, 80, 6), (1 - failing[age], age + 1, 0, 1)]

    mdp = qlambda.Mdp.from_function(outcomes, 0, ["run", "replace"], costs=True)
    solution = qlambda.solve(mdp, average=True)
    assert solution.policy.tolist().index("replace") == costs.argmin() + 1
    assert solution.gain == pytest.approx(costs.min(), rel=1e-12)


def test_rates_in_a_table_are_discounted_in_continuous_time():
    header = "state,action,next_state,rate,cost,cost_rate"
    Path("m.csv").write_text(f"{header}\nup,wait,down,0.1,5,0\ndown,fix,up,2,0,30\n")
    generator, flow = np.array([[-0.1, 0.1], [2, -2]]), [0.1 * 5, 30]
    exact = np.linalg.solve(-np.log(0.9) * np.eye(2) - generator, flow)
    np.testing.assert_allclose(qlambda.solve("m.csv", 0.9).values, exact, atol=1e-6)
    assert result("solve m.csv --average")["gain"] == pytest.approx((2 * 0.5 + 0.1 * 30) / 2.1)


def test_the_command_gives_gains_margins_and_shares():
    pd.read_csv(MACHINE).eval("weeks = 1 + 2 * (action == 'service')").to_csv("m.csv", index=False)
    done = command("solve m.csv --average --duration weeks --details --out values.csv")
    assert "cost per unit of time" in done.stdout
    solution = qlambda.solve("m.csv", average=True, duration="weeks")
    frame = pickle.loads(pickle.dumps(solution)).to_frame()
    assert list(frame) == list(rows("values.csv")[0])
    pd.testing.assert_frame_equal(pd.read_csv("values.csv"), frame.replace(np.inf, np.nan))
    ranked = np.sort(solution.q)
    np.testing.assert_allclose(frame.margin, ranked[:, 1] - ranked[:, 0])
    again = result("solve m.csv --average --duration weeks --policy values.csv")
    assert again["gain"] == pytest.approx(solution.gain[0])
    command("train m.csv --agent q-learning --steps 500 --set duration=weeks --out run")
    command("solve m.csv --average --duration weeks --policy run")


def test_an_ending_earns_nothing_and_the_shares_begin_again():
    def outcomes(state, action):
        return [(1, "b", 5, 1)] if state == "a" else [(0.25, None, 1, 2), (0.75, "b", 1, 2)]

    solution = qlambda.solve(qlambda.Mdp.from_function(outcomes, "a", ["go"]), average=True)
    assert (solution.gain.tolist(), solution.values.tolist()) == ([0, 0], [9, 4])
    assert solution.share == pytest.approx([1 / 9, 8 / 9])
    taxi = qlambda.solve("Taxi-v4", average=True)
    assert np.abs(taxi.gain).max() <= taxi.error_bound
    np.testing.assert_allclose(taxi.values, qlambda.solve("Taxi-v4", 1).values, atol=1e-6)


@pytest.mark.parametrize(
    ("times", "options", "words"),
    [
        ([1, -1], {"average": True}, "row 1 .*`t`: the duration is -1"),
        ([1, 0], {"average": True}, "from `0` a cycle gains for ever with no time passing"),
        ([0, 0], {"average": True}, "steps can go on for ever with no time passing"),
        ([1, 0], {"gamma": 0.9}, "a duration of 0 .* unbounded"),
        ([1, 1], {"average": True, "gamma": 0.9}, "leave out `gamma`"),
        ([1, 1], {"average": True, "horizon": 3}, "`horizon`"),
    ],
)
def test_problems_with_no_answer_are_refused(times, options, words):
    model = as_table(np.ones((1, 2, 1)), np.array([[2, 1]]), t=np.array([times]))
    with pytest.raises(ValueError, match=words):
        qlambda.solve(model, duration="t", **options)


def walk(length):
    at = np.repeat(np.arange(1, length), 2)
    steps = {"state": at, "action": 0 * at, "next_state": at + np.tile([-1, 1], length - 1)}
    return qlambda.Mdp(steps | {"probability": 0.5 + 0 * at, "cost": 1 + 0 * at}, [0, length])


def test_a_fair_walk_lasts_as_long_as_the_gambler():
    solution, at = qlambda.solve(walk(50_000), 1), np.arange(50_001)
    assert np.abs(solution.values - at * (50_000 - at)).max() <= solution.error_bound < 1
    assert solution.iterations < 10
    np.testing.assert_allclose(solution.share, (50_000 - at) * (at > 0) / at[:-1].sum(), rtol=1e-6)


def test_a_rare_failure_keeps_its_digits_or_is_refused():
    def uphill(top):
        def outcomes(at, _):
            return [(2 / 3, max(at - 1, 0), 1), (1 / 3, at + 1 if at + 1 < top else None, 1)]

        return qlambda.solve(qlambda.Mdp.from_function(outcomes, 0, [0]), 1)

    solution, exact = uphill(40), 3 * (2**41 - 42)
    assert abs(solution.values[0] - exact) <= solution.error_bound <= 1e-9 * exact
    with pytest.raises(ValueError, match="too long"):
        uphill(400)


def tandem(side, stiffness=1.0):
    """Two queues that share a helper. `stiffness` slows some states down, at random."""
    first, second = np.divmod(at := np.arange(side * side), side)
    following = [
        np.where(first < side - 1, at + side, at),
        np.where((first > 0) & (second < side - 1), at - side + 1, at),
        np.where(second > 0, at - 1, at),
    ]
    scales = stiffness ** np.random.default_rng(0).random((3, len(at)))
    unit = scipy.sparse.eye(len(at), format="csr")
    moves = []
    for chances in ([0.32, 0.39, 0.29], [0.32, 0.29, 0.39]):
        rates = np.array(chances)[:, None] * scales
        steps = zip(rates / rates.sum(0), following, strict=True)
        moves.append(sum(scipy.sparse.diags(chance) @ unit[cells] for chance, cells in steps))
    return moves, -(first + 1.5 * second)


def followed(moves, policy):
    return sum(scipy.sparse.diags(1.0 * (policy == a)) @ matrix for a, matrix in enumerate(moves))


@pytest.mark.parametrize("stiffness", [1, 30])
def test_queues_in_a_row_agree_with_a_sparse_solve_on_any_number_of_threads(stiffness):
    moves, rewards = tandem(135 if stiffness == 1 else 40, stiffness)
    mdp, unit = qlambda.Mdp.from_arrays(moves, rewards), scipy.sparse.eye(len(rewards))
    one, many = (qlambda.solve(mdp, 0.99999, threads=threads) for threads in (1, 8))
    assert np.array_equal(one.values, many.values)
    exact = scipy.sparse.linalg.spsolve(unit - 0.99999 * followed(moves, one.policy), rewards)
    np.testing.assert_allclose(one.values, exact, rtol=1e-9)
    assert (rewards + 0.99999 * np.max([m @ exact for m in moves], 0) - exact).max() < 1e-6

    average = qlambda.solve(mdp, average=True)
    backups = rewards + np.max([m @ average.values for m in moves], 0)
    np.testing.assert_allclose(backups - average.values, average.gain, atol=1e-6)
    np.testing.assert_allclose(
        average.share @ followed(moves, average.policy), average.share, atol=1e-12
    )
    assert average.share @ rewards == pytest.approx(average.gain[0], rel=1e-8)


@pytest.mark.parametrize("outcomes", [1, 3])
def test_large_models_with_no_order_meet_the_optimality_equation(outcomes):
    rng, states = np.random.default_rng(0), 3000
    following = rng.integers(states, size=(2, outcomes, states))
    following[0, 0] = np.roll(np.arange(states), 1)
    unit, rewards = scipy.sparse.eye(states, format="csr"), rng.random((states, 2))
    moves = [sum(unit[cells] for cells in action) / outcomes for action in following]
    solution = qlambda.solve(qlambda.Mdp.from_arrays(moves, rewards), average=True)
    backups = np.max(rewards.T + [matrix @ solution.values for matrix in moves], 0)
    np.testing.assert_allclose(backups - solution.values, solution.gain[0], atol=1e-9)


def test_the_command_reports_on_a_long_solve_and_stops_at_ctrl_c():
    line = f"solve {MACHINE} --gamma 0.9999999999 --method vi --max-iterations 1e12"
    with subprocess.Popen([*COMMAND, *line.split()], stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        process.send_signal(signal.SIGINT)
    assert "iterations" in first
    assert process.returncode == 130


def test_a_long_solve_shows_a_bar_and_stops_at_ctrl_c(capsys, monkeypatch):
    monkeypatch.setattr("qlambda._progress_bar.DELAY", 0)
    mdp, shown = walk(2000), []

    def interrupt(*_):
        shown.append(capsys.readouterr().err)
        if "iterations" in "".join(shown):
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            qlambda.solve(mdp, 1 - 1e-9, method="value-iteration", progress_bar=True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("risk", [1e-9, 1e-14])
def test_a_rare_loss_of_gain_is_not_taken_for_rounding(risk):
    rows = [
        ("new", "risky", "new", 1 - risk, 2),
        ("new", "risky", "dead", risk, 2),
        ("new", "retire", "safe", 1, 0),
        ("safe", "stay", "safe", 1, 1),
        ("dead", "stay", "dead", 1, 0),
        ("other", "stay", "other", 1, -100_000),
    ]
    names = "state", "action", "next_state", "probability", "reward"
    solution = qlambda.solve(dict(zip(names, zip(*rows, strict=True), strict=True)), average=True)
    assert (solution.policy[0], solution.margin[0]) == ("retire", np.inf)


def test_episodes_that_end_have_no_gain():
    assert not qlambda.solve("Taxi-v4", average=True).gain.any()


def test_a_model_keeps_its_durations_when_its_table_changes():
    table = {"state": [0], "action": [0], "next_state": [0], "probability": [1], "h": [2]}
    mdp = qlambda.Mdp(table | {"reward": (reward := np.ones(1))})
    reward[0] = 100
    assert qlambda.solve(mdp, average=True, duration="h").gain[0] == pytest.approx(0.5)
