"""Sweeps on a cluster of several nodes, all on loopback."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from support import COMMAND, ROOT, command, outputs, result, wait_for

# The second keeps Ray from finding its own address by way of a public one.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "include_log_monitor": False}
SLOW = """
import os, time, gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Slow(CartPoleEnv):
    def step(self, action):
        with open(f"{folder}/times-{{os.getpid()}}", "a") as file:
            print(time.time(), file=file)
        time.sleep(0.1)
        return super().step(action)

gymnasium.register("Slow-v0", Slow, max_episode_steps=5)
"""


@pytest.fixture(scope="module")
def cluster():
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        own = {
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }
        stack.enter_context(mock.patch.dict(os.environ, QUIET | own))
        from ray._private.node import Node
        from ray.cluster_utils import Cluster

        cluster = Cluster(shutdown_at_exit=False)
        stack.callback(cluster.shutdown)
        # Even with the dashboard and usage statistics off, this server asks which cloud it is in.
        with mock.patch.object(Node, "start_api_server"):
            cluster.add_node(**NODE | {"num_cpus": 0}, include_dashboard=False, no_monitor=True)
        for _ in range(2):
            cluster.add_node(**NODE)
        yield cluster


def test_a_sweep_on_ray_is_the_local_one(cluster):
    shutil.copy(ROOT / "examples/machine.csv", ".")
    line = "sweep CartPole-v1 machine.csv --agent dqn --steps 3k --seeds 2 --episodes 3"
    local = result(f"{line} --out local")["rows"]
    remote = result(f"{line} --ray {cluster.address} --out remote")["rows"]
    for here, there in zip(local, remote, strict=True):
        assert (there["iqm"], there["failed"]) == (here["iqm"], 0)
        for one, other in zip(here["details"], there["details"], strict=True):
            assert outputs(one["run"]) == outputs(other["run"])
        command(["eval", other["run"], "--episodes", "1"])


def test_a_run_keeps_its_core_from_other_runs(cluster, tmp_path):
    Path("slow.py").write_text(SLOW.format(folder=tmp_path))
    line = "sweep slow:Slow-v0 --agent sarsa --steps 30 --episodes 1 --seeds 3 --jobs 3"
    command(f"{line} --ray {cluster.address} --out s")
    times = [[*map(float, path.read_text().split())] for path in Path().glob("times-*")]
    assert len(times) == 3
    assert max(own[0] for own in times) > min(own[-1] for own in times)


def test_a_lost_workers_run_goes_on_from_its_last_checkpoint(cluster, tmp_path):
    shutil.copy(Path(__file__).with_name("simulators.py"), ".")
    options = f"simulators:Mortal-v0 --env-arg mark={tmp_path}/killed --env-arg victim=parent"
    options += " --agent dqn --steps 5k --set checkpoint_every=1k"
    [row] = result(f"sweep {options} --seeds 1 --ray {cluster.address} --out s")["rows"]
    folder_on_node = Path(Path("killed").read_text())
    assert not folder_on_node.is_relative_to(tmp_path)
    shutil.rmtree(folder_on_node.parent)
    run = Path(row["details"][0]["run"])
    assert "from step 3000" in (run / "output.txt").read_text()
    command(f"train {options} --out alone")
    assert outputs(run) == outputs("alone")


def test_a_sweep_outlives_a_node_and_saves_on_a_signal(cluster):
    options = "CartPole-v1 --agent dqn --steps 200k --set checkpoint_every=10k --set eval_every=0"
    line = f"sweep {options} --seeds 2 --ray {cluster.address} --out s"
    runs = [Path(f"s/CartPole-v1/dqn/seed-{seed}") for seed in (0, 1)]
    with subprocess.Popen([*COMMAND, *line.split()], stderr=subprocess.DEVNULL) as sweep:
        wait_for(lambda: all((run / "checkpoint/state.bin").exists() for run in runs))
        sweep.send_signal(signal.SIGTERM)
    assert sweep.returncode == 143
    assert result("report s")["rows"][0]["unfinished"] == 2

    saved = [(run / "episodes.csv").stat().st_size for run in runs]
    with subprocess.Popen([*COMMAND, *line.split()], stderr=subprocess.DEVNULL) as sweep:
        for run, size in zip(runs, saved, strict=True):
            wait_for(lambda run=run, size=size: (run / "episodes.csv").stat().st_size > size)
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    assert sweep.returncode == 0
    for seed, run in enumerate(runs):
        command(f"train {options} --seed {seed} --out alone-{seed}")
        assert outputs(run) == outputs(f"alone-{seed}")
