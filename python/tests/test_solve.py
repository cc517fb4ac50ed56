"""Exact solving, against QuantEcon, linear algebra and closed forms."""

import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import qlambda
import scipy.sparse
from quantecon.markov import DiscreteDP, backward_induction
from support import ROOT, command, result, rows

MACHINE = ROOT / "examples/machine.csv"
COLUMNS = ["state", "action", "next_state", "probability", "reward", "terminated"]


def model(*outcomes):
    return dict(zip(COLUMNS, zip(*outcomes, strict=True), strict=False))


def random_arrays(rng, states, actions, density):
    moves = rng.random((actions, states, states)) * (
        rng.random((actions, states, states)) < density
    )
    moves[:, np.arange(states), rng.integers(states, size=states)] += 0.1
    return moves / moves.sum(2, keepdims=True), rng.normal(size=(states, actions))


def with_endings(moves, rewards, endings):
    """`endings[action, state]` is the chance that a step ends the episode."""
    parts = [moves * (1 - endings[..., None]), np.eye(moves.shape[1]) * endings[..., None]]
    return model(
        *(
            (s, a, t, part[a, s, t], rewards[s, a], ended)
            for ended, part in enumerate(parts)
            for a, s, t in zip(*np.nonzero(part), strict=True)
        )
    )


def linear_solve(moves, rewards, policy, gamma):
    states = np.arange(len(policy))
    return np.linalg.solve(
        np.eye(len(policy)) - gamma * moves[policy, states], rewards[states, policy]
    )


def assert_within_bound(solution, exact, tolerance):
    assert solution.error_bound <= tolerance
    slack = 1e-12 * (1 + np.abs(exact).max())
    assert np.abs(solution.values - exact).max() <= solution.error_bound + slack


@pytest.mark.parametrize("seed", range(60))
def test_random_models_agree_with_quantecon_within_the_bound(seed):
    rng = np.random.default_rng(seed)
    moves, rewards = random_arrays(rng, rng.integers(1, 60), 3, rng.choice([0, 0.03, 0.2, 1]))
    gamma, tolerance = rng.choice([0.1, 0.9, 0.99, 0.999]), rng.choice([1, 1e-2, 1e-6])
    peer = DiscreteDP(rewards, moves.transpose(1, 0, 2), gamma)
    exact, mdp = peer.solve("policy_iteration").v, qlambda.Mdp.from_arrays(moves, rewards)
    for method in ("auto", "value-iteration"):
        assert_within_bound(qlambda.solve(mdp, gamma, tolerance, method=method), exact, tolerance)
    solution = qlambda.solve(mdp, gamma)
    np.testing.assert_allclose(solution.q, rewards + gamma * (moves @ exact).T, atol=2e-6)
    np.testing.assert_allclose(
        linear_solve(moves, rewards, solution.policy, gamma), exact, atol=1e-5
    )
    values, policies = backward_induction(peer, 7)
    finite = qlambda.solve(mdp, gamma, horizon=7)
    assert_within_bound(finite, values[:-1], 1e-10)
    assert np.array_equal(finite.policy, policies)
    np.testing.assert_allclose(finite.q.max(2), finite.values)


@pytest.mark.parametrize("seed", range(80))
def test_episodic_models_agree_with_the_best_of_all_policies(seed):
    rng = np.random.default_rng(seed)
    moves, rewards = random_arrays(rng, 6, 2, rng.choice([0, 0.2]))
    endings = rng.random((2, 6)) * (rng.random((2, 6)) < 0.3)
    endings[0] = np.maximum(endings[0], 0.02)
    # Only steps that may end can pay, and many are free, so there are cycles but none that gains.
    rewards = np.where(endings.T > 0, rewards, -np.abs(rewards) * (rng.random((6, 2)) < 0.4))
    rewards = np.where(endings.T > 0, rewards, 0) if seed % 3 == 0 else rewards
    gamma, going = rng.choice([0.95, 1 - 1e-6, 1, 1]), moves * (1 - endings[..., None])

    def total(policy):
        step, values = gamma * going[policy, np.arange(6)], rewards[np.arange(6), policy]
        for _ in range(30):
            step, values = step @ step, values + step @ values
        return values

    exact = np.max([total(np.array(p)) for p in itertools.product([0, 1], repeat=6)], axis=0)
    solution = qlambda.solve(with_endings(moves, rewards, endings), gamma, 1e-5)
    assert solution.error_bound <= 1e-5
    assert np.abs(solution.values - exact).max() <= solution.error_bound + 1e-8
    np.testing.assert_allclose(total(solution.policy), exact, atol=1e-4)


