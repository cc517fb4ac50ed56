"""Memory: what it learns, and that every way of using a policy follows an episode alike."""

import os
import pickle
import sys
from functools import cache, partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import qlambda
from decision_tasks import Match, Pick
from gymnasium import spaces
from memory_tasks import Arms, Echo, Flash, Wage, log_of
from stored_runs import LISTS, MIXED, Noise, vector
from support import ROOT, command, result, rows
from test_export import feed, session

QUICK = {"learning_starts": 50, "batch_size": 16, "block_size": 4, "memory": 32}
KINDS = {
    "numbers": (partial(Noise, vector(3)), {"observe_reward": True}),
    "masked-states": (partial(Noise, spaces.Discrete(4), masked=True), {}),
    "image-and-parts": (partial(Noise, MIXED), {"conv": [[2, 3, 2]]}),
    "stacked": (partial(Noise, vector(2)), {"frame_stack": 2}),
    "clipped": (partial(Noise, vector(2)), {"observe_reward": True, "clip_rewards": True}),
    "factored": (partial(Match, 4, "entries"), {}),
    "continuous": (partial(Noise, vector(2), vector(2)), {"duration": "hours"}),
    "candidates": (Pick, {"candidates": "rows", "observe_reward": True}),
    "lists": (partial(Noise, LISTS, masked=True), {}),
    "c51": (partial(Noise, vector(2)), {"agent": "c51"}),
    "noisy-double": (partial(Noise, vector(2)), {"agent": "double-dqn", "exploration": "noisy"}),
    "retrace": (partial(Noise, vector(2)), {"agent": "dqn-lambda", "correction": "retrace"}),
}
for kind, (env, _) in KINDS.items():
    gym.register(f"Memory-{kind}-v0", env)


def quick(kind, **more):
    env, settings = KINDS[kind]
    return qlambda.Agent(env, eval_every=0, **QUICK, **settings, **more)


@cache
def echo_policy():
    return qlambda.Agent(Echo, memory=True, eval_every=0).learn(6_000).policy()


def test_it_recalls_what_a_policy_without_memory_cannot():
    assert echo_policy().evaluate(Echo, 20).mean_return == 8


@pytest.mark.parametrize(
    ("length", "settings"),
    [
        (10, {"agent": "dqn", "train_freq": 4, "gamma": 0.5}),
        # These episodes are longer than a sequence, so states are carried from one to the next.
        (None, {"agent": "pqn", "train_freq": 8, "n_envs": 4, "batch_size": 16, "gamma": 0.5}),
        (None, {"block_size": 4, "buffer_size": 2_000}),
    ],
)
def test_it_learns_from_replay_and_from_rollouts(length, settings):
    env = partial(Echo, length=length)
    agent = qlambda.Agent(env, memory=64, eval_every=0, **settings).learn(12_000)
    assert agent.evaluate(10, max_steps=100).mean_return >= 0.97 * ((length or 100) - 2)


def test_a_truncation_bootstraps_from_what_the_episode_showed():
    settings = {"memory": 32, "gamma": 0.75, "tabulate": False, "eval_every": 0}
    policy = qlambda.Agent(Wage, **settings).learn(8_000).policy()
    for wage in (1, 2):
        player = policy.start()
        for seen in (wage, 0, 0, 0):
            player.act([seen])
            assert player.q_values == pytest.approx([4 * wage], rel=0.03)


def test_with_rewards_it_explores_and_then_exploits_within_an_episode():
    agent = qlambda.Agent(Arms, memory=True, observe_reward=True, eval_every=0).learn(10_000)
    env, returns = Arms(), []
    for best in range(3):
        player, reward, total = agent.start(), None, 0
        obs, env.best = env.reset()[0], best
        for _ in range(6):
            obs, reward, *_ = env.step(player.act(obs, reward))
            total += reward
        returns.append(total)
    assert sorted(returns) == [4, 5, 6]
    with pytest.raises(ValueError, match="needs the reward of its last action"):
        player.act(0)


def test_factored_actions_recall():
    env = lambda: Flash(Match(2))  # noqa: E731
    agent = qlambda.Agent(env, memory=True, action_head="factored", eval_every=0).learn(12_000)
    assert agent.evaluate(20).mean_return > 11  # It would be 5 with no memory.


