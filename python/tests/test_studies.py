"""Each study at its published number of runs, against the published figure."""

import random
from collections import defaultdict

import numpy as np
import pytest
from support import result, rows


def study(name):
    curves = defaultdict(dict)
    for row in rows(result(f"study {name}")["table"]):
        curves[row["curve"]][float(row["x"])] = float(row["mean"] or "inf")
    return curves


def series(curve):
    return np.array(list(curve.values()))


def off_line_one_step_error(rate, runs=1000):
    """Of the 19-state walk, with each episode's targets fixed before its updates."""
    rng, truth, errors = random.Random(0), np.linspace(-0.9, 0.9, 19), []
    for _ in range(runs):
        values = [-1.0, *[0.0] * 19, 1.0]
        for _ in range(10):
            state, frozen = 10, values.copy()
            while 0 < state < 20:
                after = state + rng.choice([-1, 1])
                values[state] += rate * (frozen[after] - values[state])
                state = after
            errors.append(np.sqrt(np.mean((values[1:-1] - truth) ** 2)))
    return np.mean(errors)


def test_maximization_bias():
    curves = study("maximization-bias")
    assert series(curves["q-learning"]).max() == pytest.approx(0.94, abs=0.02)
    assert curves["q-learning"][300] == pytest.approx(0.13, abs=0.02)
    assert curves["double-q"][300] == pytest.approx(0.07, abs=0.015)


@pytest.mark.parametrize(
    ("name", "best", "rate", "least"),
    [
        ("walk-n-step", "n = 4", 0.3, 0.268),
        ("walk-lambda-return", "λ = 0.8", 0.4, 0.254),
        ("walk-td-lambda", "λ = 0.8", 0.3, 0.261),
        ("walk-true-online", "λ = 0.8", 0.4, 0.255),
    ],
)
def test_random_walks(name, best, rate, least):
    curves = study(name)
    assert curves[best][rate] == pytest.approx(least, abs=0.012)
    assert min(series(curve).min() for curve in curves.values()) > least - 0.012
    assert curves[best][0] == pytest.approx(0.5477, abs=1e-4)
    one_step = next(iter(curves.values()))
    if name == "walk-lambda-return":
        assert one_step[0.8] == pytest.approx(off_line_one_step_error(0.8), abs=0.012)
    else:
        assert series(one_step).min() == pytest.approx(0.347, abs=0.012)


def test_mountain_car_with_sarsa():
    ends = [series(curve)[-20:].mean() for curve in study("car-sarsa").values()]
    assert ends == pytest.approx([140, 130, 120], rel=0.08)


def test_mountain_car_with_n_steps():
    curves = study("car-n-step")
    assert curves["n = 4"][0.75] == pytest.approx(222, rel=0.05)
    assert series(curves["n = 1"]).min() == pytest.approx(231, rel=0.05)


def test_mountain_car_with_traces():
    curves = study("car-sarsa-lambda")
    assert curves["λ = 0.95"][1] == pytest.approx(180, rel=0.05)
    assert series(curves["λ = 0"]).min() == pytest.approx(228, rel=0.05)


def test_baird():
    ends = [curve[1000] for curve in study("baird").values()]
    assert ends == pytest.approx([114.434, 6.850, 335.001], rel=1e-4)


def test_a_split():
    ends = [curve[1500] for curve in study("a-split").values()]
    assert ends == pytest.approx([0.5, 1, 0, 0.5, 0.75, 0.25], abs=0.02)


def test_two_states():
    curves = {label: series(curve) for label, curve in study("two-state").items()}
    assert curves["N = 1"].max() > 1e190
    assert min(curves["N = 150"][-1], curves["N = 170"][-1]) > 100
    assert 1e-2 < curves["N = 210"][-50:].max() < 100
    assert max(curves[f"N = {n}"][-1] for n in (300, 1000, 5000)) < 0.2


def test_overestimation():
    plain, double, twin = (series(curve)[10:].mean() for curve in study("overestimation").values())
    assert plain > double > twin > -0.1


def test_chain():
    curves = study("chain --runs 2")
    longest = {label: curve[24] for label, curve in curves.items()}
    assert longest["ε-greedy"] == longest["Boltzmann"] == longest["held actions"] == 20_000
    assert longest["shaped reward"] < longest["Thompson"] < longest["count bonus"] < 5_000
