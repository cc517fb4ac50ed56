"""Models from functions, and models as environments."""

import itertools
import pickle
from typing import NamedTuple

import numpy as np
import pytest
import qlambda
from support import ROOT, rows

build = qlambda.Mdp.from_function


class Shop(NamedTuple):
    stock: int
    is_busy: bool


def day(shop, order):
    for demand, chance in enumerate([0.1, 0.3, 0.6] if shop.is_busy else [0.6, 0.3, 0.1]):
        sold = min(demand, shop.stock + order)
        left = shop.stock + order - sold
        yield chance, Shop(left, demand == 2), 4 * sold - order - 2 * (order > 0) - 0.3 * left


def orders(shop):
    return range(5 - shop.stock)


@pytest.fixture(scope="module")
def shop():
    return build(day, Shop(0, False), orders)


def test_a_function_gives_what_its_table_does(shop):
    listed = [
        (str(state), order, str(after), chance, reward)
        for state in shop.states
        for order in orders(state)
        for chance, after, reward in day(state, order)
    ]
    names = ["state", "action", "next_state", "probability", "reward"]
    expected = qlambda.solve(dict(zip(names, zip(*listed, strict=True), strict=True)), 0.9)
    found = pickle.loads(pickle.dumps(qlambda.solve(pickle.loads(pickle.dumps(shop)), 0.9)))
    assert [str(state) for state in found.states] == expected.states
    assert Shop(4, True) not in found.states
    np.testing.assert_allclose(found.q, expected.q, atol=2e-6)
    frame = found.to_frame()
    assert list(frame) == ["state", "stock", "is_busy", "value", "action", "margin", "share"]
    assert frame.state.tolist() == shop.states


def test_whole_numbers_ascend_and_other_values_stay_the_users_own():
    down = build(lambda n, by: [(1, n - by if n > by else None, 1)], 5, [2, 1])
    assert (down.states, down.actions) == ([1, 2, 3, 4, 5], [1, 2])
    assert qlambda.solve(down, 1).values.tolist() == [1, 2, 3, 4, 5]
    ring = [1, "1", (1, "a"), frozenset([1]), "done"]
    odd = build(
        lambda state, move: [(1, ring[ring.index(state) + 1], move[0]), (0, "never", np.nan)],
        1,
        lambda state: [] if state == "done" else [(0, 1), (1, 0)],
    )
    solution = qlambda.solve(odd, 1)
    assert (solution.states, solution.policy.tolist()) == (ring, [(1, 0)] * 4 + [None])
    assert qlambda.solve(odd, 1, policy=solution.policy).values.tolist() == [4, 3, 2, 1, 0]


def test_a_rule_in_any_form_is_scored_exactly(shop):
    def rule(state):
        return 0 if state.stock else 3

    found = qlambda.solve(shop, average=True, policy=rule)
    found.write("rule.csv")
    assert rows("rule.csv")[0]["state"] == "(0, 0)"
    by_state = {state: rule(state) for state in shop.states}
    for policy in (by_state, found.policy, found.to_frame(), "rule.csv", lambda s: {rule(s): 1}):
        assert qlambda.solve(shop, average=True, policy=policy).gain == pytest.approx(found.gain)
    earned = [sum(p * r for p, _, r in day(state, rule(state))) for state in shop.states]
    assert found.share @ earned == pytest.approx(found.gain[0])
    assert found.margin.min() < 0 <= qlambda.solve(shop, average=True).margin.min()
    with pytest.raises(ValueError, match=r"state `Shop\(stock=0.*: 9 is not one of"):
        qlambda.solve(shop, policy=lambda state: 9)


