"""Simulators that raise, hang, print and fork."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import pytest
import qlambda
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from support import COMMAND, Corridor, Faulty, command, result, rows, wait_for

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:.*ERROR")
PLANT = """
import ctypes, multiprocessing, os, socket, subprocess, time
from pathlib import Path
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Plant(CartPoleEnv):
    def __init__(self, habit):
        super().__init__()
        self.habit, self.steps = habit, 0
        if habit == "talks":
            ctypes.CDLL(None).puts(b"buffered by C")
            subprocess.run(["echo", "from a child"])
        if habit == "forks":
            with multiprocessing.get_context("fork").Pool(1) as pool:
                pool.apply_async(time.sleep, [600])
                time.sleep(0.1)

    def step(self, action):
        self.steps += 1
        if self.habit == "raises" and self.np_random.random() < 0.01:
            raise ArithmeticError("singular matrix")
        if self.habit == "hangs" and self.steps == 40:
            ends = socket.socketpair()
            Path("hangs").write_text(str(os.getpid()))
            ends[0].recv(1)
        return super().step(action)

gym.register("Plant-v0", Plant, max_episode_steps=50)
"""
TRAIN = "train plant:Plant-v0 --agent sarsa --out run --env-arg habit="


@pytest.fixture(autouse=True)
def plant(in_empty_folder):
    Path("plant.py").write_text(PLANT)


class Brittle(Corridor):
    """Some seeds always fail."""

    def __init__(self, place, chance=0.02):
        super().__init__()
        self.place, self.chance = place, chance

    def risk(self, place, output):
        if place == self.place and self.np_random.random() < self.chance:
            raise ArithmeticError("singular matrix")
        return output

    def reset(self, **options):
        return self.risk("reset", super().reset(**options))

    def step(self, action):
        return self.risk("step", super().step(action))


def failures_until(agent, steps):
    for failures in range(100):
        with suppress(ArithmeticError):
            agent.learn(until=steps)
            return failures
    raise AssertionError(f"stuck at step {agent.steps}")


@pytest.mark.parametrize("place", ["reset", "step"])
@pytest.mark.parametrize(
    "form",
    [
        lambda make: make,
        lambda make: VectorWrapper(SyncVectorEnv([make] * 2)),
        lambda make: AsyncVectorEnv([make] * 2),
    ],
)
def test_learning_steps_around_seeds_that_fail(form, place):
    env = form(lambda: Brittle(place, 0.03 if place == "reset" else 0.01))
    settings = {"gamma": 0.5, "learning_rate": 1, "initial_value": 10, "eval_every": 0}
    agent = qlambda.Agent(env, "q-learning", out="run", **settings)
    assert failures_until(agent, 400) > 0
    assert agent.q_values([0, 1, 2, 3]).ravel().tolist() == [3, 4, 6, 10]
    assert {row["length"] for row in rows("run/episodes.csv")} == {"3"}


def test_a_failing_evaluation_changes_nothing_that_is_learned():
    agent = qlambda.Agent(Corridor, "sarsa", eval_env=lambda: Brittle("step", 1), eval_every=100)
    assert failures_until(agent, 350) == 3
    assert agent.fingerprint() == qlambda.Agent(Corridor, "sarsa").learn(350).fingerprint()


def test_a_simulator_that_always_fails_always_raises():
    agent = qlambda.Agent(Brittle("step", 1))
    for _ in range(3):
        with pytest.raises(ArithmeticError):
            agent.learn(5)


def test_ctrl_c_twice_at_one_step_keeps_the_bits():
    def interrupt(*_):
        raise KeyboardInterrupt

    env = Faulty(interrupt)
    agent = qlambda.Agent(env, "sarsa")
    for countdown in (1, -1):
        with pytest.raises(KeyboardInterrupt):
            agent.learn(until=100)
        env.countdown = countdown
    unbroken = qlambda.Agent(gym.make("CartPole-v1"), "sarsa").learn(100)
    assert agent.learn(until=100).fingerprint() == unbroken.fingerprint()


def test_playing_in_the_training_instance_between_calls_keeps_the_bits():
    env = gym.make("CartPole-v1")
    agent = qlambda.Agent(env, "sarsa").learn(105)
    agent.policy().evaluate(env, 1)
    unbroken = qlambda.Agent(gym.make("CartPole-v1"), "sarsa").learn(200)
    assert agent.learn(until=200).fingerprint() == unbroken.fingerprint()


def test_resuming_gets_past_an_exception():
    reached = []
    for _ in range(2):
        assert "singular matrix" in command(f"{TRAIN}raises --resume", status=1).stderr
        reached.append(qlambda.Agent.load("run").steps)
    assert 0 < reached[0] < reached[1]


@pytest.mark.parametrize(
    "words",
    [
        [*COMMAND, *f"{TRAIN}hangs".split()],
        [*COMMAND, *f"{TRAIN}hangs --set processes=1 --set eval_every=0".split()],
        [
            sys.executable,
            "-c",
            "import qlambda, plant; qlambda.Agent(plant.Plant('hangs'), out='run').learn(99)",
        ],
    ],
)
def test_sigterm_to_a_whole_job_saves_while_the_simulator_waits(words):
    with subprocess.Popen(words) as job:
        try:
            wait_for(lambda: Path("hangs").exists() and Path("hangs").read_text())
            for process in {job.pid, int(Path("hangs").read_text())}:
                os.kill(process, signal.SIGTERM)
            assert job.wait(60) == 143
        finally:
            job.kill()
    assert qlambda.Agent.load("run").steps == 39


def test_only_the_result_reaches_standard_output():
    done = command(f"{TRAIN}talks --steps 20 --json")
    assert json.loads(done.stdout)["steps"] == 20
    assert "buffered by C" in done.stderr
    assert len(result("eval run --env plant:Plant-v0 --episodes 2")["returns"]) == 2


def test_a_simulator_can_end_its_own_pool():
    assert result(f"{TRAIN}forks --steps 20")["steps"] == 20


def test_a_child_forked_in_training_does_not_hold_the_run():
    context = multiprocessing.get_context("fork")
    child = context.Process(target=signal.pause, daemon=True)

    def fork(_):
        child.start()
        with pytest.raises(ValueError, match="another process or agent"):
            qlambda.Agent("CartPole-v1", out="run", resume=True)

    qlambda.Agent("CartPole-v1", "sarsa", out="run").learn(1500, fork)
    try:
        assert result("resume run --steps 1600")["steps"] == 1600
    finally:
        child.kill()


@pytest.mark.parametrize(
    "settings",
    [
        {"agent": "dqn", "net_arch": [600, 600], "learning_starts": 10, "batch_size": 128},
        {"agent": "async-q", "net_arch": [8]},
    ],
)
def test_an_agent_with_threads_goes_on_in_a_forked_child(settings):
    agent = qlambda.Agent("Acrobot-v1", **settings).learn(40)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: agent.learn(until=80).save("run")
    )
    child.start()
    child.join(60)
    child.kill()
    assert qlambda.Agent.load("run").steps == 80
