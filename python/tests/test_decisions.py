"""Factored actions, continuous ones, candidates and lists."""

import json
import pickle
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import qlambda
from decision_tasks import Hourly, Match, Pick
from gymnasium import spaces
from support import command, result, rows
from test_export import session

NESTED = spaces.Dict(
    mode=spaces.Discrete(3, start=-1),
    arm=spaces.Tuple([spaces.Box(-2, 4, (2,)), spaces.MultiBinary(2)]),
    count=spaces.Box(0, 3, (1,), np.int32),
)
FORMS = ["sequence", "info", "observed"]
TASKS = {
    "factored": (partial(Match, masks="entries"), {}),
    "sequence": (Pick, {"candidates": "rows"}),
    "array": (partial(Pick, "info"), {"candidates": "rows"}),
    "timed table": (Hourly, {"duration": "hours"}),
    "timed network": (partial(Hourly, False), {"duration": "hours"}),
}


def play(agent, env, steps, duration=None):
    obs, info = env.reset(seed=0)
    for _ in range(steps):
        obs, reward, terminated, truncated, info = env.step(
            agent.explore(obs, info.get("action_mask"))
        )
        mask = info.get("action_mask")
        agent.observe(reward, obs, terminated, truncated, mask, duration=info.get(duration))
        if terminated or truncated:
            obs, info = env.reset()
    return agent


def bandit(agent, space, reward, steps):
    """Episodes of one step."""
    space.seed(0)
    for _ in range(steps):
        obs = space.sample()
        agent.observe(reward(obs, agent.explore(obs)), obs, True, False)
    return agent


@pytest.fixture(scope="module", params=FORMS)
def picker(request):
    make = partial(Pick, request.param)
    return request.param, qlambda.Agent(make, candidates="rows").learn(12_000).policy()


@pytest.mark.parametrize("name", ["auto", "dqn"])
def test_one_reward_teaches_every_entry_under_its_mask(name):
    policy = qlambda.Agent(partial(Match, masks="entries"), name, gamma=0.5).learn(40_000).policy()
    obs, info = Match(masks="entries").reset(seed=1)
    assert policy.evaluate(partial(Match, masks="entries"), 20).mean_return > 0.9 * 6 * 7
    values = policy.q_values(obs, info["action_mask"]).reshape(6, 4)
    assert policy.actions[4:6] == [(1, 0), (1, 1)]
    allowed = np.where(info["action_mask"], values, -np.inf)
    assert allowed.argmax(1).tolist() == policy.act(obs, info["action_mask"]).tolist()
    assert allowed.max(1) == pytest.approx([policy.state_values(obs, info["action_mask"])] * 6)
    assert allowed.max() == pytest.approx(6 / (1 - 0.5), rel=0.15)


def test_later_entries_see_earlier_ones():
    """Equal levels pay. Level 0 pays most, but costs beside others, so a plain sum shuns it."""

    def reward(_, action):
        return (10 if action[0] == 0 else 5) if len(set(action)) == 1 else -4 * (action == 0).sum()

    space, actions = spaces.Box(0, 1), spaces.MultiDiscrete([3] * 3)
    agent = qlambda.Agent.for_spaces(space, actions, action_head="factored")
    bandit(agent, space, reward, 20_000)
    assert agent.act([0.5]).tolist() == [0, 0, 0]
    assert agent.q_values([0.5])[:3] == pytest.approx([10, 5, 5], abs=1)


def test_continuous_actions_find_the_inside_of_their_range():
    space, actions = spaces.Box(-1, 1, (3,)), spaces.Box(-2, 2, (3,))
    agent = qlambda.Agent.for_spaces(space, actions)
    bandit(agent, space, lambda obs, action: -np.square(action - obs).sum(), 25_000)
    obs = np.array([space.sample() for _ in range(200)])
    assert agent.act(obs).dtype == np.float32
    # Levels 0.4 apart are on average 0.1 from the best.
    assert np.abs(agent.act(obs) - obs).mean() < 0.13


