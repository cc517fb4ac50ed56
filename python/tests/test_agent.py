"""The Python interface."""

import _thread
import pickle
import signal
import threading
import traceback
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import qlambda
from safetensors.numpy import load_file
from support import Faulty, rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SMALL = {"net_arch": [16], "learning_starts": 20, "batch_size": 8}


def test_one_observation_gives_one_answer_and_a_batch_an_array():
    agent, batch = qlambda.Agent("CartPole-v1"), np.random.default_rng(0).normal(size=(5, 4))
    for acting in (agent, agent.policy(), pickle.loads(pickle.dumps(agent.policy()))):
        values = acting.q_values(batch)
        assert np.array_equal(values, agent.q_values(batch))
        assert np.array_equal(values[0], acting.q_values(batch[0].tolist()))
        assert np.array_equal(acting.act(batch), values.argmax(1))
        assert np.array_equal(acting.state_values(batch), values.max(1))
        assert acting.act(batch[0], mask=[False, True]) == 1
        with pytest.raises(ValueError, match=r"shape \(4, 5\)"):
            acting.act(batch.T)


def test_a_policy_file_is_an_ordinary_network():
    agent = qlambda.Agent("CartPole-v1", "dqn", **SMALL).learn(100)
    agent.save("run")
    tensors, obs = load_file("run/policy.safetensors"), np.array([0.1, -0.2, 0.3, 0.4])
    hidden = np.maximum(tensors["0.0.weight"] @ obs + tensors["0.0.bias"], 0)
    expected = tensors["0.1.weight"] @ hidden + tensors["0.1.bias"]
    np.testing.assert_allclose(qlambda.Policy.load("run").q_values(obs), expected, atol=1e-6)


def test_tensorboard_reads_the_curves():
    qlambda.Agent("CartPole-v1", out="run", eval_every=1000, **SMALL).learn(1500)
    qlambda.Agent("CartPole-v1", out="run", resume=True).learn(1500)
    events = EventAccumulator("run").Reload()
    for tag, table in [("episode/return", "episodes"), ("evaluation/return", "evaluations")]:
        logged = rows(f"run/{table}.csv")
        assert [event.step for event in events.Scalars(tag)] == [int(row["step"]) for row in logged]
        returns = [float(row["return"]) for row in logged]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(returns)
    assert [event.step for event in events.Scalars("learner/loss")] == [1000, 2000, 3000]


def test_only_false_stops_a_callback_and_it_may_use_the_agent():
    agent, seen = qlambda.Agent("CartPole-v1", callback_every=100, **SMALL), []

    def callback(progress):
        agent.evaluate(1)
        agent.save("copy")
        seen.append(progress["steps"])
        return {100: None, 200: 0, 300: True, 400: np.float64(1) < 0}[progress.steps]

    assert agent.learn(1000, callback).steps == 400
    assert seen == [100, 200, 300, 400]
    unwatched = qlambda.Agent("CartPole-v1", **SMALL).learn(500)
    assert agent.learn(100).fingerprint() == unwatched.fingerprint()


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_inside_a_step_arrives_whole_and_costs_no_bit(kind):
    def fail(*_):
        raise kind("from the simulator")

    agent = qlambda.Agent(Faulty(fail), **SMALL)
    with pytest.raises(kind, match="from the simulator") as caught:
        agent.learn(200)
    assert traceback.extract_tb(caught.tb)[-1].name == "fail"
    unbroken = qlambda.Agent(gym.make("CartPole-v1"), **SMALL).learn(200)
    assert agent.learn(until=200).fingerprint() == unbroken.fingerprint()


@pytest.mark.parametrize(
    "settings", [SMALL, {"agent": "sarsa", "features": lambda obs: np.tanh([*obs, 1])}]
)
def test_other_threads_run_and_ctrl_c_saves_and_leaves_the_agent_usable(settings):
    agent = qlambda.Agent("CartPole-v1", out="run", **settings)

    def interrupt():
        while agent.steps == 0:
            threading.Event().wait(0.01)
        _thread.interrupt_main()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**12)
    assert qlambda.Policy.load("run", True, settings.get("features")).steps == agent.steps
    unbroken = qlambda.Agent("CartPole-v1", **settings).learn(agent.steps + 100)
    assert agent.learn(100).fingerprint() == unbroken.fingerprint()