def torus(side):
    rng, (row, column) = np.random.default_rng(0), np.divmod(np.arange(side * side), side)
    steps = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    reached = [(row + r) % side * side + (column + c) % side for r, c in steps]
    shift = [scipy.sparse.eye(side * side, format="csr")[cells] for cells in reached]
    moves = [0.8 * shift[a] + 0.1 * shift[a - 1] + 0.1 * shift[a - 3] for a in range(4)]
    return moves, (rng.random(side * side) < 0.003) * rng.random(side * side)


def test_a_large_slow_model_gives_the_same_bits_on_any_number_of_threads():
    moves, rewards = torus(101)
    order = np.random.default_rng(0).permutation(len(rewards))
    for moves_, rewards_ in [
        (moves, rewards),
        ([m[order][:, order] for m in moves], rewards[order]),
    ]:
        mdp = qlambda.Mdp.from_arrays(moves_, rewards_)
        one, many = (qlambda.solve(mdp, threads=threads) for threads in (1, 8))
        assert np.array_equal(one.values, many.values)
        backup = rewards_ + 0.99 * np.max([m @ one.values for m in moves_], axis=0)
        assert np.abs(backup - one.values).max() <= 2 * one.error_bound <= 2e-6


@pytest.mark.parametrize("method", ["auto", "value-iteration"])
@pytest.mark.parametrize(
    ("outcomes", "gamma", "value"),
    [
        ([(0, 0, 1, 1, 1), (1, 0, 0, 1, 1)], 0.9, 10),
        ([(0, 0, 0, 0.5, 1, False), (0, 0, 0, 0.5, 1, True)], 0.9, 1 / 0.55),
        ([(0, 0, 0, 0.333, 1)] * 3, 0.99, 100),
        ([(0, 0, 0, 0.25, 4), (0, 0, 0, 0.75, 0)], 0, 1),
    ],
)
def test_closed_forms(method, outcomes, gamma, value):
    assert_within_bound(qlambda.solve(model(*outcomes), gamma, 0.01, method=method), value, 0.01)


@pytest.mark.parametrize(("gamma", "value"), [(0.99, 6.327), (1, 7.93)])
def test_taxi_honours_terminated(gamma, value):
    starts = gym.make("Taxi-v4").unwrapped.initial_state_distrib
    assert starts @ qlambda.solve("Taxi-v4", gamma).values == pytest.approx(value, abs=1e-3)


def test_an_undiscounted_policy_reaches_the_goal_through_ties():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    solution, (state, _), ended = qlambda.solve(env, 1), env.reset(), False
    assert solution.q[0].tolist() == pytest.approx([1] * 4)
    while not ended:
        state, reward, terminated, truncated, _ = env.step(solution.policy[state])
        ended = terminated or truncated
    assert reward == 1


@pytest.mark.parametrize(
    ("outcomes", "words"),
    [
        ([("a", "stay", "a", 1, 1e-3, 0), ("a", "go", "a", 1, 5, 1)], "gains for ever"),
        ([("a", "stay", "a", 1, -1, 0)], "no episode from it ever ends"),
    ],
)
def test_unbounded_values_are_an_error(outcomes, words):
    with pytest.raises(ValueError, match=f"`a` is unbounded.*{words}"):
        qlambda.solve(model(*outcomes), 1)


def test_where_no_bound_can_be_proved_the_result_says_so():
    cycle = [(0, 0, 1, 1, 1, 0), (1, 0, 0, 1, -1, 0), (1, 1, 1, 1, 5, 1)]
    solution = qlambda.solve(model(*cycle), 1)
    assert (solution.error_bound, solution.values.tolist()) == (None, [6, 5])


def test_a_cheap_cycle_does_not_delay_a_dear_ending():
    solution = qlambda.solve(model((0, 0, 0, 1, -1e-3, 0), (0, 1, 0, 1, -1e6, 1)), 1)
    assert (solution.values[0], solution.policy[0]) == (-1e6, 1)
    assert solution.iterations < 100