def test_the_default_head_follows_combinations_masks_and_the_agent():
    def head(env, *name, **settings):
        return qlambda.Agent(env, *name, **settings).settings["action_head"]

    assert [head(partial(Match, 3)), head(partial(Match, 4))] == ["joint", "factored"]
    assert head(partial(Match, 4, "entries")) == "factored"
    assert head(partial(Match, 4, "joint")) == "joint"
    assert head(gym.vector.AsyncVectorEnv([partial(Match, 4, "joint")] * 2)) == "joint"
    assert head(partial(Match, 4), "rainbow") == head(partial(Match, 4), "sarsa") == "joint"
    env = Match(4, "joint")
    agent = qlambda.Agent.for_spaces(env.observation_space, env.action_space, out="run")
    assert play(agent, env, 50).q_values(np.zeros(4)).shape == (256,)
    agent.save("run")
    assert qlambda.Agent.load("run").settings["action_head"] == "joint"


@pytest.mark.parametrize("head", ["joint", "factored"])
def test_nested_actions_are_what_the_space_holds(head):
    space = spaces.Box(0, 1)
    agent = qlambda.Agent.for_spaces(space, NESTED, action_head=head, action_bins=4)
    bandit(agent, space, lambda _, action: float(NESTED.contains(action)) + action["mode"], 3000)
    action = agent.act([0.5])
    assert NESTED.contains(action)
    assert action["mode"] == 1
    assert gym.vector.utils.batch_space(NESTED, 5).contains(agent.act(np.zeros((5, 1))))
    flat = [action["mode"], *np.concatenate(action["arm"]), *action["count"]]
    assert session(agent.policy()).run(["action"], {"obs": np.float32([[0.5]])})[0].tolist() == [
        flat
    ]


def test_masks_of_nested_actions_are_nested_alike():
    actions = spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiDiscrete([9, 9]))
    agent = qlambda.Agent.for_spaces(spaces.Box(0, 1), actions)
    only = np.eye(9, dtype=np.int8)
    action = agent.act([0], {"b": (only[7], only[2]), "a": np.int8([0, 1, 0])})
    assert (action["a"], action["b"].tolist()) == (1, [7, 2])
    with pytest.raises(ValueError, match="no level of entry 1"):
        agent.act([0], {"b": (0 * only[7], only[2]), "a": None})


def test_candidates_are_picked_by_worth_on_longer_lists_too(picker):
    form, policy = picker
    for most in (6, 20):
        env, regrets = Pick(form, most), []
        for seed in range(50):
            obs, info = env.reset(seed=seed)
            worth = np.array(obs["rows"])[:, 0]
            regrets.append(worth.max() - worth[policy.act(obs, info.get("action_mask"))])
        assert np.mean(regrets) < 0.06
    assert policy.evaluate(partial(Pick, form, 20), 20).mean_return > 1.3


def test_shuffling_candidates_shuffles_their_values_and_nothing_else(picker):
    form, policy = picker
    for seed in range(20):
        obs, info = Pick(form, 9).reset(seed=seed)
        order = np.random.default_rng(seed).permutation(len(obs["rows"]))
        shuffled = {
            key: part if key == "factor" else np.array(part)[order] for key, part in obs.items()
        }
        assert policy.q_values(shuffled).tolist() == policy.q_values(obs)[order].tolist()
        if form == "info":
            mask = info["action_mask"]
            littered = obs | {"rows": np.where(mask[:, None], obs["rows"], 0.9)}
            assert policy.q_values(littered, mask).tolist() == policy.q_values(obs).tolist()


def test_a_batch_of_lists_gives_what_each_does(picker):
    form, policy = picker
    each = [Pick(form).reset(seed=seed)[0] for seed in range(40)]
    for values, obs in zip(policy.q_values(each), each, strict=True):
        own = policy.q_values(obs)
        assert values.tolist() == [*own, *[-np.inf] * (len(values) - len(own))]


def test_onnxruntime_picks_as_the_policy_does(picker):
    form, policy = picker
    model = session(policy)
    for seed in range(20):
        obs, info = Pick(form, 3 + seed).reset(seed=seed)
        mask = info.get("action_mask")
        given = obs | ({} if mask is None else {"mask": mask.astype(bool)})
        values, action = model.run(None, {key: np.array(part)[None] for key, part in given.items()})
        assert action.tolist() == [policy.act(obs, mask)]
        assert values[0] == pytest.approx(policy.q_values(obs, mask), abs=1e-4)


