"""Atari, MinAtar and other images, against Gymnasium's and ale-py's own preprocessing."""

from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
import qlambda
from ale_py.vector_env import AtariVectorEnv
from safetensors.numpy import load_file
from support import ROOT, command, outputs, result, rows

TINY = {"agent": "dqn", "conv": [[4, 8, 8]], "net_arch": [8], "batch_size": 4, "buffer_size": 500}


def test_atari_follows_the_standard_protocol():
    seen = []

    def watch(obs):
        seen.append(obs.copy())
        return 3

    agent = qlambda.Agent("ALE/Breakout-v5", "td", policy=watch, conv=[[4, 8, 8]])
    agent.learn(12)
    assert {key: agent.settings[key] for key in ("frame_stack", "clip_rewards")} == {
        "frame_stack": 4,
        "clip_rewards": True,
    }
    assert seen[0].shape == (4, 84, 84)
    assert (seen[0] == seen[0][0]).all()
    assert all((new[:3] == old[1:]).all() for old, new in pairwise(seen))

    # With no sticky actions, the frames are those of ale-py's own stack.
    seen.clear()
    env_args = {"repeat_action_probability": 0, "noop_max": 0}
    qlambda.Agent("ALE/Breakout-v5", "td", policy=watch, env_args=env_args, conv=[]).learn(12)
    env = AtariVectorEnv("breakout", 1, noop_max=0, use_fire_reset=False)
    env.reset(seed=0)
    expected = [env.step(np.array([3]))[0][0] for _ in range(11)]
    assert (seen[11] == expected[10]).all()
    assert (seen[11] != seen[0]).any()


@pytest.mark.parametrize(
    ("env", "args"),
    [("FreewayNoFrameskip-v4", {}), ("ALE/Freeway-v5", {"repeat_action_probability": 0})],
)
def test_games_with_no_sticky_actions_begin_at_different_moments(env, args):
    def first_screen(seed):
        seen = []
        settings = {"policy": lambda obs: seen.append(obs.tobytes()) or 0, "conv": [[1, 8, 8]]}
        qlambda.Agent(env, "td", seed, env_args=args, **settings).learn(1)
        return seen[0]

    screens = [first_screen(seed) for seed in (1, 2, 1)]
    assert screens[0] == screens[2] != screens[1]


def test_presets_take_their_papers_settings_and_stable_baselines3s_recipe_takes_none():
    def settings(agent, **own):
        screen = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
        own = own | {"net_arch": [4], "buffer_size": 100}
        return qlambda.Agent.for_spaces(screen, gym.spaces.Discrete(2), agent, **own).settings

    assert settings("qr-dqn").items() >= {"learning_rate": 5e-5, "atoms": 201, "kappa": 1}.items()
    assert settings("dqn")["max_grad_norm"] == np.inf
    recipe = (ROOT / "docs/stable-baselines3.md").read_text().split("```")[1]
    names = {}
    exec(recipe.removeprefix("python"), names)
    wanted = {"optimizer": "adam", "optimizer_eps": 1e-8, "max_grad_norm": 10, "loss": "huber"}
    assert settings("dqn", **names["SB3"]).items() >= wanted.items()


def test_scores_are_whole_games_with_their_own_rewards():
    env_args = {"life_loss_info": True}
    agent = qlambda.Agent("ALE/MsPacman-v5", out="run", env_args=env_args, **TINY).learn(1500)
    games = rows("run/episodes.csv")
    # A life lasts about 150 steps, and each dot pays 10.
    assert games
    assert all(int(game["length"]) > 300 for game in games)
    assert all(float(game["return"]) >= 50 and float(game["return"]) % 10 == 0 for game in games)
    assert agent.evaluate(1).returns[0] % 10 == 0


@pytest.mark.parametrize(
    ("env", "settings", "steps"),
    [
        # Games are cut short, so that both seeded and unseeded resets lie before the break.
        ("ALE/Pong-v5", {"env_args": {"max_episode_steps": 700}, "train_freq": 16}, 5200),
        ("ALE/Breakout-v5", {"n_envs": 3, "env_args": {"noop_max": 30}}, 900),
        ("MinAtar/Asterix-v0", {"conv": [[4, 3, 1]], "n_envs": 2}, 900),
    ],
)
def test_a_game_resumes_to_the_same_bits_with_any_threads(env, settings, steps):
    settings = TINY | {"learning_starts": 50} | settings
    whole = qlambda.Agent(env, out="whole", threads=1, **settings).learn(steps + 300)
    qlambda.Agent(env, out="parts", **settings).learn(steps)
    parts = qlambda.Agent(env, out="parts", resume=True, **settings).learn(300)
    assert parts.fingerprint() == whole.fingerprint()
    assert outputs("parts") == outputs("whole")


