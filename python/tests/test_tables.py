"""Cells, columns and arrays that could be read in two ways, or not at all."""

import copy
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import qlambda
import scipy.sparse
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from support import ROOT, command

MACHINE = ROOT / "examples/machine.csv"


def ring_log(episodes=20):
    """Steps around a ring of three places, for the 14 months from November 2023."""
    rng, rows = np.random.default_rng(3), []
    for episode in range(episodes):
        place = episode % 3
        for step in range(14):
            move = int(rng.integers(2))
            year, month = divmod(10 + step, 12)
            rows.append((episode, 2023 + year, month + 1, place, move, place - move / 4))
            place = (place + move) % 3
    return pd.DataFrame(rows, columns=["episode", "year", "month", "place", "action", "reward"])


def ring_values():
    q = np.zeros((3, 2))
    for _ in range(60):
        q = np.array([[s - a / 4 + q[(s + a) % 3].max() / 2 for a in (0, 1)] for s in range(3)])
    return q


def assert_fits_ring(log, **options):
    found = qlambda.fit(log, ["place"], gamma=0.5, **options).q_values([0, 1, 2])
    np.testing.assert_allclose(found, ring_values(), atol=1e-8)


def saved(log, **options):
    log.to_csv("log.csv", index=False, **options)
    return "log.csv"