@pytest.mark.parametrize("kind", [np.float32, np.int64])
def test_onnxruntime_decides_entries_as_the_policy_does(kind):
    make = partial(Match, masks="entries", kind=kind)
    policy = qlambda.Agent(make).learn(3000).policy()
    frames = [make().reset(seed=seed) for seed in range(30)]
    obs = np.array([obs for obs, _ in frames])
    masks = np.array([np.concatenate(info["action_mask"]) for _, info in frames], bool)
    values, actions = session(policy).run(None, {"obs": obs, "mask": masks})
    assert actions.tolist() == policy.act(obs, masks).tolist()
    assert values == pytest.approx(policy.q_values(obs, masks), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "actions"),
    [("auto", spaces.Discrete(2)), ("c51", spaces.Discrete(2)), ("auto", spaces.MultiBinary(7))],
)
def test_a_sequence_is_an_observation_like_any_other(name, actions):
    """The action should say whether any row is above 0.8."""
    row = spaces.Dict(size=spaces.Box(0, 1), kind=spaces.Discrete(3))
    space = spaces.Dict(
        queue=spaces.Sequence(row), other=spaces.Sequence(spaces.Box(0, 1), stack=True)
    )
    agent = qlambda.Agent.for_spaces(space, actions, name, gamma=0.5)

    def is_right(obs, action):
        return float(np.ravel(action)[0] == any(row["size"] > 0.8 for row in obs["queue"]))

    policy = bandit(agent, space, is_right, 12_000).policy()
    tests, model = [space.sample() for _ in range(100)], session(policy)
    assert np.mean([is_right(obs, policy.act(obs)) for obs in tests]) > 0.9
    for obs in [*tests[:10], {"queue": (), "other": np.zeros((2000, 1), np.float32)}]:
        queue = np.float32([[*row["size"], row["kind"]] for row in obs["queue"]]).reshape(1, -1, 2)
        values, _ = model.run(None, {"queue": queue, "other": obs["other"][None]})
        assert values[0] == pytest.approx(policy.q_values(obs), abs=1e-4)


def test_padded_lists_say_which_rows_are_present():
    policy = qlambda.Agent(Pick, candidates="rows").learn(1500).policy()
    policy.export_onnx("policy.onnx")
    padded, present = np.full((2, 3, 2), np.nan, np.float32), np.array([[1, 1, 1], [1, 1, 0]], bool)
    padded[present] = np.random.default_rng(0).random((5, 2))
    factors = np.ones((2, 1), np.float32)
    feed = {"rows": padded, "rows.present": present, "factor": factors}
    values, _ = onnxruntime.InferenceSession("policy.onnx").run(None, feed)
    expected = policy.q_values({"rows": [padded[0], padded[1, :2]], "factor": factors})
    assert values == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_resuming_changes_no_bit(task):
    make, settings = TASKS[task]
    settings = settings | ({} if task == "timed table" else {"buffer_size": 500})
    whole = qlambda.Agent(make, **settings).learn(3000)
    qlambda.Agent(make, out="run", **settings).learn(1732)
    resumed = qlambda.Agent(make, out="run", resume=True, **settings).learn(until=3000)
    assert resumed.fingerprint() == whole.fingerprint()
    env = make()
    own = qlambda.Agent.for_spaces(env.observation_space, env.action_space, **settings)
    copy = pickle.loads(pickle.dumps(play(own, env, 1200, "hours")))
    assert play(copy, env, 200, "hours").fingerprint() == play(own, env, 200, "hours").fingerprint()


@pytest.mark.parametrize("task", ["factored", "sequence", "timed network"])
def test_processes_and_vector_environments_learn_the_same(task):
    make, settings = TASKS[task]
    settings = settings | {"eval_every": 0, "n_envs": 2}
    expected = qlambda.Agent(make, **settings).learn(1400).policy()
    vector = gym.vector.AsyncVectorEnv([make] * 2, shared_memory=False)
    obs, info = make().reset(seed=0)
    for agent in qlambda.Agent(make, processes=2, **settings), qlambda.Agent(vector, **settings):
        values = agent.learn(1400).q_values(obs, info.get("action_mask"))
        assert values.tolist() == expected.q_values(obs, info.get("action_mask")).tolist()


