"""Starting from a rule, a policy or a log, and learning from actions that were overridden."""

import pickle
import shutil

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import qlambda
from gymnasium import spaces
from support import command, result


def swing(obs):
    return 2 * int(obs[1] > 0)


class Lock(gym.Env):
    """A wrong digit ends the episode. Past the last there are two prizes."""

    CODE = np.random.default_rng(0).integers(4, size=12)
    observation_space = spaces.Dict(place=spaces.Box(0, 13, ()), hum=spaces.Box(0, 1, ()))
    action_space = spaces.Discrete(4)

    def observe(self):
        return {"place": np.float32(self.place), "hum": np.float32(self.np_random.random())}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.observe(), {}

    def step(self, action):
        is_open = self.place == len(self.CODE)
        ends = is_open or action != self.CODE[self.place]
        self.place += not ends
        return self.observe(), is_open * [1, 0, 0, 3][action], ends, False, {}


def lesser_prize(obs):
    return [*Lock.CODE, 0][int(obs["place"])]


def test_it_begins_as_the_rule_and_then_passes_it():
    agent = qlambda.Agent(Lock, warm_start=lesser_prize).learn(400)
    assert agent.is_led
    assert agent.evaluate(20).mean_return == 1
    agent.learn(20_000)
    assert not agent.is_led
    assert agent.evaluate(20).mean_return == 3


def test_a_led_policy_acts_alike_in_every_form():
    agent = qlambda.Agent("MountainCar-v0", "dqn", warm_start=swing, out="run").learn(1500)
    states = np.random.default_rng(0).uniform([-1, -0.03], [0, 0.03], (200, 2)).astype(np.float32)
    policy = qlambda.Policy.load("run")
    policy.export_onnx("policy.onnx")
    exported = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"obs": states})[0]
    assert list(exported) == list(policy.act(states)) == list(agent.act(states))
    assert np.mean(exported == list(map(swing, states))) > 0.97
    # It goes on with no function, by its imitation.
    assert qlambda.Agent.load("run").learn(500).evaluate(20).mean_return > -135


def test_a_blend_overrules_the_rule_only_where_the_values_are_surest():
    """The rule always takes action 0. The values favour 1 by `x`, but are right only above 0.5."""
    agent = qlambda.Agent.for_spaces(
        spaces.Box(0, 1, (1,)),
        spaces.Discrete(2),
        "q-learning",
        warm_start=lambda obs: 0,
        features="raw",
        initial_weights=[0, 1],
        learning_rate=1e-9,
    )
    for obs in np.random.default_rng(0).random((6000, 1), np.float32):
        agent.observe(agent.explore(obs) * (1 if obs > 0.5 else -3), obs, True, False)
    states = np.float32([[0.1], [0.35], [0.65], [0.9]])
    agent.policy().export_onnx("policy.onnx")
    exported = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"obs": states})[0]
    assert agent.is_led
    assert list(exported) == list(agent.act(states)) == [0, 0, 1, 1]


def test_it_resumes_to_the_bit():
    whole = qlambda.Agent("MountainCar-v0", warm_start=swing).learn(2400)
    qlambda.Agent("MountainCar-v0", warm_start=swing, out="run").learn(1300)
    resumed = qlambda.Agent("MountainCar-v0", warm_start=swing, out="run", resume=True)
    assert resumed.learn(until=2400).fingerprint() == whole.fingerprint()


def test_a_run_leads_another_kind_of_agent_and_is_kept():
    command("train MountainCar-v0 --agent sarsa-lambda --steps 60k --out old")
    command("train MountainCar-v0 --steps 1k --set warm_start=old --out new")
    before = result("eval old")["returns"]
    shutil.rmtree("old")
    command("resume new --steps 1500")
    assert result("eval new")["returns"] == before


def test_weights_of_the_same_shape_are_taken_over():
    old = qlambda.Agent("CartPole-v1", "sarsa", features="fourier").learn(3000).policy()
    new = qlambda.Agent("CartPole-v1", "sarsa", features="fourier", warm_start=old, out="run")
    assert new.settings["warm_start"] == "given"
    assert (new.policy().weights == old.weights).all()


