"""Gymnasium's environments, single and in vectors, as the learner sees them."""

import gymnasium as gym
import numpy as np
import pytest
import qlambda
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import DictInfoToList
from support import Corridor, Faulty, Guarded, rows

EXACT = {"gamma": 0.5, "learning_rate": 1}
KINDS = {
    "sync": SyncVectorEnv,
    "async": AsyncVectorEnv,
    "wrapped": lambda makers, **options: VectorWrapper(SyncVectorEnv(makers, **options)),
    "piped": lambda makers, **options: AsyncVectorEnv(makers, shared_memory=False, **options),
    "listed": lambda makers, **options: DictInfoToList(KINDS["piped"](makers, **options)),
}
every_vector = pytest.mark.parametrize(
    ("kind", "mode"), [(kind, mode) for kind in KINDS for mode in AutoresetMode]
)


@every_vector
def test_endings_keep_their_last_observation_and_resets_are_no_transitions(kind, mode):
    env = KINDS[kind]([lambda: Corridor(3), lambda: Corridor(2)], autoreset_mode=mode)
    agent = qlambda.Agent(env, "q-learning", out="run", initial_value=10, **EXACT).learn(120)
    assert agent.q_values([0, 1, 2, 3]).ravel().tolist() == [3, 4, 6, 10]
    episodes = {(row["return"], row["length"]) for row in rows("run/episodes.csv")}
    assert episodes == {("2.0", "2"), ("3.0", "3")}
    assert agent.steps == agent.updates
    assert 120 <= agent.steps <= 121


@every_vector
@pytest.mark.parametrize("in_info", [True, False])
def test_masks_reach_acting_and_targets(kind, mode, in_info):
    env = KINDS[kind]([lambda: Guarded(in_info)] * 2, autoreset_mode=mode)
    if not in_info and mode == AutoresetMode.SAME_STEP and kind != "sync":
        with pytest.raises(ValueError, match="last mask"):
            qlambda.Agent(env)
        return
    agent = qlambda.Agent(env, "q-learning", **EXACT).learn(600)
    np.testing.assert_allclose(agent.q_values([0, 1, 2]), -2 * np.eye(3), atol=1e-6)


@every_vector
def test_a_vector_environment_resumes_to_the_same_bits(kind, mode):
    def make():
        return KINDS[kind]([lambda: gym.make("CartPole-v1")] * 3, autoreset_mode=mode)

    settings = {"learning_starts": 50, "net_arch": [8]}
    qlambda.Agent(make(), out="run", **settings).learn(301)
    resumed = qlambda.Agent(make(), out="run", resume=True).learn(until=600)
    assert resumed.fingerprint() == qlambda.Agent(make(), **settings).learn(600).fingerprint()


def test_a_natively_vectorised_environment_trains_and_evaluates():
    def make():
        return gym.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")

    agent = qlambda.Agent(make(), "sarsa-lambda", eval_env=make()).learn(20_000)
    assert agent.evaluate(10).mean_return > 50


def test_a_vector_whose_spec_holds_a_function_keeps_its_time_limit():
    def make():
        env = gym.make("CliffWalking-v1", max_episode_steps=7)
        return gym.wrappers.TransformReward(env, lambda _: 2.0)

    policy = qlambda.Agent(make, "q-learning").policy()
    assert policy.evaluate(AsyncVectorEnv([make] * 2), 3).returns == [14] * 3


def test_a_mask_method_is_found_behind_wrappers():
    agent = qlambda.Agent(lambda: gym.wrappers.TimeLimit(Guarded(False), 5), eval_every=500)
    assert agent.learn(1500).act(1, mask=[0, 1, 0]) == 1
    with pytest.raises(ValueError, match="needs a mask"):
        agent.policy().act(1)


def test_parallel_evaluation_does_not_favour_short_episodes():
    lanes = SyncVectorEnv([lambda: Corridor(1), lambda: Corridor(3)])
    agent = qlambda.Agent(Corridor, "q-learning")
    assert agent.evaluate(10, env=lanes).returns == [1, 3] * 5


def test_a_reused_observation_array_is_copied():
    class Reusing(gym.ObservationWrapper):
        array = np.zeros(4, np.float32)

        def observation(self, observation):
            self.array[:] = observation
            return self.array

    envs = [gym.make("CartPole-v1"), Reusing(gym.make("CartPole-v1"))]
    plain, reusing = (qlambda.Agent(env).learn(1200).fingerprint() for env in envs)
    assert plain == reusing