def test_interleaved_streams_of_the_own_loop_keep_their_memories_apart():
    agent = qlambda.Agent.for_spaces(Echo.observation_space, Echo.action_space, memory=True)
    envs = [Echo(length=length) for length in (7, 10, 13)]
    seen = [env.reset(seed=seed)[0] for seed, env in enumerate(envs)]
    for _ in range(3_000):
        actions = [agent.explore(obs, stream=stream) for stream, obs in enumerate(seen)]
        for stream, (env, action) in enumerate(zip(envs, actions, strict=True)):
            obs, reward, ended, cut, _ = env.step(action)
            agent.observe(reward, obs, ended, cut, stream=stream)
            seen[stream] = env.reset()[0] if ended else obs
    assert agent.evaluate(20, Echo).mean_return > 7.5


@pytest.mark.parametrize("kind", KINDS)
def test_it_resumes_in_mid_episode_to_the_bit(kind):
    quick(kind, out="run").learn(203)
    resumed = qlambda.Agent.load("run", KINDS[kind][0]).learn(until=400)
    assert resumed.updates > 0
    assert resumed.fingerprint() == quick(kind).learn(400).fingerprint()


@pytest.mark.parametrize("memory", [True, 40])
def test_the_same_call_resumes_a_run(memory):
    qlambda.Agent(Echo, memory=memory, out="run").learn(100)
    assert qlambda.Agent(Echo, memory=memory, out="run", resume=True).steps == 100


def test_an_own_loop_that_never_continues_its_episode_is_refused():
    agent = qlambda.Agent.for_spaces(vector(1), spaces.Discrete(2), memory=True)
    for _ in range(101):
        agent.explore([0])
        agent.observe(0, [0.001], False, False)
    with pytest.raises(ValueError, match="pass the same one"):
        agent.explore([0])


def test_a_player_and_a_table_take_the_action_that_was_really_taken():
    env = partial(Noise, vector(1), spaces.MultiDiscrete([3, 4], start=[1, -2]))
    policy = qlambda.Agent(env, out="run", eval_every=0, **QUICK).learn(300).policy()
    found = set()
    for action in ([1, -2], [3, 0]):
        player = policy.start()
        player.act([0.5])
        player.override(action)
        player.act([0.25])
        table = {"episode": 0, "obs_0": [0.5, 0.25]}
        table |= {f"action_{at}": [entry, None] for at, entry in enumerate(action)}
        pd.DataFrame(table).to_csv("states.csv", index=False)
        command("predict run states.csv --out actions.csv")
        values = pd.read_csv("actions.csv").filter(like="value_").iloc[1]
        assert values.tolist() == pytest.approx(player.q_values)
        found.add(values.iloc[0])
    assert len(found) == 2
    with pytest.raises(ValueError, match="no action"):
        player.override([0, 0])


def one_row(obs):
    """A batch of one, with each list as an array."""
    if isinstance(obs, dict):
        return {key: one_row(part) for key, part in obs.items()}
    return np.float32(obs or np.zeros((0, 1)))[None] if isinstance(obs, tuple) else np.array([obs])


@pytest.mark.parametrize("kind", KINDS)
def test_a_player_predict_evaluation_and_onnxruntime_play_the_same_episode(kind):
    policy = pickle.loads(pickle.dumps(quick(kind).learn(300).policy()))
    env, model, depth = KINDS[kind][0](), session(policy), KINDS[kind][1].get("frame_stack")
    shapes = {given.name: given.shape for given in model.get_inputs()}
    for seed in range(3):
        (obs, info), player, state, reward, ended = env.reset(seed=seed), policy.start(), None, 7, 0
        carried, frames = np.zeros((1, shapes["state"][1]), np.float32), [obs] * (depth or 1)
        while not ended:
            mask, frames = info.get("action_mask"), [*frames[1:], obs]
            action = player.act(obs, reward, mask)
            predicted, state = policy.predict(obs, state, action_masks=mask, reward=reward)
            inputs = feed(one_row(frames if depth else obs)) | {"state": carried}
            inputs |= {"reward": np.float32([reward])} if "reward" in shapes else {}
            inputs |= {} if mask is None else {"mask": np.ravel(mask)[None].astype(bool)}
            values, exported, carried = model.run(["q_values", "action", "next_state"], inputs)
            np.testing.assert_array_equal(predicted, action)
            np.testing.assert_array_equal(exported[0], action)
            np.testing.assert_allclose(values[0], player.q_values, rtol=1e-3, atol=1e-3)
            np.testing.assert_allclose(carried, state[-1], atol=1e-4)
            obs, reward, terminated, truncated, info = env.step(action)
            ended = terminated or truncated


