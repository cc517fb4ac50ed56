"""Exported policies, run by onnxruntime beside `Policy`."""

import json

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import qlambda
from gymnasium import spaces
from support import ROOT, command, learn_from_noise

VECTOR = spaces.Box(np.array([-2, 0, -np.inf]), np.array([3, np.inf, np.inf]), dtype=np.float64)
STATES = spaces.Discrete(6, start=-2)
MIXED = spaces.Dict(
    camera=spaces.Box(0, 255, (33, 35, 3), np.uint8),
    depth=spaces.Box(-1, 1, (2, 9, 8)),
    arm=spaces.Dict(joints=VECTOR, mode=STATES),
    counts=spaces.MultiDiscrete([[3, 300]], start=[[1, 0]]),
    action=spaces.MultiBinary(4),
)
LARGE_SETS = spaces.Dict(
    camera=spaces.Box(0, 255, (7, 7, 3), np.uint8),
    ids=spaces.MultiDiscrete([600, 4, 70_000], start=[3, 0, 0]),
    joints=VECTOR,
)
SMALL = {"net_arch": [16, 8], "learning_starts": 20, "batch_size": 8}
CASES = {
    "table": (STATES, "q-learning", {"initial_value": 2}),
    "planned": (spaces.Tuple([STATES, spaces.MultiBinary(2)]), "auto", {}),
    "twins": (STATES, "double-q", {"frame_stack": 2}),
    "rows": (STATES, "sarsa", {"features": np.arange(12).reshape(6, 2) / 9}),
    "tiles": (VECTOR, "sarsa-lambda", {"tile_dimensions": 2}),
    "raw": (VECTOR, "sarsa", {"features": "raw"}),
    "scaled": (VECTOR, "sarsa", {"features": "scaled"}),
    "fourier": (VECTOR, "sarsa", {"features": "fourier"}),
    "one-hot": (STATES, "dqn", SMALL),
    "embedded": (spaces.Discrete(900, start=-7), "dqn", SMALL),
    "embedded-parts": (LARGE_SETS, "rainbow", SMALL | {"frame_stack": 2}),
    "auto": (VECTOR, "auto", SMALL),
    "rainbow": (VECTOR, "rainbow", SMALL | {"frame_stack": 3, "train_freq": 4}),
    "quantile": (VECTOR, "qr-dqn", SMALL | {"dueling": True, "popart": True}),
    "hl-gauss": (VECTOR, "dqn", SMALL | {"head": "hl-gauss", "dueling": True}),
    "ensemble": (VECTOR, "dqn", SMALL | {"exploration": "thompson", "ensemble_size": 3}),
    "minatar": (spaces.Box(0, 1, (10, 10, 4), np.bool_), "dqn", SMALL | {"frame_stack": 2}),
    "mixed": (MIXED, "dqn", SMALL),
    "mixed-stack": (MIXED, "pqn", {"frame_stack": 2, "normalize_obs": True, "n_envs": 1}),
}


# The operators that we use, all of which TensorRT 10 and Unity's Sentis 2.4 list as supported.
PORTABLE = """Abs Add And ArgMax Cast Clip Concat Conv Cos Div Equal Exp Floor Gather GatherND
Gemm Greater GreaterOrEqual Identity LayerNormalization Log MatMul Max Min Mul Pow ReduceMax
ReduceMean ReduceSum Relu Reshape Shape Slice Softmax Sub Transpose Where"""