def test_a_tolerance_below_rounding_ends_with_an_honest_bound():
    solution = qlambda.solve(model((0, 0, 1, 1, 1e9), (1, 0, 0, 1, 0)), 0.999, 1e-12)
    assert 1e-12 < solution.error_bound < 1
    assert_within_bound(solution, np.array([1, 0.999]) * 1e9 / (1 - 0.999**2), 1)


def test_every_form_of_a_given_policy_is_evaluated_exactly():
    moves, rewards = random_arrays(np.random.default_rng(0), 4, 2, 0.5)
    mdp, actions = qlambda.Mdp.from_arrays(moves, rewards), [1, 0, 0, 1]
    frame = pd.DataFrame({"state": range(4), "action": actions})
    for policy in (actions, dict(enumerate(actions)), np.eye(2)[actions], frame):
        exact = linear_solve(moves, rewards, np.array(actions), 0.9)
        assert_within_bound(qlambda.solve(mdp, 0.9, policy=policy), exact, 1e-6)
    mixed = linear_solve(moves.mean(0)[None], rewards.mean(1)[:, None], np.zeros(4, int), 0.9)
    assert_within_bound(qlambda.solve(mdp, 0.9, policy="uniform"), mixed, 1e-6)
    with pytest.raises(ValueError, match="state `new`: the action `service` is not offered"):
        qlambda.solve(MACHINE, policy=["service"] * 4)