@pytest.mark.parametrize(("task", "options"), [("Match", ""), ("Pick", "--set candidates=rows")])
def test_the_command_evaluates_films_and_predicts(task, options, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
    Path("mine.py").write_text(
        f"import gymnasium\ngymnasium.register('Mine-v0', 'decision_tasks:{task}')"
    )
    command(f"train mine:Mine-v0 --steps 1500 --out run {options}")
    result("eval run --env mine:Mine-v0 --episodes 3 --log log.csv")
    assert result("watch run --env mine:Mine-v0")["steps"] > 1
    command("predict run log.csv --out chosen.csv")
    for row in rows("chosen.csv"):
        logged = {key[6:]: cell for key, cell in row.items() if key.startswith("input_action")}
        assert len(logged) == (6 if task == "Match" else 1)
        assert logged == {key: row[key] for key in logged}
        assert len(json.loads(row["values"])) == (
            24 if task == "Match" else len(json.loads(row["rows"]))
        )
    if task == "Pick":
        Path("bad.csv").write_text('obs_0,rows\n1,"[[0.1, 0.2], [0.3]]"\n')
        assert "rows of 2 numbers" in command("predict run bad.csv", 2).stderr
        for column, cell in ("mask_0", "0"), ("mask", '"[2]"'), ("mask", '"[0]"'):
            Path("bad.csv").write_text(f'obs_0,rows,{column}\n1,"[[0.1, 0.2]]",{cell}\n')
            assert f"`{column}`" in command("predict run bad.csv", 2).stderr


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (partial(Match, 9), {"agent": "rainbow"}, 'needs head = "scalar"'),
        (partial(Match, 9), {"action_head": "joint"}, "limit of 65536"),
        (partial(Match, 9), {"device": "gpu"}, "no factored actions"),
        (partial(Match, 4, "joint"), {"action_head": "factored"}, 'action_head="joint"'),
        (Pick, {"candidates": "row"}, "did you mean `rows`"),
        (Pick, {"candidates": "factor"}, "one for each row"),
        (Pick, {"candidates": "rows", "frame_stack": 2}, "frame_stack"),
        (Pick, {"candidates": "rows", "agent": "sarsa"}, 'backup = "max"'),
        (Pick, {"approximator": "tiles"}, 'approximator = "network"'),
        (Pick, {"max_rows": 2}, "raise `max_rows`"),
        ("CartPole-v1", {"action_head": "factored"}, "no effect"),
    ],
)
def test_what_cannot_be_combined_is_refused_with_the_reason(env, settings, message):
    with pytest.raises(ValueError, match=message):
        qlambda.Agent(env, **settings).learn(4)


def test_an_unbounded_range_and_an_empty_list_are_refused_with_the_remedy():
    with pytest.raises(ValueError, match="give the Box the range"):
        qlambda.Agent.for_spaces(spaces.Discrete(1), spaces.Box(0, np.inf))
    with pytest.raises(ValueError, match="step on until there is a decision"):
        qlambda.Agent(Pick, candidates="rows").act({"rows": [], "factor": [1]})


