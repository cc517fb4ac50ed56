"""Slow simulators in processes of their own."""

import os
import threading
import time
import traceback
from pathlib import Path

import gymnasium as gym
import pytest
import qlambda

SETTINGS = {"agent": "dqn", "n_envs": 2, "learning_starts": 20, "net_arch": [8], "eval_every": 0}


class Slow(gym.Wrapper):
    """CartPole, which leaves a file for each process that steps it."""

    def __init__(self, fault=None, noise=False):
        super().__init__(gym.make("CartPole-v1"))
        self.fault, self.noise, self.steps = fault, noise, 0

    def step(self, action):
        time.sleep(0.004)
        Path(f"{os.getpid()}.pid").touch()
        self.steps += 1
        if self.steps == 30 and self.fault and not Path("failed").exists():
            Path("failed").touch()
            self.fault()
        obs, *rest = self.env.step(action)
        return obs + self.noise * os.urandom(1)[0] * 1e-3, *rest


class Configured(Slow):
    bonus = 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + self.bonus, *rest


def processes():
    return len(list(Path().glob("*.pid")))


def test_slow_simulators_move_out_and_learn_the_same():
    settings = SETTINGS | {"eval_every": 100, "eval_episodes": 2}
    alone = qlambda.Agent(Slow, threads=1, **settings).learn(120)
    assert processes() == 1
    spread = qlambda.Agent(Slow, **settings).learn(120)
    assert processes() == 5
    assert spread.fingerprint() == alone.fingerprint()
    assert spread.progress.best_return == alone.progress.best_return


@pytest.mark.parametrize("make", [lambda: Slow(noise=True), lambda: Configured()])
def test_one_that_is_not_the_same_elsewhere_stays_with_a_warning(make, monkeypatch):
    monkeypatch.setattr(Configured, "bonus", 1)
    with pytest.warns(RuntimeWarning, match="gave something else there"):
        agent = qlambda.Agent(make, **SETTINGS).learn(40)
    for mark in Path().glob("*.pid"):
        mark.unlink()
    agent.learn(100)
    assert processes() == 1


@pytest.mark.parametrize(("limit", "expected"), [({}, 4), ({"threads": 3}, 3)])
def test_simulators_that_wait_get_more_processes_than_cores(limit, expected):
    qlambda.Agent(Slow, **SETTINGS | {"n_envs": 4} | limit).learn(40)
    assert processes() == 1 + expected


def jam():
    raise KeyError("the conveyor jammed")


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [(jam, KeyError, "in jam"), (os.abort, RuntimeError, "ended with status")],
)
def test_a_crash_is_reported_with_its_traceback_and_the_agent_goes_on(fault, kind, words, capfd):
    agent = qlambda.Agent(lambda: Slow(fault), **SETTINGS)
    with pytest.raises(kind) as raised:
        agent.learn(200)
    assert words in "".join(traceback.format_exception(raised.value))
    assert fault is jam or "test_parallel.py" in capfd.readouterr().err
    unbroken = qlambda.Agent("gymnasium:CartPole-v1", **SETTINGS).learn(200)
    assert agent.learn(until=200).fingerprint() == unbroken.fingerprint()


def test_one_that_cannot_be_sent_stays_with_a_warning():
    lock = threading.Lock()
    with pytest.warns(RuntimeWarning, match="step in turn"):
        qlambda.Agent(lambda: Slow(lock.locked), **SETTINGS).learn(40)
    assert processes() == 1
