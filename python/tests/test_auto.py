"""The default agent on awkward tasks whose right answers are known."""

import json

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import qlambda
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv
from support import command
from test_export import PORTABLE


class Task(gym.Env):
    """`see(task)` gives an observation, and `pay(task, action)` a reward."""

    def __init__(self, space, see, pay, length=10, ends=False, actions=2):
        self.observation_space, self.action_space = space, spaces.Discrete(actions)
        self.see, self.pay, self.length, self.ends = see, pay, length, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.kept = 0
        self.obs = self.see(self)
        return self.obs, {}

    def step(self, action):
        reward = self.pay(self, action)
        self.time += 1
        self.obs, is_last = self.see(self), self.time == self.length
        return self.obs, float(reward), is_last and self.ends, is_last, {}


def vector(size):
    return spaces.Box(-np.inf, np.inf, (size,))


def normal(size):
    return lambda task: task.np_random.standard_normal(size, np.float32)


def sign_pays(task, action):
    return action == (task.obs[0] > 0)


def share_right(policy, size):
    observations = np.random.default_rng(0).standard_normal((500, size), np.float32)
    return np.mean(policy.act(observations) == (observations[:, 0] > 0))


def exported(policy, **inputs):
    policy.export_onnx("policy.onnx")
    assert {node.op_type for node in onnx.load("policy.onnx").graph.node} <= set(PORTABLE.split())
    return onnxruntime.InferenceSession("policy.onnx").run(None, inputs)


def assert_exports(policy, observations):
    q_values, actions = exported(policy, obs=observations)
    assert q_values == pytest.approx(policy.q_values(observations), rel=1e-4, abs=1e-4)
    assert actions.tolist() == policy.act(observations).tolist()


def test_it_finds_the_horizon_that_a_late_gain_needs():
    """Cash pays 1. Saving pays nothing, but each 40th saving in a row pays 120."""

    def see(task):
        return np.float32([task.kept + task.np_random.random() / 2])

    def pay(task, saves):
        task.kept = (task.kept + 1) * saves
        is_due, task.kept = task.kept == 40, task.kept % 40
        return 120 * is_due + 1 - saves

    def learn(**settings):
        agent = qlambda.Agent(lambda: Task(vector(1), see, pay, 120), **settings).learn(60_000)
        return agent.policy(best=True), agent

    (policy, agent), (fixed, _) = learn(), learn(gamma=0.9)
    assert (agent.settings["gamma"], fixed.gamma) == ("auto", 0.9)
    assert policy.gamma >= 0.99
    assert agent.gamma == agent.policy().gamma
    returns = [own.evaluate(lambda: Task(vector(1), see, pay, 120), 3) for own in (policy, fixed)]
    assert returns[0].mean_return == 360
    assert returns[1].mean_return < 200


@pytest.mark.parametrize("ends", [False, True])
def test_a_constant_in_every_reward_changes_the_values_and_not_the_policy(ends):
    def see(task):
        return np.float32([task.np_random.normal(), task.time if ends else 0])

    def make():
        return Task(vector(2), see, lambda *args: 1e4 + sign_pays(*args), 5, ends)

    policy = qlambda.Agent(make).learn(20_000).policy()
    observations = np.float32([[x, time * ends] for x in (-1, -0.3, 0.3, 1) for time in range(5)])
    assert policy.act(observations).tolist() == (observations[:, 0] > 0).tolist()
    left = 5 - observations[:, 1] if ends else np.inf
    exact = 10_001 * (1 - policy.gamma**left) / (1 - policy.gamma)
    assert policy.state_values(observations) == pytest.approx(exact, rel=0.06)
    assert_exports(policy, observations)


@pytest.mark.parametrize("ends", [False, True])
def test_a_table_ignores_such_a_constant_though_it_sees_no_clock(ends):
    def make():
        def pay(task, action):
            return 1e6 + (action == task.obs % 2)

        return Task(spaces.Discrete(6), lambda task: task.np_random.integers(6), pay, 7, ends)

    assert qlambda.Agent(make).learn(5_000).act(np.arange(6)).tolist() == [0, 1] * 3


