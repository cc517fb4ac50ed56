"""Slow simulators in processes of their own."""

import os
import threading
import time
import traceback
from pathlib import Path

import gymnasium as gym
import pytest
import qlambda
from support import command, outputs

SETTINGS = {"agent": "dqn", "n_envs": 2, "learning_starts": 20, "net_arch": [8], "eval_every": 0}


class Slow(gym.Wrapper):
    """CartPole, which leaves a file for each process that steps it."""

    def __init__(self, fault=None):
        super().__init__(gym.make("CartPole-v1"))
        self.fault, self.steps = fault, 0

    def step(self, action):
        time.sleep(0.004)
        Path(f"{os.getpid()}.pid").touch()
        self.steps += 1
        if self.steps == 30 and self.fault and not Path("failed").exists():
            Path("failed").touch()
            self.fault()
        return self.env.step(action)


KILN = """
import os, time
from pathlib import Path
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Kiln(CartPoleEnv):
    firings = 0

    def __init__(self, delay, wears=False):
        super().__init__()
        self.delay, self.wears = delay, wears

    def step(self, action):
        time.sleep(self.delay)
        Path(f"{os.getpid()}.pid").touch()
        Kiln.firings += self.wears
        obs, reward, *rest = super().step(action)
        return obs, reward + Kiln.firings // 50, *rest

gym.register("Kiln-v0", Kiln)
"""
FIRE = "train kiln:Kiln-v0 --steps 120 --set n_envs=3 --set eval_every=0"


def processes():
    return len(list(Path().glob("*.pid")))


def test_processes_learn_the_same():
    settings = SETTINGS | {"eval_every": 100, "eval_episodes": 2}
    alone = qlambda.Agent(Slow, processes=0, **settings).learn(120)
    assert processes() == 1
    spread = qlambda.Agent(Slow, processes=2, **settings).learn(120)
    assert processes() >= 3
    assert spread.fingerprint() == alone.fingerprint()
    assert spread.progress.best_return == alone.progress.best_return


def test_a_slow_id_stays_with_its_program_and_gets_a_hint():
    faults = []
    gym.register("Watched-v0", lambda: Slow(lambda: faults.append(1)))
    with pytest.warns(RuntimeWarning, match="processes=2"):
        qlambda.Agent("Watched-v0", **SETTINGS).learn(70)
    assert (processes(), faults) == (1, [1])


@pytest.mark.parametrize(("wears", "expected"), [(False, 4), (True, 1)])
def test_the_command_moves_slow_copies_only_where_that_changes_nothing(wears, expected):
    Path("kiln.py").write_text(KILN)
    said = command(f"{FIRE} --env-arg wears={wears} --env-arg delay=0.004 --out slow").stderr
    assert (processes(), "Kiln.firings" in said) == (expected, wears)
    command(f"{FIRE} --env-arg wears={wears} --env-arg delay=0 --out quick")
    assert outputs("slow")["episodes.csv"] == outputs("quick")["episodes.csv"]


def jam():
    raise KeyError("the conveyor jammed")


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [(jam, KeyError, "in jam"), (os.abort, RuntimeError, "ended with status")],
)
def test_a_crash_is_reported_with_its_traceback_and_the_agent_goes_on(fault, kind, words, capfd):
    agent = qlambda.Agent(lambda: Slow(fault), processes=2, **SETTINGS)
    with pytest.raises(kind) as raised:
        agent.learn(200)
    assert words in "".join(traceback.format_exception(raised.value))
    assert fault is jam or "test_parallel.py" in capfd.readouterr().err
    unbroken = qlambda.Agent("gymnasium:CartPole-v1", **SETTINGS).learn(200)
    assert agent.learn(until=200).fingerprint() == unbroken.fingerprint()


def test_processes_are_refused_where_they_cannot_be_had():
    lock = threading.Lock()
    for env, words in [
        (lambda: Slow(lock.locked), "cannot be sent"),
        (Slow(), "this environment is made"),
        ("CartPole-v1", "written in Python"),
    ]:
        with pytest.raises(ValueError, match=words):
            qlambda.Agent(env, processes=1)