def test_predict_follows_a_batch_whose_episodes_begin_at_different_times():
    policy, bits = echo_policy(), np.random.default_rng(0).integers(2, size=(9, 3))
    state, players = None, [policy.start() for _ in range(3)]
    for time, obs in enumerate(bits):
        starts = np.arange(3) == time - 2
        players = [policy.start() if new else old for old, new in zip(players, starts, strict=True)]
        before = pickle.dumps(state)
        actions, next_state = policy.predict(obs, state, starts)
        assert pickle.dumps(state) == before
        assert actions.tolist() == [
            player.act(bit) for player, bit in zip(players, obs, strict=True)
        ]
        state = next_state
    assert actions.tolist() == bits[-3].tolist()

    np.random.seed(0)
    actions, (memory,) = policy.predict(np.zeros(400, int), deterministic=False)
    assert len(set(actions)) == 2
    assert (memory[:, -1] == actions + 1).all()


def test_one_observation_is_refused_with_the_remedy():
    agent = qlambda.Agent(Echo, memory=True)
    for asked in (agent, agent.policy()):
        for method in (asked.act, asked.q_values, asked.state_values):
            with pytest.raises(ValueError, match=r"policy\.start\(\)"):
                method(0)
    state = agent.predict(0)[1]
    with pytest.raises(ValueError, match="batch of another size"):
        agent.predict([0, 1], state)
    with pytest.raises(ValueError, match="no state that the policy gave"):
        agent.predict(0, (state[0] + 9,))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"approximator": "table"}, "one network"),
        ({"exploration": "thompson"}, "one network"),
        ({"agent": "stream-q"}, "no traces"),
        ({"agent": "q-learning"}, 'source = "replay"'),
        ({"agent": "rainbow"}, "n_steps = 1"),
        ({"net_arch": []}, "hidden layer"),
        ({"buffer_size": 100, "block_size": 50}, "two sequences"),
        ({"memory": False, "observe_reward": True}, "needs `memory`"),
        ({"memory": 3}, "from 16"),
    ],
)
def test_what_cannot_be_combined_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        qlambda.Agent(Echo, **{"memory": True} | settings)


def test_a_log_of_episodes_is_fitted_and_a_table_of_episodes_is_followed():
    log = pd.DataFrame(log_of(Echo(), 300))
    settings = {"memory": 64, "gamma": 0.5, "steps": 1_500}
    policy = qlambda.fit(log[::-1], ["bit"], order_by="time", out="run", **settings)
    best = sum(0.5**time for time in range(2, 10))
    assert policy.report["estimate"]["policy_value"] == pytest.approx(best, rel=0.15)
    assert policy.evaluate(Echo, 20).mean_return == 8

    table = log[log.episode < 5].sort_values(["time", "episode"])
    wanted = table.groupby("episode").bit.shift(2)
    for columns in (["episode", "bit"], ["episode", "time", "bit", "action"]):
        table[columns].to_csv("states.csv", index=False)
        command("predict run states.csv --out actions.csv")
        actions = np.array([int(row["action"]) for row in rows("actions.csv")])
        assert (actions == wanted)[wanted.notna()].all()
    table[::-1].to_csv("states.csv", index=False)
    assert "sort the rows" in command("predict run states.csv", 2).stderr
    table[["bit"]].to_csv("states.csv", index=False)
    assert "column `episode`" in command("predict run states.csv", 2).stderr
    table.assign(done=True).to_csv("states.csv", index=False)
    assert "`done`" in command("predict run states.csv", 2).stderr
    with pytest.raises(ValueError, match="`episode` repeats"):
        policy.predict(table)
    with pytest.raises(ValueError, match="each row of this log stands alone"):
        qlambda.fit(log.assign(terminated=True), ["bit"], memory=True)


@pytest.mark.parametrize("kind", ["numbers", "continuous", "candidates"])
def test_predict_repeats_the_episodes_that_eval_logs(kind):
    quick(kind, out="run").learn(300)
    line = f"eval run --env test_memory:Memory-{kind}-v0 --episodes 4 --log log.csv"
    command(line, PYTHONPATH=os.pathsep.join([str(ROOT / "python/tests"), *sys.path]))
    logged = pd.read_csv("log.csv")
    actions = logged.filter(regex=r"^action")
    for table in (logged, logged.drop(columns=actions.columns)):
        table.to_csv("states.csv", index=False)
        result("predict run states.csv --out actions.csv")
        assert pd.read_csv("actions.csv")[actions.columns].equals(actions)


@pytest.mark.parametrize(
    ("env", "is_hidden"),
    [(Echo, True), (Arms, True), ("FrozenLake-v1", False), ("CartPole-v1", False)],
)
def test_the_diagnosis_suggests_memory_only_where_the_past_predicts(env, is_hidden):
    findings = qlambda.Agent(env).learn(50_000).diagnose()
    assert ("needs-memory" in [finding.kind for finding in findings]) == is_hidden