def test_minatar_episodes_follow_from_their_seeds():
    policy = qlambda.Agent("MinAtar/Breakout-v1").policy()
    agent = qlambda.Agent("MinAtar/Breakout-v1", env_args={"sticky_action_prob": 0.9})
    assert agent.evaluate(40).returns == agent.evaluate(40).returns
    assert policy.q_values(np.zeros((5, 10, 10, 4), bool)).shape == (5, 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_policy_file_holds_an_ordinary_convolution(dtype):
    space = gym.spaces.Box(0, 255, (3, 11, 9), dtype, seed=0)
    actions = gym.spaces.Discrete(2)
    qlambda.Agent.for_spaces(space, actions, "dqn", conv=[[5, 3, 2]], net_arch=[]).save("run")
    tensors, image = load_file("run/policy.safetensors"), space.sample()
    patches = np.lib.stride_tricks.sliding_window_view(image / 255, (3, 3), (1, 2))[:, ::2, ::2]
    features = np.einsum("cyxij,ocij->yxo", patches, tensors["0.0.weight"]) + tensors["0.0.bias"]
    expected = tensors["0.1.weight"] @ features.clip(0).ravel() + tensors["0.1.bias"]
    np.testing.assert_allclose(qlambda.Policy.load("run").q_values(image), expected, atol=1e-5)


def test_frame_stack_is_gymnasiums_wrapper():
    def stacked():
        return gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 3)

    settings = {"agent": "dqn", "learning_starts": 50, "net_arch": [8]}
    ours = qlambda.Agent("gymnasium:CartPole-v1", frame_stack=3, **settings).learn(400)
    theirs = qlambda.Agent(stacked, **settings).learn(400)
    obs = stacked().reset(seed=0)[0]
    assert (ours.q_values(obs) == theirs.q_values(obs)).all()
    assert ours.evaluate(3).returns == ours.evaluate(3, env=stacked).returns
    with pytest.raises(ValueError, match="the last 3 together"):
        ours.act(obs[0])


def test_stacks_restart_with_a_vector_environment_that_restarts_itself():
    def learn(wrap, **settings):
        env = gym.make_vec("CartPole-v1", 2, vectorization_mode="sync", wrappers=wrap)
        env = gym.wrappers.vector.RecordEpisodeStatistics(env)
        return qlambda.Agent(env, learning_starts=50, net_arch=[8], **settings).learn(400)

    theirs = learn([lambda env: gym.wrappers.FrameStackObservation(env, 2)])
    obs = np.ones((2, 4))
    assert (learn([], frame_stack=2).q_values(obs) == theirs.q_values(obs)).all()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ALE/Pong-v5 --env-arg stack_num=2", "use the setting `frame_stack`"),
        ("ALE/Pong-v5 --env-arg frameskip=0", "`frameskip` must be a whole number from 1"),
        ("ALE/Pong-v5 --env-arg sticky=0", "has no argument `sticky`"),
        ("ALE/Pong-v5 --set buffer_size=1e9", "GiB, and this machine has"),
        ("ALE/Pnog-v5", "Pnog"),
    ],
)
def test_bad_input_is_refused_with_its_cause(line, words):
    assert words in command(f"train {line}", 2).stderr


@pytest.mark.parametrize(
    ("env", "name"),
    [("ALE/Boxing-v5", "atari-100k"), ("ALE/Pong-v5", "pong"), ("MinAtar/Freeway-v0", "minatar")],
)
def test_the_example_files_train(env, name):
    assert result(f"train {env} --config {ROOT}/examples/{name}.toml --steps 64")["steps"] == 64


@pytest.mark.parametrize("method", ["send", "recv"])
def test_an_interrupt_in_the_middle_of_a_step_changes_nothing(method, monkeypatch):
    whole = qlambda.Agent("ALE/Pong-v5", learning_starts=20, **TINY).learn(60)
    agent = qlambda.Agent("ALE/Pong-v5", learning_starts=20, **TINY).learn(30)
    original = getattr(AtariVectorEnv, method)

    def interrupted(*arguments):
        original(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(AtariVectorEnv, method, interrupted)
        with pytest.raises(KeyboardInterrupt):
            agent.learn(30)
    assert agent.learn(until=60).fingerprint() == whole.fingerprint()
