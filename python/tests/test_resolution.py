"""Observations that differ are never learned as one without a word."""

import numpy as np
import pytest
import qlambda
from gymnasium import Env, spaces
from gymnasium.vector import SyncVectorEnv, VectorWrapper


class Meter(Env):
    """One step, which pays for saying which of two readings is shown."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, readings):
        self.observation_space, self.readings = spaces.Dict(meter=space), readings

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which = int(self.np_random.integers(2))
        self.obs = {"meter": np.array([self.readings[self.which]])}
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == self.which), True, False, {}


def in_own_loop(make, **settings):
    env = make()
    agent = qlambda.Agent.for_spaces(env.observation_space, env.action_space, **settings)
    for seed in range(300):
        obs, reward, *_ = env.step(agent.explore(env.reset(seed=seed)[0]))
        agent.observe(reward, obs, True, False)


every_loop = pytest.mark.parametrize(
    "train",
    [
        lambda make, **settings: qlambda.Agent(make, **settings).learn(300),
        lambda make, **own: qlambda.Agent(VectorWrapper(SyncVectorEnv([make] * 2)), **own).learn(
            300
        ),
        in_own_loop,
    ],
)


@every_loop
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("features", [None, "fourier", "scaled"])
@pytest.mark.parametrize(
    ("low", "high", "readings"),
    [(0, 50, (-9, -4)), (0, np.inf, (-2, 2)), (-np.inf, np.inf, (700, 900))],
)
def test_features_refuse_what_their_bounds_would_merge(train, features, low, high, readings):
    settings = {"approximator": "linear", "features": features} if features else {}
    with pytest.raises(ValueError, match="out of bounds"):
        train(lambda: Meter(spaces.Box(low, high, (1,)), readings), agent="sarsa", **settings)


def test_a_rare_overstep_only_warns():
    agent = qlambda.Agent.for_spaces(spaces.Box(0, 1, (1,)), spaces.Discrete(2), "sarsa")

    def loop():
        for step in range(1000):
            agent.explore(3 if step % 40 == 0 else 0.5)
            agent.observe(0, 0.5, True, False)

    with pytest.warns(RuntimeWarning, match="holds 3 at index 0") as said:
        loop()
    assert len(said) == 1


@every_loop
@pytest.mark.parametrize(
    ("kind", "readings"), [(np.int64, (2**60, 2**60 + 1)), (np.float64, (-4e6, -4e6 - 0.01))]
)
def test_numbers_that_32_bits_would_merge_are_refused(train, kind, readings):
    with pytest.raises(ValueError, match="part meter is too large for a 32-bit float"):
        train(lambda: Meter(spaces.Box(-(2**62), 2**62, (1,), kind), readings))


def test_large_numbers_that_stay_apart_are_learned():
    readings = 3e9 + 0.1, 5e9 + 0.1
    agent = qlambda.Agent(lambda: Meter(spaces.Box(0, np.inf, (1,), np.float64), readings))
    assert agent.learn(3000).act({"meter": np.array(readings)[:, None]}).tolist() == [0, 1]
