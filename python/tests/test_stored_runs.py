"""Every kind of run that an earlier release stored opens whole, and learns on as it did there."""

import json
import shutil
from pathlib import Path

import pytest
import qlambda
from stored_runs import MORE_STEPS, STEPS, SWEEP, ZIPPED, counters, go_on, load, values
from support import ROOT, command, rows

FOLDER = ROOT / "crates/qlambda/tests/formats/1"
FACTS = json.loads((FOLDER / "kinds.json").read_text())


def close_to(numbers):
    return pytest.approx(numbers, rel=0, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("name", FACTS)
def test_a_stored_run_opens_and_goes_on_as_does_its_copy(name):
    facts, run = FACTS[name], FOLDER / name
    if name in ZIPPED:
        run = Path(name)
        shutil.unpack_archive(FOLDER / f"{name}.zip", run)
    shutil.copy(FOLDER / "machine.csv", ".")
    load(name, run).save("copy")
    for folder in [run, Path("copy")]:
        agent = load(name, folder)
        assert counters(agent) == facts["counters"]
        assert values(name, agent) == close_to(facts["values"])
        assert values(name, qlambda.Policy.load(folder)) == close_to(facts["best"])
        assert values(name, qlambda.Policy.load(folder, last=True)) == close_to(facts["last"])
        assert rows(folder / "episodes.csv") == rows(run / "episodes.csv")

        go_on(name, agent, MORE_STEPS)
        if agent.settings.get("actors", 1) > 1:
            # Threads that share weights do not repeat to the bit.
            assert agent.steps == facts["later_counters"][0]
            assert values(name, agent) != close_to(facts["values"])
        else:
            assert counters(agent) == facts["later_counters"]
            assert values(name, agent) == close_to(facts["later_values"])


def test_a_stored_sweep_goes_on_in_its_folder():
    shutil.copytree(FOLDER / "sweep", "sweep")
    command(f"{SWEEP} --steps {STEPS + MORE_STEPS}")
    runs = [name for name in FACTS if name.startswith("sweep/") and "seed-" in name]
    assert len(runs) == 2
    for name in runs:
        assert values(name, load(name, name)) == close_to(FACTS[name]["later_values"])
