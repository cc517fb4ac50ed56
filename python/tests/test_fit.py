"""Fitted Q-iteration on logs."""

import runpy
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pandas as pd
import pytest
import qlambda
from support import ROOT, command, result, rows

PUMPS = ROOT / "examples/pump-log.csv"


def random_log(seed=0, steps=6000):
    """Episodes of a random walk among 5 states, with noisy rewards."""
    rng = np.random.default_rng(seed)
    state, action = np.zeros(steps + 1, int), rng.integers(3, size=steps)
    for step in range(steps):
        state[step + 1] = (state[step] + action[step] + rng.integers(2)) % 5
    ended = rng.random(steps) < 0.05
    ended[-1] = True
    return pd.DataFrame(
        {
            "episode": np.cumsum(ended) - ended,
            "time": np.arange(steps),
            "x": state[:-1],
            "action": action,
            "reward": np.sin(state[:-1] + 2 * action) + rng.normal(size=steps) / 4,
            "terminated": ended,
            "next_x": state[1:],
        }
    )


def empirical_values(log, gamma):
    q = np.zeros((5, 3))
    for _ in range(300):
        targets = log.reward + gamma * ~log.terminated * q.max(1)[log.next_x]
        q = targets.groupby([log.x, log.action]).mean().to_numpy().reshape(5, 3)
    return q


def test_a_table_equals_value_iteration_on_the_empirical_model():
    log = random_log()
    policy = qlambda.fit(log, gamma=0.9)
    assert (policy.features, policy.report["approximator"]) == (["x"], "table")
    np.testing.assert_allclose(policy.q_values(np.arange(5)), empirical_values(log, 0.9), atol=1e-8)


@pytest.mark.parametrize("approximator", ["tiles", "linear", "network"])
def test_other_approximators_reach_the_same_values(approximator):
    log = random_log()
    named = log.assign(x="s" + log.x.astype(str), next_x="s" + log.next_x.astype(str))
    data, states = (
        (log, np.arange(5)) if approximator == "tiles" else (named, [f"s{n}" for n in range(5)])
    )
    policy = qlambda.fit(data, gamma=0.8, approximator=approximator, holdout=0)
    np.testing.assert_allclose(policy.q_values(states), empirical_values(log, 0.8), atol=0.15)


def test_the_next_row_supplies_the_next_state_in_any_order():
    log = random_log()
    expected = qlambda.fit(log, gamma=0.9).q_values(np.arange(5))
    dates = (pd.Timestamp("2024-01-01") + pd.to_timedelta(log.time, unit="h")).astype(str)
    for data in (log, log.assign(time=dates), log.drop(columns="episode")):
        shuffled = data.drop(columns="next_x").sample(frac=1, random_state=0)
        found = qlambda.fit(shuffled, ["x"], order_by="time", gamma=0.9).q_values(np.arange(5))
        np.testing.assert_allclose(found, expected, atol=1e-8)


def test_an_unterminated_last_row_only_supplies_its_state():
    Path("log.csv").write_text("episode,s,action,reward\n1,a,go,1\n1,b,,\n2,b,go,2\n2,b,go,99\n")
    values = qlambda.fit("log.csv", ["s"], gamma=0.5).q_values(["a", "b"])
    np.testing.assert_allclose(values, [[3], [4]], atol=1e-8)


def test_a_lucky_rare_action_is_kept_out_of_the_policy_and_its_targets():
    log = pd.DataFrame(
        [("start", "safe", 0, False, "end")] * 50
        + [("end", "safe", 1, True, "end")] * 50
        + [("end", "wild", 100, True, "end")],
        columns=["s", "action", "reward", "terminated", "next_s"],
    )
    careful, bold = qlambda.fit(log, gamma=0.5), qlambda.fit(log, gamma=0.5, min_support=0)
    assert (careful.act("end"), careful.state_values("start")) == ("safe", pytest.approx(0.5))
    assert (bold.act("end"), bold.state_values("start")) == ("wild", pytest.approx(50))


