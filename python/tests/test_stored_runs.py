"""Every kind of run that an earlier release stored opens whole, and learns on as it did there."""

import json
import shutil
from pathlib import Path

import pytest
import qlambda
from stored_runs import MORE_STEPS, RUNS, STEPS, SWEEP, ZIPPED, counters, go_on, load, values
from support import ROOT, command, rows

FOLDERS = {int(path.name): path for path in (ROOT / "crates/qlambda/tests/formats").iterdir()}
FACTS = {key: json.loads((path / "kinds.json").read_text()) for key, path in FOLDERS.items()}


def close_to(numbers):
    return pytest.approx(numbers, rel=0, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in sorted(FACTS) for name in FACTS[version]]
)
def test_a_stored_run_opens_and_goes_on_as_does_its_copy(version, name):
    facts, run = FACTS[version][name], FOLDERS[version] / name
    if name in ZIPPED:
        run = Path(name)
        shutil.unpack_archive(FOLDERS[version] / f"{name}.zip", run)
    shutil.copy(FOLDERS[version] / "machine.csv", ".")
    load(name, run).save("copy")
    for folder in [run, Path("copy")]:
        agent = load(name, folder)
        assert counters(agent) == facts["counters"]
        assert values(name, agent) == close_to(facts["values"])
        assert values(name, qlambda.Policy.load(folder)) == close_to(facts["best"])
        assert values(name, qlambda.Policy.load(folder, last=True)) == close_to(facts["last"])
        assert rows(folder / "episodes.csv") == rows(run / "episodes.csv")

        go_on(name, agent, MORE_STEPS)
        # Shared weights do not repeat to the bit, and format 1's tables explored in another way.
        was_planned = (version, agent.settings["source"]) == (1, "model")
        if agent.settings.get("actors", 1) > 1 or was_planned:
            assert agent.steps == facts["later_counters"][0]
            assert values(name, agent) != close_to(facts["values"])
        else:
            assert counters(agent) == facts["later_counters"]
            assert values(name, agent) == close_to(facts["later_values"])


@pytest.mark.parametrize("version", sorted(FACTS))
def test_a_stored_sweep_goes_on_in_its_folder(version):
    shutil.copytree(FOLDERS[version] / "sweep", "sweep")
    command(f"{SWEEP} --steps {STEPS + MORE_STEPS}")
    runs = [name for name in FACTS[version] if name.startswith("sweep/") and "seed-" in name]
    assert len(runs) == 2
    for name in runs:
        assert values(name, load(name, name)) == close_to(FACTS[version][name]["later_values"])


def test_a_run_from_before_action_head_goes_on_as_joint():
    name = "q-lambda-binned"
    shutil.copytree(FOLDERS[1] / name, name)
    agent = qlambda.Agent(out=name, resume=True, action_head="joint", **RUNS[name][1])
    assert values(name, agent) == close_to(FACTS[1][name]["values"])
