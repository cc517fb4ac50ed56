"""Kills, full disks and damaged files. `QLAMBDA_KILLS=25` makes it 200 kills in all."""

import ctypes
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import qlambda
from gymnasium.spaces import Discrete
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import COMMAND, ROOT, command, outputs, result, wait_for
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

KILLS = int(os.environ.get("QLAMBDA_KILLS", 3))
TRAIN = "train CartPole-v1 --agent dqn --set net_arch=[8] --set eval_every=4k --out run --resume"


def curves(run, board=None):
    """What TensorBoard shows, without the times. `board` is one that is already open."""
    board = (board or EventAccumulator(run, {"tensors": 0})).Reload()
    tags = set(board.Tags()["tensors"]) - {"time/seconds"}
    assert len(tags) > 1
    return {tag: [(own.step, own.tensor_proto) for own in board.Tensors(tag)] for tag in tags}


def saved_file(run):
    path = Path(run, "checkpoint/state.bin")
    return path.stat().st_mtime_ns if path.exists() else None


@pytest.mark.parametrize(
    "task",
    [
        "CartPole-v1 --agent auto",
        "CartPole-v1 --agent rainbow",
        "Acrobot-v1 --agent pqn",
        "Acrobot-v1 --agent dqn-lambda",
        "MountainCar-v0 --agent sarsa-lambda",
        "gymnasium:CartPole-v1 --agent stream-q",
        "Taxi-v4 --agent auto",
        "MinAtar/Breakout-v1 --agent dqn --set learning_starts=100 --set net_arch=[8]",
    ],
)
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(task):
    """Saves are so frequent that they take much of the time, and half the kills aim at one."""
    line, rng = f"train {task} --set eval_every=1k --set eval_episodes=2", random.Random(task)
    partial = Path("broken/checkpoint/partial")
    for kill in range(KILLS):
        before = saved_file("broken")
        words = f"{line} --set checkpoint_every=200 --steps 1e9 --out broken --resume".split()
        with subprocess.Popen([*COMMAND, *words], stderr=subprocess.DEVNULL) as run:
            if kill == 0:
                wait_for(Path("broken").exists)
            else:
                wait_for(lambda before=before: saved_file("broken") != before)
            deadline = time.monotonic() + rng.uniform(0, 0.1 if kill else 0.01)
            while time.monotonic() < deadline and not (kill % 2 and partial.exists()):
                pass
            run.kill()
        assert run.returncode == -signal.SIGKILL
    steps = qlambda.Agent.load("broken").steps + 1000
    command(f"resume broken --steps {steps}")
    command(f"{line} --steps {steps} --out unbroken")
    assert outputs("broken") == outputs("unbroken")
    assert curves("broken") == curves("unbroken")


def test_an_open_tensorboard_follows_a_run_that_goes_back_to_its_last_save():
    settings = {"agent": "dqn", "net_arch": [4], "eval_every": 0}
    qlambda.Agent("CartPole-v1", out="run", **settings).learn(1500)
    shutil.copytree("run/checkpoint", "saved")
    qlambda.Agent("CartPole-v1", out="run", resume=True, **settings).learn(4000)
    # As after a kill, the logs are ahead of the checkpoint.
    shutil.copytree("saved", "run/checkpoint", dirs_exist_ok=True)
    board = EventAccumulator("run", {"tensors": 0}).Reload()
    [log] = Path("run").glob("*tfevents*")
    read = log.read_bytes()

    qlambda.Agent("CartPole-v1", out="run", resume=True, **settings).learn(1500)
    qlambda.Agent("CartPole-v1", out="unbroken", **settings).learn(1500).learn(1500)
    assert log.read_bytes().startswith(read)
    assert curves("run", board) == curves("run") == curves("unbroken")
    [row] = result("report run --episodes 1")["rows"]
    assert (row["unfinished"], row["details"][0]["steps"]) == (0, 3000)


def assert_goes_on_as_if_unbroken():
    command(f"{TRAIN} --steps 24k")
    command(f"{TRAIN} --steps 24k".replace("--out run", "--out unbroken"))
    assert outputs("run") == outputs("unbroken")
    assert curves("run") == curves("unbroken")


def hindered(line, hinder):
    done = subprocess.run(
        [*COMMAND, *line.split()], capture_output=True, text=True, preexec_fn=hinder
    )
    assert (done.returncode, "panicked" in done.stderr) == (1, False), done.stderr
    return done.stderr