def test_a_bandit_with_costs_and_an_action_that_is_logged_in_only_part_of_the_space():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1000, 8000)
    action = np.where(x < 500, rng.choice([10, 30], 8000), rng.choice([10, 20], 8000))
    # Where 30 was never tried, its trend says that it would be the cheapest.
    cost = np.select([action == 10, action == 20], [5, 3], 8 - x / 80) + rng.normal(size=8000)
    policy = qlambda.fit({"x": x, "action": action, "cost": cost, "terminated": x >= 0}, ["x"])
    assert policy.act({"x": [100, 400, 900]}).tolist() == [10, 30, 20]
    assert policy.q_values(100)[0] == pytest.approx(5, abs=0.3)


def test_the_example_log_gives_a_better_policy_and_a_fair_estimate():
    world = runpy.run_path(str(ROOT / "examples/make_pump_log.py"))
    policy = qlambda.fit(PUMPS, ["vibration", "duty"], gamma=0.95)

    def cost(choose):
        rng = np.random.default_rng(1)
        runs = (world["history"](rng, choose, 100) for _ in range(300))
        return np.mean([sum(0.95 ** row[0] * row[-1] for row in run) for run in runs])

    crew, fitted = cost(world["crew"]), cost(lambda _, *state: policy.act(list(state)))
    assert fitted < 0.85 * crew
    estimate = policy.report["estimate"]
    assert [estimate["policy_value"], estimate["log_value"]] == pytest.approx(
        [fitted, crew], rel=0.3
    )


def test_the_held_out_estimate_of_a_table_is_close_to_the_truth():
    command(f"train {ROOT}/examples/machine.csv --agent q-learning --steps 1 --out any")
    command("eval any --epsilon 1 --episodes 200 --env-arg max_episode_steps=100 --log log.csv")
    report = result("fit log.csv --set gamma=0.9 --out run")
    best, random = (
        qlambda.solve(ROOT / "examples/machine.csv", 0.9, policy=policy).values[0]
        for policy in (None, "uniform")
    )
    assert report["estimate"]["policy_value"] == pytest.approx(best, rel=0.15)
    assert report["estimate"]["log_value"] == pytest.approx(random, rel=0.15)
    assert result(f"eval run --env {ROOT}/examples/machine.csv")["gap"] < 20


def test_a_random_cartpole_log_gives_a_good_policy():
    command("train CartPole-v1 --steps 1 --out any")
    command("eval any --epsilon 1 --episodes 4500 --log log.csv")
    command("fit log.csv --out run")
    assert result("eval run --env CartPole-v1")["mean_return"] >= 400


def test_predict_repeats_its_input_and_python_agrees():
    command(f"fit {PUMPS} --features Vibration,duty --steps 500 --set holdout=0 --out run")
    Path("new.csv").write_text("id;Duty;vibration;action\n007;HEAVY;6,5;?\n=1+1;light;1;?\n")
    command("predict run new.csv --out actions.csv")
    first, second = rows("actions.csv")
    assert (first["id"], first["vibration"], first["input_action"], second["id"]) == (
        "007",
        "6,5",
        "?",
        "'=1+1",
    )
    for acting in (qlambda.Policy.load("run"), qlambda.Agent.load("run")):
        assert first["action"] == acting.act({"duty": "heavy", "vibration": 6.5})
        assert float(second["cost_run"]) == acting.q_values([1, "light"])[0]
    assert result("resume run --steps 600")["updates"] == 600
    Path("new.csv").write_text("duty,vibration\nmedium,1\n")
    warning = "line 2, column `duty`: the log never showed `medium`"
    assert warning in command("predict run new.csv").stderr


