"""Choosing a device. The engine's own tests compare the arithmetic."""

import os
import sys

import numpy as np
import pytest
import qlambda
from support import command, result

SMALL = "CartPole-v1 --agent dqn --set learning_starts=100 --set net_arch=[16] --set train_freq=50"
SMALL += " --set gradient_steps=2"
LARGE = "--set net_arch=[1500,1500] --set batch_size=32 --steps 150"
AUTO = f"train {SMALL} {LARGE} --set device=auto"
NO_ADAPTER = {"VK_DRIVER_FILES": "none", "VK_ICD_FILENAMES": "none", "WGPU_BACKEND": "vulkan"}


@pytest.fixture(scope="module")
def adapter():
    try:
        return qlambda.Agent("CartPole-v1", "dqn", device="gpu").gpu
    except ValueError as error:
        assert "QLAMBDA_REQUIRE_GPU" not in os.environ, error  # noqa: PT017
        pytest.skip(str(error))


def test_a_run_says_where_it_learns_and_goes_on_anywhere(adapter):
    said = command(f"train {SMALL} --set device=gpu --steps 200 --out run").stderr
    assert f"GPU: {adapter}" in said
    said = command("resume run --steps 300", **NO_ADAPTER).stderr
    assert "learning on the CPU, since no GPU" in said
    assert f"moves from the CPU to {adapter}" in command("resume run --steps 400").stderr
    assert "CPU: " in command("resume run --steps 500 --set device=cpu").stderr
    assert result("resume run --steps 600 --set device=gpu")["steps"] == 600
    agent, observations = qlambda.Agent.load("run"), np.eye(4, dtype=np.float32)
    assert (agent.gpu, qlambda.Agent.load("run", device="cpu").gpu) == (adapter, None)
    on_cpu = qlambda.Policy.load("run", last=True).q_values(observations)
    np.testing.assert_allclose(agent.q_values(observations), on_cpu, atol=1e-5)
    assert agent.q_values(observations[:0]).shape == (0, 2)


def test_auto_never_takes_software(adapter):
    agent = qlambda.Agent("ALE/Pong-v5", "dqn", buffer_size=1000, device="auto")
    assert agent.gpu is None or "llvmpipe" not in agent.gpu
    assert qlambda.Agent("CartPole-v1", "dqn", device="auto").gpu is None


def test_the_default_is_the_cpu_with_a_hint_for_a_large_network():
    hint = "may learn faster on a GPU"
    said = command(f"train {SMALL} {LARGE} --out run", QLAMBDA_GPU="99").stderr
    assert (said.count(hint), "QLAMBDA_GPU" in said) == (1, False)
    assert qlambda.Agent.load("run").settings["device"] == "cpu"
    assert hint not in command(f"train {SMALL} {LARGE} --set device=cpu").stderr
    assert hint not in command(f"train {SMALL} --steps 150").stderr


def test_auto_keeps_a_saved_run_on_the_cpu_until_it_is_set_again(adapter):
    command(f"{AUTO} --out run", CUDA_VISIBLE_DEVICES="")
    # The adapters are listed whenever one is looked for.
    assert adapter not in command("resume run --steps 151", QLAMBDA_GPU="99").stderr
    assert adapter in command("resume run --steps 152 --set device=auto", QLAMBDA_GPU="99").stderr


def test_cuda_visible_devices_is_obeyed(adapter):
    line = f"train {SMALL} --set device=gpu --steps 10"
    for hidden in ["", "-1", "63,0"]:
        assert "hides every GPU" in command(line, 2, CUDA_VISIBLE_DEVICES=hidden).stderr
    assert "GPU: " in command(line, CUDA_VISIBLE_DEVICES="0").stderr


def test_a_choice_that_fits_no_adapter_lists_them(adapter):
    assert adapter in command(f"train {SMALL} --set device=gpu", 2, QLAMBDA_GPU="99").stderr
    assert adapter in command(AUTO, QLAMBDA_GPU="99").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only there can the drivers be hidden")
def test_with_no_adapter_gpu_is_refused_and_auto_works():
    said = command(f"train {SMALL} --set device=gpu", 2, **NO_ADAPTER).stderr
    assert "no GPU was found" in said
    assert "NVIDIA_DRIVER_CAPABILITIES" in said
    assert "CPU: " in command(AUTO, **NO_ADAPTER).stderr
