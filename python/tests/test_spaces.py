"""Observations with parts, actions that are arrays, and the three sources of masks."""

import gymnasium as gym
import numpy as np
import pytest
import qlambda
from gymnasium import spaces
from support import command, result

AGENTS = [entry["name"] for entry in result("list agents")["agents"]]


class Errand(gym.Env):
    """One step, which pays for each entry of the action that matches its cue."""

    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (8, 8, 1), np.uint8),
        rest=spaces.Tuple([spaces.Box(0, 1000, (1,)), spaces.Discrete(2, start=3)]),
    )
    action_space = spaces.MultiDiscrete([2, 2, 2], start=[0, 10, 20])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cues = self.np_random.integers(2, size=3)
        picture = np.zeros((8, 8, 1), np.uint8)
        picture[2 + 3 * self.cues[0], 4] = 255
        rest = np.float32([400 + 200 * self.cues[1]]), 3 + self.cues[2]
        self.obs = {"picture": picture, "rest": rest}
        return self.obs, {}

    def step(self, action):
        assert action in self.action_space
        return self.obs, float(np.sum(action - [0, 10, 20] == self.cues)), True, False, {}


def test_images_vectors_and_categories_are_learned_together():
    agent = qlambda.Agent(Errand, out="run", eval_every=2000).learn(30_000, target_return=3)
    assert agent.solved
    policy, env = qlambda.Policy.load("run"), Errand()
    obs = [env.reset(seed=seed)[0] for seed in range(2)]
    assert (policy.act(obs[1]) == env.cues + np.array([0, 10, 20])).all()
    assert policy.q_values(obs).shape == (2, 8)
    with pytest.raises(ValueError, match=r"no part rest\.0"):
        policy.act({"picture": obs[0]["picture"]})
    with pytest.raises(ValueError, match="part picture has shape"):
        policy.act(obs[0] | {"picture": np.zeros((8, 7, 1))})


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode))
def test_vector_environments_give_the_same_parts(mode):
    env = gym.vector.SyncVectorEnv([Errand] * 2, autoreset_mode=mode)
    agent = qlambda.Agent(gym.vector.VectorWrapper(env), eval_env=Errand, eval_every=2000)
    assert agent.learn(30_000, target_return=3).solved


def test_a_small_tuple_gets_a_table():
    agent = qlambda.Agent("Blackjack-v1").learn(20_000)
    assert agent.settings["approximator"] == "table"
    assert (agent.act((20, 10, 0)), agent.act((11, 10, 0))) == (0, 1)


class Forbidding(gym.Env):
    """Fails if a masked action is taken. Each allowed one costs 1, so unlearned ones look best."""

    action_space = spaces.Discrete(3)

    def __init__(self, source):
        self.source, self.observation_space = source, spaces.Box(0, 1, (2,))
        if source == "method":
            self.action_masks = lambda: self.mask
        if source == "observation":
            parts = {"seen": self.observation_space, "action_mask": spaces.MultiBinary(3)}
            self.observation_space = spaces.Dict(parts)

    def frame(self):
        self.mask = np.int8(np.arange(3) != self.np_random.integers(3))
        seen = self.np_random.random(2, np.float32)
        if self.source == "observation":
            return {"seen": seen, "action_mask": self.mask}, {}
        return seen, {"action_mask": self.mask} if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.frame()

    def step(self, action):
        assert self.mask[action]
        obs, info = self.frame()
        return obs, -1.0, bool(self.np_random.random() < 0.2), False, info


@pytest.mark.parametrize("source", ["info", "method", "observation"])
@pytest.mark.parametrize("name", AGENTS)
def test_no_agent_takes_a_masked_action(name, source):
    agent = qlambda.Agent(Forbidding, name, env_args={"source": source}).learn(1700)
    assert agent.steps >= 1700
    if not name.startswith("td"):
        assert agent.evaluate(20).mean_return < 0


@pytest.mark.parametrize("name", [name for name in AGENTS if name != "async-q"])
def test_every_agent_learns_in_a_loop_of_your_own(name):
    env = Forbidding("observation")
    agent = qlambda.Agent.for_spaces(env.observation_space, env.action_space, name)
    obs, _ = env.reset(seed=0)
    for _ in range(1700):
        obs, reward, terminated, truncated, _ = env.step(agent.explore(obs))
        agent.observe(reward, obs, terminated, truncated)
        obs = env.reset()[0] if terminated else obs
    assert agent.updates > 0


def test_masks_of_several_entries_in_each_form():
    agent = qlambda.Agent.for_spaces(spaces.Discrete(1), spaces.MultiDiscrete([2, 3]))
    grid = np.array([[0, 0, 0], [0, 0, 1]])
    for mask in [[0, 1, 0, 0, 1], (np.int8([0, 1]), np.int8([0, 0, 1])), grid, grid.ravel()]:
        assert agent.act(0, mask).tolist() == [1, 2]
    with pytest.raises(ValueError, match="5 levels in turn"):
        agent.act(0, [1, 1])


def test_continuous_actions_are_cut_into_the_levels_asked_for():
    assert qlambda.Agent("Pendulum-v1").settings["action_bins"] == 21
    assert "no effect" in command("train CartPole-v1 --set action_bins=3", 2).stderr
    command("train Pendulum-v1 --set action_bins=5 --steps 1200 --out run")
    assert result("resume run --steps 1400")["steps"] == 1400
    assert len(result("eval run --episodes 2")["returns"]) == 2
    assert np.ravel(qlambda.Policy.load("run").actions).tolist() == [-2, -1, 0, 1, 2]
    with pytest.raises(ValueError, match="limit is 65536"):
        qlambda.Agent.for_spaces(spaces.Discrete(1), spaces.MultiDiscrete([10**6] * 3))


@pytest.mark.parametrize("frames", [1, 3])
def test_predict_plays_as_stable_baselines3_would_call_it(frames):
    policy = qlambda.Agent("CartPole-v1", frame_stack=frames).learn(3000).policy()
    env = gym.make_vec("CartPole-v1", 1, "sync", vector_kwargs={"autoreset_mode": "SameStep"})
    stacked = gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), frames)
    state = None
    for seed in range(2):
        obs, stack, starts = env.reset(seed=seed)[0], stacked.reset(seed=seed)[0], np.array([True])
        for _ in range(6):
            actions, state = policy.predict(obs, state=state, episode_start=starts)
            assert actions.tolist() == [policy.act(stack if frames > 1 else stack[0])]
            obs, stack, starts = env.step(actions)[0], stacked.step(actions[0])[0], [False]
    assert policy.predict(obs[0])[0].shape == ()
    many = policy.predict(obs.repeat(2000, 0), deterministic=False)[0]
    assert 0.01 < np.mean(many != policy.predict(obs)[0]) < 0.04


def test_the_progress_bar_changes_nothing(capsys):
    shown = qlambda.Agent("CartPole-v1").learn(2000, progress_bar=True)
    assert "2.00k/2.00k" in capsys.readouterr().err
    assert shown.fingerprint() == qlambda.Agent("CartPole-v1").learn(2000).fingerprint()
    assert not capsys.readouterr().err