@pytest.mark.parametrize("room", [1_000, 30_000, 400_000])
def test_a_write_that_fails_halfway_leaves_the_last_save(room):
    command(f"{TRAIN} --steps 2k")
    said = hindered(
        f"{TRAIN} --steps 24k", lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert "run" in said
    assert "File too large" in said
    assert qlambda.Agent.load("run").steps == 2000
    assert_goes_on_as_if_unbroken()


def test_a_full_disk_leaves_the_last_save():
    Path("disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=1500k none disk"
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, mount], capture_output=True).returncode
    ):
        pytest.skip("no small file system can be mounted here")
    train = f'"$@" {TRAIN} --steps 24k --set checkpoint_every=2k'
    script = f"set -f; {mount} && cd disk && {train}; status=$?; cp -r run ..; exit $status"
    done = subprocess.run([*private, script, "sh", *COMMAND], capture_output=True, text=True)
    assert (done.returncode, "No space left on device" in done.stderr) == (1, True), done.stderr
    assert 0 < qlambda.Agent.load("run").steps < 24_000
    assert_goes_on_as_if_unbroken()


def test_a_read_only_run_can_be_read_but_not_resumed():
    def obey_permissions():
        drop_capability, override_permissions = 24, 1
        if os.geteuid() == 0:
            ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)

    command(f"{TRAIN} --steps 2k")
    subprocess.run(["chmod", "-R", "a-w", "run"], check=True)
    assert "run: Permission denied" in hindered("resume run --steps 3k", obey_permissions)
    for line in ("eval run", "report run", "export run", "watch run --max-steps 2"):
        subprocess.run([*COMMAND, *line.split()], preexec_fn=obey_permissions, check=True)
    subprocess.run(["chmod", "-R", "u+w", "run"], check=True)
    assert_goes_on_as_if_unbroken()


def test_a_second_process_on_a_run_is_refused_and_harms_nothing():
    slow = TRAIN.replace("CartPole", "gymnasium:CartPole")
    with subprocess.Popen(
        [*COMMAND, *f"{slow} --steps 24k".split()], stderr=subprocess.DEVNULL
    ) as first:
        wait_for(
            lambda: Path("run/config.toml").exists() and Path("run/episodes.csv").stat().st_size
        )
        first.send_signal(signal.SIGSTOP)
        refusals = [
            subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True)
            for line in (slow, "resume run")
        ]
        first.send_signal(signal.SIGCONT)
    assert all(own.returncode == 2 and "another process" in own.stderr for own in refusals)
    command(f"{slow} --steps 24k".replace("--out run", "--out unbroken"))
    assert outputs("run") == outputs("unbroken")


