"""Logs of single steps, whose true values are known."""

import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import qlambda
from support import command, result

LEVELS = 1500


def world(seed, rows):
    """Each store has its own best action, and the third also pays for the young."""
    rng, own = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(LEVELS, 3))
    store, age = rng.integers(LEVELS, size=rows), rng.uniform(20, 70, rows).round()
    age[rng.random(rows) < 0.1] = np.nan
    cases = pd.DataFrame({"store": [f"s{at}" for at in store], "age": age})
    cases["kind"], cases["noise"] = rng.choice(["a", "b", "c"], rows), rng.normal(size=rows)
    paid = own[store] + np.outer(age < 40, [0, 0, 2]) + np.outer(cases.kind == "b", [1, 0, 0])
    return cases, 100 + paid + 3 * np.isnan(age)[:, None]


def logged(rows):
    (cases, paid), rng = world(1, rows), np.random.default_rng(2)
    action = rng.integers(3, size=rows)
    return cases.assign(action=action, reward=rng.normal(paid[np.arange(rows), action]))


FEATURES = ["store", "age", "kind", "noise"]


@pytest.fixture(scope="module")
def policy():
    return qlambda.fit(logged(40_000), FEATURES, gamma=0)


def test_trees_find_each_categorys_own_effects(policy):
    cases, paid = world(3, 5000)
    earned = paid[np.arange(5000), policy.act(cases)].mean() - paid.mean()
    assert policy.report["approximator"] == "trees"
    # Seven rows for each store and action leave an error of about 0.35.
    assert np.sqrt(np.mean((policy.q_values(cases) - paid) ** 2)) < 0.45
    assert earned > 0.93 * (paid.max(1).mean() - paid.mean())
    assert policy.report["gain"]["low"] < earned < policy.report["gain"]["high"]


def test_a_new_category_has_no_effect_of_its_own(policy):
    with pytest.warns(RuntimeWarning, match="never showed"):
        values = policy.q_values({"store": "new", "age": 30, "kind": "a", "noise": 0})
    np.testing.assert_allclose(values, [100, 100, 102], atol=0.3)


@pytest.mark.filterwarnings("ignore:.*never showed")
@pytest.mark.parametrize(
    "settings", [None, {"approximator": "network", "steps": 50, "min_support": 0}]
)
def test_many_categories_are_saved_and_exported(policy, settings):
    policy = (
        policy if settings is None else qlambda.fit(logged(4000), FEATURES, gamma=0, **settings)
    )
    cases = world(3, 300)[0]
    cases.loc[0, "store"] = "new"
    pickle.loads(pickle.dumps(policy)).export_onnx("policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    coded = cases.copy()
    for name, levels in categories(session).items():
        if levels:
            coded[name] = pd.Index(levels).get_indexer(cases[name])
    values, actions = session.run(None, {"obs": coded.to_numpy(np.float32)})
    np.testing.assert_allclose(values, policy.q_values(cases), atol=2e-3)
    assert list(actions) == list(policy.act(cases))


def categories(session):
    return json.loads(session.get_modelmeta().custom_metadata_map["features"])


def test_threads_change_no_bit_and_trees_are_not_resumed():
    log = logged(600)[["age", "kind", "noise", "action", "reward"]]
    one, two = (
        qlambda.fit(log, FEATURES[1:], gamma=0, threads=threads, out=f"run{threads}")
        for threads in (1, 2)
    )
    assert (one.q_values(log) == two.q_values(log)).all()
    assert (qlambda.Agent.load("run1").q_values(log) == one.q_values(log)).all()
    assert "nothing to go on with" in command("resume run1 --steps 10", 2).stderr


@pytest.mark.parametrize("rows", [1, 2, 4, 7])
def test_a_tiny_log_gives_its_mean(rows):
    log = {"x": np.arange(rows) / 2, "action": ["go"] * rows, "reward": [5.0] * rows}
    policy = qlambda.fit(log, ["x"], gamma=0, approximator="trees")
    assert policy.q_values([0.0]) == pytest.approx([5])


def test_trees_are_refused_where_they_cannot_serve():
    log = logged(200).assign(episode=np.arange(200) // 10)
    with pytest.raises(ValueError, match="needs a log of single steps"):
        qlambda.fit(log, ["noise"], approximator="trees")
    with pytest.raises(ValueError, match="`learning_rate` would have no effect"):
        qlambda.fit(log, ["noise"], gamma=0, approximator="trees", learning_rate=0.1)
    with pytest.raises(ValueError, match="only for `fit`"):
        qlambda.Agent("CartPole-v1", approximator="trees")


def test_codes_are_categories_by_their_type_or_by_name():
    log = logged(300).assign(kind=np.arange(300) % 3)[["kind", "action", "reward"]]
    log.to_csv("log.csv", index=False)
    line = "fit log.csv --features kind --set gamma=0"
    assert result(f"{line} --categorical kind")["categorical"] == ["kind"]
    typed = qlambda.fit(log.astype({"kind": "category"}), ["kind"], gamma=0)
    assert typed.report["categorical"] == ["kind"]
    assert qlambda.fit(log, ["kind"], gamma=0).report["categorical"] == []
