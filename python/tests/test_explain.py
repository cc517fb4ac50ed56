"""Explanations of policies whose rules are known."""

import numpy as np
import pandas as pd
import pytest
import qlambda
from gymnasium import spaces
from support import command, result


def texts(explanation):
    return [rule["text"] for rule in explanation["rules"]]


def taught(rule, observations, actions, **settings):
    """A policy that acts by the rule, on states that are drawn from the space."""
    agent = qlambda.Agent.for_spaces(observations, actions, warm_start=rule, **settings)
    observations.seed(0)
    for _ in range(900):
        agent.explore(obs := observations.sample())
        agent.observe(0, obs, True, False)
    return agent.policy()


def test_rules_have_the_parts_names_and_a_formula():
    observations = spaces.Dict(stock=spaces.Discrete(12), weather=spaces.Discrete(3))
    policy = taught(
        lambda obs: (9 - obs["stock"]) * (obs["stock"] < 4), observations, spaces.Discrete(10)
    )
    found = policy.explain()
    assert texts(found) == [
        "if stock <= 3: action = 9 - stock, to bring stock up to 9",
        "otherwise: action = 0",
    ]
    assert (found.agreement, found.importance) == (1, {"stock": 1, "weather": 0})
    assert found["departures"] is None
    assert len(policy.explain(rules=1).rules) == 1
    with pytest.raises(ValueError, match="from 1 to 200"):
        policy.explain(rules=0)


def test_each_entry_of_an_action_has_rules():
    policy = taught(lambda obs: obs[::-1], spaces.MultiBinary(2), spaces.MultiDiscrete([9, 9]))
    rules = policy.explain().rules
    assert [rule["entry"] for rule in rules] == ["action_0"] * 2 + ["action_1"] * 2
    assert [rule["conditions"][0]["feature"] for rule in rules[::2]] == ["obs_1", "obs_0"]


def offers(rows=3000):
    """The log calls those over 60. It pays on Saturdays, and for ages over 40 or unknown."""
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(60, size=rows), unit="D")
    age = np.where(rng.random(rows) < 0.15, np.nan, rng.integers(20, 80, rows))
    calls = np.where(rng.random(rows) < 0.4, rng.random(rows) < 0.5, age > 60)
    pays = (day.day_of_week == 5) | ~(age <= 40)
    log = pd.DataFrame({"day": day, "<b>age": age, "noise": rng.random(rows)})
    return log.assign(action=np.where(calls, "call", "<i>wait"), reward=1.0 * (calls == pays))


def test_a_fit_is_explained_in_its_logs_terms():
    log = offers()
    policy = qlambda.fit(log, list(log)[:3], gamma=0, out="run")
    found = result("explain run --out page.html")
    assert found == policy.explain() == qlambda.Policy.load("run").explain()
    assert texts(found) == [
        "if <b>age <= 40 and weekday of day is not Saturday: action = <i>wait",
        "otherwise: action = call",
    ]
    assert found["agreement"] > 0.995
    assert list(found["importance"])[:2] == ["<b>age", "weekday of day"]
    assert found["departures"][0]["text"].endswith("call in place of <i>wait")
    with open("page.html", encoding="utf-8") as file:
        page = file.read()
    assert "<svg" in page
    assert "&lt;b&gt;age" in page
    assert "<b>" not in page
    assert "<i>" not in page

    young = log[log["<b>age"] < 30].drop(columns="action")
    assert (
        texts(policy.explain(young, rules=3))[0] == "if weekday of day is Saturday: action = call"
    )
    with pytest.raises(ValueError, match="again as `data`"):
        policy.explain(rules=3)


def test_the_json_rules_reproduce_the_agreement():
    policy = qlambda.Agent("CartPole-v1").learn(4000).policy()
    states = np.random.default_rng(0).normal(0, [1, 1, 0.1, 1], (1500, 4)).astype(np.float32)
    found = policy.explain({"obs": states}, rules=12)

    def holds(condition, state):
        number = state[int(condition["feature"][4:])]
        low, high = condition["above"], condition["at_most"]
        return (low is None or number > low) and (high is None or number <= high)

    def choose(state):
        rules = (rule for rule in found.rules if all(holds(c, state) for c in rule["conditions"]))
        return int(next(rules)["action"])

    assert np.mean(policy.act(states) == list(map(choose, states))) == pytest.approx(
        found.agreement
    )
    assert sum(found.importance.values()) == pytest.approx(1)


def test_memory_is_explained_on_episodes_and_pictures_are_refused():
    command("train CartPole-v1 --steps 100 --set memory=true --out run")
    assert result("explain run")["states"] >= 2000
    with pytest.raises(ValueError, match="give `env`"):
        qlambda.Policy.load("run").explain()
    camera = qlambda.Agent.for_spaces(spaces.Box(0, 255, (20, 20, 3), np.uint8), spaces.Discrete(2))
    with pytest.raises(ValueError, match="up to 256 numbers"):
        camera.policy().explain()


@pytest.mark.parametrize("name", ["{}", "order {}"])
def test_a_stock_problems_best_policy_is_an_s_S_rule(name):
    """A fixed fee makes such a rule the best (Scarf, 1960). Its levels are read off the policy."""
    rows = [
        (stock, name.format(order), max(held - demand, 0), 1 / 7, cost)
        for stock in range(31)
        for order in range(31 - stock)
        for held in [stock + order]
        for demand in range(7)
        for cost in [20 * (order > 0) + order + 0.5 * held + 9 * max(demand - held, 0)]
    ]
    columns = ["state", "action", "next_state", "probability", "cost"]
    pd.DataFrame(rows, columns=columns).to_csv("stock.csv", index=False)
    solution = qlambda.solve("stock.csv", gamma=0.97)
    orders = [int(str(action).split()[-1]) for action in solution.policy]
    least, most = np.flatnonzero(orders).max(), orders[0]
    found = solution.explain()
    assert least > 1
    assert texts(found) == [
        f"if state <= {least}: action = {most} - state, to bring state up to {most}",
        f"otherwise: action = {name.format(0)}",
    ]
    assert found.agreement == 1
    assert result("solve stock.csv --gamma 0.97 --explain")["explanation"] == found
