"""The manual's examples run, and its generated page is current."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block that follows this line takes too long, or is run by another test.
BLOCK = re.compile(r"(<!-- not run -->\n)?```(\w+)(?: title=(\S+))?\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    shutil.copytree(ROOT / "examples", "examples")
    text, names = page.read_text(encoding="utf-8"), {}
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for skipped, language, file, code in BLOCK.findall(text):
        if file:
            Path(file).write_text(code, encoding="utf-8")
        elif language == "python" and not skipped:
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh" and not skipped:
            for line in code.replace("\\\n", "").splitlines():
                words = shlex.split(
                    re.sub("^cargo (quick|run --release --)(?= )", "qlambda", line), True
                )
                if words[:1] == ["qlambda"]:
                    command(words[1:])


def test_the_settings_reference_is_generated_from_the_code():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert command("list settings --markdown").stdout == page
