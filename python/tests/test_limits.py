"""Input past each limit in the manual is refused, within a cap on memory and time."""

import resource
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import qlambda
from gymnasium.spaces import Discrete, MultiDiscrete
from support import COMMAND

SPACES = """
import gymnasium as gym, numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

class Shell(gym.Env):
    def __init__(self, obs="Discrete(2)", actions="Discrete(2)"):
        self.observation_space, self.action_space = eval(obs), eval(actions)

gym.register("Shell-v0", Shell)
"""
SHELL = "train spaces:Shell-v0 --env-arg"
DQN = "train CartPole-v1 --agent dqn --set"


def refusal(line):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 2, done.stderr
    assert not Path("runs").exists()
    return done.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{SHELL} actions=Discrete(65537)", "1 to 65536 actions, not 65537"),
        (
            f"{SHELL} actions=MultiDiscrete([99]*9) --set action_head=joint",
            "× 99 are more than the limit of 65536",
        ),
        (f"{SHELL} obs=Discrete(10**12)", "discrete observations must lie within ±16777216"),
        (f"{SHELL} obs=Box(0,1,(2049,2048),np.uint8)", "1 to 4194304 numbers, not 4196352"),
        (
            f"{SHELL} obs=Box(0,1,(1025,)) --agent sarsa --set approximator=tiles",
            "1024 numbers, not 1025",
        ),
        (
            f"{SHELL} obs=Discrete(2**24) --env-arg actions=Discrete(999) --agent sarsa",
            "more than 268435456 weights",
        ),
        (f"{DQN} net_arch=[65536,65536]", "weights, and the limit is 268435456"),
        (f"{DQN} net_arch=[{'1,' * 65}]", "at most 64 layers"),
        (f"{DQN} buffer_size=1e15", "`buffer_size` must be from 1 to 1000000000,"),
        (f"{DQN} batch_size=1e12", "`batch_size` must be from 1 to 1048576,"),
        (f"{DQN} n_envs=1e9", "`n_envs` must be from 1 to 4096,"),
        (f"{DQN} frame_stack=1e9", "`frame_stack` must be from 1 to 256,"),
        (
            "train CartPole-v1 --agent pqn --set train_freq=1e12",
            "`train_freq` must be from 1 to 100000000,",
        ),
        ("train qlambda/Chain-v0 --env-arg length=1e12", "`length` must be from 1 to 100000,"),
        ("train ALE/Pong-v5 --agent dqn --set buffer_size=1e9", "the replay buffer would take"),
        (f"train ALE/Pong-v5 --set conv=[{'[1,1,1],' * 33}]", "`conv` may have at most 32 layers"),
        ("sweep CartPole-v1 --seeds 1e12 --out sweep", "a sweep has 1 to 100000 runs"),
        ("train CartPole-v1 --config /dev/zero", "/dev/zero is larger than 256 MiB"),
    ],
)
def test_settings_and_spaces(line, words):
    Path("spaces.py").write_text(SPACES)
    assert words in refusal(line)


@pytest.mark.parametrize("actions", [Discrete(65_536), MultiDiscrete([256, 256])])
def test_the_most_actions_are_taken(actions):
    assert qlambda.Agent.for_spaces(Discrete(2), actions, "sarsa").q_values(1).shape == (65_536,)


def test_a_table_that_is_too_wide():
    names = ",".join(f"c{index}" for index in range(16_385))
    Path("wide.csv").write_text(f"state,action,next_state,probability,reward,{names}\n")
    assert "16384 columns" in refusal("solve wide.csv --gamma 0.9")


def test_a_table_with_no_end_to_its_line():
    Path("endless.csv").symlink_to("/dev/zero")
    assert "endless.csv" in refusal("solve endless.csv --gamma 0.9")


@pytest.mark.parametrize("rows", [2**29 + 1, 2**28])
def test_an_archive_that_claims_too_many_rows(rows):
    with zipfile.ZipFile("huge.npz", "w") as archive:
        for name in ("state", "action", "next_state", "probability", "reward"):
            with archive.open(f"{name}.npy", "w") as member:
                header = {"descr": "<f8", "fortran_order": False, "shape": (rows,)}
                np.lib.format.write_array_header_1_0(member, header)
    assert "huge.npz" in refusal("solve huge.npz --gamma 0.9")


def test_a_huge_file_in_the_place_of_a_policy():
    with open("huge.safetensors", "wb") as file:
        file.truncate(1 << 36)
    assert "huge.safetensors" in refusal("export huge.safetensors")