@pytest.mark.parametrize("scale", [1, 0.5])
def test_an_agent_learns_in_a_model_and_sees_its_numbers(shop, scale):
    def scaled(state, order):
        for chance, after, reward in day(Shop(round(state[0] / scale), state[1]), order):
            yield chance, (after.stock * scale, after.is_busy), reward

    mdp = build(scaled, (0, False), lambda state: range(5 - round(state[0] / scale)))
    agent = qlambda.Agent(mdp, seed=0, gamma=0.8, env_args={"max_episode_steps": 50})
    agent.learn(20_000)
    best, learned = (qlambda.solve(mdp, 0.8, policy=policy) for policy in (None, agent))
    assert learned.values[0] > 0.95 * best.values[0]
    masks = np.isfinite(best.q)
    assert agent.act(np.array(mdp.states), masks).tolist() == learned.policy.tolist()
    arguments = {"start": (2 * scale, True), "max_episode_steps": 20}
    played = agent.policy().evaluate(mdp, 2000, env_args=arguments)
    exact = qlambda.solve(mdp, 1, horizon=20, policy=agent).values[0]
    assert played.mean_return == pytest.approx(
        exact[mdp.states.index(arguments["start"])], rel=0.03
    )


def test_a_table_is_an_environment_and_a_run_in_it_goes_on():
    mdp = qlambda.Mdp(ROOT / "examples/machine.csv")
    whole = qlambda.Agent(mdp, "q-learning", seed=1)
    whole.learn(2000)
    qlambda.Agent(mdp, "q-learning", seed=1, out="run").learn(1000)
    resumed = qlambda.Agent.load("run", mdp)
    resumed.learn(1000)
    assert resumed.policy().actions == mdp.actions
    assert resumed.steps == whole.steps


def test_an_agent_is_discounted_by_the_models_durations():
    mdp = build(
        lambda _, job: [(1, 0, *{"long": (3, 10), "short": (1, 1)}[job])], 0, ["long", "short"]
    )
    agent = qlambda.Agent(mdp, "q-learning", seed=0, gamma=0.5)
    agent.learn(5000)
    assert agent.q_values(0) == pytest.approx(qlambda.solve(mdp, 0.5).q[0], rel=0.02)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (None, "must give a list of outcomes, not None"),
        ((1, 0, 0), r"yield them, each as \(probability"),
        ([], "probabilities sum to 0.0000"),
        ([(0.5, 0, 0)], "probabilities sum to 0.5000"),
        ([(-1, 0, 0), (2, 0, 0)], "probability -1 is not from 0 to 1"),
        ([(1, [0], 0)], r"next state must be hashable, such as a tuple, not \[0\]"),
        ([(1, 0, "much")], "third part of an outcome must be a number"),
        ([(1, 0, np.inf)], "the reward is inf"),
        ([(1, 0, 0, True)], "ends with the next state None"),
        ([(1, 0, 0, 2)], "some outcomes have a duration"),
        (itertools.repeat((0, 0, 0)), "there are over"),
    ],
)
def test_a_mistake_names_its_state_and_action(given, words):
    with pytest.raises(ValueError, match=f"state `3`, action `go`: .*{words}"):
        build(lambda state, _: given if state == 3 else [(1, state + 1, 0)], 0, ["go"])


def test_the_users_exception_keeps_its_type_and_gets_its_place():
    with pytest.raises(ZeroDivisionError, match="state `0`, action `go`"):
        build(lambda state, _: [(1, state - 1, 1 / state)], 2, ["go"])
    with pytest.raises(KeyError, match="the actions of state `1`"):
        build(lambda state, _: [(1, 1, 0)], 0, {0: ["go"]}.__getitem__)
    with pytest.raises(ValueError, match="offered twice"):
        build(lambda state, _: [(1, 0, 0)], 0, ["go", "go"])


def test_a_model_with_no_end_is_refused_with_its_latest_states():
    with pytest.raises(ValueError, match=r"over `max_states`, 1000.*`\(1000, 'up'\)`"):
        build(lambda state, _: [(1, (state[0] + 1, "up"), 0)], (0, "up"), [0], max_states=1000)
