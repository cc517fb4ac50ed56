"""The gain of a policy over a log, against worlds whose true gain is known."""

import runpy
import sys

import numpy as np
import pandas as pd
import pytest
import qlambda
from memory_tasks import Echo, log_of
from support import ROOT, command, result

MACHINE = ROOT / "examples/machine.csv"


@pytest.fixture
def worlds(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    return runpy.run_path(str(ROOT / "benchmarks/gain.py"))


@pytest.mark.parametrize("kind", ["chain-5000", "chain-500-no-effect"])
def test_the_interval_holds_the_truth_about_as_often_as_it_says(worlds, kind):
    holds, shows, *_ = np.mean([worlds["run"](kind, seed) for seed in range(1000, 1100)], 0)
    assert 0.89 <= holds <= 0.99
    assert shows <= 0.06 if kind.endswith("no-effect") else shows > 0.9


def confounded(count=4000, noise=0):
    """Healthy patients, whom no feature shows, mostly get the drug. It harms everyone by 0.5."""
    rng = np.random.default_rng(0)
    is_healthy = rng.random(count) < 0.5
    chance = np.where(is_healthy, 0.9, 0.1)
    is_treated = rng.random(count) < chance
    columns = {
        "ward": rng.integers(2, size=count) + noise * rng.random(count),
        "action": np.where(is_treated, "drug", "none"),
        "cost": 0.5 * is_treated - 2.0 * is_healthy + rng.normal(size=count) / 4,
        "propensity": np.where(is_treated, chance, 1 - chance),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("noise", [0, 1])
def test_propensities_keep_a_hidden_cause_from_misleading(noise):
    log = confounded(10_000, noise)
    misled = qlambda.fit(log.drop(columns="propensity"), ["ward"], gamma=0)
    assert (misled.act(0), misled.report["gain"]["has_propensities"]) == ("drug", False)
    policy = qlambda.fit(log, ["ward"], gamma=0)
    assert policy.actions == misled.actions
    values = dict(zip(policy.actions, policy.q_values(1), strict=True))
    assert values == pytest.approx({"drug": -0.5, "none": -1}, abs=0.15)
    gain, harm = policy.report["gain"], misled.assess(log)["gain"]
    assert 0 < gain["low"] < 0.25 < gain["high"]
    assert harm["low"] < -0.25 < harm["high"] < 0


@pytest.mark.parametrize("bad", [0, 1.5, -0.2, None])
def test_a_propensity_that_is_no_chance_is_refused_with_its_row(bad):
    log = confounded(50)
    log.loc[7, "propensity"] = bad
    with pytest.raises(ValueError, match=r"row 7 .*`propensity`"):
        qlambda.fit(log, ["ward"], gamma=0)
    assert not qlambda.fit(log, ["propensity"], gamma=0).report["gain"]["has_propensities"]


def test_a_log_that_never_takes_the_action_of_the_policy_cannot_tell():
    log = confounded()
    policy = qlambda.fit(log, ["ward"], gamma=0, out="run")
    log.drop(columns="propensity").assign(action="surgery").to_csv("new.csv")
    gain = policy.assess("new.csv")["gain"]
    assert (gain["has_overlap"], gain["low"] < 0 < gain["high"]) == (False, True)
    assert "too seldom to tell" in command("eval run --data new.csv").stdout


@pytest.mark.parametrize("has_propensities", [False, True])
def test_a_group_that_never_got_the_action_of_the_policy_is_noticed(has_propensities):
    log = confounded()
    policy = qlambda.fit(log, ["ward"], gamma=0)
    log["ward"] = is_rare = np.arange(len(log)) % 20 == 0
    assert policy.assess(log)["gain"]["has_overlap"]
    log.loc[is_rare, ["action", "propensity"]] = "drug", 1
    gain = policy.assess(log if has_propensities else log.drop(columns="propensity"))["gain"]
    assert (gain["has_overlap"], gain["low"] < 0) == (False, True)


def test_the_chance_of_one_treatment_in_every_row_gives_a_warning():
    log = confounded()
    log["propensity"] = log.propensity.where(log.action == "drug", 1 - log.propensity)
    with pytest.warns(RuntimeWarning, match="`none` was taken far more often"):
        qlambda.fit(log, ["ward"], gamma=0)


def test_a_new_log_is_ordered_as_the_fitted_one_was():
    log = pd.DataFrame(log_of(Echo(lag=0), 50))
    policy = qlambda.fit(log, ["bit"], order_by="time", gamma=0.5)
    assert policy.assess(log[::-1]) == policy.assess(log)


def test_eval_writes_propensities_and_finds_the_exact_gain_on_a_new_log():
    command(f"train {MACHINE} --agent q-learning --steps 1 --out any")
    options = "--episodes 300 --env-arg max_episode_steps=40"
    command(f"eval any --epsilon 1 {options} --log old.csv")
    assert command("fit old.csv --set gamma=0.9 --out run").stdout.startswith("The policy ")
    command(f"eval run --env {MACHINE} --epsilon 0.4 {options} --seed 1 --log new.csv")
    log, policy = pd.read_csv("new.csv"), qlambda.Policy.load("run")
    offered = log.state.map(pd.read_csv(MACHINE).groupby("state").action.nunique())
    assert np.allclose(log.propensity, 0.4 / offered + 0.6 * (log.action == policy.act(log)))

    command(f"eval any --epsilon 1 {options} --seed 2 --log new.csv")
    own, random = (
        qlambda.solve(MACHINE, 0.9, policy=rule).values[0] for rule in (policy, "uniform")
    )
    gain = result("eval run --data new.csv")["gain"]
    assert gain == policy.assess("new.csv")["gain"]
    assert 0.8 * abs(own - random) < gain["low"] < abs(own - random) < gain["high"]