def test_a_loaded_agent_goes_on_in_its_own_environment_with_its_own_arguments():
    def make():
        args = {"is_slippery": False, "render_mode": None, "desc": ["SF", "FG"]}
        return qlambda.Agent("FrozenLake-v1", "sarsa-lambda", env_args=args)

    make().learn(101).save("run")
    assert qlambda.Agent.load("run").learn(99).fingerprint() == make().learn(200).fingerprint()


def test_the_own_loop_learns_and_saves():
    env = gym.make("CliffWalking-v1")
    agent = qlambda.Agent.for_spaces(env.observation_space, env.action_space, "q-learning")
    obs, _ = env.reset(seed=0)
    for _ in range(40_000):
        obs, reward, terminated, truncated, _ = env.step(agent.explore(obs))
        agent.observe(reward, obs, terminated, truncated)
        if terminated:
            obs, _ = env.reset()
    agent.save("run")
    assert qlambda.Policy.load("run").evaluate("CliffWalking-v1", 1).returns == [-13]
    assert len(rows("run/episodes.csv")) == agent.progress.episodes > 100


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: qlambda.Agent("CartPole-v1", gama=0.9), "did you mean `gamma`"),
        (lambda: qlambda.Agent("CartPole-v1", policy_kwargs={}), "net_arch"),
        (lambda: qlambda.Agent("CartPole-v1", policy_kwargs={"activation_fn": abs}), "policy_kw"),
        (lambda: qlambda.Agent("CartPole-v1", learning_rate=abs), "`learning_rate` must be"),
        (lambda: qlambda.Agent("CartPole-v1", seed=-1), "`seed` must be"),
        (lambda: qlambda.Agent("CartPole-v1", env_args={"g": 1}), "no argument `g`"),
        (lambda: qlambda.Agent("CartPole-v1", resume=True), "needs `out`"),
        (lambda: qlambda.Agent("CartPole-v1").learn(-5), "`steps` must be"),
        (lambda: qlambda.Agent("CartPole-v1").evaluate(0), "episodes"),
        (lambda: qlambda.Agent.load("nowhere"), "no saved run"),
        (lambda: qlambda.Policy.load(__file__), "not a policy"),
    ],
)
def test_bad_input_raises_value_error(attempt, words):
    with pytest.raises(ValueError, match=words):
        attempt()


def test_evaluation_has_its_own_environments_limit_and_needs_it_again():
    longer = gym.make("MountainCar-v0", max_episode_steps=300)
    agent = qlambda.Agent("MountainCar-v0", out="run", eval_env=longer)
    assert agent.evaluate(1) == qlambda.Evaluation([-300], capped=0)
    with pytest.raises(ValueError, match="`eval_env` again"):
        qlambda.Agent.load("run").learn(1)


def test_a_deleted_or_edited_log_costs_neither_the_run_nor_the_edit():
    qlambda.Agent("CartPole-v1", out="run").learn(500)
    next(Path("run").glob("events.*")).unlink()
    edited = Path("run/episodes.csv").read_bytes().replace(b"\n", b"\r\n")
    Path("run/episodes.csv").write_bytes(edited)
    with pytest.warns(RuntimeWarning, match="begins anew"):
        qlambda.Agent("CartPole-v1", out="run", resume=True).learn(500)
    assert Path("run/episodes.csv.changed-1").read_bytes() == edited
    assert int(rows("run/episodes.csv")[0]["step"]) > 500


def test_the_end_of_an_own_loop_and_sigterm_are_saved():
    agent = qlambda.Agent.for_spaces(gym.spaces.Discrete(1), gym.spaces.Discrete(1), out="loop")
    agent.explore(0)
    agent.observe(1, 0, True, False)
    del agent
    assert qlambda.Policy.load("loop").steps == 1
    with pytest.raises(SystemExit, match="143"):
        qlambda.Agent("CartPole-v1", out="run").learn(5000, lambda _: signal.raise_signal(15))
    assert qlambda.Policy.load("run").steps == 1000


def test_actors_log_their_episodes_in_order_and_keep_their_count_after_a_failure():
    class Failing(gym.Wrapper):
        steps = 0

        def step(self, action):
            Failing.steps += 1
            if Failing.steps == 700:
                raise ZeroDivisionError
            return super().step(action)

    agent = qlambda.Agent(
        lambda: Failing(gym.make("CartPole-v1")), "async-q", eval_every=0, out="run"
    )
    with pytest.raises(ZeroDivisionError):
        agent.learn(1000)
    assert 600 < agent.steps < 800
    agent.learn(300)
    steps = [int(row["step"]) for row in rows("run/episodes.csv")]
    assert steps == sorted(steps)
    assert len(set(steps)) > 10
