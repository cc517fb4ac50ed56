"""Films and maps, read back with Pillow."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import qlambda
from PIL import Image, ImageSequence
from support import ROOT, command, result


def frames(path):
    with Image.open(path) as film:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(film)]


@pytest.mark.parametrize(
    ("env", "has_map"),
    [
        ("CartPole-v1", False),
        ("MountainCar-v0", True),
        ("Acrobot-v1", False),
        ("qlambda/Chain-v0", True),
        ("machine.csv", True),
        ("LunarLander-v3", False),
        ("Taxi-v4", True),
        ("Blackjack-v1", False),
        ("Pendulum-v1 --set action_bins=5", False),
        ("MinAtar/Breakout-v1", False),
        ("ALE/Pong-v5 --set buffer_size=2000", False),
    ],
)
def test_the_film_is_the_episode_that_eval_plays(env, has_map):
    shutil.copy(ROOT / "examples/machine.csv", ".")
    command(f"train {env} --steps 200 --out run")
    found = result("watch run --seed 5 --max-steps 12")
    assert [found["return"]] == result("eval run --seed 5 --max-steps 12 --episodes 1")["returns"]
    pictures = frames("play.gif")
    assert len(pictures) == found["steps"] + 1
    stage, panel = pictures[0][40:, :440], pictures[0][40:, 460:]
    assert min(stage.std(), panel.std()) > 5
    assert Path("play-values.png").exists() == has_map


def test_a_gymnasium_environment_is_shown_as_it_draws_itself():
    command("train FrozenLake-v1 --steps 200 --out run")
    command("watch run --max-steps 1")
    env = gym.make("FrozenLake-v1", render_mode="rgb_array")
    env.reset(seed=0)
    shown = frames("play.gif")[0][36:336, 78:378]
    wanted = np.array(Image.fromarray(env.render()).resize((300, 300), Image.Resampling.NEAREST))
    assert np.abs(shown.astype(int) - wanted).mean() < 12


def test_the_map_shows_the_policy():
    agent = qlambda.Agent("MountainCar-v0", "sarsa-lambda").learn(60_000)
    agent.save("run")
    command("watch run --last --max-steps 0")
    picture = np.array(Image.open("play-values.png"))[72:446, 636:1096]
    colours = np.array([[0x2F, 0x7E, 0xD8], [0xEE, 0x77, 0x33], [0x00, 0x99, 0x88]])
    rows, columns = np.mgrid[5:370:20, 5:455:20].reshape(2, -1)
    shown = np.abs(picture[rows, columns, None] - colours).sum(-1).argmin(-1)
    states = np.stack([-1.2 + 1.8 * columns / 460, 0.07 - 0.14 * rows / 374], -1)
    assert (shown == agent.act(states.astype(np.float32))).mean() > 0.85


def test_state_values_get_a_map_and_no_film():
    command("train qlambda/RandomWalk-v0 --agent td --steps 1k --out run")
    assert set(result("watch run")) == {"values"}
    assert ".gif" in command("watch run --out play.mp4", status=2).stderr
