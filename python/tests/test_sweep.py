"""Sweeps on this machine."""

import json
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from support import COMMAND, ROOT, command, outputs, result, wait_for

SMALL = "--steps 3k --episodes 5 --set eval_every=1k"


@pytest.fixture(autouse=True)
def simulators():
    shutil.copy(Path(__file__).with_name("simulators.py"), ".")


def test_a_run_in_a_sweep_is_that_run_alone_and_keys_vary_only_where_they_act():
    line = f"sweep CartPole-v1 --agent dqn,sarsa-lambda --vary net_arch=[8],[8,8] {SMALL} --seeds 2"
    found = result(f"{line} --seed 3 --out s")
    rows = {row["variant"]: row for row in found["rows"]}
    assert set(rows) == {"dqn net_arch=[8]", "dqn net_arch=[8,8]", "sarsa-lambda"}
    assert [row["iqm"] for row in found["rows"]] == sorted(r["iqm"] for r in rows.values())[::-1]
    run = rows["dqn net_arch=[8,8]"]["details"][1]
    command(
        "train CartPole-v1 --agent dqn --set net_arch=[8,8] --steps 3k --set eval_every=1k "
        "--seed 4 --out alone"
    )
    assert outputs(run["run"]) == outputs("alone")
    assert run["score"] == result("eval alone --last --episodes 5 --seed 4")["mean_return"]

    [fresh] = found["confirmations"]
    assert fresh["variant"] == found["best"]["variant"] == found["rows"][0]["variant"]
    assert {run["seed"] for run in fresh["details"]}.isdisjoint({3, 4})
    command("train --config s/best.toml --seed 3 --out best")
    assert outputs("best") == outputs(found["rows"][0]["details"][0]["run"])
    assert result("report s")["rows"] == found["rows"]


def test_the_same_command_does_only_what_is_left_and_another_is_refused():
    line = f"sweep CartPole-v1 --agent dqn {SMALL} --out s"
    first = result(f"{line} --seeds 2")
    assert "2 runs in s, 0 to do" in command(f"{line} --seeds 2").stderr
    assert "3 runs in s, 1 to do" in command(f"{line} --seeds 3").stderr
    assert "gamma = 0.99" in command(f"{line} --set gamma=0.9", status=2).stderr
    assert "steps = 3000" in command(line.replace("3k", "2k"), status=2).stderr
    assert result(f"{line} --seeds 2") == first
    longer = result(line.replace("3k", "4k") + " --seeds 1")["rows"][0]["details"][0]
    command("train CartPole-v1 --agent dqn --steps 4k --set eval_every=1k --out alone")
    assert outputs(longer["run"]) == outputs("alone")


def test_a_sweep_does_not_mix_two_versions_of_a_model():
    model = (ROOT / "examples/machine.csv").read_text()
    Path("machine.csv").write_text(model)
    line = "sweep machine.csv --agent sarsa --steps 500 --seeds 1 --episodes 1 --out s"
    command(f"{line} --vary learning_rate=0.001")
    assert "0 to do" in command(f"{line} --vary learning_rate=1e-3").stderr
    Path("machine.csv").write_text(model.rstrip() + "0\n")
    assert "was changed" in command(f"{line} --vary learning_rate=0.001", status=2).stderr


def test_a_command_for_a_part_of_a_sweep_keeps_the_best_of_the_whole():
    line = "sweep qlambda/RandomWalk-v0 --env-arg states=3 --agent sarsa --steps 300 --seeds 1"
    first = result(f"{line} --vary learning_rate=0.3 --out s")
    best = Path("s/best.toml").read_text()
    # With no learning, ties go left, where the return is -1.
    second = result(f"{line} --vary learning_rate=0 --out s")
    assert [found["rows"][0]["iqm"] for found in (first, second)] == [1, -1]
    assert (second["best"], Path("s/best.toml").read_text()) == (first["best"], best)
    assert tomllib.loads(best)["env"] == "qlambda/RandomWalk-v0"
    assert "learning_rate=0.3" in Path("s/report.html").read_text()


def test_a_mistaken_budget_costs_no_score_of_a_run_that_it_did_not_reach():
    line = f"sweep CartPole-v1 --agent dqn {SMALL} --seeds 2 --jobs 1 --out s"
    [before] = result(line)["rows"]
    words = line.replace("3k", "1e9").split()
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.DEVNULL) as sweep:
        said = Path("s/CartPole-v1/dqn/seed-0/output.txt")
        wait_for(lambda: "from step 3000" in said.read_text())
        sweep.terminate()
    rows = {row["variant"]: row["details"] for row in result("report s")["rows"]}
    assert rows["dqn steps=3000"] == before["details"][1:]