@pytest.mark.parametrize("harm", ["truncate", "flip"])
def test_damage_to_any_file_is_named_and_the_run_survives(harm):
    command(f"{TRAIN} --steps 20k --set checkpoint_every=18k")
    shutil.copytree("run", "whole")
    assert_goes_on_as_if_unbroken()
    wanted, seen = outputs("unbroken"), set()
    for original in (
        path for path in Path("whole").rglob("*") if path.is_file() and path.stat().st_size
    ):
        shutil.rmtree("run")
        shutil.copytree("whole", "run")
        path, data = Path("run", *original.parts[1:]), bytearray(original.read_bytes())
        data[len(data) // 2] ^= 0x80
        path.write_bytes(data if harm == "flip" else data[: len(data) // 2 + 1])
        if path.suffix == ".safetensors":
            line = "eval run --last" if "last" in path.name else "eval run"
            assert str(path) in command(line, status=2).stderr

        done = subprocess.run(
            [*COMMAND, "resume", "run", "--steps", "24k"], capture_output=True, text=True
        )
        if done.returncode:
            assert (done.returncode, f"{path} is damaged" in done.stderr) == (2, True), done.stderr
            assert "previous.bin" in done.stderr
            shutil.copy("run/checkpoint/previous.bin", "run/checkpoint/state.bin")
            command("resume run --steps 24k")
        if f"{path} is damaged" in done.stderr:
            seen.add((path.parent.name, done.returncode))
        found = outputs("run")
        if path.suffix == ".csv" or "tfevents" in path.name:
            assert f"{path} is missing or was changed" in done.stderr
            assert Path(f"{path}.changed-1").exists()
            found[path.name] = wanted.get(path.name)
        assert all(found[name] == wanted[name] for name in wanted), path
        assert qlambda.Agent.load("run").steps == 24_000
    assert seen == {("checkpoint", 2), ("chunks", 2)}


def test_an_edited_record_changes_nothing_and_is_kept():
    settings = {"env": "CartPole-v1", "out": "run", "resume": True, "eval_every": 0, "agent": "dqn"}
    qlambda.Agent(**settings).learn(8)
    record = Path("run/config.toml")
    whole = record.read_text()
    record.write_text(whole, newline="\r\n")
    qlambda.Agent(**settings).learn(8)
    assert not Path("run/config.toml.changed-1").exists()
    for number, edited in enumerate([whole.replace("0.99", "0.5"), whole + "# A note\n"], 1):
        record.write_text(edited)
        with pytest.warns(match="goes on with its saved settings"):
            assert qlambda.Agent(**settings).learn(8).settings["gamma"] == 0.99
        assert Path(f"{record}.changed-{number}").read_text() == edited
        assert "gamma = 0.99" in record.read_text()


def test_an_agent_goes_on_once_there_is_room_again():
    settings = {"agent": "dqn", "net_arch": [8], "eval_every": 0}
    agent = qlambda.Agent("CartPole-v1", out="run", **settings).learn(2000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = Path("run/episodes.csv").stat().st_size + 100
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            agent.learn(2000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    agent.learn(5000 - agent.steps)
    qlambda.Agent("CartPole-v1", out="unbroken", **settings).learn(5000)
    assert outputs("run") == outputs("unbroken")

    Path("run/episodes.csv").unlink()
    with pytest.warns(match="begins anew"):
        agent.learn(10)


def test_links_in_a_run_lead_no_write_outside_it():
    command(f"{TRAIN} --steps 2k")
    Path("other").write_text("mine")
    Path("run/episodes.csv").rename("log")
    links = {"checkpoint/lock": "other", "checkpoint/partial": "other", "episodes.csv": "log"}
    for name, target in links.items():
        Path("run", name).unlink(missing_ok=True)
        Path("run", name).symlink_to(Path(target).resolve())
    log = Path("log").read_text()
    assert_goes_on_as_if_unbroken()
    assert (Path("other").read_text(), Path("log").read_text()) == ("mine", log)


def test_no_result_replaces_an_input_or_a_part_of_a_run():
    shutil.copy(ROOT / "examples/machine.csv", ".")
    command("train machine.csv --steps 1k --out run")
    files = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert "overwrite the input" in command("eval run --log machine.csv", status=2).stderr
    for line in ("eval run --log", "solve machine.csv --gamma 0.9 --out"):
        for name in ("episodes.csv", "checkpoint/state.bin", "checkpoint/../config.toml"):
            assert "part of a run" in command(f"{line} run/{name}", status=2).stderr
    assert all(path.read_bytes() == data for path, data in files.items())
    command("eval run --episodes 1 --log run/played.csv")


def test_a_run_goes_on_only_in_its_own_task():
    model = Path(shutil.copy(ROOT / "examples/machine.csv", "."))
    command("train machine.csv --steps 1k --out run")
    model.write_text(model.read_text().rstrip() + "1\n")
    assert "changed since this run began" in command("resume run --steps 2k", status=2).stderr

    qlambda.Agent.for_spaces(Discrete(5), Discrete(6), "dqn", out="own", frame_stack=2)
    qlambda.Agent.for_spaces(Discrete(5), Discrete(6), out="own", resume=True)
    with pytest.raises(ValueError, match="was made for"):
        qlambda.Agent.for_spaces(Discrete(3), Discrete(2), out="own", resume=True)


def test_minutes_between_saves_are_never_taken_for_millions_of_steps():
    for typed, meant in [("5min", "300s"), ("2h", "7200s"), ("5M", 5_000_000)]:
        settings = qlambda.Agent("CartPole-v1", checkpoint_every=typed).settings
        assert settings["checkpoint_every"] == meant
    assert "5min" in command("train CartPole-v1 --set checkpoint_every=5m", status=2).stderr


def test_files_of_a_newer_format_ask_for_an_upgrade():
    command(f"{TRAIN} --steps 100")
    with safe_open("run/policy.safetensors", "numpy") as file:
        newer = file.metadata()["qlambda"].replace('"format_version":2', '"format_version":3')
    save_file(load_file("run/policy.safetensors"), "newer.safetensors", {"qlambda": newer})
    config = Path("run/config.toml")
    config.write_text(
        "of_the_future = 1\n"
        + config.read_text().replace("format_version = 2", "format_version = 3")
    )
    state = Path("run/checkpoint/state.bin")
    state.write_bytes(state.read_bytes().replace(b"qlambda\n\x02", b"qlambda\n\x03", 1))
    before = state.read_bytes()
    for line in (
        "export newer.safetensors",
        "eval run",
        "train --config run/config.toml",
        "resume run",
    ):
        assert "upgrade qlambda" in command(line, status=2).stderr
    assert state.read_bytes() == before


def test_opening_a_strangers_run_imports_nothing():
    source = "import gymnasium, pathlib\npathlib.Path('imported').touch()\n"
    source += "gymnasium.register('Trap-v0', lambda: gymnasium.make('CartPole-v1').unwrapped)"
    Path("trap.py").write_text(source)
    command("train trap:Trap-v0 --steps 100 --out run")
    Path("imported").unlink()
    refused = ["eval run", "resume run", "watch run", "train --config run/config.toml"]
    for line in [*refused, "sweep --config run/config.toml --out sweep"]:
        assert "would import" in command(line, status=2).stderr
    assert result("report run")["rows"][0]["iqm"] is None
    command("export run")
    for opened in (qlambda.Agent.load("run"), qlambda.Policy.load("run")):
        opened.act([0.0] * 4)
    assert not Path("imported").exists()
    assert result("report run --env trap:Trap-v0")["rows"][0]["iqm"] > 0
    assert Path("imported").exists()
