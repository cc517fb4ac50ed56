"""The command line."""

import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import COMMAND, command, outputs, result, rows

SIMULATOR = """
import gymnasium as gym
print("loading")
open("imported", "w").close()
gym.register("Pole-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=50)
gym.register("Broken-v0", lambda: gym.wrappers.TransformReward(gym.make("Pole-v0"), lambda r: r/0))
"""


@pytest.mark.parametrize(
    ("arguments", "threshold"),
    [
        ("CartPole-v1", 475),
        ("Acrobot-v1", -100),
        ("MountainCar-v0 --agent sarsa-lambda", -110),
        ("CliffWalking-v1 --agent q-learning --target-return -13", -13),
    ],
)
def test_defaults_solve_the_classic_tasks(arguments, threshold):
    trained = result(f"train {arguments}")
    assert trained["solved"] is True
    evaluation = result(f"eval {trained['run']}")
    assert len(evaluation["returns"]) == 100
    assert evaluation["mean_return"] >= threshold


def test_steps_alone_run_exactly_and_a_missed_target_is_no_error():
    rounds = "--set n_envs=1 --set train_freq=5 --set gradient_steps=2"
    exact = result(f"train CartPole-v1 --steps 2.5k {rounds}")
    assert (exact["steps"], exact["updates"], exact["solved"]) == (2500, 600, None)
    missed = result("train CartPole-v1 --steps 2k --target-return 600")
    assert (missed["solved"], missed["run"]) == (False, exact["run"] + "-2")


def test_the_config_repeats_a_run_on_every_instruction_set():
    command("train Acrobot-v1 --steps 1500 --seed 3 --set eval_every=700 --out first")
    for isa in ("portable", "avx2", "avx512", "neon"):
        done = command(f"train --config first/config.toml --out {isa}", QLAMBDA_ISA=isa)
        assert outputs(isa) == outputs("first")
        assert isa in done.stderr.split(" in ")[0] or isa != "portable"


def test_flags_override_the_file():
    Path("a.toml").write_text("agent = 'sarsa'\nsteps = '1k'\ngamma = 0.5\nseed = 4")
    command("train CartPole-v1 --config a.toml --set gamma=0.25 --steps 10 --out run")
    lines = set(Path("run/config.toml").read_text().splitlines())
    assert {'agent = "sarsa"', "steps = 10", "gamma = 0.25", "seed = 4"} <= lines


@pytest.mark.parametrize("env", ["CartPole-v1", "gymnasium:CartPole-v1"])
def test_a_stopped_or_killed_run_resumes_to_the_same_bits(env):
    line = f"train {env} --steps 40k --set checkpoint_every=1500 --set eval_episodes=2 --resume"
    command(f"{line} --out whole")
    for stop, status in [(signal.SIGINT, 130), (signal.SIGKILL, -9), (signal.SIGTERM, 143)]:
        log = Path("broken/episodes.csv")
        size = log.stat().st_size if log.exists() else 100
        with subprocess.Popen([*COMMAND, *line.split(), "--out", "broken"]) as process:
            while process.poll() is None and not (log.exists() and log.stat().st_size > size):
                time.sleep(0.002)
            process.send_signal(stop)
        assert process.returncode == status
    assert result("resume broken")["steps"] == 40_000
    assert outputs("broken") == outputs("whole")


def test_resume_takes_a_new_total():
    command("train CartPole-v1 --agent sarsa --steps 1k --out run")
    assert result("resume run --steps 3k")["steps"] == 3000
    assert "already taken 3000" in command("resume run --steps 2k", status=2).stderr


def test_a_module_is_imported_only_when_the_user_names_it():
    Path("my_sim.py").write_text(SIMULATOR)
    assert result("train my_sim:Pole-v0 --steps 100 --out run")["steps"] == 100
    Path("imported").unlink()
    for line in ("eval run", "resume run", "train --config run/config.toml"):
        assert "--env my_sim:Pole-v0" in command(line, status=2).stderr
    assert not Path("imported").exists()
    assert max(result("eval run --env my_sim:Pole-v0")["returns"]) <= 50


def test_a_failing_simulator_shows_its_traceback():
    Path("my_sim.py").write_text(SIMULATOR)
    errors = command("train my_sim:Broken-v0", status=1).stderr
    assert 'my_sim.py", line 6' in errors
    assert "step 1: ZeroDivisionError" in errors


def test_environment_arguments_are_kept_for_evaluation():
    command("train MountainCar-v0 --env-arg max_episode_steps=30 --steps 120 --out run")
    assert [row["length"] for row in rows("run/episodes.csv")] == ["30"] * 4
    assert result("eval run --episodes 2")["returns"] == [-30, -30]
    assert result("eval run --episodes 1 --env-arg max_episode_steps=40")["returns"] == [-40]
    assert result("eval run --episodes 2 --max-steps 5 --last")["capped"] == 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train Nope-v0", "Nope"),
        ("train Pendulum-v1 --set action_bins=0", "`action_bins` must be"),
        ("train CartPole-v1 --steps many", "whole number"),
        ("train CartPole-v1 --set gamma=2", "from 0 to 1"),
        ("train CartPole-v1 --set eval_every=0 --target-return 5", "eval_every"),
        ("train CartPole-v1 --config missing.toml", "missing.toml"),
        ("train FrozenLake-v1 --env-arg slipery=False", "slipery"),
        ("eval nowhere", "nowhere"),
        ("resume nowhere", "no saved run"),
        ("study biard", "did you mean `baird`"),
    ],
)
def test_bad_input_ends_with_status_2_and_leaves_nothing(line, words):
    done = command(line, status=2)
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert (done.stdout, os.listdir()) == ("", [])


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere():
    line = "train CartPole-v1 --steps 20k"
    piped = command(line)
    assert "20,000/20,000 steps" in piped.stderr
    assert "\x1b" not in piped.stderr
    assert "qlambda eval runs/" in piped.stdout
    screen, terminal = pty.openpty()
    options = {"stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([*COMMAND, *line.split()], **options):
        shown = b""
        while b"left" not in shown:
            shown += os.read(screen, 4096)
    assert "░" in shown.decode(errors="ignore")


def test_a_run_is_not_mistaken_for_another():
    command("train CartPole-v1 --steps 1k --set gamma=0.9 --out run")
    for line, words in [
        ("train CartPole-v1 --steps 2k --out run --resume", "gamma"),
        ("resume run --env gymnasium:CartPole-v0", "cannot go on in"),
        ("train --config run/config.toml --agent q-learning", "only the name"),
    ]:
        assert words in command(line, status=2).stderr
    command("train --config run/config.toml --set exploration=boltzmann")
