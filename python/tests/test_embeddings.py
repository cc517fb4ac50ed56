"""Observations with a set of many members, which a network looks up."""

import gymnasium as gym
import numpy as np
import pytest
import qlambda
from gymnasium import spaces
from test_export import session

MEMBERS = 700
BEST = np.random.default_rng(0).integers(3, size=MEMBERS)
# Only the first members come up.
IDS = spaces.Discrete(100_000, start=5)


class Customers(gym.Env):
    """Each likes one of three offers, or on a holiday the next one."""

    observation_space = spaces.Dict(customer=IDS, holiday=spaces.Box(0, 1, (1,)))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def draw(self):
        self.customer, self.holiday = self.np_random.integers([MEMBERS, 2])
        return {"customer": self.customer + 5, "holiday": np.float32([self.holiday])}

    def step(self, action):
        reward = float(action == (BEST[self.customer] + self.holiday) % 3)
        return self.draw(), reward, self.np_random.random() < 0.2, False, {}


class Items(gym.Env):
    """Pays for the best of the items on offer, of which only the numbers are seen."""

    observation_space = spaces.Dict(items=spaces.Sequence(IDS), shop=spaces.Discrete(600))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.items = self.np_random.integers(100, size=self.np_random.integers(2, 5))
        return {"items": tuple(self.items + 5), "shop": 599}, {}

    def step(self, action):
        reward = float(BEST[self.items[action]] == BEST[self.items].max())
        return self.reset()[0], reward, True, False, {}


@pytest.mark.parametrize("name", ["dqn", "auto"])
def test_each_member_gets_its_own_best_action(name):
    settings = {"tabulate": False} if name == "auto" else {}
    policy = qlambda.Agent(Customers, name, gamma=0.5, **settings).learn(40_000).policy()
    for holiday in (0, 1):
        obs = {"customer": np.arange(MEMBERS) + 5, "holiday": np.full((MEMBERS, 1), holiday)}
        assert np.mean(policy.act(obs) == (BEST + holiday) % 3) > 0.95


def test_the_rows_of_a_list_are_looked_up_too_and_export():
    agent = qlambda.Agent(Items, candidates="items").learn(8_000)
    assert agent.evaluate(300).mean_return > 0.95
    policy, items = agent.policy(), np.arange(5, 9)
    values = session(policy).run(None, {"items": items[None], "shop": np.array([599])})[0]
    expected = policy.q_values({"items": tuple(items), "shop": 599})
    np.testing.assert_allclose(values[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("dqn", {}),
        ("dqn", {"tau": 0.01, "optimizer": "rmsprop"}),
        ("rainbow", {}),
        ("auto", {"memory": True}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(name, settings):
    whole = qlambda.Agent(Customers, name, seed=1, eval_every=0, **settings).learn(1_720)
    whole.save("run")
    resumed = qlambda.Agent.load("run", Customers)
    assert resumed.learn(500).fingerprint() == whole.learn(500).fingerprint()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("stream-q", {}), ("dqn", {"optimizer": "sgd"}), ("dqn", {"exploration": "thompson"})],
)
def test_methods_that_step_all_weights_keep_a_switch_for_each_member(name, settings):
    agent = qlambda.Agent.for_spaces(spaces.Discrete(600), spaces.Discrete(2), name, **settings)
    before = agent.q_values(7)
    for _ in range(1_100):
        agent.explore(7)
        agent.observe(1.0, 7, True, False)
    assert (abs(agent.q_values(7) - 1) < abs(before - 1)).any()


def test_too_many_members_are_refused_by_name():
    with pytest.raises(ValueError, match="discrete numbers have 16777216 values"):
        qlambda.Agent.for_spaces(spaces.Discrete(2**24), spaces.Discrete(2), "dqn")
