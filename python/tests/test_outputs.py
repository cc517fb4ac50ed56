"""No result takes the place of an input, or of a file that the user did not name."""

import os
import shutil
import stat
from pathlib import Path

import pytest
import qlambda
from support import ROOT, command, result

SWEEP = "sweep qlambda/RandomWalk-v0 --agent sarsa --steps 50 --seeds 1 --episodes 1"


@pytest.fixture(autouse=True)
def run():
    shutil.copy(ROOT / "examples/machine.csv", ".")
    limit = {"max_episode_steps": 5}
    qlambda.Agent("machine.csv", "sarsa", out="run", env_args=limit, eval_every=0).learn(50)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(line):
    before, said = files(), command(line, status=2).stderr
    assert files() == before
    return said


@pytest.mark.parametrize(
    "line",
    [
        "solve machine.csv --gamma 0.9 --policy rule.csv --out soft.csv",
        "solve machine.csv --gamma 0.9 --policy soft.csv --out new/../rule.csv",
        "predict run rule.csv --out hard.csv",
        "eval run --log run/../machine.csv",
        "eval shipped --log shipped/config.toml",
        "export shipped/policy.safetensors --out policy.onnx",
        f"{SWEEP} --config best.toml --out .",
        f"{SWEEP} --agent ./best.toml --out .",
    ],
)
def test_an_input_is_not_replaced_under_any_name(line):
    Path("rule.csv").write_text("state,action\nnew,run\nworn,run\npoor,run\nbroken,replace\n")
    Path("best.toml").write_text("gamma = 0.5")
    Path("soft.csv").symlink_to("rule.csv")
    Path("hard.csv").hardlink_to("rule.csv")
    shutil.copytree("run", "shipped", ignore=shutil.ignore_patterns("checkpoint"))
    Path("policy.onnx").symlink_to("shipped/policy.safetensors")
    assert "overwrite the input" in refusal(line)


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("export run", ["policy.onnx"]),
        ("watch run --max-steps 1", ["play.gif", "play-values.png"]),
        ("study two-state --out .", ["two-state.svg", "two-state.csv"]),
        (f"{SWEEP} --out .", ["report.html", "best.toml"]),
    ],
)
def test_an_unnamed_file_is_replaced_only_if_it_is_as_qlambda_wrote_it(line, names):
    command(line)
    command(line)
    for path in map(Path, names):
        written = path.read_bytes()
        is_sealed = path.suffix in (".svg", ".html", ".toml")
        path.write_bytes(written.replace(b"1", b"2", 1) if is_sealed else b"my own")
        assert f"{path} is not as qlambda wrote it" in refusal(line)
        path.write_bytes(written)


def test_a_sweep_empties_no_file_that_it_only_locks():
    Path("sweep.lock").write_text("my own")
    command(f"{SWEEP} --out .")
    assert Path("sweep.lock").read_text() == "my own"


def test_a_named_file_is_replaced_through_its_link_and_keeps_its_mode():
    target = Path("private/model.onnx")
    target.parent.mkdir()
    target.write_text("my own")
    for path in (target, Path("run/policy.safetensors")):
        path.chmod(0o600)
    Path("links").mkdir()
    Path("links/latest.onnx").symlink_to("../private/model.onnx")
    agent = qlambda.Agent.load("run")
    agent.save("run")
    agent.policy().export_onnx("links/latest.onnx")
    assert Path("links/latest.onnx").is_symlink()
    assert b"q_values" in target.read_bytes()
    assert {stat.S_IMODE(os.stat(own).st_mode) for own in (target, "run/policy.safetensors")} == {
        0o600
    }
    assert [path.name for path in target.parent.iterdir()] == ["model.onnx"]


def test_a_name_that_says_another_format_is_refused():
    Path("notes").write_text("my own")
    Path("model.onnx").symlink_to("machine.csv")
    for name in ("model.pt", "notes", "model.onnx"):
        assert ".onnx file" in refusal(f"export run --out {name}")


def test_a_run_and_a_sweep_find_their_model_after_the_project_moves(monkeypatch):
    Path("old/data").mkdir(parents=True)
    shutil.copy("machine.csv", "old/data")
    sweep = "sweep data/machine.csv --agent sarsa --steps 50 --seeds 1 --episodes 1 --out s"
    with monkeypatch.context() as inside:
        inside.chdir("old")
        qlambda.Agent("data/machine.csv", "sarsa", out="runs/a", eval_every=0).learn(20)
        returns = qlambda.Agent.load("runs/a").evaluate(2).returns
        command(sweep)
    Path("old").rename("new")
    assert result("eval new/runs/a --episodes 2")["returns"] == list(returns)
    assert qlambda.Agent.load("new/runs/a").learn(10).steps == 30
    monkeypatch.chdir("new")
    again = qlambda.Agent("data/machine.csv", "sarsa", out="runs/a", resume=True, eval_every=0)
    assert again.learn(20).steps == 40
    assert not list(Path("runs/a").glob("*.changed-*"))
    assert "0 to do" in command(sweep).stderr
    assert str(Path.cwd()) in Path("s/best.toml").read_text()