def test_names_costs_and_every_format_give_one_result():
    frame = pd.read_csv(MACHINE)
    np.savez("machine.npz", **{name: frame[name].tolist() for name in frame})
    expected = qlambda.solve(MACHINE, 0.95)
    assert (expected.states, expected.actions[0]) == (["new", "worn", "poor", "broken"], "run")
    assert expected.policy.tolist() == ["run", "service", "service", "replace"]
    assert np.array_equal(expected.q.argmin(1), [0, 1, 1, 2])
    as_rewards = frame.assign(reward=-frame.cost).drop(columns="cost")
    assert np.array_equal(qlambda.solve(as_rewards, 0.95).values, -expected.values)
    for source in (
        frame,
        frame.to_dict("list"),
        "machine.npz",
        frame.sample(frac=1, random_state=0),
    ):
        found = qlambda.solve(source, 0.95)
        order = [found.states.index(state) for state in expected.states]
        np.testing.assert_allclose(found.values[order], expected.values, atol=2e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";").replace(".", ",").encode(),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: ("Machine 7, 2024\n\n" + text.replace("\n", "\r\n\r\n")).encode("utf-8-sig"),
        lambda text: text.replace("state", "State").replace("next_", "Next ").encode(),
        lambda text: (
            text.replace(",", " , ").replace("0.7", "70%").replace("0.3 ", "3/10 ").encode()
        ),
    ],
)
def test_a_file_as_people_save_it(change):
    Path("saved.csv").write_bytes(change(MACHINE.read_text()))
    np.testing.assert_allclose(qlambda.solve("saved.csv").values, qlambda.solve(MACHINE).values)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.35", "0.25", "action `run` in state `worn` sum to 0.9000"),
        ("0.35", "lots", "line 5, column `probability`: `lots` is not a number"),
        ("0.35", "", "line 5, column `probability`: the value is missing"),
        ("0.35", "-0.35", "line 5, column `probability`"),
        ("0.05,210", '0.05,"1,210"', "may part thousands or decimals"),
        ("poor,run,poor", "Poor,run,poor", "differ only in letter case"),
        ("broken,replace,new,1,150\n", "", "`broken` is reached but has no rows"),
        ("probability", "probabilty", "did you mean `probabilty`"),
        ("new,run,new,0.7,0", "new,run,new,0,7,0", "line 2: there are 6 cells"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(old, new, words):
    Path("bad.csv").write_text(MACHINE.read_text().replace(old, new))
    assert words in command("solve bad.csv --gamma 0.9", status=2).stderr


def test_the_command_writes_names_as_text_and_reads_its_own_policy():
    Path("m.csv").write_text("state,action,next_state,probability,reward\n=A1,-go,10,1,-2\n")
    solved = result("solve m.csv --gamma 1 --terminal 10 --out values.csv")
    assert solved["error_bound"] <= 1e-6
    assert [list(row.values()) for row in rows("values.csv")] == [
        ["'=A1", "-2.0", "'-go"],
        ["10", "0.0", ""],
    ]
    command("solve m.csv --gamma 1 --terminal 10 --policy values.csv --horizon 2 --out again.csv")
    assert [row["period"] for row in rows("again.csv")] == ["0", "0", "1", "1"]
    assert "overwrite" in command("solve m.csv --gamma 1 --out m.csv", status=2).stderr


def test_a_file_is_an_environment_and_eval_gives_the_exact_gap():
    limits = "--env-arg max_episode_steps=30 --env-arg start={new=3,poor=1}"
    command(f"train {MACHINE} --agent q-learning --steps 50k {limits} --out run")
    found = result("eval run --episodes 4000")
    optimal = qlambda.solve(MACHINE, 1, horizon=30).values[0] @ [0.75, 0, 0.25, 0]
    own = qlambda.solve(MACHINE, 1, horizon=30, policy=qlambda.Policy.load("run")).values[0]
    assert found["optimal_return"] == pytest.approx(-optimal)
    assert found["gap"] == pytest.approx(own @ [0.75, 0, 0.25, 0] - optimal)
    assert abs(found["mean_cost"] + found["exact_return"]) < 4 * found["standard_error"]
    Path("states.csv").write_text("state\nnew\nbroken\n")
    assert [line.split(",")[1] for line in command("predict run states.csv").stdout.split()] == [
        "action",
        "run",
        "replace",
    ]


@pytest.mark.parametrize(("env", "optimum"), [("FrozenLake-v1", 0.7442), ("Taxi-v4", 7.93)])
def test_eval_knows_the_optimum_within_gymnasiums_time_limit(env, optimum):
    command(f"train {env} --agent q-learning --steps 100 --out run")
    assert result("eval run --episodes 1")["optimal_return"] == pytest.approx(optimum, abs=1e-4)


def solved_text(tmp_path, text, **options):
    path = tmp_path / "model.csv"
    path.write_text(text, encoding="utf-8")
    return qlambda.solve(path, **options)


HEADER = "state,action,next_state,probability,reward"


@pytest.mark.parametrize("chance", [1e-6, 1e-9])
@pytest.mark.parametrize("length", [1, 2, 30])
def test_a_rare_ending_gives_the_mean_time_to_it(chance, length):
    cycle = [(state, 0, state + 1, 1.0, -1.0, False) for state in range(length - 1)]
    last = [(length - 1, 0, 0, 1 - chance, -1.0, False), (length - 1, 0, 0, chance, -1.0, True)]
    solution = qlambda.solve(model(*cycle, *last), gamma=1)
    assert solution.values[0] == pytest.approx(-length / chance, rel=1e-9)


def test_values_that_have_not_settled_are_an_error():
    slow = model((0, 0, 0, 0.999, -1.0, False), (0, 0, 0, 0.001, -0.5, True))
    with pytest.raises(ValueError, match="did not settle"):
        qlambda.solve(slow, gamma=1, max_iterations=1)


@pytest.mark.parametrize(("a", "b"), [("1.1", "1.10"), ("01", "001"), ("Aa", "aa")])
def test_labels_that_are_spelt_apart_stay_apart(tmp_path, a, b):
    solution = solved_text(tmp_path, f"{HEADER}\n{a},x,{b},1,1\n{b},x,{a},1,5\n", gamma=0)
    assert dict(zip(solution.states, solution.values, strict=True)) == {a: 1, b: 5}


@pytest.mark.parametrize(("a", "b"), [("1", "1.0"), ("caf\u00e9", "cafe\u0301")])
def test_two_spellings_of_one_label_are_one_state(tmp_path, a, b):
    solution = solved_text(tmp_path, f"{HEADER}\n{a},x,{b},1,1\n", gamma=0.5)
    assert solution.values == pytest.approx([2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER},done\na,x,a,1,1,1\n", "rename it `terminated`"),
        (f"{HEADER},terminated\na,x,a,1,1,0\na,y,a,1,1,\n", "line 3, column `terminated`"),
        (f"{HEADER}\na,GO,a,1,1\na,go,a,1,1\n", "letter case"),
        (HEADER.replace(",", ";") + "\na;x;a;0,5;1.250\na;x;a;0,5;1\n", "may part thousands"),
    ],
)
def test_a_table_that_could_mean_two_things_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        solved_text(tmp_path, text, gamma=0.9)
