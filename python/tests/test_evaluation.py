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
    assert "-50.00 (capped)" in command(f"{line} --set eval_max_steps=50").stdout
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
    assert "1 capped" in command(f"{line} --out s").stdout


@pytest.mark.parametrize("env", ["CartPole-v1", lambda: gym.make("FrozenLake-v1")])
def test_a_pickled_agent_goes_on_as_the_original_does(env):
    agent = qlambda.Agent(env, "sarsa-lambda", out="run").learn(333)
    twins = [pickle.loads(pickle.dumps(agent)), copy.deepcopy(agent)]
    assert {twin.learn(200).fingerprint() for twin in twins} == {agent.learn(200).fingerprint()}
    assert qlambda.Policy.load("run").steps == 533


class Errand(gym.Env):
    """One action costs 1 a step and the other 2. One episode in ten is long, whatever is done."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, cheap):
        self.cheap = cheap

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 4000 if self.np_random.random() < 0.1 else 5
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, -1.0 if action == self.cheap else -2.0, self.left == 0, False, {}


@pytest.mark.filterwarnings("ignore:the episode in progress")
@pytest.mark.parametrize("seed", [1, 10, 11])
def test_an_episode_that_is_long_for_every_policy_does_not_count_as_a_loop(seed):
    qlambda.Agent(lambda: Errand(0), seed=seed).learn(20_000).save("before")
    qlambda.Agent.load("before", env=lambda: Errand(1)).learn(20_000).save("after")
    assert qlambda.Policy.load("after").steps == 40_000


def test_a_task_with_no_end_is_evaluated_once_it_has_a_cap():
    endless = {"env_args": {"max_episode_steps": -1}, "eval_max_steps": 50}
    agent = qlambda.Agent("qlambda/TwoState-v0", "q-learning", **endless).learn(5_000)
    assert agent.progress.eval_return == 1