def test_inputs_that_are_noise_and_absurd_readings_do_no_harm():
    def see(task):
        obs = normal(30)(task)
        return obs if task.np_random.random() > 0.002 else np.full_like(obs, 1e6)

    def make():
        return Task(vector(30), see, lambda task, a: sign_pays(task, a) + task.np_random.normal())

    assert share_right(qlambda.Agent(make).learn(60_000).policy(), 30) > 0.93


def test_it_opens_a_lock_whose_wrong_turns_pay_and_exports_the_table_that_it_planned():
    code = np.random.default_rng(0).integers(3, size=12)

    class Lock(Task):
        def step(self, action):
            is_wrong = action != code[self.time]
            obs, _, ended, *rest = super().step(action)
            return obs, 0.1 if is_wrong else 10.0 * ended, ended or is_wrong, *rest

    def see(task):
        return np.float32([task.time // 4, task.time % 4])

    agent = qlambda.Agent(lambda: Lock(vector(2), see, lambda *_: 0, 12, True, 3)).learn(8_000)
    agent.save("run")
    policy, places = qlambda.Policy.load("run"), np.float32([divmod(at, 4) for at in range(12)])
    assert policy.act(places).tolist() == code.tolist()
    assert policy.state_values(places) == pytest.approx(10 * policy.gamma ** np.arange(11, -1, -1))
    assert_exports(policy, np.concatenate([places, places + 0.5, places - 9]))


@pytest.mark.parametrize("space", [spaces.Box(0, 5, (5, 5), int), spaces.Box(0, 255, (5, 5), "B")])
def test_the_codes_of_a_map_are_categories(space):
    def see(task):
        return task.np_random.integers(6, size=(5, 5)).astype(space.dtype)

    def make():
        return Task(space, see, lambda task, action: action == task.obs[2, 3] % 2)

    policy = qlambda.Agent(make).learn(6_000).policy()
    maps = np.random.default_rng(0).integers(6, size=(200, 5, 5)).astype(space.dtype)
    assert np.mean(policy.act(maps) == maps[:, 2, 3] % 2) > 0.97
    assert_exports(policy, maps)


ORDERS = ["put the box on the ball", "put the ball on the box", "A7", ""]


@pytest.mark.parametrize(
    "wrap", [lambda make: make, lambda make: AsyncVectorEnv([make] * 2, shared_memory=False)]
)
def test_strings_are_observations(wrap):
    space = spaces.Dict(order=spaces.Text(30, min_length=0, charset=" ".join(ORDERS)))

    def make():
        def see(task):
            return {"order": ORDERS[task.np_random.integers(4)]}

        return Task(space, see, lambda task, action: ORDERS[action] == task.obs["order"], actions=4)

    policy = qlambda.Agent(wrap(make)).learn(3_000).policy()
    assert [policy.act({"order": order}) for order in ORDERS] == [0, 1, 2, 3]
    assert policy.act({"order": ORDERS}).tolist() == [0, 1, 2, 3]
    assert exported(policy, order=qlambda.encode_text(ORDERS))[1].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="has strings, not 7"):
        policy.act({"order": 7})
    with pytest.raises(ValueError, match="shared_memory=False"):
        qlambda.Agent(AsyncVectorEnv([make]))


def test_the_switches_of_a_string_never_change():
    assert np.flatnonzero(qlambda.encode_text("go to the ball")).tolist() == [
        3,
        11,
        20,
        31,
        40,
        55,
        72,
        79,
        99,
        123,
        125,
    ]
    assert np.flatnonzero(qlambda.encode_text("A7")).tolist() == [33, 49, 68, 80]


def test_minigrid_trains_as_it_comes_and_its_export_says_what_to_pass():
    command("train MiniGrid-Empty-5x5-v0 --steps 6000 --out run")
    assert qlambda.Policy.load("run").evaluate("MiniGrid-Empty-5x5-v0", 1).mean_return > 0.9
    assert "`mission`, pass what `qlambda.encode_text`" in command("export run").stdout


@pytest.mark.parametrize("settings", [{"head": "quantile"}, {"exploration": "thompson"}])
def test_a_part_that_rules_out_several_discounts_gets_one(settings):
    assert qlambda.Agent("CartPole-v1", **settings).settings["gamma"] == 0.99
    with pytest.raises(ValueError, match='gamma = "auto" needs one network'):
        qlambda.Agent("CartPole-v1", gamma="auto", **settings)


def test_a_table_still_takes_another_source():
    assert qlambda.Agent("FrozenLake-v1", source="online").learn(100).gamma == 0.99


def test_a_goal_that_only_truncates_is_still_worth_reaching():
    class Path(Task):
        def step(self, action):
            self.kept += action
            return self.kept, -1.0, False, self.kept == 4, {}

    agent = qlambda.Agent(lambda: Path(spaces.Discrete(5), lambda _: 0, None), gamma=0.5)
    assert agent.learn(2_000).state_values(0) == pytest.approx(-1.875)


@pytest.mark.parametrize("settings", [{"gamma": 1}, {"gamma": 0.9, "center_rewards": False}])
def test_a_network_learns_the_values_of_steps_that_all_pay_the_same(settings):
    def make():
        return Task(vector(1), lambda task: np.float32([task.time]), lambda *_: 1, 5, True)

    agent = qlambda.Agent(make, tabulate=False, **settings).learn(8_000)
    exact = np.cumsum(agent.gamma ** np.arange(5))[::-1]
    assert agent.state_values(np.float32([[0], [1], [2], [3], [4]])) == pytest.approx(
        exact, abs=0.2
    )


def test_a_loop_that_never_reports_an_ending_still_has_its_trials():
    """Only the table has this discount, and the table must win a trial to lead."""
    agent = qlambda.Agent.for_spaces(vector(1), spaces.Discrete(2))
    for _ in range(600):
        for time in range(10):
            reward = float(agent.explore([time]) == time % 2)
            agent.observe(reward, [time + 1], False, False)
    assert agent.gamma == 0.997


def kinds(pay, steps=8_000, **settings):
    agent = qlambda.Agent(lambda: Task(vector(1), normal(1), pay), **settings).learn(steps)
    before, findings = agent.fingerprint(), agent.diagnose()
    assert agent.fingerprint() == before
    return [finding.kind for finding in findings]


def test_the_diagnosis_names_what_is_wrong_and_nothing_else():
    assert kinds(sign_pays, 40_000) == []
    assert kinds(lambda *_: 0) == ["no-reward"]
    assert kinds(lambda task, _: task.np_random.normal())[:1] == ["no-better-than-random"]
    assert kinds(lambda _, action: action)[:1] == ["no-better-than-one-action"]
    slow = {"agent": "dqn", "exploration_steps": 8_000, "gamma": 0}
    assert kinds(sign_pays, **slow) == ["still-improving"]
    assert "values-disagree" in kinds(sign_pays, **slow, initial_value=50, learning_rate=1e-6)


def test_the_command_ends_with_the_diagnosis():
    line = "train MountainCar-v0 --agent dqn --steps 1000"
    assert "all 1000 steps paid -1" in command(line).stdout
    (finding,) = json.loads(command(f"{line} --json").stdout)["diagnosis"]
    assert finding["kind"] == "no-reward"
    assert "train longer" in finding["advice"]


def test_the_first_discount_leads_until_trials_can_tell():
    for seed in range(6):
        assert qlambda.Agent("Acrobot-v1", seed=seed, eval_every=0).learn(4_000).gamma == 0.99
        assert qlambda.Agent("CartPole-v1", seed=seed, eval_every=0).learn(2_400).gamma == 0.99