def test_discrete_spaces_keep_their_start():
    class Shifted(gym.Env):
        observation_space = gym.spaces.Discrete(2, start=5)
        action_space = gym.spaces.Discrete(2, start=-1)

        def reset(self, *, seed=None, options=None):
            self.state = 5 + seed % 2
            return self.state, {}

        def step(self, action):
            assert action in (-1, 0)
            return 5, float(action == self.state - 6), True, False, {}

    assert qlambda.Agent(Shifted, "q-learning").learn(200).act([5, 6]).tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda obs, *rest: (obs * np.nan, *rest), "holds NaN at index 0"),
        (lambda obs, *rest: (obs[:1], *rest), r"shape \(1,\), but its space has \(4,\)"),
        (lambda obs, *rest: ({"x": obs}, *rest), "not an array of numbers"),
        (lambda obs, reward, *rest: (obs, np.inf, *rest), "reward is inf"),
        (lambda obs, reward, *rest: (obs, None, *rest), "reward"),
        (lambda *output: output[:4], "must return"),
        (lambda obs, _, done, *rest: (obs, done, 0.5, *rest), "True or False"),
        (lambda obs, reward, done, cut, info: (obs, reward, done, info, cut), "`info` comes last"),
        (lambda *output: (*output[:4], {"action_mask": [0, -np.inf]}), "1 for allowed"),
        (lambda obs, *rest: (obs, 1, False, False, {"action_mask": [0, 0]}), "allows no action"),
        (lambda *output: (*output[:4], {"action_mask": [1]}), "mask has shape"),
    ],
)
def test_bad_output_names_its_step_and_leaves_the_last_save(fault, words):
    agent = qlambda.Agent(Faulty(fault), out="run", checkpoint_every=20)
    with pytest.raises(ValueError, match=f"step 50: .*{words}"):
        agent.learn(100)
    assert qlambda.Agent.load("run").steps == 40


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (
            lambda: gym.wrappers.TransformObservation(Corridor(), str, gym.spaces.Space()),
            "must be made of Box",
        ),
        ("LunarLandr-v3", "LunarLander"),
        ("no_such_module:Thing-v0", "no module `no_such_module`"),
        (lambda: 3, "must make a gymnasium.Env"),
        (3, "`env` must be"),
    ],
)
def test_unusable_environments_are_refused(env, words):
    with pytest.raises(ValueError, match=words):
        qlambda.Agent(env)


def test_evaluation_never_touches_a_training_environment():
    env = gym.make("CartPole-v1")
    for attempt, words in [
        (lambda: qlambda.Agent(env).evaluate(), "eval_env"),
        (lambda: qlambda.Agent(env, eval_every=100), "eval_env"),
        (lambda: qlambda.Agent(env, eval_env=env), "disturb"),
        (lambda: qlambda.Agent(env).evaluate(env=env), "disturb"),
        (lambda: qlambda.Agent(lambda: env), "same environment twice"),
        (lambda: qlambda.Agent(env, n_envs=2), "has 1"),
    ]:
        with pytest.raises(ValueError, match=words):
            attempt()


def test_an_environment_that_does_not_repeat_itself_begins_a_new_episode():
    def noisy():
        return gym.wrappers.TransformReward(Corridor(), lambda _: np.random.default_rng().random())

    qlambda.Agent(noisy(), "sarsa", out="run").learn(4)
    with pytest.warns(RuntimeWarning, match="did not repeat itself"):
        qlambda.Agent(noisy(), out="run", resume=True).learn(3)
    assert [row["step"] for row in rows("run/episodes.csv")] == ["3", "7"]


@pytest.mark.parametrize(
    "slip",
    [
        lambda obs, *rest: (obs[None], *rest),
        lambda obs, *rest: [obs.tolist(), *rest],
        lambda obs, reward, *rest: (obs, np.array([reward]), *rest),
        lambda obs, reward, done, cut, _: (obs, [reward], np.array([done]), int(cut), None),
    ],
)
def test_a_harmless_slip_gives_the_same_bits(slip):
    plain, slipped = (qlambda.Agent(Faulty(own), "sarsa") for own in (lambda *out: out, slip))
    assert slipped.learn(100).fingerprint() == plain.learn(100).fingerprint()


def test_a_mask_may_be_a_property():
    class Fenced(Guarded):
        action_masks = property(lambda self: self.mask())

        def frame(self):
            return super().frame()[0], {}

    agent = qlambda.Agent(Fenced, "q-learning", **EXACT).learn(300)
    np.testing.assert_allclose(agent.q_values([0, 1, 2]), -2 * np.eye(3), atol=1e-6)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"reset": lambda self, options=None: (0, {})}, "define it as"),
        ({"reset": lambda self, seed: (0, 1)}, r"must return \(observation, info\)"),
        ({"action_space": 3}, "`action_space` must be"),
    ],
)
def test_other_slips_are_named(members, words):
    with pytest.raises(ValueError, match=words):
        qlambda.Agent(type("Slipped", (Corridor,), members)).learn(3)


def test_none_is_not_an_ending():
    env = Faulty(lambda obs, reward, *_: (obs, reward, None, None, {}), at=1)
    assert qlambda.Agent(env).learn(2).progress.episodes == 0
