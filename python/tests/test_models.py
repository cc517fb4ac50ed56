"""An environment's `P` is used only where its episodes agree with it."""

import gymnasium as gym
import pytest
import qlambda


class Ladder(gym.Env):
    """Climbing (1) works 3 times in 4, and anything else falls to the ground. The top pays 8."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    def __init__(self, grip=0.75, prize=8.0, noise=0.0, last_rung_holds=True):
        self.grip, self.prize, self.noise, self.last_rung_holds = (
            grip,
            prize,
            noise,
            last_rung_holds,
        )
        fall = 0, 0.0, False
        self.P = [
            [
                [(1.0, *fall)],
                [(0.75, min(rung + 1, 5), 8.0 * (rung == 5), rung == 5), (0.25, *fall)],
            ]
            for rung in range(6)
        ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {}

    def step(self, action):
        holds = self.np_random.random() < self.grip and (self.last_rung_holds or self.rung < 5)
        self.rung = self.rung + 1 if action and holds else 0
        reward = self.prize * (self.rung == 6) + self.noise * self.np_random.normal()
        return min(self.rung, 5), reward, self.rung == 6, False, {}


@pytest.mark.parametrize("noise", [0, 3])
def test_a_true_model_is_solved(noise):
    solution = qlambda.solve(Ladder(noise=noise), gamma=1, horizon=6)
    assert solution.values[0, 0] == pytest.approx(8 * 0.75**6)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"grip": 0.5}, "a probability of"),
        ({"prize": 3.0}, "in state 5, action 1 paid"),
        ({"last_rung_holds": False}, "in state 5, action 1"),
    ],
)
def test_a_model_that_the_episodes_contradict_is_refused(change, words):
    with pytest.raises(ValueError, match=words):
        qlambda.solve(Ladder(**change))
    with pytest.warns(RuntimeWarning, match=words), pytest.raises(ValueError, match="use_model"):
        qlambda.Agent(lambda: Ladder(**change), "q-learning", use_model=True)


@pytest.mark.parametrize(("slip", "toll", "words"), [(0.2, 0, "came"), (0.1, 0.01, "lower")])
def test_small_differences_add_up_over_a_large_model(slip, toll, words):
    class Ring(Ladder):
        observation_space, action_space = gym.spaces.Discrete(5000), gym.spaces.Discrete(1)

        def step(self, action):
            self.rung = (self.rung + (self.np_random.random() >= slip)) % 5000
            return self.rung, -toll, False, False, {}

    env = Ring()
    env.P = [[[(0.9, (at + 1) % 5000, 0, False), (0.1, at, 0, False)]] for at in range(5000)]
    with pytest.raises(ValueError, match=words):
        qlambda.solve(env)


@pytest.mark.parametrize("other", [101.3, "pressure", [[0.5, 0.5]] * 6, {"pump": 3}, None, []])
def test_any_other_p_is_no_model(other):
    env = Ladder()
    env.P = other
    with pytest.raises(ValueError, match="has no model"):
        qlambda.solve(env)
