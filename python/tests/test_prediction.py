"""The values of a given policy, against a direct linear solve."""

import gymnasium as gym
import numpy as np
import pytest
import qlambda

WALK = {"env": "qlambda/RandomWalk-v0", "env_args": {"states": 5}, "gamma": 0.9}
SLOWING = {"learning_rate": 0.01, "learning_rate_steps": 300_000}
STATES = np.arange(5)


def exact(probabilities):
    """The state and action values of a policy."""
    moves, rewards = np.zeros((5, 2, 5)), np.zeros((5, 2))
    for state, choices in gym.make(WALK["env"], states=5).unwrapped.P.items():
        for action, [(_, after, reward, ended)] in choices.items():
            moves[state, action, after], rewards[state, action] = not ended, reward
    chain = np.einsum("sa,sat->st", probabilities, moves)
    values = np.linalg.solve(np.eye(5) - 0.9 * chain, (probabilities * rewards).sum(1))
    return values, rewards + 0.9 * moves @ values


LEANING = np.array([[0.2 + 0.1 * state, 0.8 - 0.1 * state] for state in STATES])


@pytest.mark.parametrize(
    "settings",
    [
        {"agent": "td"},
        {"agent": "td", "use_model": True},
        {"agent": "td", "n_steps": "episode"},
        {"agent": "td-lambda"},
        {"agent": "td-lambda", "traces": "replacing"},
        {"agent": "td-lambda", "approximator": "network", "learning_rate": 1e-3},
        {"agent": "td", "features": lambda state: np.tril(np.ones(5))[state] / 2},
        {"agent": "sarsa"},
        {"agent": "sarsa-lambda"},
        {"agent": "expected-sarsa", "td_lambda": 0.9, "correction": "retrace"},
    ],
)
def test_a_table_of_probabilities(settings):
    agent = qlambda.Agent(**WALK, **SLOWING | settings, policy=LEANING).learn(300_000)
    np.testing.assert_allclose(agent.state_values(STATES), exact(LEANING)[0], atol=0.03)


def test_the_default_policy_is_uniform_and_gives_no_actions():
    agent = qlambda.Agent(agent="td", **WALK, **SLOWING).learn(300_000)
    np.testing.assert_allclose(agent.state_values(STATES), exact(LEANING * 0 + 0.5)[0], atol=0.03)
    with pytest.raises(ValueError, match="state values"):
        agent.act(0)


@pytest.mark.parametrize("form", ["path", "policy", "action", "probabilities"])
def test_every_form_of_a_greedy_policy_gives_all_its_action_values(form):
    qlambda.Agent(agent="q-learning", out="teacher", **WALK).learn(20_000)
    policy = {
        "path": "teacher",
        "policy": qlambda.Policy.load("teacher"),
        "action": lambda state: 1,
        "probabilities": lambda state: [0, 1],
    }[form]
    settings = {"policy": policy, "learning_rate": 1, "exploration_initial_eps": 1}
    qlambda.Agent(agent="expected-sarsa", out="run", **WALK, **settings).learn(2000)
    agent = qlambda.Agent.load("run", policy=policy if callable(policy) else None)
    np.testing.assert_allclose(agent.q_values(STATES), exact(np.eye(2)[[1] * 5])[1], atol=1e-12)


def test_the_model_target_uses_gymnasiums_table_and_taxis_mask():
    settings = {"use_model": True, "learning_rate": 1, "eval_every": 0, "initial_value": 20}
    agent = qlambda.Agent("Taxi-v4", "q-learning", **settings).learn(60_000)
    assert agent.evaluate(100).mean_return > 7


def test_functions_must_be_given_again_and_must_make_sense():
    qlambda.Agent(agent="td", out="run", features=lambda state: [state, 1], **WALK)
    with pytest.raises(ValueError, match="same `features` again"):
        qlambda.Policy.load("run")
    with pytest.raises(ValueError, match="must sum to 1"):
        qlambda.Agent(agent="td", policy=lambda state: [0.5, 0.6], **WALK).learn(1)


def test_the_model_target_of_state_values_has_no_noise_left():
    agent = qlambda.Agent(agent="td", use_model=True, learning_rate=1, policy=LEANING, **WALK)
    np.testing.assert_allclose(agent.learn(5000).state_values(STATES), exact(LEANING)[0], atol=1e-9)


def test_state_values_never_count_the_wrong_actions():
    agent = qlambda.Agent("qlambda/MaximizationBias-v0", "sarsa", policy="uniform").learn(1000)
    assert agent.state_values(0) == pytest.approx(agent.q_values(0)[:2].mean())
    with pytest.raises(ValueError, match="load the agent"):
        agent.policy().state_values(0)


def test_returns_that_hardly_vary_are_still_learned():
    spaces, rng = [gym.spaces.Discrete(1)] * 2, np.random.default_rng(0)
    agent = qlambda.Agent.for_spaces(*spaces, "td", approximator="network")
    for _ in range(5000):
        agent.explore(0)
        agent.observe(rng.normal(100, 0.01), 0, True, False)
    assert agent.state_values(0) == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize("name", ["sarsa-lambda", "q-lambda", "td-lambda", "monte-carlo"])
def test_raw_linear_features_do_not_diverge_by_default(name):
    agent = qlambda.Agent("Acrobot-v1", name, approximator="linear").learn(20_000)
    assert np.abs(agent.policy().weights).max() < 1000