def test_a_killed_worker_is_replaced_and_leaves_no_trace():
    options = "simulators:Mortal-v0 --env-arg mark=killed --agent dqn --steps 5k"
    options += " --set checkpoint_every=1k"
    [row] = result(f"sweep {options} --seeds 1 --out s")["rows"]
    assert Path("killed").exists()
    assert row["failed"] == 0
    command(f"train {options} --out alone")
    assert outputs(row["details"][0]["run"]) == outputs("alone")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_sweep_can_be_reported_and_goes_on(how):
    options = "CartPole-v1 --agent dqn --steps 60k --set checkpoint_every=5k"
    line = f"sweep {options} --seeds 3 --jobs 1 --out s"
    sweep = subprocess.Popen([*COMMAND, *line.split()], stderr=subprocess.DEVNULL)
    log = Path("s/CartPole-v1/dqn/seed-0/evaluations.csv")
    wait_for(lambda: log.exists() and log.read_text().count("\n") > 1)
    sweep.send_signal(how)
    assert sweep.wait() == (-how if how == signal.SIGKILL else 128 + how)
    [row] = result("report s")["rows"]
    assert (row["runs"], row["failed"]) == (3, 0)
    assert row["unfinished"] >= 2
    [row] = result(line.replace("--seeds 3", "--seeds 1"))["rows"]
    command(f"train {options} --out alone")
    assert outputs(row["details"][0]["run"]) == outputs("alone")


@pytest.mark.parametrize(("how", "cause"), [("raise", "valve"), ("exit", "lost 3 times")])
def test_a_failed_run_stops_no_other_is_shown_and_is_tried_again(how, cause):
    Path("mine.toml").write_text(f"agent = 'dqn'\nenv_args = {{ how = '{how}' }}")
    line = f"sweep simulators:Fragile-v0 --agent mine.toml {SMALL} --seeds 1 --out s"
    command(f"sweep CartPole-v1 --agent dqn {SMALL} --seeds 1 --out s")
    assert "every run of the sweep failed" in command(line, status=1).stderr
    good, bad = result("report s")["rows"]
    assert (good["failed"], bad["runs"], bad["failed"], bad["iqm"]) == (0, 1, 1, None)
    assert cause in bad["details"][0]["error"]
    Path("mended").touch()
    assert result(line)["rows"][0]["failed"] == 0


def test_a_variant_that_diverges_or_has_no_meaning_ranks_last():
    line = f"sweep CartPole-v1 --agent dqn --set optimizer=sgd --set max_grad_norm=inf {SMALL}"
    found = result(
        f"{line} --vary learning_rate=1e9,0.001 --vary traces=none,dutch --seeds 1 --out s"
    )
    assert [row["failed"] for row in found["rows"]] == [0, 1, 1, 1]
    assert tomllib.loads(Path("s/best.toml").read_text())["learning_rate"] == 0.001


@pytest.mark.parametrize(
    ("limit", "overlap"), [("--jobs 2", True), ("--jobs 2 --memory 0.05", False)]
)
def test_runs_share_the_machine_only_where_memory_allows(limit, overlap):
    command(f"sweep simulators:Lonely-v0 --agent dqn --steps 20k --seeds 2 {limit} --out s")
    times = sorted([*map(float, path.read_text().split())] for path in Path().glob("times-*"))
    assert (times[1][0] < times[0][-1]) == overlap


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("CartPole-v1 Nowhere-v0", "Nowhere"),
        ("CartPole-v1 --agent dqn,dqm", "did you mean"),
        ("CartPole-v1 --agent absent.toml", "absent.toml"),
        ("CartPole-v1 --vary learning_rat=1,2", "learning_rate"),
        ("CartPole-v1 --vary gamma=0.9,2", "gamma"),
        ("CartPole-v1 --vary gamma=0.9,", "empty"),
        ("CartPole-v1 --vary gamma=0.9 --set gamma=0.8", "varied"),
        ("CartPole-v1 --vary seed=1,2", "--seeds"),
        ("CartPole-v1 --agent dqn --vary tilings=4,8", "no effect"),
        ("CartPole-v1 --agent dqn --set tilings=4", "no effect"),
        ("CartPole-v1 --seeds 0", "1 to 100000"),
        ("CartPole-v1 --seeds 1e9", "1 to 100000"),
        ("qlambda/RandomWalk-v0 --agent td", "given"),
        ("CartPole-v1 --ray local", "running cluster"),
    ],
)
def test_a_wrong_command_is_refused_before_any_run(options, cause):
    assert cause in command(f"sweep {options} --out s", status=2).stderr
    assert not Path("s").exists()


def test_a_run_from_elsewhere_cannot_make_a_sweep_import_its_module():
    Path("theirs.toml").write_text("env = 'simulators:Lonely-v0'")
    assert "would import" in command("sweep --config theirs.toml --out s", status=2).stderr


def test_two_sweeps_do_not_share_a_folder():
    line = "sweep CartPole-v1 --seeds 1 --steps 100M --out s"
    with subprocess.Popen([*COMMAND, *line.split()], stderr=subprocess.DEVNULL) as first:
        wait_for(Path("s/CartPole-v1/auto/seed-0/config.toml").exists)
        refusal = command(line, status=2).stderr
        first.terminate()
    assert "another sweep" in refusal
    time.sleep(0.1)
    assert json.loads(Path("s/CartPole-v1/auto/seed-0/job.json").read_text())["outcome"] is None


def test_the_optuna_example_prunes_through_the_callback():
    example = [sys.executable, ROOT / "examples/tune_with_optuna.py", "8"]
    said = subprocess.run(example, capture_output=True, text=True, check=True).stdout
    assert "on fresh seeds" in said
    assert ", 0 of them pruned" not in said