class Lock(gym.Env):
    """The first step pays 1 for a 1 in the first entry, but the second then allows only zeros.

    That one pays the sum of the entries. Only the mask shows the lock.
    """

    def __init__(self, picks):
        clock, self.picks = spaces.Box(0, 2), picks
        self.observation_space = spaces.Dict(clock=clock, rows=spaces.Sequence(spaces.Box(0, 8)))
        self.action_space = spaces.Discrete(3) if picks else spaces.MultiDiscrete([3] * 4)

    def frame(self, is_locked):
        mask = np.tile([1, not is_locked, not is_locked], 1 if self.picks else 4)
        return {"clock": [self.clock], "rows": [[0], [4], [8]]}, {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return self.frame(False)

    def step(self, action):
        entries, self.clock = np.broadcast_to(action, 4), self.clock + 1
        obs, info = self.frame(entries[0] == 1)
        return (
            obs,
            entries[0] == 1 if self.clock == 1 else entries.sum(),
            self.clock == 2,
            False,
            info,
        )


@pytest.mark.parametrize("name", ["auto", "dqn"])
@pytest.mark.parametrize("picks", [True, False])
def test_a_state_is_worth_what_its_mask_allows(name, picks):
    settings = {"candidates": "rows"} if picks else {}
    policy = qlambda.Agent(partial(Lock, picks), name, gamma=1, **settings).learn(15_000).policy()
    env = Lock(picks)
    assert policy.evaluate(env, 1).mean_return == 8
    env.clock = 1
    values = [policy.state_values(obs, info["action_mask"]) for obs, info in map(env.frame, (0, 1))]
    assert values == pytest.approx([8, 0], abs=0.5)


@pytest.mark.parametrize("head", ["joint", "factored"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_each_form_of_a_batch_of_masks_is_obeyed(head, count):
    first, second = np.eye(9, dtype=np.int8)[1], np.eye(10, dtype=np.int8)[2]
    space, obs = spaces.Box(0, 1), np.zeros((count, 1))
    agent = qlambda.Agent.for_spaces(space, spaces.MultiDiscrete([9, 10]), action_head=head)
    stacked = np.tile(first, (count, 1)), np.tile(second, (count, 1))
    for one in (first, second), [first, second], [*first, *second]:
        for mask in one, [one] * count, stacked:
            assert agent.act(obs, mask).tolist() == [[1, 2]] * count
    with pytest.raises(ValueError, match="entry 0 has shape"):
        agent.act(obs, (second, first))
    actions = spaces.Dict(a=spaces.Discrete(9), b=spaces.Discrete(10), c=spaces.Box(0, 1, (2,)))
    agent = qlambda.Agent.for_spaces(space, actions, action_head=head, action_bins=2)
    chosen = agent.act(obs, [{"a": first, "b": second, "c": None}] * count)
    assert (chosen["a"].tolist(), chosen["b"].tolist()) == ([1] * count, [2] * count)


def test_two_switches_take_a_row_of_masks_by_entry():
    agent = qlambda.Agent.for_spaces(spaces.Discrete(1), spaces.MultiBinary(2))
    assert agent.act(0, np.array([1, 0, 0, 1])).tolist() == [0, 1]


def test_a_mask_of_candidates_covers_their_rows():
    agent = qlambda.Agent(Pick, candidates="rows")
    batch = [{"rows": np.ones((count, 2)), "factor": [1]} for count in (2, 3)]
    assert agent.act(batch, [[0, 1], [0, 0, 1]]).tolist() == [1, 2]
    with pytest.raises(ValueError, match="2 entries, but there are 3 rows"):
        agent.act(batch[1], [0, 1])


def test_a_large_constant_in_rewards_does_not_hide_the_entries():
    class Costly(Match):
        def step(self, action):
            obs, reward, _, is_last, info = super().step(action)
            return obs, reward - 1000, is_last, False, info

    # Chance names 10.5 of 42. The unseen end makes values noisy: without the constant it names 34.
    policy = qlambda.Agent(Costly).learn(20_000).policy()
    assert policy.evaluate(Costly, 20).mean_return + 7000 > 30
    obs = np.zeros((1, 6), np.float32)
    assert -7000 < policy.state_values(obs[0]) < -1000
    values = session(policy).run(["q_values"], {"obs": obs})[0]
    assert values == pytest.approx(policy.q_values(obs), rel=1e-4)


def test_a_sequence_beside_an_observed_mask_takes_other_lengths():
    space = spaces.Dict(rows=spaces.Sequence(spaces.Box(0, 1)), action_mask=spaces.MultiBinary(4))
    policy = qlambda.Agent.for_spaces(space, spaces.Discrete(4), candidates="rows").policy()
    model = session(policy)
    for count, size in (3, 4), (3, 9), (7, 9):
        obs = {
            "rows": np.ones((count, 1), np.float32),
            "action_mask": np.eye(size, dtype=np.int8)[2],
        }
        feed = {key: part[None] for key, part in obs.items()}
        assert policy.act(obs) == model.run(["action"], feed)[0] == 2
