"""Steps of unequal length."""

from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import qlambda
from decision_tasks import Hourly

DECAYING = {"learning_rate": 0.05, "learning_rate_steps": 30_000}


@pytest.mark.parametrize(
    ("is_table", "name", "settings", "tolerance"),
    [
        (True, "auto", {}, 0.005),
        (True, "q-learning", DECAYING, 0.01),
        (True, "q-lambda", DECAYING, 0.01),
        (True, "q-learning", DECAYING | {"n_steps": 3, "correction": "tree"}, 0.01),
        (False, "auto", {}, 0.02),
        (False, "dqn", {"learning_rate_steps": 30_000}, 0.02),
        (False, "c51", {"learning_rate_steps": 30_000}, 0.04),
    ],
)
def test_values_are_those_of_the_closed_form(is_table, name, settings, tolerance):
    agent = qlambda.Agent(partial(Hourly, is_table), name, duration="hours", gamma=0.8, **settings)
    values = agent.learn(30_000).q_values(0 if is_table else [0.5])
    assert values == pytest.approx(Hourly.values(0.8), rel=tolerance)
    assert values.argmax() == 1


@pytest.mark.parametrize("is_table", [True, False])
@pytest.mark.parametrize("unit", [1e-3, 3600])
def test_auto_seeks_the_best_rate_in_any_unit(is_table, unit):
    """Episodes of 50 steps earn most by action 0, but only a time limit ends them."""
    make = partial(Hourly, is_table, unit)
    policy = qlambda.Agent(make, duration="hours").learn(20_000).policy(best=True)
    assert policy.evaluate(make, 20).reward_rate == pytest.approx(2 / unit, rel=0.05)
    if is_table:
        assert policy.q_values(0) == pytest.approx(Hourly.values(policy.gamma**unit), rel=0.02)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_wrapped_vector_environments_give_their_durations(mode):
    vector = gym.vector.SyncVectorEnv([Hourly] * 2, autoreset_mode=mode)
    agent = qlambda.Agent(gym.vector.VectorWrapper(vector), duration="hours", gamma=0.8)
    assert agent.learn(10_000).q_values(0) == pytest.approx(Hourly.values(0.8), rel=0.01)


def log(rows=6000):
    rng = np.random.default_rng(0)
    action, state = rng.integers(2, size=rows), rng.random(rows + 1)
    hours = np.where(action, 0.25 + rng.integers(2, size=rows) / 2, 4)
    columns = {"x": state[:-1], "next_x": state[1:], "action": action, "Hours": hours}
    return pd.DataFrame(columns | {"reward": np.take(Hourly.REWARDS, action), "terminated": False})


@pytest.mark.parametrize("is_table", [True, False])
def test_a_fit_discounts_by_its_column(is_table):
    table = log().assign(x=0, next_x=0) if is_table else log()
    policy = qlambda.fit(table, duration="hours", gamma=0.8)
    assert policy.q_values([0.0 if is_table else 0.5]) == pytest.approx(
        Hourly.values(0.8), rel=0.03
    )


@pytest.mark.parametrize(("hours", "message"), [(-1, "not negative"), (None, "missing")])
def test_a_bad_duration_names_its_step(hours, message):
    class Broken(Hourly):
        def step(self, action):
            *output, info = super().step(action)
            return *output, {"hours": hours} if self.steps == 7 else info

    with pytest.raises(ValueError, match=f"step 7.*{message}"):
        qlambda.Agent(Broken(), duration="hours").learn(10)
    agent = qlambda.Agent.for_spaces(gym.spaces.Discrete(1), Hourly.action_space)
    agent.explore(0)
    agent.observe(1, 0, False, False, duration=0)
    agent.explore(0)
    with pytest.raises(ValueError, match=f"step 2.*{message}"):
        agent.observe(1, 0, False, False, duration=hours)
    table = log(50)
    table.loc[4, "Hours"] = hours
    with pytest.raises(ValueError, match=f"row.*{message}"):
        qlambda.fit(table, duration="hours")


def test_a_unit_that_leaves_no_horizon_does_not_pass_in_silence():
    with pytest.warns(RuntimeWarning, match="larger units"):
        qlambda.Agent(partial(Hourly, unit=3600), "q-learning", duration="hours").learn(3000)
    table = log(50)
    with pytest.raises(ValueError, match="larger units"):
        qlambda.fit(table.assign(Hours=table.Hours * 3600), duration="hours")
    with pytest.raises(ValueError, match="time spans"):
        qlambda.fit(table.assign(Hours=pd.to_timedelta(table.Hours, "h")), duration="hours")