@pytest.mark.parametrize("as_file", [False, True])
def test_a_log_is_matched_by_its_columns(as_file):
    env, steps = Lock(), []
    for episode in range(30):
        obs, ends = env.reset(seed=episode)[0], False
        while not ends:
            action = lesser_prize(obs)
            following, reward, ends, *_ = env.step(action)
            steps.append({"Place": obs["place"], "hum": 0.5, "action": action, "reward": reward})
            steps[-1]["terminated"], obs = ends, following
    log = pd.DataFrame(steps)
    log.to_csv("log.csv", index=False)
    agent = qlambda.Agent(Lock, warm_start="log.csv" if as_file else log).learn(400)
    assert agent.evaluate(10).mean_return == 1


def test_a_rule_for_few_states_and_a_plain_log_lead_from_the_first_step():
    best = qlambda.solve("Taxi-v4", gamma=0.99).policy
    assert qlambda.Agent("Taxi-v4", warm_start=lambda state: best[state]).evaluate().mean_return > 7

    x = np.random.default_rng(0).uniform(-1, 1, (400, 1))
    action = np.arange(400) % 2
    log = {"obs": x, "action": action, "reward": action * x[:, 0], "terminated": [True] * 400}
    agent = qlambda.Agent.for_spaces(spaces.Box(-1, 1, (1,)), spaces.Discrete(2), warm_start=log)
    assert list(pickle.loads(pickle.dumps(agent.policy())).act([[-0.5], [0.5]])) == [0, 1]


def test_a_rule_for_factored_actions():
    def rule(obs):
        return (obs > 0) * np.arange(1, 5)

    agent = qlambda.Agent.for_spaces(
        spaces.Box(-1, 1, (4,)), spaces.MultiDiscrete([5] * 4), warm_start=rule
    )
    states = np.random.default_rng(0).choice([-1, 1], (300, 4)).astype(np.float32)
    for obs in states:
        agent.explore(obs)
        agent.observe(0, obs, True, False)
    agent.policy().export_onnx("policy.onnx")
    exported = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"obs": states})[0]
    assert (agent.act(states) == rule(states)).all()
    assert (exported == rule(states)).all()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"`warm_start` gave 7 for .* from 0 to 1"):
        qlambda.Agent("CartPole-v1", warm_start=lambda obs: 7).learn(10)
    with pytest.raises(ValueError, match="`warm_start`: cannot read nowhere"):
        qlambda.Agent("CartPole-v1", warm_start="nowhere")
    with pytest.raises(ValueError, match="`warm_start`: "):
        qlambda.Agent("CartPole-v1", warm_start=qlambda.Agent("Acrobot-v1").policy())
    qlambda.Agent("MountainCar-v0", out="cold")
    with pytest.raises(ValueError, match="started with no `warm_start`"):
        qlambda.Agent.load("cold", warm_start=swing)
    log = {
        "place": ["a", "b"],
        "hum": [0, 0],
        "action": [0, 1],
        "reward": [0, 1],
        "terminated": [1, 1],
    }
    with pytest.raises(ValueError, match="`warm_start`: the policy knows no `place`"):
        qlambda.Agent(Lock, warm_start=log).learn(400)
    with pytest.raises(ValueError, match="`warm_start` would have no effect"):
        qlambda.Agent("CartPole-v1", "td", warm_start=swing)


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("auto", {}),
        ("q-learning", {"n_steps": 3}),
        ("q-lambda", {}),
        ("dqn", {"n_steps": 2, "learning_starts": 50, "target_update_interval": 50}),
    ],
)
def test_an_overridden_action_gets_the_credit(agent, settings):
    """In the second of two steps, a person often takes the action that costs 4."""
    greedy = {"exploration_initial_eps": 0.05, "exploration_final_eps": 0.05, "gamma": 0.5}
    learner = qlambda.Agent.for_spaces(
        spaces.Discrete(2), spaces.Discrete(2), agent, **greedy, **settings
    )
    for episode in range(2000):
        learner.explore(0)
        learner.observe(0, 1, False, False, action=0)
        proposed = learner.explore(1)
        taken = 1 if episode % 2 or proposed else 0
        learner.observe([1, -4][taken], 1, True, False, action=taken)
    np.testing.assert_allclose(learner.q_values(1), [1, -4], atol=0.2)
    # Were returns to run on through the person's action, this would be near -0.75.
    assert learner.q_values(0)[0] == pytest.approx(0.5, abs=0.3)
    learner.explore(0)
    with pytest.raises(ValueError, match="no action"):
        learner.observe(0, 1, False, False, action=2)
    learner.observe(0, 1, False, False)