@pytest.mark.parametrize(
    ("change", "arguments", "words"),
    [
        (lambda log: log.drop(columns="next_x"), {}, "name the features"),
        (lambda log: log.drop(columns=["episode", "terminated"]), {}, "where episodes end"),
        (lambda log: log.assign(cost=1), {}, "both `reward` and `cost`"),
        (
            lambda log: log.assign(next_x=log.x.mask(log.time == 7)),
            {},
            "row 7 .* `next_x`: the value is missing",
        ),
        (
            lambda log: log.assign(time="01/02/2024"),
            {"order_by": "time"},
            "neither a number nor a time",
        ),
        (lambda log: log, {"features": ["reward"]}, "cannot be a feature"),
        (lambda log: log, {"features": ["y"]}, "no column `y`"),
        (lambda log: log, {"learning_rate": 0.1}, "no effect"),
        (lambda log: log, {"approximator": "network", "exploration_steps": 5}, "no effect"),
    ],
)
def test_bad_logs_and_settings_are_refused(change, arguments, words):
    with pytest.raises(ValueError, match=words):
        qlambda.fit(change(random_log(steps=200)), **arguments)


@pytest.mark.filterwarnings("ignore")
def test_minari_datasets_are_read(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gym.make("FrozenLake-v1", desc=["SF", "HG"], is_slippery=False))
    for seed in range(100):
        _, ended = (env.reset(seed=seed), env.action_space.seed(seed)), False
        while not ended:
            ended = any(env.step(env.action_space.sample())[2:4])
    dataset = env.create_dataset("lake/random-v0")
    assert qlambda.fit(dataset, gamma=0.5).state_values([0, 1]) == pytest.approx([0.5, 1])
    assert result("fit lake/random-v0")["transitions"] == dataset.total_steps


def test_fresh_samples_for_each_regression_are_settings_of_the_learner():
    settings = {"source": "rollout", "train_freq": 300, "gradient_steps": 600, "learning_rate": 1}
    explore = {"exploration_final_eps": 1, "gamma": 0.5, "env_args": {"states": 3}}
    agent = qlambda.Agent("qlambda/RandomWalk-v0", "q-learning", **settings, **explore)
    # Each round is one sweep of value iteration, however many steps it takes.
    sweeps = [agent.learn(300).state_values([0, 1, 2]).tolist() for _ in range(3)]
    assert sweeps == [[0, 0, 1], [0, 0.5, 1], [0.25, 0.5, 1]]


def test_long_whole_numbers_stay_distinct_states():
    log, offset = random_log(), 10**9
    shifted = log.assign(x=log.x + offset, next_x=log.next_x + offset)
    found = qlambda.fit(shifted, gamma=0.9).q_values(pd.DataFrame({"x": np.arange(5) + offset}))
    np.testing.assert_allclose(found, empirical_values(log, 0.9), atol=1e-8)


def test_a_log_that_could_mean_two_things_is_refused():
    log = random_log()
    with pytest.raises(ValueError, match="rename it `terminated`"):
        qlambda.fit(log.rename(columns={"terminated": "done"}))
    with pytest.raises(ValueError, match="no `next_site`"):
        qlambda.fit(log.assign(site=1), features=["x", "site"])


def test_predict_obeys_mask_columns():
    qlambda.fit(random_log(), gamma=0.9, min_support=0, out="run")
    Path("states.csv").write_text("x,mask_0,mask_1,mask_2\n1,1,0,0\n1,0,1,0\n1,no,no,yes\n")
    command("predict run states.csv --out actions.csv")
    assert [row["action"] for row in rows("actions.csv")] == ["0", "1", "2"]


def test_values_that_pass_all_possible_returns_are_fitted_again():
    """This rule's log says little of the actions that one-step targets come to favour."""
    env, rng, steps = gym.make("CartPole-v1"), np.random.default_rng(0), []
    for episode in range(200):
        obs, done = env.reset(seed=episode)[0], False
        while not done:
            action = int(obs[3] > 0) if rng.random() < 0.5 else rng.integers(2)
            following, reward, ends, is_cut, _ = env.step(action)
            steps.append((obs, action, reward, ends, is_cut))
            obs, done = following, ends or is_cut
    names = "obs", "action", "reward", "terminated", "truncated"
    log = dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True))
    policy = qlambda.fit(log, ["obs"], min_support=0)
    assert policy.state_values(np.zeros(4)) < 110
    assert policy.evaluate("CartPole-v1", 10).mean_return > 300