def dated(form):
    log = ring_log()
    return log.assign(at=[*map(form.format, log.year, log.month)]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("form", ["{0}/{1}", "{0}/{1:02}/15", "{0}.{1:02}", "{0}.{1}.1 6:30"])
def test_times_that_begin_with_the_year_order_the_rows(form):
    assert_fits_ring(saved(dated(form)), order_by="at")


@pytest.mark.parametrize("form", ["{1}/{0}", "{1}.{0}", "{0}.{1}", "7.{1}", "{1}/4"])
@pytest.mark.parametrize("read", [str, pd.read_csv])
def test_other_dates_and_versions_do_not(form, read):
    with pytest.raises(ValueError, match="column `at`: `"):
        qlambda.fit(read(saved(dated(form))), ["place"], order_by="at")


@pytest.mark.parametrize(
    "names", [["2.9", "2.1", "2.10"], ["1/2", "2/4", "3/6"], ["1.0.1", "1.1.0", "2"]]
)
def test_versions_and_sizes_are_categories(names):
    log = ring_log()
    policy = qlambda.fit(saved(log.assign(place=np.take(names, log.place))), ["place"], gamma=0.5)
    np.testing.assert_allclose(policy.q_values(names), ring_values(), atol=1e-8)


@pytest.mark.parametrize("word", ["N/A", "null", "#N/A", "nan", "\\N", "None", "-"])
@pytest.mark.parametrize("name", ["episode", "action", "reward"])
def test_a_missing_value_is_named_however_it_is_spelt(word, name):
    log = ring_log().astype({name: object})
    log.loc[5, name] = word
    with pytest.raises(ValueError, match=f"line 7, column `{name}`"):
        qlambda.fit(saved(log), ["place"])


@pytest.mark.parametrize("word", ["N/A", "null", "#N/A", "nan", "\\N", "None", "-"])
def test_a_missing_feature_is_the_same_however_it_is_spelt(word):
    log, values = ring_log().astype({"place": object}), []
    for cell in ("", word):
        log.loc[5, "place"] = cell
        values.append(qlambda.fit(saved(log), ["place"]).q_values({"place": [0, 1, cell]}))
    np.testing.assert_array_equal(*values)


def test_a_last_row_may_have_missing_cells_and_none_may_be_a_name():
    log = ring_log()
    log = log.assign(action=np.take(["None", "Step"], log.action), terminated=False).astype(object)
    log.loc[13::14, ["action", "reward", "terminated"]] = None
    policy = qlambda.fit(saved(log, na_rep="NULL"), ["place"], gamma=0.5)
    assert policy.act([0, 2]).tolist() == ["Step", "None"]


@pytest.mark.parametrize(
    ("separator", "chance", "rewards", "best"),
    [
        ("\t", "1", ["12.345", "999"], None),
        (",", "1", ["2.500", "30"], None),
        (",", "1", ["2.125", "30"], 30),
        (";", "1.0", ["2.500", "2"], 2.5),
        (";", "1", ["2.500", "0.125"], 2.5),
    ],
)
def test_a_point_is_decimal_only_where_the_file_shows_it(separator, chance, rewards, best):
    lines = [["state", "action", "next_state", "probability", "reward"]]
    lines += [["s", f"a{at}", "s", chance, reward] for at, reward in enumerate(rewards)]
    Path("m.csv").write_text("\n".join(map(separator.join, lines)))
    if best is None:
        with pytest.raises(ValueError, match=f"line 2, column `reward`.*`{rewards[0]}`"):
            qlambda.solve("m.csv", 0)
    else:
        assert qlambda.solve("m.csv", 0).values[0] == best


@pytest.mark.parametrize(
    "name",
    ["TimeLimit.truncated", "truncations", "Is Done", "is_first", "not_done", "trajectory_id"],
)
def test_a_column_that_shows_a_missed_ending_is_refused(name):
    log = ring_log().assign(terminated=False)
    step = log.index % 14
    other = {"is_first": step == 0, "not_done": step < 13, "trajectory_id": log.episode}
    log[name] = other.get(name, step == 13)
    assert_fits_ring(log)
    with pytest.raises(ValueError, match=f"column `{name}`"):
        qlambda.fit(log.drop(columns="episode"), ["place"])


def test_an_odd_column_matters_only_where_it_is_used():
    log = ring_log()
    arrays = {name: log[name].to_numpy() for name in log}
    odd = {"version": 3, "weights": np.ones(7), "phase": np.ones(len(log), complex)}
    np.savez("log.npz", **odd, **arrays, notes=np.array([{}] * len(log)))
    frame = log.assign(notes=[{}] * len(log), ragged=[[0] * (row % 3) for row in log.index])
    twice = pd.concat([log.assign(note=1), log.assign(note=2).note], axis=1)
    for data, names in [
        ("log.npz", [*odd, "notes"]),
        (odd | arrays, odd),
        (frame, ["notes", "ragged"]),
        (saved(twice.assign(price="1.250"), sep=";", decimal=","), ["note", "price"]),
    ]:
        assert_fits_ring(data)
        for name in names:
            with pytest.raises(ValueError, match=f"`{name}`"):
                qlambda.fit(data, ["place", name])


def test_columns_in_other_forms_give_the_same_values():
    log = ring_log()
    arrays = {name: log[name].to_numpy() for name in log}
    days = np.datetime64("2024-01-01") + np.arange(len(log))
    backward = {name: cells[::-1] for name, cells in (arrays | {"day": days}).items()}
    np.savez("log.npz", **backward | {"reward": backward["reward"].astype(">f2")})
    assert_fits_ring("log.npz", order_by="day")
    assert_fits_ring(log.set_index(["episode", "month"]))
    corners = np.eye(3)[log.place]
    for data in (log.assign(place=[*corners]), arrays | {"place": scipy.sparse.csr_array(corners)}):
        found = qlambda.fit(data, ["place"], gamma=0.5).q_values(np.eye(3))
        np.testing.assert_allclose(found, ring_values(), atol=1e-8)


class Quiz(gym.Env):
    """Pays for repeating the first of three bits, which `pack` makes an observation of."""

    action_space = Discrete(2)

    def __init__(self, space, pack):
        self.observation_space, self.pack = space, pack

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits = self.np_random.integers(2, size=3)
        return self.pack(*self.bits), {}

    def step(self, action):
        return self.pack(*self.bits), float(action == self.bits[0]), True, False, {}


def quiz_policy(names):
    bits = np.tile(np.array(np.unravel_index(range(16), (2,) * 4)), 8)
    log = dict(zip([*names, "action"], bits, strict=True)) | {"reward": bits[0] == bits[3]}
    return qlambda.fit(log, names, gamma=0)


BIT, PAIR = Discrete(2), Box(0, 1, (2,))
NESTED = Dict(arm=PAIR, tool=Dict(held=BIT), time=BIT)


def nested(a, b, c):
    return {"arm": np.float32([c, b]), "tool": {"held": a}, "time": 0}


@pytest.mark.parametrize(
    ("names", "space", "pack"),
    [
        (["tool.held", "arm_1", "arm_0"], NESTED, nested),
        (["Held", "arm[1]", "arm[0]"], NESTED, nested),
        (["obs_2", "obs_0", "obs_1"], Tuple([PAIR, BIT]), lambda a, b, c: (np.float32([b, c]), a)),
        (["z", "y", "x"], Tuple([BIT] * 3), lambda *bits: bits),
    ],
)
def test_features_find_their_parts_of_an_observation(names, space, pack):
    assert quiz_policy(names).evaluate(lambda: Quiz(space, pack), 30).mean_return == 1


def test_a_feature_with_no_part_is_named():
    with pytest.raises(ValueError, match=r"feature `grip`.*arm_0, arm_1, .*tool_held"):
        quiz_policy(["grip", "arm_1", "arm_0"]).evaluate(lambda: Quiz(NESTED, nested), 1)


@pytest.mark.parametrize("form", [scipy.sparse.coo_array, scipy.sparse.lil_matrix, np.asarray])
def test_arrays_keep_their_indices_in_any_form(form):
    moves, rewards = [np.roll(np.eye(3), a, 1) for a in (2, 0, 1)], np.zeros((3, 3))
    rewards[:, 0], rewards[:, 1:] = -np.inf, np.arange(3)[:, None] - [0, 0.25]
    by_outcome = [form(np.tile(rewards[:, [a]], 3)) for a in range(3)]
    for given in (form(rewards), by_outcome):
        mdp = qlambda.Mdp.from_arrays([*map(form, moves)], given)
        solution = qlambda.solve(mdp, 0.5)
        assert (solution.actions, solution.policy.tolist()) == ([0, 1, 2], [2, 2, 1])
        np.testing.assert_allclose(solution.q[:, 1:], ring_values(), atol=1e-6)
    followed = qlambda.solve(mdp, 0.5, policy=form(np.eye(3)[[2, 2, 1]]))
    np.testing.assert_allclose(followed.values, solution.values, atol=1e-6)
    rewards[2] = -np.inf
    with pytest.raises(ValueError, match="state 2 offers no action"):
        qlambda.Mdp.from_arrays(moves, rewards)


@pytest.mark.parametrize(
    "option", [{"agent": "double-q"}, {"env": "CartPole-v1"}, {"eval_episodes": 3}, {"steps": 9}]
)
def test_an_option_with_no_effect_is_refused(option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}` would have no effect"):
        qlambda.fit(ring_log(), ["place"], **option)


def test_masks_in_a_table_are_obeyed_or_refused():
    policy = qlambda.fit(ring_log(), ["place"], gamma=0.5)
    assert policy.act(pd.DataFrame({"place": 0, "mask_1": [1, 0]})).tolist() == [1, 0]
    with pytest.raises(ValueError, match="`mask_step` masks none"):
        policy.act({"place": 0, "mask_step": 0})
    with pytest.warns(RuntimeWarning, match="never showed"):
        assert policy.state_values(2.2) == policy.state_values(2)


def test_a_report_lasts_until_the_weights_change():
    policy = qlambda.fit(
        ring_log(),
        ["place"],
        gamma=0,
        approximator="linear",
        steps=50,
        out="run",
        min_support=0,
        holdout=0,
    )
    kept = [
        qlambda.Policy.load("run", last=True),
        copy.deepcopy(policy),
        qlambda.Agent.load("run").policy(),
    ]
    assert policy.report["transitions"] == 280
    assert all(own.report == policy.report for own in kept)
    assert "--env" in command("resume run --env CartPole-v1 --steps 60", status=2).stderr
    command("resume run --steps 60")
    assert qlambda.Policy.load("run").report is None


def test_models_and_solutions_can_be_pickled():
    solution = qlambda.solve(MACHINE, 0.9, horizon=3)
    model, again = pickle.loads(pickle.dumps((qlambda.Mdp(MACHINE), solution)))
    for other in (again, qlambda.solve(model, 0.9, horizon=3)):
        assert (other.states, other.policy.tolist()) == (solution.states, solution.policy.tolist())
        assert np.array_equal(other.q, solution.q)


def test_a_solution_is_written_as_its_name_says_and_never_over_its_model():
    Path("model.csv").write_bytes(MACHINE.read_bytes())
    Path("link.csv").symlink_to("model.csv")
    solution = qlambda.solve(qlambda.Mdp("model.csv"))
    solution.write("values.TSV")
    assert pd.read_table("values.TSV").value.tolist() == pytest.approx(solution.values)
    for name in ("link.csv", "values.json", "values.csv.gz", "values.xls"):
        with pytest.raises(ValueError, match=r"overwrite the input|another ending"):
            solution.write(name)
    assert Path("model.csv").read_bytes() == MACHINE.read_bytes()


def test_a_loss_that_stops_the_record_counts():
    rows = []
    for episode in range(40):
        rows += [(episode, "safe", 0.5), (episode, "bold", 1.0)] * 2
        rows.append((episode, "bold", -20.0) if episode % 2 else (episode, "safe", 0.5))
    log = pd.DataFrame(rows, columns=["episode", "action", "reward"]).assign(place=0)
    policy = qlambda.fit(log, ["place"], gamma=0.5)
    values = dict(zip(policy.actions, policy.q_values([0]).ravel(), strict=True))
    assert values == pytest.approx({"safe": 1.0, "bold": (80 - 400) / 100 + 0.5})
