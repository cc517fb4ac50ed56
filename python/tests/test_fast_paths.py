"""Each shortcut gives what the plain way does."""

import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pytest
import qlambda
from gymnasium import spaces
from support import ROOT, learn_from_noise

PARTS = spaces.Dict(
    one=spaces.Box(-9, 9, (1,)),
    bare=spaces.Box(-9, 9, ()),
    pair=spaces.Tuple([spaces.Discrete(3), spaces.Box(-9, 9, (2, 2))]),
)


def policy_for(space):
    agent = qlambda.Agent.for_spaces(space, spaces.Discrete(3), "dqn", learning_starts=20)
    return learn_from_noise(agent, space).policy()


@pytest.mark.parametrize(
    "kind", ["float32", "float64", ">f4", "float16", "int64", "int32", "int8", "uint8", "bool"]
)
def test_parts_of_any_type_and_layout_are_read_as_lists_are(kind):
    policy, square = policy_for(PARTS), np.array([[0, 1], [0, 1]], kind)
    for grid in (square, square.T, square[::-1, ::-1], np.ma.array(square)):
        for number in (1, 1.0, True, square[0, 1], np.array(1, kind)):
            obs = OrderedDict(pair=(number, grid), bare=number, one=square[0, 1:], extra="text")
            listed = {"one": [1], "bare": 1, "pair": [1, grid.tolist()]}
            np.testing.assert_array_equal(policy.q_values(obs), policy.q_values(listed))


def test_a_part_that_is_missing_or_misshapen_is_still_named():
    policy, obs = policy_for(PARTS), PARTS.sample()
    with pytest.raises(ValueError, match="no part one"):
        policy.act({"bare": obs["bare"], "pair": obs["pair"]})
    with pytest.raises(ValueError, match=r"part pair.1 has shape \(4,\)"):
        policy.act(obs | {"pair": (0, np.zeros(4, np.float32))})


@pytest.mark.parametrize("name", ["auto", "c51", "double-q"])
@pytest.mark.parametrize("is_masked", [False, True])
def test_a_batch_gets_the_answers_of_its_rows(name, is_masked):
    space, rng = spaces.Box(-1, 1, (11,)), np.random.default_rng(0)
    agent = qlambda.Agent.for_spaces(space, spaces.Discrete(3, start=-1), name)
    learn_from_noise(agent, space, is_masked)
    batch = rng.uniform(-1, 1, (261, 11))
    masks = np.eye(3)[rng.integers(3, size=261)] == 0 if is_masked else None
    for own in (agent, agent.policy()):
        predict = lambda obs, mask, own=own: own.predict(obs, action_masks=mask)[0]  # noqa: E731
        for ask in (own.act, own.state_values, own.q_values, predict):
            rows = [ask(row, masks[at] if is_masked else None) for at, row in enumerate(batch)]
            np.testing.assert_array_equal(ask(batch, masks), rows)
        assert own.act(batch[:0], masks[:0] if is_masked else None).shape == (0,)
    with pytest.raises(ValueError, match="allows no"):
        agent.policy().act(batch[:2], [[1, 1, 1], [0, 0, 0]])


@pytest.mark.parametrize(
    ("line", "needs_python"),
    [
        ("--version", False),
        ("train CartPole-v1 --steps 100", False),
        (f"solve {(ROOT / 'examples/machine.csv').as_posix()} --gamma 0.9", False),
        ("train gymnasium:CartPole-v1 --steps 100", True),
    ],
)
def test_the_command_imports_numpy_only_for_a_task_in_python(line, needs_python):
    words = [sys.executable, "-X", "importtime", "-m", "_qlambda_command", *line.split()]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert ("numpy" in done.stderr) == needs_python


def test_any_byte_but_zero_is_true_in_a_part_or_a_mask():
    policy = policy_for(spaces.Dict(lights=spaces.MultiBinary(3)))
    odd, plain = np.uint8([255, 0, 2]).view(bool), np.array([True, False, True])
    assert (policy.q_values({"lights": odd}) == policy.q_values({"lights": plain})).all()
    for action in range(3):
        assert (
            policy.act({"lights": plain}, (2 * np.eye(3, dtype="u1")[action]).view(bool)) == action
        )


def test_a_batch_still_needs_a_reward_for_each_row_if_any_is_given():
    with pytest.raises(ValueError, match="has 2 numbers, but must have 3"):
        policy_for(spaces.Box(-1, 1, (2,))).predict(np.zeros((3, 2)), reward=[0, 0])
