"""Short extracts, wild values and tiny values, against closed forms."""

import warnings

import numpy as np
import pandas as pd
import pytest
import qlambda

GAMMA, LEAVING, MOVING = 0.8, np.array([0.1, 0.4]), np.array([[0.7, 0.3], [0.5, 0.5]])
WORTH = np.linalg.solve(np.eye(2) - GAMMA * (1 - LEAVING[:, None]) * MOVING, [2, 1])


def extract(customers=12_000):
    """Customers of two moods, each watched for at most one to three steps."""
    rng, frames = np.random.default_rng(5), []
    ids, mood = np.arange(customers), rng.integers(2, size=customers)
    for step in range(3):
        left, later = rng.random(len(ids)) < LEAVING[mood], rng.random(len(ids)) < MOVING[mood, 1]
        columns = {"episode": ids, "mood": mood, "reward": 2 - mood, "terminated": left}
        frames.append(pd.DataFrame(columns))
        stays = ~left & (ids % 3 > step)
        ids, mood = ids[stays], later[stays].astype(int)
    return pd.concat(frames, ignore_index=True).assign(action="call")


def test_a_short_extract_gives_a_table_the_true_values():
    log = extract()
    shifted = log.assign(next_mood=log.groupby("episode").mood.shift(-1))
    for data in (log, shifted):
        policy = qlambda.fit(data, ["mood"], gamma=GAMMA)
        assert policy.state_values([0, 1]) == pytest.approx(WORTH, rel=0.03)
        assert policy.report["transitions"] + policy.report["closing_rows"] == len(log)


def test_a_short_extract_gives_a_network_the_true_values():
    log = extract()
    log["mood"] += np.random.default_rng(0).normal(0, 0.02, len(log))
    policy = qlambda.fit(log, ["mood"], gamma=GAMMA, steps=1500, holdout=0)
    assert policy.report["approximator"] == "network"
    assert policy.state_values([0, 1]) == pytest.approx(WORTH, rel=0.06)


def threshold_log():
    rng = np.random.default_rng(2)
    level, action = rng.random(2000), rng.integers(2, size=2000)
    return pd.DataFrame({"level": level, "action": action, "reward": action * (level - 0.5)})


@pytest.mark.parametrize("approximator", ["network", "tiles", "linear"])
@pytest.mark.parametrize("wild", [{3: 1e30}, {3: 9999, 4: -1e7}, dict.fromkeys(range(100), -999)])
def test_wild_features_leave_the_other_rows_their_policy(approximator, wild):
    log = threshold_log()
    log.loc[list(wild), "level"] = list(wild.values())
    options = {"approximator": approximator, "steps": 500, "holdout": 0, "min_support": 0}
    policy = qlambda.fit(log, ["level"], gamma=0, **options)
    assert policy.act([0.1, 0.3, 0.7, 0.9]).tolist() == [0, 0, 1, 1]
    assert policy.report["outliers"] == ["level"]


@pytest.mark.parametrize("wild", [-9999, 3.7e7])
def test_a_wild_reward_counts_only_if_it_is_said_to_be_real(wild):
    log = threshold_log().assign(level=0)
    log.loc[8, "reward"] = wild
    with pytest.raises(ValueError, match=r"row 8 .* `reward`.*max_reward"):
        qlambda.fit(log, ["level"], gamma=0)
    found = qlambda.fit(log, ["level"], gamma=0, max_reward=1e8).q_values(0)
    assert found == pytest.approx(log.groupby("action").reward.mean().tolist())


def valves(failure, size):
    """Two ways to run, whose risks differ by a tenth. A failure costs `size` and is the end."""
    rows = [("failed", "pay", "failed", 1, size, True), ("idle", "wait", "idle", 0.5, 0, False)]
    rows += [("idle", "wait", "on", 0.5, 0, False)]
    for action, risk in [("fast", 1.1 * failure), ("slow", failure)]:
        rows += [
            ("on", action, "failed", risk, 0, False),
            ("on", action, "idle", 0.9 - risk, 0, False),
        ]
        rows += [("on", action, "on", 0.1, 0, True)]
    names = ["state", "action", "next_state", "probability", "cost", "terminated"]
    return pd.DataFrame(rows, columns=names)


@pytest.mark.parametrize("size", [1e-12, 1, 1e15])
@pytest.mark.parametrize(
    ("gamma", "options"),
    [(0.99, {}), (0.99, {"method": "value-iteration"}), (1, {}), (0.99, {"horizon": 2000})],
)
def test_the_default_tolerance_finds_small_values_beside_large_ones(size, gamma, options):
    with warnings.catch_warnings(action="error"):
        solution = qlambda.solve(valves(1e-9, size), gamma, **options)
    on = solution.states.index("on")
    exact = gamma * 1e-9 * size / (1 - gamma * 0.9 * gamma / (2 - gamma))
    assert solution.values.ravel()[on] == pytest.approx(exact, rel=1e-3, abs=0)
    assert solution.policy.ravel()[on] == "slow"


@pytest.mark.parametrize(
    "options",
    [{"max_iterations": 2}, {"tolerance": 1e-30}, {"tolerance": 1e-30, "horizon": 5}],
)
def test_a_tolerance_that_is_not_met_is_a_warning(options):
    with pytest.warns(RuntimeWarning, match="above the tolerance"):
        qlambda.solve(valves(0.01, 1), **options)