def session(policy):
    policy.export_onnx("policy.onnx")
    onnx.checker.check_model("policy.onnx", full_check=True)
    graph = onnx.shape_inference.infer_shapes(onnx.load("policy.onnx")).graph
    types = {value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    types |= {array.data_type for array in graph.initializer}
    assert types <= {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL}
    assert {node.op_type for node in graph.node} <= set(PORTABLE.split())
    return onnxruntime.InferenceSession("policy.onnx")


def batch_of(space, rows, frames=1):
    """Observations as a vector environment gives them."""
    stack = gym.vector.utils.batch_space(space, frames) if frames > 1 else space
    stack.seed(1)
    room = gym.vector.utils.create_empty_array(stack, rows)
    return gym.vector.utils.concatenate(stack, [stack.sample() for _ in range(rows)], room)


def feed(obs, name="obs"):
    if isinstance(obs, tuple):
        return {f"obs_{at}": part for at, part in enumerate(obs)}
    if not isinstance(obs, dict):
        return {name: obs}
    named = {"obs_action" if key == "action" else key: part for key, part in obs.items()}
    prefix = "" if name == "obs" else f"{name}."
    return {k: v for key, part in named.items() for k, v in feed(part, prefix + key).items()}


def assert_agrees(outputs, values, actions):
    assert (outputs[0].dtype, outputs[1].shape) == (np.float32, actions.shape)
    np.testing.assert_allclose(outputs[0], values, rtol=1e-5, atol=1e-5 * np.abs(values).max())
    np.testing.assert_array_equal(outputs[1], actions)


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_every_approximator_and_head_agrees(case, is_masked):
    space, name, settings = CASES[case]
    agent = qlambda.Agent.for_spaces(space, spaces.Discrete(3, start=5), name, **settings)
    policy = learn_from_noise(agent, space, is_masked).policy()
    obs = batch_of(space, 40, settings.get("frame_stack", 1))
    mask = np.eye(3)[np.arange(40) % 3] == 0 if is_masked else None
    outputs = session(policy).run(None, feed(obs) | ({"mask": mask} if is_masked else {}))
    assert np.ptp(policy.q_values(obs)) > 0
    assert outputs[1].dtype == np.int64
    assert_agrees(outputs, policy.q_values(obs), policy.act(obs, mask))


@pytest.mark.parametrize("name", ["q-learning", "double-q"])
def test_a_table_tells_apart_values_that_round_to_one_float32(name):
    agent = qlambda.Agent.for_spaces(spaces.Discrete(1), spaces.Discrete(4), name, learning_rate=1)
    rewards = [1e4, 1e4 + 1e-5, 2e4, 1e4 + 2e-5]
    for step in range(80):
        action = agent.explore(0, np.arange(4) == step % 4)
        agent.observe(rewards[action], 0, True, False)
    masks = np.array([[1, 1, 0, 1], [1, 1, 0, 0], [1, 1, 1, 1]], bool)
    outputs = session(agent.policy()).run(None, {"obs": np.zeros(3, np.int64), "mask": masks})
    assert outputs[1].tolist() == [3, 1, 2]


def test_numbers_on_the_edges_of_tiles_fall_as_in_the_policy():
    space = spaces.Box(np.float32([-0.7, 1, -np.inf]), np.float32([2.3, np.inf, 2]))
    agent = qlambda.Agent.for_spaces(space, spaces.Discrete(3), "sarsa", tiles=10)
    policy = learn_from_noise(agent, space, False).policy()
    grid = np.float32(np.mgrid[-1:2.5:0.0375, -2:5:0.5, -1:5:1].reshape(3, -1).T)
    obs = np.concatenate([grid, np.nextafter(grid, 9), np.nextafter(grid, -9)])
    assert_agrees(session(policy).run(None, {"obs": obs}), policy.q_values(obs), policy.act(obs))


def test_a_small_spread_about_a_large_mean_is_standardised_as_in_the_policy():
    space = spaces.Box(1e5, 1e5 + 1, (2,))
    agent = qlambda.Agent.for_spaces(space, spaces.Discrete(3), "dqn", normalize_obs=True, **SMALL)
    policy, obs = learn_from_noise(agent, space, False).policy(), batch_of(space, 40)
    assert_agrees(session(policy).run(None, {"obs": obs}), policy.q_values(obs), policy.act(obs))


@pytest.mark.parametrize(
    ("actions", "settings"),
    [
        (spaces.MultiDiscrete([2, 3], start=[4, -1]), {}),
        (spaces.Box(np.float32([-1, 0]), np.float32([1, 10])), {"action_bins": 3}),
    ],
)
def test_actions_are_the_environments_own(actions, settings):
    policy = qlambda.Agent.for_spaces(VECTOR, actions, **settings).policy()
    obs = batch_of(VECTOR, 40)
    outputs = session(policy).run(None, {"obs": obs})
    assert_agrees(outputs, policy.q_values(obs), policy.act(obs))
    assert all(action in actions for action in outputs[1])


@pytest.mark.parametrize(
    ("actions", "mask"),
    [
        (spaces.Discrete(3), spaces.MultiBinary(3)),
        (spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(4)),
        (spaces.MultiDiscrete([2, 2]), spaces.MultiBinary([2, 2])),
        (spaces.MultiDiscrete([3, 4]), spaces.MultiBinary(7)),
        (spaces.MultiDiscrete([3, 4]), spaces.MultiBinary(12)),
        (spaces.MultiDiscrete([3, 2]), spaces.Tuple(map(spaces.MultiBinary, [3, 2]))),
    ],
)
def test_a_mask_within_the_observation_is_obeyed(actions, mask):
    space = spaces.Dict(seen=VECTOR, action_mask=mask)
    policy, obs = qlambda.Agent.for_spaces(space, actions).policy(), batch_of(space, 60)
    inputs, parts = {"seen": obs["seen"]}, obs["action_mask"]
    for at, part in enumerate(parts) if isinstance(parts, tuple) else [(None, parts)]:
        # The first and last switches of every form leave some action allowed.
        part.reshape(60, -1)[:, [0, -1] if at is None else 0] = 1
        inputs["action_mask" if at is None else f"action_mask.{at}"] = part
    expected = policy.act(obs)
    assert (expected != policy.act(obs, np.ones(len(policy.actions)))).any()
    for extra in ({}, {"mask": np.ones((60, len(policy.actions)), bool)}):
        assert (session(policy).run(["action"], inputs | extra)[0] == expected).all()


@pytest.mark.parametrize("approximator", ["table", "network"])
def test_a_fitted_policy_takes_the_logs_columns_and_keeps_to_its_data(approximator):
    log = pd.read_csv(ROOT / "examples/pump-log.csv")
    steps = {"steps": 300} if approximator == "network" else {}
    policy = qlambda.fit(log, ["vibration", "duty"], approximator=approximator, **steps)
    model, states = session(policy), log[["vibration", "duty"]].head(200)
    metadata = model.get_modelmeta().custom_metadata_map
    names = {key: json.loads(text) for key, text in metadata.items()}
    columns = [
        states[name].map(labels.index) if labels else states[name]
        for name, labels in names["features"].items()
    ]
    outputs = model.run(None, {"obs": np.array(columns, np.float32).T})
    expected = np.array([names["actions"].index(action) for action in policy.act(states)])
    assert_agrees(outputs, policy.q_values(states), expected)


def test_the_command_exports_and_names_what_it_cannot():
    command("train CartPole-v1 --steps 2000 --out run")
    command("export run --out deep/policy.onnx")
    obs = np.float32([[0, 0, 0.1, 0]])
    (action,) = onnxruntime.InferenceSession("deep/policy.onnx").run(["action"], {"obs": obs})
    assert action == qlambda.Policy.load("run").act(obs)
    assert ".onnx file" in command("export run --out run/policy.safetensors", 2).stderr
    with pytest.raises(ValueError, match="holds no code"):
        qlambda.Agent("CartPole-v1", features=lambda obs: obs).policy().export_onnx("own.onnx")
