"""Capped scores are marked wherever they are shown, and an agent passes between processes."""

import copy
import pickle
from pathlib import Path

import gymnasium as gym
import pytest
import qlambda
from support import command, result


def test_training_marks_a_capped_score():
    line = "train MountainCar-v0 --agent sarsa --steps 400 --set eval_every=200"
    assert "-50 (capped)" in command(f"{line} --set eval_max_steps=50").stdout
    assert result(f"{line} --set eval_max_steps=50")["capped"]
    assert not result(line)["capped"]


def test_a_capped_score_ranks_below_whole_ones():
    for name, cap in [("short", "--set eval_max_steps=50"), ("whole", "")]:
        command(f"train MountainCar-v0 --agent sarsa --steps 100 {cap} --out runs/{name}")
    summary = result("report runs --episodes 2 --out page.html")
    assert [(row["iqm"], row["capped"]) for row in summary["rows"]] == [(-200, 0), (-50, 1)]
    assert summary["comparisons"] == []
    assert "1 capped" in Path("page.html").read_text(encoding="utf-8")
    line = "sweep MountainCar-v0 --agent sarsa --steps 100 --seeds 1 --set eval_max_steps=50"
    assert "1 capped" in command(line).stdout


@pytest.mark.parametrize("env", ["CartPole-v1", lambda: gym.make("FrozenLake-v1")])
def test_a_pickled_agent_goes_on_as_the_original_does(env):
    agent = qlambda.Agent(env, "sarsa-lambda", out="run").learn(333)
    twins = [pickle.loads(pickle.dumps(agent)), copy.deepcopy(agent)]
    assert {twin.learn(200).fingerprint() for twin in twins} == {agent.learn(200).fingerprint()}
    assert qlambda.Policy.load("run").steps == 533
